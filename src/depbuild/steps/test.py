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
from depbuild.plan.options import Options
from depbuild.plan.supply import supply_of
from depbuild.recipe.lock import name_in
from depbuild.sandbox import inputs as outside
from depbuild.steps import Inputs
from depbuild.steps.package import Packed
from depbuild.steps.verify import Verified
from depbuild.toolchain.environment import Environment
from depbuild.toolchain.model import Supply, Toolchain

if TYPE_CHECKING:
    from depbuild.builders.ctest import Result
    from depbuild.toolchain.site import Site

_TEST_PACKAGES = "test-packages"


@dataclass(frozen=True)
class Tested:
    files: Mapping[str, str]  # the packages that passed


def inputs(plan: Plan) -> Inputs:
    return {}  # the package's name covers the test's own files


def faults(plan: Plan, options: Options, result: Tested) -> list[str]:
    whole = result.files.items() <= plan.work.scan(plan.work.packages).items()
    if not whole:
        return ["the packed files are missing or were changed"]
    return outside.faults(plan, "test") if plan.test_folder else []


def run(
    plan: Plan, options: Options, toolchain: Toolchain, verified: Verified, packed: Packed
) -> Tested:
    from concurrent.futures import ThreadPoolExecutor

    from depbuild.package.pack import repack
    from depbuild.toolchain.machine import job_count

    package, formats = plan.work.packages / min(packed.files), plan.recipe.formats
    jobs = options.jobs or job_count(plan.recipe.memory_per_job)
    with ThreadPoolExecutor() as pool:  # bzip2 is slow, and a test leaves cores idle
        repacking = pool.submit(repack, plan.work, package, jobs) if "tar.bz2" in formats else None
        try_package(plan, options, toolchain, package, verified.runs_on, [])
        if repacking:
            repacking.result()
    files = plan.work.scan(plan.work.packages)
    return Tested({name: files[name] for name in sorted(files) if name.endswith((*formats,))})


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
    from depbuild.package.info import read_json
    from depbuild.package.loading import check_loading
    from depbuild.toolchain.gpus import why_no_gpu
    from depbuild.toolchain.site import Site

    site, supply = Site(plan.work.site("test"), toolchain, plan.epoch), supply_of(plan, options)
    site.make_anew(supply)
    prefix = site.root / "env"
    index, paths = read_json(package, "index.json", "paths.json")
    _install(package, index["depends"], toolchain, supply, prefix)
    _check_links({row["_path"]: row["path_type"] for row in paths["paths"]}, prefix, site)
    check_loading(
        [prefix / row["_path"] for row in paths["paths"]], prefix, site, plan.recipe.verify
    )
    results.append(ctest.Result("it installs and loads", "passed"))
    if plan.test_folder:
        # In a prefix of their own, so that they hide no run dependency that the package forgot.
        prefixes = [prefix]
        if packages := toolchain.locked.test_packages:
            prefixes.append(site.root / _TEST_PACKAGES)
            own = Environment(packages).ensure(offline=supply.offline, channels=supply.channels)
            prefixes[-1].symlink_to(own)
        env = environment(site)
        ctest.build(plan, site, prefixes, env, offline=options.offline)
        env["PATH"] = os.pathsep.join([*(f"{one}/bin" for one in prefixes), env["PATH"]])
        name = plan.toolkit.vendor.visible_devices
        env |= {name: os.environ[name]} if name in os.environ else {}
        ctest.run(plan, site, env, why_no_gpu(plan.toolkit.vendor, runs_on), results)
    remove(site.root)  # it may be gigabytes; after a failure it stays, to be looked at


def environment(site: Site) -> dict[str, str]:
    """With no RPATH into the toolchain, a test finds only what the fresh install has. It may run
    while it is built, as with gtest_discover_tests.
    """
    folders = [f"{site.root}/{prefix}/lib" for prefix in ("env", _TEST_PACKAGES)]
    folders += [str(site.build), site.system_libraries or str(site.bin)]
    return site.environment() | {"LD_LIBRARY_PATH": os.pathsep.join(folders)}


def _install(
    package: Path, depends: list[str], toolchain: Toolchain, supply: Supply, prefix: Path
) -> None:
    from depbuild.toolchain.run_environment import install

    # A system toolkit is not a conda package, so nothing in the lock can meet its pin.
    unlocked = ("__", "cuda-version") if toolchain.system else ("__",)
    specs = [spec for spec in depends if not name_in(spec).startswith(unlocked)]
    own, locked = toolchain.needed_for(specs)
    archives = [package, *(supply.archive_of(one.name) for one in own)]
    install(archives, locked, prefix, specs, toolchain=toolchain.ensure(supply), supply=supply)


def _check_links(stage: Mapping[str, str], prefix: Path, site: Site) -> None:
    """`stage` has each file's kind, as conda names it."""
    # The toolchain's records, since the fresh install's tell only what it made of a clash.
    records = (site.prefix / "conda-meta" / path.name for path in prefix.glob("conda-meta/*.json"))
    theirs = {os.path.dirname(file) for one in records for file in read_state(one).get("files", ())}
    if clashes := [
        path
        for path in stage
        if stage[path] == "softlink"
        and any(f"{folder}/".startswith(f"{path}/") for folder in theirs)
    ]:
        raise BuildError(  # installers differ on which of the two wins
            f"{console.some(clashes)}: is a link in the package, but a folder in a run dependency",
            "Have the library install into that folder itself.",
        )
    dangling = [path for path in sorted(stage) if not os.path.exists(prefix / path)]
    if libraries := [path for path in dangling if re.search(r"\.(a|so[.\d]*)$", path)]:
        raise BuildError(
            f"{console.some(libraries)}: a link to nothing, once the package is installed",
            "Install the file that it names, or add the package that has it to run_requires.",
        )
    if dangling:
        console.warn(f"{console.some(dangling)}: a link to nothing, once the package is installed")
