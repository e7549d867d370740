"""nvcc's flags, as far as depbuild reads them. Those that GCC has too mean the same there."""

from collections.abc import Iterable

_LONG_NAMES = {
    "-c": "--compile",
    "-dc": "--device-c",
    "-dw": "--device-w",
    "-dlink": "--device-link",
    "-dlto": "--dlink-time-opt",
    "-E": "--preprocess",
    "-M": "--generate-dependencies",
    "-MM": "--generate-nonsystem-dependencies",
    "-MD": "--generate-dependencies-with-compile -MMD"
    " --generate-nonsystem-dependencies-with-compile",
    "-MP": "--generate-dependency-targets",
    "-MF": "--dependency-output",
    "-MT": "--dependency-target-name",
    "-o": "--output-file",
    "-odir": "--output-directory",
    "-ccbin": "--compiler-bindir",
    "-include": "--pre-include",
    "-optf": "--options-file",
    "-D": "--define-macro",
    "-t": "--threads",
    "-keep": "--keep --save-temps -save-temps",
    "-Xcompiler": "--compiler-options",
    "-Xlinker": "--linker-options",
    "-Xptxas": "--ptxas-options",
    "-Xnvlink": "--nvlink-options",
    "-gencode": "--generate-code",
    "-arch": "--gpu-architecture",
    "-code": "--gpu-code",
}
_TAKE_ANOTHER_DASH = "-x -dryrun -keep-dir -shared -lto -ptx -cubin -fatbin -optix-ir -ltoir"
SHORT_NAMES = {
    name: short for short, names in _LONG_NAMES.items() for name in (short, *names.split())
} | {dash + short: short for short in _TAKE_ANOTHER_DASH.split() for dash in ("", "-")}

CHOOSE_TARGETS = {"-gencode", "-arch", "-code"}
COMPILE = {"-c", "-dc", "-dw"}
PREPROCESS = {"-E", "-M", "-MM"}
FOR_ONE_TARGET = {"-ptx", "-cubin", "-optix-ir", "-ltoir"}  # these make no object
LTO = {"-dlto", "-lto"}


def short_names(words: Iterable[str]) -> set[str]:
    return {SHORT_NAMES.get(name := word.partition("=")[0], name) for word in words}
