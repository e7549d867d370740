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
from depbuild.base.files import read_state, remove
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
    package = plan.work.packages / min(packed.files)  # the .conda, which is always made
    try_package(plan, options, toolchain, package, verified.runs_on, [])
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
    from depbuild.package.loading import check_loading
    from depbuild.sandbox.folder import Sandbox
    from depbuild.toolchain.gpus import why_no_gpu
    from depbuild.toolchain.run_environment import install

    sandbox = Sandbox(plan.work.sandbox("test"), toolchain, plan.epoch)
    sources = options.sources_of(plan)
    make_with_launcher(sandbox, sources)
    prefix = sandbox.root / "env"
    index, paths = read_json(package, "index.json", "paths.json")
    install(package, index["depends"], toolchain, sources, prefix)
    kinds = {row["_path"]: row["path_type"] for row in paths["paths"]}
    _check_links(kinds, prefix, sandbox)
    check_loading([prefix / path for path in kinds], prefix, sandbox, plan.recipe.verify)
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


def _check_links(kinds: Mapping[str, str], prefix: Path, sandbox: Sandbox) -> None:
    """`kinds` has the kind of each file in the package, as conda names it."""
    # The toolchain's records, since the fresh install's tell only what it made of a clash.
    records = (sandbox.prefix / "conda-meta" / one.name for one in prefix.glob("conda-meta/*.json"))
    theirs = {os.path.dirname(file) for one in records for file in read_state(one).get("files", ())}
    links = [path for path, kind in kinds.items() if kind == "softlink"]
    clashes = [link for link in links if any(f"{one}/".startswith(f"{link}/") for one in theirs)]
    if clashes:
        raise BuildError(  # installers differ on which of the two wins
            f"{console.some(clashes)}: is a link in the package, but a folder in a run dependency",
            "Have the library install into that folder itself.",
        )
    dangling = [path for path in sorted(kinds) if not os.path.exists(prefix / path)]
    if libraries := [path for path in dangling if re.search(r"\.(a|so[.\d]*)$", path)]:
        raise BuildError(
            f"{console.some(libraries)}: a link to nothing, once the package is installed",
            "Install the file that it names, or add the package that has it to run_requires.",
        )
    if dangling:
        console.warn(f"{console.some(dangling)}: a link to nothing, once the package is installed")
