"""Test: install the package afresh, with only its run dependencies, and try it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.base.files import remove
from depbuild.plan.model import Plan
from depbuild.plan.options import Options
from depbuild.steps import Inputs
from depbuild.steps.package import Packed
from depbuild.steps.verify import Verified
from depbuild.toolchain.environment import closure, name_in
from depbuild.toolchain.model import Toolchain

if TYPE_CHECKING:
    from depbuild.toolchain.site import Site

# glibc and the GPU driver come with the machine, never from conda.
_FROM_THE_MACHINE = re.compile(
    r"(lib(c|m|mvec|dl|rt|pthread|util|resolv|anl|cuda|nvidia-[\w-]+)|ld-linux[\w-]*)\.so\b"
)
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/dxg", "/dev/nvgpu")


@dataclass(frozen=True)
class Tested:
    files: Mapping[str, str]  # the packages that passed


def inputs(plan: Plan) -> Inputs:
    return {}  # the package's name covers the test's own files


def faults(plan: Plan, options: Options, result: Tested) -> list[str]:
    return []


def run(
    plan: Plan, options: Options, toolchain: Toolchain, verified: Verified, packed: Packed
) -> Tested:
    from depbuild.toolchain.site import Site

    site = Site(plan.work.site("test"), toolchain, plan.epoch)
    site.make_anew(offline=options.offline)
    prefix = site.root / "env"
    _install(plan, options, toolchain, packed, prefix)
    if not toolchain.system:
        _check_libraries(plan, site, prefix)
    if plan.test_folder:
        _run_tests(plan, site, prefix, with_gpu=_has_usable_gpu(plan, verified))
    remove(site.root)  # it may be gigabytes; after a failure it stays, to be looked at
    return Tested(packed.files)


def _install(
    plan: Plan, options: Options, toolchain: Toolchain, packed: Packed, prefix: Path
) -> None:
    from depbuild.toolchain import conda

    # A system toolkit is not a conda package, so nothing in the lock can meet its pin.
    unlocked = ("__", "cuda-version") if toolchain.system else ("__",)
    specs = [spec for spec in packed.depends if not name_in(spec).startswith(unlocked)]
    names = closure(specs, toolchain.environment.facts())
    needed = [package for package in toolchain.locked.packages if package.name in names]
    archives = conda.archives_of(needed, offline=options.offline)
    conda.install([plan.work.packages / min(packed.files), *archives], prefix, specs)


def _check_libraries(plan: Plan, site: Site, prefix: Path) -> None:
    """A library that the install lacks would be taken from the machine, or not be found."""
    from depbuild.package.elf import dynamically_linked

    ours = [prefix / name for name in plan.work.scan(plan.work.stage)]
    for binary in dynamically_linked(ours, site.program("patchelf")):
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


def _run_tests(plan: Plan, site: Site, prefix: Path, *, with_gpu: bool) -> None:
    from depbuild.builders import cmake
    from depbuild.builders.failure import run_or_explain
    from depbuild.package.recorded import copy_test

    copy_test(plan, site.src)
    binary, log, env = site.build, plan.work.log("test"), site.environment()
    # With no RPATH into the toolchain, a test finds only what the fresh install has.
    defines = {"CMAKE_SKIP_RPATH": "ON", "CMAKE_CUDA_ARCHITECTURES": plan.targets.cmake}
    cmake.configure(site, defines, env=env, log=log, prefixes=(prefix,), doing="the test")
    run_or_explain("building the test", [site.program("ninja")], log=log, cwd=binary, env=env)

    libraries = [prefix / "lib", *([site.cuda_root / "lib64"] if site.toolchain.system else [])]
    env["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, libraries))
    env["PATH"] = f"{prefix}/bin{os.pathsep}{env['PATH']}"
    command: list[str | Path] = [site.program("ctest"), "--output-on-failure"]
    if not with_gpu:
        command += ["--label-exclude", "^gpu$"]
    elif visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        env["CUDA_VISIBLE_DEVICES"] = visible
    if not any(
        "add_test(" in file.read_text(errors="replace")
        for file in binary.rglob("CTestTestfile.cmake")
    ):
        raise BuildError(
            f"{plan.files.shown(plan.test_folder or site.src)} defines no test",
            "Call enable_testing() and add_test() in its CMakeLists.txt.",
        )
    run_or_explain("the test", command, log=log, cwd=binary, env=env)


def _has_usable_gpu(plan: Plan, verified: Verified) -> bool:
    """A GPU that this package was built for; on any other, its kernels cannot run."""
    from depbuild import arch

    if not any(map(os.path.exists, _GPU_DEVICES)):
        return False
    try:
        present = arch.resolve("native", plan.cuda, platform=plan.platform).cubins
    except arch.ArchError:
        return False
    return all(verified.runs_on.get(target.dotted, "none") != "none" for target in present)
