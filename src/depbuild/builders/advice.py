"""One line of advice for the failures that are well known."""

import os
import re
from pathlib import Path

from depbuild.base import console
from depbuild.sandbox import layout
from depbuild.toolchain.cuda_parts import part_with_header, part_with_library
from depbuild.toolchain.template_stubs import TEMPLATE_STUB_FIX, VOID_TEMPLATE

_MISSING_HEADER = re.compile(r'error: (\S+): No such file|cannot open source file "(.+?)"')
_MISSING_LIBRARY = re.compile(
    r"cannot find -l([\w+.-]*\w)|(?m:^\s+CUDA::(\w+)$)"
    r"|target \"CUDA::(\w+)\"|\bCUDA_(\w+?)_LIBRARY\b"
)
_NOT_LINKED = (
    "library or source file is missing from the link: check requires and the build's options."
)
_TEMPLATE_ENDINGS = (".in", ".cmake", ".cmakein", ".cmake.in", ".meson")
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
    rf"undefined (reference to .|(hidden )?symbol: ){VOID_TEMPLATE}": (
        f"{TEMPLATE_STUB_FIX}\nOtherwise a {_NOT_LINKED}"
    ),
    r"undefined reference to": f"A {_NOT_LINKED}",
    r"requires \.target|not supported on \.target|uses too much shared data": (
        "The code does not fit one of the GPU targets: drop that target from archs, or list the "
        "file in [[verify.exceptions]] and have the library compile it for fewer."
    ),
    r"Unsupported gpu architecture": (
        "The library asks for a GPU target of its own: set force_archs = true in [build]."
    ),
    r"\bcudaDeviceProp\W+ has no member|error: .*\bcudaThread(Synchronize|Exit)\b": (
        "CUDA 13 has removed that: take a newer version of the library, patch it, or use CUDA 12."
    ),
    r"error: (identifier )?\Wu?int\d+_t\W (is undefined|does not name|was not decl|has not been)"
    r'|namespace "thrust" has no member': (
        "The source may lack an #include that older toolchains made for it, such as <cstdint> or "
        'one of Thrust\'s: patch it, or set NVCC_APPEND_FLAGS = "-include HEADER" in [build.env].'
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


def advice_for(text: str, cwd: Path, *, for_test: bool = False) -> str | None:
    """`cwd` is where the command ran, in a sandbox."""
    if header := _first_group(_MISSING_HEADER, text):
        if part := part_with_header(header):
            return _require(header, part.to_build)
        return _for_header(header, cwd, for_test)
    if library := _first_group(_MISSING_LIBRARY, text):
        if part := part_with_library(library):
            return _require(library, part.to_link(library))
        return f"Add the conda package that has lib{library} to requires, and run `depbuild lock`."
    return next((advice for sign, advice in _BY_SIGN.items() if re.search(sign, text)), None)


def _for_header(header: str, cwd: Path, for_test: bool) -> str:
    root = next((one for one in (cwd, *cwd.parents) if os.path.islink(one / layout.LOCKED)), cwd)
    name = re.sub(r"^(\.\./)+", "", os.path.normpath(header))
    whose = "the test's" if for_test else "the library's"
    for folder, place in (
        ("src", f"{whose} own source"),
        ("build", "the build folder"),
        ("toolchain/include", "a dependency's include/"),
    ):
        if found := _ending_in(root / folder, name):
            return (
                f"{header} is in {place}, as {found}, but this command's include path does not "
                f"lead to it. Add that folder to the include path in {whose} build files."
            )
    if for_test:
        return (
            f"If {header} is the library's, have its build or [install] put it into include/. "
            "Otherwise add the conda package that has it to test_requires, and run `depbuild lock`."
        )
    base = os.path.basename(name)
    if found := _ending_in(root / "src", *(base + ending for ending in _TEMPLATE_ENDINGS)):
        return (
            f"{header} is the library's own, and has yet to be made from {found}. Check the "
            "build's options, or add the command that makes it to prepare."
        )
    return f"Add the conda package that has {header} to requires, and run `depbuild lock`."


def _ending_in(folder: Path, *names: str) -> str:
    """The files below a folder whose paths end in one of these names."""
    endings = tuple(f"/{name}" for name in names)
    paths = (f"{place}/{file}" for place, _, files in os.walk(folder) for file in files)
    found = (os.path.relpath(path, folder) for path in paths if path.endswith(endings))
    return console.some(sorted(found), 3)


def _first_group(pattern: re.Pattern[str], text: str) -> str | None:
    found = pattern.search(text)
    return found[found.lastindex or 0] if found else None


def _require(what: str, package: str) -> str:
    return f'{what} is in conda\'s "{package}": add that to requires, and run `depbuild lock`.'
