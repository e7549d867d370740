"""Configuring and installing with CMake.

Most of a configure is spent detecting the compilers. That answer is the same for every project, so
it is found once for a toolchain and copied in.
"""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from depbuild.base import settings
from depbuild.base.files import digest_of, read_state, remove, write_state, write_whole
from depbuild.builders import ninja
from depbuild.builders.commands import CompileCommand
from depbuild.builders.failure import run_or_explain
from depbuild.builders.job import Job
from depbuild.launcher import LAUNCHER_FORMAT
from depbuild.plan.model import Plan
from depbuild.toolchain.site import Site

Defines = Mapping[str, bool | int | str | Path]

_SITE = "@DEPBUILD_SITE@"
_FLAGS_FROM = {
    **{f"CMAKE_{language}_FLAGS": f"{language}FLAGS" for language in ("C", "CXX", "CUDA", "HIP")},
    **{f"CMAKE_{kind}_LINKER_FLAGS": "LDFLAGS" for kind in ("EXE", "SHARED", "MODULE")},
}
_DETECTED = re.compile(
    r"(?m)^CMAKE_(?:ADDR2LINE|AR|DLLTOOL|LINKER|NM|OBJCOPY|OBJDUMP|RANLIB|READELF|STRIP|TAPI|UNAME"
    r"|EXECUTABLE_FORMAT|PLATFORM_INFO_INITIALIZED|\w+_COMPILER_(?:AR|RANLIB|CLANG_SCAN_DEPS))"
    r":\w+=.*"
)


def configure(job: Job) -> Sequence[CompileCommand]:
    site, plan = job.site, job.plan
    fetched = {
        f"FETCHCONTENT_SOURCE_DIR_{(extra.name or Path(extra.folder).name).upper()}": (
            site.src / extra.folder
        )
        for extra in plan.recipe.extra_sources
    }
    targets = target_defines(plan)
    defines: Defines = {
        "CMAKE_INSTALL_LIBDIR": "lib",
        # An RPATH of this folder's length would move everything after it in the binary.
        "CMAKE_BUILD_RPATH_USE_ORIGIN": True,
        **fetched,
        **targets,
        **job.values.defines,
        "CMAKE_INSTALL_PREFIX": site.install_prefix,
    }
    configure_project(site, job.source, defines, env=job.env, log=job.log)
    return ninja.compile_commands(job, _targets(job))


def target_defines(plan: Plan) -> dict[str, str]:
    vendor = plan.toolkit.vendor
    names = [f"CMAKE_{vendor.language}_ARCHITECTURES", *vendor.other_target_lists]
    return dict.fromkeys(names, plan.targets.cmake)


def installs_files(job: Job) -> bool:
    """Each install() is a block for its component, in its folder's script."""
    waiting = [job.folder / "cmake_install.cmake"]
    while waiting:
        script = waiting.pop()
        text = script.read_bytes() if script.is_file() else b""
        if b"CMAKE_INSTALL_COMPONENT STREQUAL" in text:
            return True
        below = re.findall(rb'(?m)^ *include\("(.*/cmake_install\.cmake)"\)', text)
        waiting += [Path(os.fsdecode(path)) for path in below]
    return False


def build_and_install(job: Job, compiles: Sequence[CompileCommand]) -> None:
    ninja.build(job, _targets(job), compiles)
    job.install([job.site.program("cmake"), "--install", job.folder])


def _targets(job: Job) -> Sequence[str]:
    return job.plan.recipe.cmake.targets or ["all"]


def configure_project(
    site: Site,
    source: Path,
    defines: Defines,
    *,
    env: Mapping[str, str],
    log: Path,
    prefixes: tuple[Path, ...] = (),
    doing: str = "the library",
) -> None:
    """Into the site's build folder. `prefixes` are searched for packages before the toolchain."""
    detected = _detected(site, defines, log)
    for name, text in detected["files"].items():
        write_whole(site.build / name, text.replace(_SITE, str(site.root)))
    command = _command(site, source, site.build, {**_toolchain_defines(site, prefixes), **defines})
    command[1:1] = [f"-D{entry.replace(_SITE, str(site.root))}" for entry in detected["entries"]]
    run_or_explain(f"configuring {doing}", command, log=log, cwd=site.root, env=env)


def _define_argument(name: str, value: bool | int | str | Path) -> str:
    text = ("ON" if value else "OFF") if isinstance(value, bool) else str(value)
    # CMake takes trailing blanks and one pair of single quotes off a value.
    if text != text.rstrip() or (text.startswith("'") and text.endswith("'")):
        text = f"'{text}'"
    return f"-D{name}={text}"


def _toolchain_defines(site: Site, prefixes: tuple[Path, ...]) -> Defines:
    # The site itself, so that a search for a compiler finds the launcher in its bin/.
    searched = [*prefixes, site.root, site.prefix, site.toolkit_root]
    defines: dict[str, bool | str | Path] = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_MAKE_PROGRAM": site.program("ninja"),
        "CMAKE_C_COMPILER": site.cc,
        "CMAKE_CXX_COMPILER": site.cxx,
        f"CMAKE_{site.toolchain.vendor.language}_COMPILER": site.cmake_compiler,
        "CMAKE_PREFIX_PATH": ";".join(map(str, searched)),
        "CMAKE_FIND_USE_PACKAGE_REGISTRY": False,
        "CMAKE_CXX_SCAN_FOR_MODULES": False,
        "CMAKE_DISABLE_PRECOMPILE_HEADERS": True,  # what uses them cannot be cached
        "CMAKE_SUPPRESS_REGENERATION": True,
    }
    if not site.toolchain.hip:
        defines["CMAKE_CUDA_HOST_COMPILER"] = site.cxx
    for folder in (
        site.toolkit_root.glob("lib/*-linux-gnu/cmake/hip-lang") if site.toolchain.hip else ()
    ):
        defines["hip-lang_DIR"] = folder  # Debian's place for it, where CMake does not look
    if not site.toolchain.system:
        defines["CUDA_TOOLKIT_ROOT_DIR"] = site.toolkit  # FindCUDA's; its own has no whole nvcc
        # A library found in /usr would be missing from the package's dependencies.
        roots = [*searched, site.sysroot]
        defines["CMAKE_FIND_ROOT_PATH"] = ";".join(map(str, roots))
        defines["CMAKE_FIND_ROOT_PATH_MODE_PROGRAM"] = "NEVER"
        for kind in ("LIBRARY", "INCLUDE", "PACKAGE"):
            defines[f"CMAKE_FIND_ROOT_PATH_MODE_{kind}"] = "ONLY"
    return defines


def _command(site: Site, source: Path, binary: Path, defines: Defines) -> list[str | Path]:
    command: list[str | Path] = [site.program("cmake"), "-G", "Ninja", "-S", source, "-B", binary]
    env = site.environment()
    for name, value in defines.items():
        # CMake would take the recipe's flags in place of those that find the toolchain.
        if ours := env.get(_FLAGS_FROM.get(name, "")):
            value = f"{ours} {value}"
        command.append(_define_argument(name, value))
    return command


def _detected(site: Site, defines: Defines, log: Path) -> dict[str, dict[str, str]]:
    """What CMake finds out about the compilers, with the site's path taken out."""
    steering = {
        name: str(value)
        for name, value in defines.items()
        if re.match(r"CMAKE_(\w+_FLAGS$|SYSROOT|SYSTEM_|TOOLCHAIN_FILE|CUDA_HOST_)", name)
    }
    tools = replace(site.toolchain, own=())
    place, has_flags = str(tools.environment.prefix), "LDFLAGS" in site.environment()
    key = digest_of([LAUNCHER_FORMAT, repr(tools), place, has_flags, steering])
    memo = settings.cache_folder() / "toolchains" / "detected" / f"{key[:24]}.json"
    known = read_state(memo)
    if known.get("seal") == digest_of([known.get("files"), known.get("entries")]):
        return known

    probe = site.tmp / "probe"
    remove(probe)
    write_whole(
        probe / "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.24)\n"
        "set(CMAKE_HIP_ARCHITECTURES gfx90a)\n"  # or it asks this machine's GPU; any will do
        f"project(probe C CXX {site.toolchain.vendor.language})\n",
    )
    command = _command(site, probe, probe / "out", {**_toolchain_defines(site, ()), **steering})
    run_or_explain("trying the compilers", command, log=log, cwd=site.root, env=site.environment())

    def neutral(path: Path) -> str:
        return path.read_text("utf-8").replace(str(site.root), _SITE)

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
