"""Compile: build and install a new copy of the source, into the stage."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from depbuild.base import console
from depbuild.base.files import digest_of, remove
from depbuild.builders.counts import Counts
from depbuild.launcher import LAUNCHER_FORMAT
from depbuild.plan.model import Plan
from depbuild.plan.options import Options
from depbuild.plan.supply import supply_of
from depbuild.recipe.work import FORMER_PARTS
from depbuild.sandbox import inputs as outside
from depbuild.steps import Inputs
from depbuild.steps.patch import Patched, source_of
from depbuild.toolchain.model import Toolchain

if TYPE_CHECKING:
    from depbuild.toolchain.site import Site


@dataclass(frozen=True)
class Staged:
    tree: str  # the digest of the installed files
    placeholders: Mapping[str, str]  # files that conda writes its prefix into: "text" or "binary"
    counts: Counts = field(compare=False)
    not_enforced: tuple[str, ...] = ()  # by the kernel's seal: "files", "network"


def inputs(plan: Plan) -> Inputs:
    build, values = plan.recipe.build, plan.values
    tables = {
        "cmake.defines": values.defines,
        "meson.options": values.options,
        "build.env": values.env,
        "install": plan.recipe.install,
    }
    return {
        "archs": plan.targets.spec,
        "share_ptx": [list(map(str, group)) for group in plan.targets.ptx_groups] or None,
        "verify.exceptions": [(files, targets.spec) for files, targets in plan.exceptions],
        "build.system": build.system,
        "build.directory": build.directory,
        "build.commands": values.commands,
        "build.force_archs": build.force_archs,
        **outside.keys_of(plan),
        "cmake.targets": plan.recipe.cmake.targets,
        **{
            f"{key}.{name}": value for key, table in tables.items() for name, value in table.items()
        },
        "the names of extra_sources": [extra.name for extra in plan.recipe.extra_sources],
        "position_independent": plan.recipe.position_independent,
        "allow_native_cpu": plan.recipe.allow_native_cpu,
        "SOURCE_DATE_EPOCH": plan.epoch,
        "depbuild's launcher": LAUNCHER_FORMAT,
    }


def faults(plan: Plan, options: Options, result: Staged) -> list[str]:
    whole = digest_of(plan.work.scan(plan.work.stage)) == result.tree
    if not whole:
        return ["the installed files are missing or were changed"]
    return outside.faults(plan, "compile")


def run(plan: Plan, options: Options, patched: Patched, toolchain: Toolchain) -> Staged:
    from depbuild.builders import installed
    from depbuild.builders.install_table import install_listed
    from depbuild.builders.job import counts_in, job_in, warn_of_changing_bytes
    from depbuild.builders.systems import BUILDERS
    from depbuild.package.relocate import relocate
    from depbuild.sandbox.seal import not_enforced

    work, listed, builder = plan.work, plan.recipe.install, BUILDERS[plan.recipe.build.system]
    for stale in (work.stage, *(work.root / part for part in FORMER_PARTS)):
        remove(stale)
    site = new_site(plan, options, patched, toolchain)
    with job_in(plan, options, site) as job:
        compiles = builder.configure(job)
        if not (any(listed.values()) or builder.installs_files(job)):
            raise installed.nothing_to_install()
        job.seal.check()
        installed.take_prefix_out_of_sources(site)
        job.gate.check(compiles)
        builder.build_and_install(job, compiles)
        roots = list(dict.fromkeys([job.folder, job.source, site.src]))
        origin = plan.files.shown(plan.files.folder)
        install_listed(listed, roots, site.install_prefix, origin, job.seal.take)
        installed.collect(site, work.stage)
    if plan.recipe.verify.gpu_code and not job.gate.has_seen_gpu_compiler:
        name = plan.toolkit.vendor.compiler
        console.warn(
            f"{plan.name}: the build never ran depbuild's {name}, so any GPU code is not from the "
            f"locked toolchain. If the library names its {name} by a path, have it use plain {name}"
        )

    placeholders = relocate(work.stage, site)
    warn_of_changing_bytes(site, work.stage)
    counts = counts_in(site)
    remove(site.root)  # after a failure it stays, to be looked at
    return Staged(digest_of(work.scan(work.stage)), placeholders, counts, not_enforced())


def new_site(plan: Plan, options: Options, patched: Patched, toolchain: Toolchain) -> Site:
    from depbuild.builders.targeting import ask_compiler
    from depbuild.toolchain.site import Site

    outside.check_reads(plan)
    remove(plan.work.site("test"))  # or `depbuild shell` would take it for the last failure
    site = Site(plan.work.site("compile"), toolchain, plan.epoch)
    site.make_anew(supply_of(plan, options))
    ask_compiler(plan, site)
    source_of(plan, patched).copy_to(site.src)
    return site
