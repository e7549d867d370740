"""Toolchain: the locked conda environment, with the system's compilers if the recipe says so."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from types import ModuleType

from depbuild.arch.vendor import CUDA, ROCM
from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.base.files import digest_of, write_users_file
from depbuild.base.tree import Hashes
from depbuild.plan.model import Plan
from depbuild.recipe.lock import Needs, Section, dump_lock, fitting_section, read_lock
from depbuild.steps.options import Options
from depbuild.toolchain.model import COMPILER_PACKAGES, Compilers, Toolchain


def inputs(plan: Plan) -> dict[str, object]:
    compilers = _system_compilers(plan)
    return {
        "requires": plan.recipe.requires,
        "the list of required recipes": plan.dependencies.required or None,
        "the system's compilers": compilers and asdict(compilers),
    }


def faults(plan: Plan, options: Options, result: Toolchain) -> list[str]:
    # The environment itself is checked by each step that uses it, so that a build with nothing to
    # do needs none. The lock is no input, since the step may be what writes it.
    if plan.locked != result.locked:
        return ["the lock changed"]
    if result.system and _identity_of(plan, result.system_programs) != result.identity:
        return ["the system's compilers changed"]
    return []


def run(plan: Plan, options: Options) -> Toolchain:
    programs: tuple[str, ...] = ()
    if compilers := _system_compilers(plan):
        system = _system_of(plan)
        system.check_versions(compilers, plan.toolkit.version, plan.files.shown(plan.files.own))
        programs = tuple(system.programs_behind(compilers))
    locked = plan.locked or _solved(plan, options)
    hashes = [p.sha256 for p in locked.packages if p.name.startswith(COMPILER_PACKAGES)]
    identity = _identity_of(plan, programs) if compilers else digest_of(hashes)
    toolchain = Toolchain(locked, plan.platform, identity, compilers, programs)
    sources = options.sources_of(plan)
    if not plan.dependencies.required:
        toolchain.ensure(sources)
        return toolchain

    from depbuild.toolchain.own_packages import check_agreement, with_own

    toolchain = with_own(toolchain, plan.dependencies.required, sources)
    toolchain.ensure(sources)
    check_agreement(toolchain, [plan.name, *(one.name for one in plan.dependencies.below.values())])
    return toolchain


def _system_compilers(plan: Plan) -> Compilers | None:
    if plan.recipe.toolchain != "system":
        return None
    recipe_file = plan.files.shown(plan.files.own)
    found: Compilers = _system_of(plan).find_compilers(recipe_file, plan.toolkit.version)
    return found


def _system_of(plan: Plan) -> ModuleType:
    """Each has find_compilers, check_versions and programs_behind."""
    from depbuild.toolchain import rocm, system

    return {CUDA: system, ROCM: rocm}[plan.toolkit.vendor]


def _solved(plan: Plan, options: Options) -> Section:
    from depbuild.toolchain.locking import solve_section

    files, needs = plan.files, Needs.of(plan.recipe, plan.dependencies.required)
    if written_meanwhile := fitting_section(files, plan.platform, needs):
        return written_meanwhile
    if options.offline:
        raise BuildError(
            f"offline, and {files.shown(files.lock)} has no toolchain for {plan.platform}",
            "Build once without --offline.",
        )
    console.say(f"{plan.name}: solving the toolchain into {files.shown(files.lock)}")
    solved = solve_section(
        needs, plan.platform, plan.recipe.channels, plan.dependencies.asked_below
    )
    write_users_file(files.lock, dump_lock(read_lock(files) | {plan.platform: solved}))
    return solved


def _identity_of(plan: Plan, programs: Sequence[str]) -> str:
    with Hashes(plan.work.state("compilers.hashes")) as hashes:
        return digest_of([os.path.exists(path) and hashes.of(path) for path in programs])
