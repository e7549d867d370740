"""Configuring with CMake: always from an empty cache, and still quickly.

A kept CMakeCache.txt remembers removed defines and old defaults, so an incremental build would
differ from a clean one. Most of a fresh configure is spent detecting the compilers, and that
answer is the same for every project, so it is found once for a toolchain and copied in.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from depbuild.base import settings
from depbuild.base.files import digest_of, read_state, remove, write_state, write_whole
from depbuild.builders.failure import run_or_explain
from depbuild.toolchain.site import Tools

Defines = Mapping[str, bool | int | str | Path]

_WORK_FOLDER = "@DEPBUILD_WORK@"
_FLAGS_FROM = {
    **{f"CMAKE_{language}_FLAGS": f"{language}FLAGS" for language in ("C", "CXX", "CUDA")},
    **{f"CMAKE_{kind}_LINKER_FLAGS": "LDFLAGS" for kind in ("EXE", "SHARED", "MODULE")},
}
_DETECTED = re.compile(
    r"(?m)^CMAKE_(?:ADDR2LINE|AR|DLLTOOL|LINKER|NM|OBJCOPY|OBJDUMP|RANLIB|READELF|STRIP|TAPI|UNAME"
    r"|EXECUTABLE_FORMAT|PLATFORM_INFO_INITIALIZED|\w+_COMPILER_(?:AR|RANLIB|CLANG_SCAN_DEPS))"
    r":\w+=.*"
)


def configure(
    tools: Tools,
    source: Path,
    binary: Path,
    defines: Defines,
    log: Path,
    prefixes: tuple[Path, ...] = (),
    doing: str = "the library",
) -> None:
    """`prefixes` are searched for packages before the toolchain."""
    detected = _detected(tools, defines, log)
    remove(binary / "CMakeCache.txt")
    for name, text in detected["files"].items():
        write_whole(binary / name, text.replace(_WORK_FOLDER, str(tools.work.root)))
    entries = [entry.replace(_WORK_FOLDER, str(tools.work.root)) for entry in detected["entries"]]
    defines = {**_toolchain_defines(tools, prefixes), **defines}
    _run(tools, source, binary, defines, entries, log, f"configuring {doing}")


def define_argument(name: str, value: bool | int | str | Path) -> str:
    text = ("ON" if value else "OFF") if isinstance(value, bool) else str(value)
    # CMake takes trailing blanks and one pair of single quotes off a value.
    if text != text.rstrip() or (text.startswith("'") and text.endswith("'")):
        text = f"'{text}'"
    return f"-D{name}={text}"


def _toolchain_defines(tools: Tools, prefixes: tuple[Path, ...]) -> Defines:
    searched = [*prefixes, tools.work.toolchain, tools.cuda_root]
    defines: dict[str, bool | str | Path] = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_MAKE_PROGRAM": tools.program("ninja"),
        "CMAKE_C_COMPILER": tools.cc,
        "CMAKE_CXX_COMPILER": tools.cxx,
        "CMAKE_CUDA_COMPILER": tools.nvcc,
        "CMAKE_CUDA_HOST_COMPILER": tools.cxx,
        "CMAKE_PREFIX_PATH": ";".join(map(str, searched)),
        "CMAKE_FIND_USE_PACKAGE_REGISTRY": False,
        "CMAKE_CXX_SCAN_FOR_MODULES": False,
        "CMAKE_DISABLE_PRECOMPILE_HEADERS": True,  # ccache cannot cache what uses them
        "CMAKE_SUPPRESS_REGENERATION": True,
    }
    if not tools.system:
        # A library found in /usr would be missing from the package's dependencies.
        roots = [*searched, tools.sysroot, tools.work.root]
        defines["CMAKE_FIND_ROOT_PATH"] = ";".join(map(str, roots))
        defines["CMAKE_FIND_ROOT_PATH_MODE_PROGRAM"] = "NEVER"
        for kind in ("LIBRARY", "INCLUDE", "PACKAGE"):
            defines[f"CMAKE_FIND_ROOT_PATH_MODE_{kind}"] = "ONLY"
    return defines


def _run(
    tools: Tools,
    source: Path,
    binary: Path,
    defines: Defines,
    entries: list[str],
    log: Path,
    doing: str,
) -> None:
    command: list[str | Path] = [tools.program("cmake"), "-G", "Ninja", "-S", source, "-B", binary]
    command += [f"-D{entry}" for entry in entries]
    env = tools.environment()
    for name, value in defines.items():
        # CMake would take the recipe's flags in place of those that find the toolchain.
        if ours := env.get(_FLAGS_FROM.get(name, "")):
            value = f"{ours} {value}"
        command.append(define_argument(name, value))
    run_or_explain(doing, command, log=log, cwd=tools.work.root, env=env)


def _detected(tools: Tools, defines: Defines, log: Path) -> dict[str, dict[str, str]]:
    """What CMake finds out about the compilers, with the work folder's path taken out."""
    steering = {
        name: str(value)
        for name, value in defines.items()
        if re.match(r"CMAKE_(\w+_FLAGS$|SYSROOT|SYSTEM_|TOOLCHAIN_FILE|CUDA_HOST_)", name)
    }
    key = digest_of([tools.identity, str(tools.prefix), repr(tools.system), steering])
    memo = settings.cache_folder() / "toolchains" / "detected" / f"{key[:24]}.json"
    known = read_state(memo)
    if known.get("seal") == digest_of([known.get("files"), known.get("entries")]):
        return known

    probe = tools.work.tmp / "probe"
    remove(probe)
    write_whole(
        probe / "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.24)\nproject(probe C CXX CUDA)\n",
    )
    _run(
        tools,
        probe,
        probe / "out",
        {**_toolchain_defines(tools, ()), **steering},
        [],
        log,
        "trying the compilers",
    )

    def neutral(path: Path) -> str:
        return path.read_text("utf-8").replace(str(tools.work.root), _WORK_FOLDER)

    files = {
        os.path.relpath(path, probe / "out"): neutral(path)
        for path in probe.glob("out/CMakeFiles/[0-9]*/*.cmake")
    }
    entries = _DETECTED.findall(neutral(probe / "out/CMakeCache.txt"))
    remove(probe)
    known = {"files": files, "entries": entries, "seal": digest_of([files, entries])}
    with suppress(OSError):  # only speed is lost, as in a read-only cache
        write_state(memo, known)
    return known
