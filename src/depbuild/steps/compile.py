"""Compile: build and install a new copy of the source, into the stage."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from depbuild.base.files import digest_of, names_below, remove
from depbuild.compiler.cache.settings import CompilerCache
from depbuild.compiler.counts import Counts
from depbuild.compiler.protocol import LAUNCHER_FORMAT
from depbuild.package.included import Included, included_in
from depbuild.package.split import excluded
from depbuild.plan.model import Plan
from depbuild.recipe.lock import name_in
from depbuild.recipe.model import CPU_PACKAGE
from depbuild.sandbox import inputs as outside
from depbuild.steps.options import Options
from depbuild.steps.patch import Patched, source_of
from depbuild.toolchain.model import Toolchain

if TYPE_CHECKING:
    from depbuild.builders.job import Job
    from depbuild.sandbox.folder import Sandbox


@dataclass(frozen=True)
class Staged:
    tree: str  # the digest of the installed files
    placeholders: Mapping[str, str]  # files that conda writes its prefix into: "text" or "binary"
    counts: Counts = field(compare=False)
    not_enforced: tuple[str, ...] = ()  # by the kernel's seal: "files", "network"
    ran_gpu_compiler: bool = True
    has_relocatable_code: bool = False
    cpu_requires: tuple[str, ...] = ()  # the plan's, and what else the build showed it to need
    included: tuple[Included, ...] = ()
    left_out: tuple[str, ...] = ()  # by `exclude`, before any check could refuse them


def inputs(plan: Plan) -> dict[str, object]:
    build, values = plan.recipe.build, plan.values
    tables = {
        "cmake.defines": values.defines,
        "meson.options": values.options,
        "build.env": values.env,
        "install": plan.recipe.install,
        "python.config_settings": plan.recipe.python.config_settings,
    }
    return {
        "archs": plan.targets.spec,
        "--quick": plan.request.quick or None,
        "share_ptx": [list(map(str, group)) for group in plan.targets.ptx_groups] or None,
        "verify.exceptions": [(files, targets.spec) for files, targets in plan.exceptions],
        "build.system": build.system,
        "version": plan.recipe.version if build.system == "python" else None,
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
        "optional_ptx": plan.ptx_is_optional,
        "cpu": plan.recipe.cpu,
        "verify.cpu_dispatch": plan.recipe.verify.cpu_dispatch,
        "allow_native_cpu": plan.recipe.allow_native_cpu,
        "verify.harmless_paths": plan.recipe.verify.harmless_paths,
        "SOURCE_DATE_EPOCH": plan.epoch,
        "depbuild's launcher": LAUNCHER_FORMAT,
        "the tracing of links": 1,  # a result from before it has no `included`
    }


def faults(plan: Plan, options: Options, result: Staged) -> list[str]:
    if digest_of(stage := plan.work.scan(plan.work.stage)) != result.tree:
        return ["the installed files are missing or were changed"]
    if len(excluded(plan, result.left_out)) < len(result.left_out):
        return ["exclude no longer leaves out a file that the last build dropped"]
    if any(".so" in name or stage[name].startswith("link:") for name in excluded(plan, stage)):
        return ["exclude now leaves out a library or a link, which other files may lead to"]
    return outside.faults(plan, "compile")


def run(plan: Plan, options: Options, patched: Patched, toolchain: Toolchain) -> Staged:
    from depbuild.builders import installed
    from depbuild.builders.device_links import check_device_links
    from depbuild.builders.install_table import install_listed
    from depbuild.builders.job import counts_in, warn_of_changing_bytes
    from depbuild.builders.prefix_probe import prefix_strings
    from depbuild.builders.python import compile_byte_code
    from depbuild.builders.systems import BUILDERS
    from depbuild.package.relocate import relocate
    from depbuild.sandbox.seal import not_enforced

    work, listed, builder = plan.work, plan.recipe.install, BUILDERS[plan.recipe.build.system]
    remove(work.stage)
    sandbox = new_sandbox(plan, options, patched, toolchain)
    with job_for(plan, options, sandbox) as job:
        compiles = builder.configure(job)
        if not (any(listed.values()) or builder.installs_files(job)):
            raise installed.nothing_to_install()
        job.seal.check()
        installed.take_prefix_out_of_sources(sandbox)
        job.flag_check.check(compiles)
        check_device_links(job, compiles)
        builder.build_and_install(job, compiles)
        roots = list(dict.fromkeys([job.folder, job.source, sandbox.src]))
        origin = plan.files.shown(plan.files.folder)
        install_listed(listed, roots, sandbox.install_prefix, origin, job.seal.take)
        installed.copy_locked_files(sandbox, job.seal.take)
        compile_byte_code(sandbox)
        compiled = prefix_strings(sandbox, job.env)
        installed.collect(sandbox, work.stage)

    included = included_in(work.stage, sandbox, job.seal.links)
    left_out = sorted(excluded(plan, names_below(work.stage)))
    installed.leave_out(work.stage, left_out)
    placeholders = relocate(work.stage, sandbox, compiled, plan.recipe.verify.harmless_paths)
    warn_of_changing_bytes(sandbox, work.stage)
    counts = counts_in(sandbox)
    remove(sandbox.root)  # after a failure it stays, to be looked at
    return Staged(
        digest_of(work.scan(work.stage)),
        placeholders,
        counts,
        not_enforced(),
        ran_gpu_compiler=job.flag_check.has_seen_gpu_compiler,
        has_relocatable_code=job.flag_check.has_seen_relocatable_code,
        cpu_requires=_cpu_requires(plan, toolchain, job.flag_check.cpu.level),
        included=included,
        left_out=tuple(left_out),
    )


def _cpu_requires(plan: Plan, toolchain: Toolchain, level: str) -> tuple[str, ...]:
    """The project's own packages count too, since their code may have been linked in."""
    theirs = (spec for one in toolchain.own for spec in one.depends if name_in(spec) == CPU_PACKAGE)
    return tuple(sorted({*plan.requires_for(level), *theirs}))


def job_for(
    plan: Plan, options: Options, sandbox: Sandbox, *, by_hand: bool = False
) -> AbstractContextManager[Job]:
    from depbuild.builders.job import job_in

    cache = options.compiler_cache or CompilerCache.from_environment()
    sources, jobs = options.sources_of(plan), options.jobs_for(plan)
    return job_in(plan, sandbox, sources, jobs, cache, options.cluster, by_hand=by_hand)


def new_sandbox(plan: Plan, options: Options, patched: Patched, toolchain: Toolchain) -> Sandbox:
    from depbuild.compiler.launcher.scripts import make_with_launcher
    from depbuild.compiler.targeting import ask_compiler
    from depbuild.sandbox.folder import Sandbox

    outside.check_reads(plan)
    remove(plan.work.sandbox("test"))  # or `depbuild shell` would take it for the last failure
    sandbox = Sandbox(plan.work.sandbox("compile"), toolchain, plan.epoch)
    make_with_launcher(sandbox, options.sources_of(plan))
    ask_compiler(plan, sandbox)
    source_of(plan, patched).copy_to(sandbox.src)
    return sandbox
