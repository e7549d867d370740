"""Configuring and installing with CMake."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from depbuild.builders import cmake_probes, cross, ninja
from depbuild.builders.failure import run_or_explain
from depbuild.builders.job import Job
from depbuild.compiler.compile_commands import CompileCommand
from depbuild.sandbox.folder import Sandbox

Defines = Mapping[str, bool | int | str | Path]

_FLAGS_FROM = {
    **{f"CMAKE_{language}_FLAGS": f"{language}FLAGS" for language in ("C", "CXX", "CUDA", "HIP")},
    **{f"CMAKE_{kind}_LINKER_FLAGS": "LDFLAGS" for kind in ("EXE", "SHARED", "MODULE")},
}


def configure(job: Job, *arguments: str) -> Sequence[CompileCommand]:
    sandbox, plan = job.sandbox, job.plan
    fetched = {}
    for extra in plan.recipe.extra_sources:
        name = extra.name or Path(extra.folder).name
        fetched[f"FETCHCONTENT_SOURCE_DIR_{name.upper()}"] = sandbox.src / extra.folder
    defines: Defines = {
        "CMAKE_INSTALL_LIBDIR": "lib",
        # An RPATH of this folder's length would move everything after it in the binary.
        "CMAKE_BUILD_RPATH_USE_ORIGIN": True,
        **fetched,
        **plan.target_defines,
        **job.values.defines,
        "CMAKE_INSTALL_PREFIX": sandbox.install_prefix,
    }
    reads, chosen = plan.recipe.build.reads, job.values.env
    configure_project(
        sandbox,
        job.source,
        defines,
        *arguments,
        env=job.env,
        log=job.log,
        reads=reads,
        chosen=chosen,
    )
    return ninja.compile_commands(job, _targets(job))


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
    job.install([job.sandbox.program("cmake"), "--install", job.folder])


def _targets(job: Job) -> Sequence[str]:
    return job.plan.recipe.cmake.targets or ["all"]


def configure_project(
    sandbox: Sandbox,
    source: Path,
    defines: Defines,
    *arguments: str,
    env: Mapping[str, str],
    log: Path,
    prefixes: Sequence[Path] = (),
    reads: Sequence[str] = (),
    chosen: Collection[str] = (),
    doing: str = "the library",
) -> None:
    """Into the sandbox's build folder. `prefixes` are searched for packages before the toolchain,
    and `reads` after it. `chosen` names the variables of `env` that the recipe set.
    """
    command: list[str | Path] = [sandbox.program("cmake"), "-G", "Ninja", "-S", source]
    command += ["-B", sandbox.build, *arguments]
    search_flags = sandbox.environment()
    for name, value in {**_toolchain_defines(sandbox, prefixes, reads), **defines}.items():
        # CMake would take the recipe's flags in place of those that find the toolchain.
        ours = search_flags.get(_FLAGS_FROM.get(name, ""))
        command.append(_define_argument(name, f"{ours} {value}" if ours else value))
    own_env = {name: value for name, value in env.items() if name not in chosen}
    with cmake_probes.replayed(sandbox, own_env):
        run_or_explain(f"configuring {doing}", command, log=log, cwd=sandbox.root, env=env)


def _define_argument(name: str, value: bool | int | str | Path) -> str:
    text = ("ON" if value else "OFF") if isinstance(value, bool) else str(value)
    # CMake takes trailing blanks and one pair of single quotes off a value.
    if text != text.rstrip() or (text.startswith("'") and text.endswith("'")):
        text = f"'{text}'"
    return f"-D{name}={text}"


def _toolchain_defines(sandbox: Sandbox, prefixes: Sequence[Path], reads: Sequence[str]) -> Defines:
    # The sandbox itself, so that a search for a compiler finds the launcher in its bin/.
    searched = [*prefixes, sandbox.root, sandbox.prefix, sandbox.toolkit_root, *reads]
    defines: dict[str, bool | str | Path] = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_MAKE_PROGRAM": sandbox.program("ninja"),
        "CMAKE_C_COMPILER": sandbox.cc,
        "CMAKE_CXX_COMPILER": sandbox.cxx,
        f"CMAKE_{sandbox.toolchain.vendor.language}_COMPILER": sandbox.cmake_compiler,
        "CMAKE_PREFIX_PATH": ";".join(map(str, searched)),
        "CMAKE_FIND_USE_PACKAGE_REGISTRY": False,
        "CMAKE_CXX_SCAN_FOR_MODULES": False,
        "CMAKE_DISABLE_PRECOMPILE_HEADERS": True,  # what uses them cannot be cached
        "CMAKE_SUPPRESS_REGENERATION": True,
        **cross.cmake_defines(sandbox),
    }
    if sandbox.toolchain.hip:
        for folder in sandbox.toolkit_root.glob("lib/*-linux-gnu/cmake/hip-lang"):
            defines["hip-lang_DIR"] = folder  # Debian's place for it, where CMake does not look
    else:
        defines["CMAKE_CUDA_HOST_COMPILER"] = sandbox.cxx
    if not sandbox.toolchain.system:
        defines["CUDA_TOOLKIT_ROOT_DIR"] = sandbox.toolkit  # FindCUDA's; its own has no whole nvcc
        # A library found in /usr would be missing from the package's dependencies.
        roots = [*searched, sandbox.sysroot]
        if sandbox.toolkit_root.resolve().is_relative_to(sandbox.prefix.resolve()):
            roots.remove(sandbox.toolkit_root)  # each root makes every search slower
        defines["CMAKE_FIND_ROOT_PATH"] = ";".join(map(str, roots))
        defines["CMAKE_FIND_ROOT_PATH_MODE_PROGRAM"] = "NEVER"
        for kind in ("LIBRARY", "INCLUDE", "PACKAGE"):
            defines[f"CMAKE_FIND_ROOT_PATH_MODE_{kind}"] = "ONLY"
    return defines
