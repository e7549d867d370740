"""Test: install the package afresh, with only its run dependencies, and try it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from depbuild.base.files import remove
from depbuild.plan.model import Plan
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
    files: Mapping[str, str]  # the packages that passed


def inputs(plan: Plan) -> dict[str, object]:
    return {}  # the package's name covers the test's own files


def faults(plan: Plan, options: Options, result: Tested) -> list[str]:
    return outside.faults(plan, "test") if plan.test_folder else []


def run(
    plan: Plan, options: Options, toolchain: Toolchain, verified: Verified, packed: Packed
) -> Tested:
    from concurrent.futures import ThreadPoolExecutor

    from depbuild.package.pack import check_same

    # The .conda is always made, and is first.
    package, *others = (plan.work.packages / name for name in sorted(packed.files))
    with ThreadPoolExecutor(1) as beside:  # since bzip2 is slow, and takes one core
        comparisons = beside.map(partial(check_same, package), others)
        try_package(plan, options, toolchain, package, verified.runs_on, [])
        list(comparisons)
    return Tested({n: one for n, one in packed.files.items() if n.endswith(plan.recipe.formats)})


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
    from depbuild.compiler.launcher.scripts import make_with_launcher
    from depbuild.conda.info import read_json
    from depbuild.package.contents import check_links, check_no_clash
    from depbuild.package.loading import check_loading
    from depbuild.sandbox.folder import Sandbox
    from depbuild.toolchain.gpus import why_no_gpu
    from depbuild.toolchain.run_environment import files_beside, install

    sandbox = Sandbox(plan.work.sandbox("test"), toolchain, plan.epoch)
    sources = options.sources_of(plan)
    make_with_launcher(sandbox, sources)
    prefix = sandbox.root / "env"
    index, paths = read_json(package, "index.json", "paths.json")
    names = [row["_path"] for row in paths["paths"]]
    check_no_clash(names, files_beside(index["depends"], toolchain, sandbox.prefix))
    install(package, index["depends"], toolchain, sources, prefix)
    check_links(names, prefix)
    check_loading([prefix / name for name in names], prefix, sandbox, plan.recipe.verify)
    results.append(ctest.Result("it installs and loads", "passed"))
    if plan.test_folder:
        # In a prefix of their own, so that they hide no run dependency that the package forgot.
        prefixes = [prefix]
        if packages := toolchain.locked.test_packages:
            prefixes.append(sandbox.root / _TEST_PACKAGES)
            own = Environment(packages).ensure(offline=sources.offline, channels=sources.channels)
            prefixes[-1].symlink_to(own)
        env = environment(sandbox)
        ctest.build(plan, sandbox, prefixes, env, offline=options.offline)
        env["PATH"] = os.pathsep.join([*(f"{one}/bin" for one in prefixes), env["PATH"]])
        name = plan.toolkit.vendor.visible_devices
        env |= {name: os.environ[name]} if name in os.environ else {}
        ctest.run(plan, sandbox, env, why_no_gpu(plan.toolkit.vendor, runs_on), results)
    remove(sandbox.root)  # it may be gigabytes; after a failure it stays, to be looked at


def environment(sandbox: Sandbox) -> dict[str, str]:
    """With no RPATH into the toolchain, a test finds only what the fresh install has. It may run
    while it is built, as with gtest_discover_tests.
    """
    folders = [f"{sandbox.root}/{prefix}/lib" for prefix in ("env", _TEST_PACKAGES)]
    folders += [str(sandbox.build), sandbox.system_libraries or str(sandbox.bin)]
    return sandbox.environment() | {"LD_LIBRARY_PATH": os.pathsep.join(folders)}
