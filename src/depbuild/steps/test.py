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
from depbuild.base.process import output_of
from depbuild.base.tree import EMPTY_FOLDER, Tree
from depbuild.plan.model import Plan
from depbuild.plan.options import Options
from depbuild.plan.supply import supply_of
from depbuild.recipe.lock import name_in
from depbuild.steps import Inputs
from depbuild.steps.package import Packed
from depbuild.steps.verify import Verified
from depbuild.toolchain.model import Toolchain

if TYPE_CHECKING:
    from depbuild.toolchain.site import Site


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
    from depbuild.package.loading import check_loading
    from depbuild.toolchain.site import Site

    site = Site(plan.work.site("test"), toolchain, plan.epoch)
    site.make_anew(supply_of(plan, options))
    prefix = site.root / "env"
    _install(plan, options, toolchain, packed, prefix)
    stage = {
        path: entry
        for path, entry in plan.work.scan(plan.work.stage).items()
        if entry != EMPTY_FOLDER
    }
    _check_links(stage, prefix, site)
    check_loading([prefix / name for name in stage], prefix, site, plan.recipe.verify)
    if plan.test_folder:
        _run_tests(plan, options, site, prefix, with_gpu=_has_usable_gpu(plan, verified))
    remove(site.root)  # it may be gigabytes; after a failure it stays, to be looked at
    return Tested(packed.files)


def environment(site: Site) -> dict[str, str]:
    """With no RPATH into the toolchain, a test finds only what the fresh install has. It may run
    while it is built, as with gtest_discover_tests.
    """
    libraries = f"{site.root}/env/lib{os.pathsep}{site.system_libraries or site.bin}"
    return site.environment() | {"LD_LIBRARY_PATH": libraries}


def _install(
    plan: Plan, options: Options, toolchain: Toolchain, packed: Packed, prefix: Path
) -> None:
    from depbuild.toolchain.run_environment import install

    # A system toolkit is not a conda package, so nothing in the lock can meet its pin.
    unlocked = ("__", "cuda-version") if toolchain.system else ("__",)
    specs = [spec for spec in packed.depends if not name_in(spec).startswith(unlocked)]
    supply, (own, locked) = supply_of(plan, options), toolchain.needed_for(specs)
    archives = [plan.work.packages / min(packed.files), *(supply.archive_of(p.name) for p in own)]
    install(archives, locked, prefix, specs, toolchain=toolchain.ensure(supply), supply=supply)


def _check_links(stage: Tree, prefix: Path, site: Site) -> None:
    # The toolchain's records, since the fresh install's tell only what it made of a clash.
    records = (site.prefix / "conda-meta" / path.name for path in prefix.glob("conda-meta/*.json"))
    theirs = {os.path.dirname(file) for one in records for file in read_state(one).get("files", ())}
    if clashes := [
        path
        for path in stage
        if stage[path].startswith("link:")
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


def _run_tests(plan: Plan, options: Options, site: Site, prefix: Path, *, with_gpu: bool) -> None:
    from depbuild.builders import cmake
    from depbuild.builders.failure import run_or_explain
    from depbuild.builders.network import watched
    from depbuild.package.recorded import copy_test

    copy_test(plan, site.src)
    binary, log, env = site.build, plan.work.log("test"), environment(site)
    defines = {"CMAKE_SKIP_RPATH": "ON", **cmake.target_defines(plan)}
    with watched(site, plan.name, offline=options.offline) as proxies:
        building = env | proxies
        cmake.configure_project(
            site, site.src, defines, env=building, log=log, prefixes=(prefix,), doing="the test"
        )
        run_or_explain(
            "building the test", [site.program("ninja")], log=log, cwd=binary, env=building
        )

    env["PATH"] = f"{prefix}/bin{os.pathsep}{env['PATH']}"
    command: list[str | Path] = [site.program("ctest"), "--output-on-failure"]
    if not re.search(r"Total Tests: [1-9]", output_of([*command, "-N"], cwd=binary, env=env)):
        raise BuildError(
            f"{plan.files.shown(plan.test_folder or site.src)} defines no test",
            "Call enable_testing() and add_test() in its CMakeLists.txt.",
        )
    if not with_gpu:
        command += ["--label-exclude", "^gpu$"]
    elif visible := os.environ.get(name := plan.toolkit.vendor.visible_devices):
        env[name] = visible
    run_or_explain("the test", command, log=log, cwd=binary, env=env)


def _has_usable_gpu(plan: Plan, verified: Verified) -> bool:
    """A GPU that this package was built for; on any other, its kernels cannot run."""
    from depbuild.arch import ArchError

    vendor = plan.toolkit.vendor
    # A runtime sees no GPU from the first entry on that is not one, such as "" or -1.
    is_hidden = not re.match(r"\s*(\d|GPU-|MIG-)", os.environ.get(vendor.visible_devices, "0"))
    if is_hidden or not any(map(os.path.exists, vendor.device_files)):
        return False
    try:
        present = plan.toolkit.resolve("native", platform=plan.platform).code
    except ArchError:
        return False
    gpus = [*(target.dotted for target in present.cubins), *map(str, present.gfx)]
    return all(verified.runs_on.get(gpu, "none") != "none" for gpu in gpus)
