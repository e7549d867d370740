"""Test: install the package afresh, with only its run dependencies, and try it."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.base.files import remove
from depbuild.steps import toolchain
from depbuild.steps.build import Build, Inputs, Result

if TYPE_CHECKING:
    from depbuild.toolchain.site import Tools

NAME = "test"
# glibc and the GPU driver come with the machine, never from conda.
_FROM_THE_MACHINE = re.compile(
    r"(lib(c|m|mvec|dl|rt|pthread|util|resolv|anl|cuda|nvidia-[\w-]+)|ld-linux[\w-]*)\.so\b"
)
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/dxg", "/dev/nvgpu")


def uses(build: Build) -> tuple[str, ...]:
    return ("package",)  # whose name covers the test's own files


def inputs(build: Build) -> Inputs:
    return {}


def faults(build: Build, result: Result) -> list[str]:
    return []


def run(build: Build) -> Result:
    tools = toolchain.tools(build)
    remove(build.work.test)
    prefix = build.work.test / "env"
    _install(build, prefix)
    if not tools.system:
        _check_libraries(build, tools, prefix)
    if build.plan.test_folder:
        _run_tests(build, tools, prefix)
    remove(build.work.test)  # it may be gigabytes; after a failure it stays, to be looked at
    return {"passed": build.result("package")["files"]}


def _install(build: Build, prefix: Path) -> None:
    from depbuild.toolchain import conda
    from depbuild.toolchain.environment import closure, name_in

    packed = build.result("package")
    environment = toolchain.environment(build)
    # A system toolkit is not a conda package, so nothing in the lock can meet its pin.
    unlocked = ("__", "cuda-version") if build.plan.recipe.toolchain == "system" else ("__",)
    specs = [spec for spec in packed["index"]["depends"] if not name_in(spec).startswith(unlocked)]
    names = closure(specs, environment.facts())
    needed = [package for package in environment.packages if package.name in names]
    archives = conda.archives_of(needed, offline=build.options.offline)
    conda.install([build.work.packages / min(packed["files"]), *archives], prefix, specs)


def _check_libraries(build: Build, tools: Tools, prefix: Path) -> None:
    """A library that the install lacks would be taken from the machine, or not be found."""
    from depbuild.package.elf import dynamically_linked

    ours = [prefix / name for name in build.work.scan(build.work.stage)]
    for binary in dynamically_linked(ours, tools.program("patchelf")):
        folders = [re.sub(r"^\$\{?ORIGIN\}?", ".", entry) for entry in binary.rpath]
        missing = [
            name
            for name in binary.needed
            if not _FROM_THE_MACHINE.match(name)
            and not any((binary.path.parent / folder / name).exists() for folder in folders)
        ]
        if missing:
            raise BuildError(
                f"{binary.path.relative_to(prefix)} needs {console.some(missing)}, "
                "which no run dependency of the package provides",
                "Add the conda package that has it to run_requires (libcudart is in cuda-cudart).",
            )


def _run_tests(build: Build, tools: Tools, prefix: Path) -> None:
    from depbuild.builders import cmake
    from depbuild.builders.failure import run_or_explain
    from depbuild.package.recorded import TEST_FOLDER

    source = build.work.stage / "info/recipe" / TEST_FOLDER
    binary, log = build.work.test / "cmake", build.work.log(NAME)
    # With no RPATH into the toolchain, a test finds only what the fresh install has.
    defines = {"CMAKE_SKIP_RPATH": "ON", "CMAKE_CUDA_ARCHITECTURES": build.plan.targets.cmake}
    cmake.configure(tools, source, binary, defines, log, prefixes=(prefix,), doing="the test")
    env = tools.environment()
    run_or_explain("building the test", [tools.program("ninja")], log=log, cwd=binary, env=env)

    libraries = [prefix / "lib", *([tools.cuda_root / "lib64"] if tools.system else [])]
    env["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, libraries))
    env["PATH"] = f"{prefix}/bin{os.pathsep}{env['PATH']}"
    command: list[str | Path] = [tools.program("ctest"), "--output-on-failure"]
    if not _has_usable_gpu(build):
        command += ["--label-exclude", "^gpu$"]
    elif visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        env["CUDA_VISIBLE_DEVICES"] = visible
    if not any(
        "add_test(" in file.read_text(errors="replace")
        for file in binary.rglob("CTestTestfile.cmake")
    ):
        raise BuildError(
            f"{build.files.shown(build.plan.test_folder or source)} defines no test",
            "Call enable_testing() and add_test() in its CMakeLists.txt.",
        )
    run_or_explain("the test", command, log=log, cwd=binary, env=env)


def _has_usable_gpu(build: Build) -> bool:
    """A GPU that this package was built for; on any other, its kernels cannot run."""
    from depbuild import arch

    if not any(map(os.path.exists, _GPU_DEVICES)):
        return False
    try:
        present = arch.resolve("native", build.plan.cuda, platform=build.plan.platform).cubins
    except arch.ArchError:
        return False
    runs_on = build.result("verify")["runs_on"]
    return all(runs_on.get(target.dotted, "none") != "none" for target in present)
