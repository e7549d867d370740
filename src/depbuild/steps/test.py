"""Test: install the package afresh, with only its run dependencies, and try it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from depbuild.base.files import remove
from depbuild.plan.model import Plan
from depbuild.sandbox import emulator
from depbuild.sandbox import inputs as outside
from depbuild.steps.options import Options
from depbuild.steps.package import Packed
from depbuild.steps.verify import Verified
from depbuild.toolchain.environment import Environment
from depbuild.toolchain.model import Toolchain

if TYPE_CHECKING:
    from depbuild.builders.ctest import Result
    from depbuild.sandbox.folder import Sandbox

_TEST_PACKAGES = "test-packages"


@dataclass(frozen=True)
class Tested:
    files: Mapping[str, str]  # the packages that passed, or were not tried
    skipped: str = ""  # why nothing of them could be run


def inputs(plan: Plan) -> dict[str, object]:
    # The package's name covers the test's own files.
    return {"the lack of qemu-user": bool(_why_none_can_run(plan)) or None}


def _why_none_can_run(plan: Plan) -> str:
    return emulator.MISSING if plan.request.is_cross and not emulator.find() else ""


def faults(plan: Plan, options: Options, result: Tested) -> list[str]:
    return outside.faults(plan, "test") if plan.test_folder else []


def run(
    plan: Plan, options: Options, toolchain: Toolchain, verified: Verified, packed: Packed
) -> Tested:
    from concurrent.futures import ThreadPoolExecutor

    from depbuild.package.pack import check_same

    wanted = [".whl" if name == "wheel" else name for name in plan.recipe.formats]
    passed = {name: one for name, one in packed.files.items() if name.endswith(tuple(wanted))}
    files = [plan.work.packages / name for name in sorted(packed.files, key=plan.rank_of)]
    condas, others, wheels = (
        [f for f in files if f.suffix == s] for s in (".conda", ".bz2", ".whl")
    )
    tried = (condas[::-1] if plan.recipe.conda_formats else []) + wheels  # a .conda is always made
    with ThreadPoolExecutor(1) as beside:  # since bzip2 is slow, and takes one core
        comparisons = beside.map(check_same, condas, others)
        for package in tried:
            try_package(plan, options, toolchain, package, verified.runs_on, [])
        list(comparisons)
    return Tested(passed, _why_none_can_run(plan))


def try_package(
    plan: Plan,
    options: Options,
    toolchain: Toolchain,
    package: Path,
    runs_on: Mapping[str, str],
    results: list[Result],
) -> None:
    """`results` gets one for the install, and one for each test of the recipe's."""
    from depbuild.builders import ctest
    from depbuild.builders.imports import import_modules, modules_in
    from depbuild.compiler.launcher.scripts import make_with_launcher
    from depbuild.conda.info import read_json
    from depbuild.sandbox.folder import Sandbox
    from depbuild.toolchain.gpus import why_no_gpu

    is_whole = (
        package.suffix == ".whl" or read_json(package, "index.json")[0]["name"] == plan.package
    )
    has_test = is_whole and bool(plan.test_folder)  # an output is only installed and loaded
    if cannot_run := _why_none_can_run(plan):
        results.append(ctest.Result("it installs and loads", "skipped", why=cannot_run))
        results += [ctest.Result("its tests", "skipped", True, cannot_run)] * has_test
        return
    sandbox = Sandbox(plan.work.sandbox("test"), toolchain, plan.epoch)
    sources = options.sources_of(plan)
    make_with_launcher(sandbox, sources)
    prefix = sandbox.root / "env"
    if package.suffix == ".whl":
        names = _install_wheel(plan, package, sandbox, prefix)
    else:
        names = _install_conda(plan, options, package, sandbox, prefix)
    results.append(ctest.Result("it installs and loads", "passed"))
    chosen, has_python = plan.recipe.python.imports, is_whole and (prefix / "bin/python").exists()
    if modules := list(chosen) if chosen is not None and has_python else modules_in(names, prefix):
        import_modules(plan, sandbox, prefix, modules, sandbox.environment())
        results.append(ctest.Result("it imports", "passed"))
    if has_test:
        # In a prefix of their own, so that they hide no run dependency that the package forgot.
        prefixes = [prefix, *_prefixes_of_wheels(sandbox)]
        if packages := toolchain.locked.test_packages:
            prefixes.append(sandbox.root / _TEST_PACKAGES)
            own = Environment(packages).ensure(offline=sources.offline, channels=sources.channels)
            prefixes[-1].symlink_to(own)
        env = environment(sandbox)
        ctest.build(plan, sandbox, prefixes, env, offline=options.offline)
        env["PATH"] = os.pathsep.join([*(f"{one}/bin" for one in prefixes), env["PATH"]])
        name = plan.toolkit.vendor.visible_devices
        env |= {name: os.environ[name]} if name in os.environ else {}
        no_gpu = "an emulator has no GPU" if toolchain.is_cross else ""
        ctest.run(plan, sandbox, env, no_gpu or why_no_gpu(plan.toolkit.vendor, runs_on), results)
    remove(sandbox.root)  # it may be gigabytes; after a failure it stays, to be looked at


def _install_conda(
    plan: Plan, options: Options, package: Path, sandbox: Sandbox, prefix: Path
) -> Sequence[str]:
    from depbuild.builders.imports import check_requirements
    from depbuild.conda.info import read_json
    from depbuild.conda.siblings import with_needed
    from depbuild.package.contents import check_links, check_no_clash
    from depbuild.package.loading import check_loading
    from depbuild.toolchain.run_environment import files_beside, install

    toolchain = sandbox.toolchain
    indexes = with_needed(package)
    names = [row["_path"] for one in indexes for row in read_json(one, "paths.json")[0]["paths"]]
    depends = [spec for index in indexes.values() for spec in index["depends"]]
    check_no_clash(names, files_beside(depends, toolchain, sandbox.prefix))
    install([*indexes], depends, toolchain, options.sources_of(plan), prefix)
    check_links(names, prefix)
    check_loading([prefix / name for name in names], prefix, sandbox, plan.recipe.verify)
    check_requirements(plan, names, prefix, toolchain.locked.python)
    return names


def _install_wheel(plan: Plan, wheel: Path, sandbox: Sandbox, prefix: Path) -> Sequence[str]:
    from depbuild.package.loading import check_loading
    from depbuild.package.wheel_libraries import manylinux_libraries
    from depbuild.toolchain.venv import install_wheel

    relock = f"depbuild lock {plan.name}{f' --platform {plan.platform}' * plan.request.is_cross}"
    names = install_wheel(wheel, sandbox.toolchain, prefix, relock, sandbox.emulator)
    (machines := prefix / "manylinux").mkdir()
    verify, absent = plan.recipe.verify, []
    for name in manylinux_libraries():
        if (sandbox.prefix / "lib" / name).exists():
            (machines / name).symlink_to(sandbox.prefix / "lib" / name)
        else:
            absent.append(name)
    verify = replace(verify, external_libraries=(*verify.external_libraries, *absent))
    check_loading([prefix / name for name in names], prefix, sandbox, verify, str(machines))
    return names


def _prefixes_of_wheels(sandbox: Sandbox) -> list[Path]:
    """A plain library's wheel has its prefix in its module, and NVIDIA's have theirs below one."""
    if not (sandbox.root / "env/pyvenv.cfg").exists():
        return []
    globs = (f"env/lib/python3.*/site-packages/{inner}/lib" for inner in ("*", "nvidia/*"))
    return sorted(folder.parent for glob in globs for folder in sandbox.root.glob(glob))


def environment(sandbox: Sandbox) -> dict[str, str]:
    """With no RPATH into the toolchain, a test finds only what the fresh install has. It may run
    while it is built, as with gtest_discover_tests.
    """
    folders = [f"{sandbox.root}/{prefix}/lib" for prefix in ("env", _TEST_PACKAGES)]
    folders += [f"{prefix}/lib" for prefix in _prefixes_of_wheels(sandbox)]
    folders += [str(sandbox.build), sandbox.system_libraries or str(sandbox.bin)]
    return sandbox.environment() | {"LD_LIBRARY_PATH": os.pathsep.join(folders)}
