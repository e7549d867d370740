"""One line of advice for the failures that are well known."""

import re

from depbuild.toolchain.cuda_parts import part_with_header, part_with_library

_MISSING_HEADER = re.compile(r'error: (\S+): No such file|cannot open source file "(.+?)"')
_MISSING_LIBRARY = re.compile(
    r"cannot find -l([\w+.-]*\w)|(?m:^\s+CUDA::(\w+)$)"
    r"|target \"CUDA::(\w+)\"|\bCUDA_(\w+?)_LIBRARY\b"
)
_BY_SIGN = {
    r"relocation truncated to fit|failed to convert GOTPCREL": (
        "The code is beyond the linker's 2 GB: build fewer targets, or add -Xfatbin=-compress-all."
    ),
    r"recompile with -fPI[CE]": (
        "That object is not position-independent: remove position_independent = false, or "
        "replace a prebuilt library."
    ),
    r"(?i)multiple definition of": (
        "Two files define that symbol: drop one, or make a definition in a header inline or extern."
    ),
    r"Unresolved extern function|nvlink error\s*: Undefined reference|__cudaRegisterLinkedBinary": (
        "Device code that calls into another file needs separable compilation (-rdc=true) and a "
        "device link with that file."
    ),
    r"undefined reference to": (
        "A library or source file is missing from the link: check requires and the build's options."
    ),
    r"requires \.target|not supported on \.target|uses too much shared data": (
        "The code does not fit one of the GPU targets: drop that target from archs, or list the "
        "file in [[verify.exceptions]] and have the library compile it for fewer."
    ),
    r"Unsupported gpu architecture": (
        "The library asks for a GPU target of its own: set force_archs = true in [build]."
    ),
    r"unsupported GNU version": "This nvcc needs an older GCC: name one in CC and CXX.",
    r"No rule to make target|no known rule to make it|Cannot find source file": (
        "If that file is generated, add its command to prepare; if it is from a submodule, add "
        "[[extra_sources]]."
    ),
    r"Could NOT find|Could not find a package|ERROR: (Dependency|Program) .* not found"
    r"|command not found|sh: .*: not found|make.*: \S+: No such file": (
        "Add the conda package that has it to requires and run `depbuild lock`, or turn that "
        "feature off."
    ),
}


def advice_for(text: str) -> str | None:
    if header := _first_group(_MISSING_HEADER, text):
        if part := part_with_header(header):
            return _require(header, part.to_build)
        return f"Add the conda package that has {header} to requires, and run `depbuild lock`."
    if library := _first_group(_MISSING_LIBRARY, text):
        if part := part_with_library(library):
            return _require(library, part.to_link(library))
        return f"Add the conda package that has lib{library} to requires, and run `depbuild lock`."
    return next((advice for sign, advice in _BY_SIGN.items() if re.search(sign, text)), None)


def _first_group(pattern: re.Pattern[str], text: str) -> str | None:
    found = pattern.search(text)
    return found[found.lastindex or 0] if found else None


def _require(what: str, package: str) -> str:
    return f'{what} is in conda\'s "{package}": add that to requires, and run `depbuild lock`.'
