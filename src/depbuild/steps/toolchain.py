"""Toolchain: the locked conda environment, with the system's compilers if the recipe says so."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from types import ModuleType

from depbuild.arch.vendor import CUDA, ROCM
from depbuild.base import console, settings
from depbuild.base.errors import BuildError, DepbuildError, InputError
from depbuild.base.files import digest_of, write_users_file
from depbuild.base.tree import Hashes
from depbuild.plan.model import Plan
from depbuild.recipe.lock import Needs, Section, dump_lock, fitting_section, name_in, read_lock
from depbuild.steps import fetch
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
    packages = (*locked.packages, *locked.tools)
    hashes = [one.sha256 for one in packages if one.name.startswith(COMPILER_PACKAGES)]
    identity = _identity_of(plan, programs) if compilers else digest_of(hashes)
    toolchain = Toolchain(locked, plan.platform, identity, compilers, programs)
    sources = options.sources_of(plan)
    if plan.dependencies.required:
        from depbuild.toolchain.own_packages import check_agreement, with_own

        toolchain = with_own(toolchain, plan.dependencies.required, sources)
        toolchain.ensure(sources)
        below = {one.name: None for one in plan.dependencies.below.values()}
        check_agreement(toolchain, [plan.name, *below])
    toolchain.ensure(sources)
    if plan.recipe.conda_formats:
        _check_exports_are_locked(plan, toolchain)
    return toolchain


def with_wheels(section: Section, plan: Plan, platform: str) -> Section:
    """Add the Python packages to a solved section. The source says which a project needs."""
    from depbuild.patching.apply import apply_patches
    from depbuild.toolchain.pyproject import PyProject, read_project
    from depbuild.toolchain.python_locking import solve_wheels

    recipe, project = plan.recipe, PyProject()
    if recipe.build.system == "python":
        with tempfile.TemporaryDirectory() as scratch:
            if not (source := plan.source_folder):
                fetch.lay_out(plan, source := Path(scratch, "source"))
            folder = os.path.normpath(recipe.build.directory)
            changed = apply_patches(source, plan.patches).items()
            patched = {os.path.relpath(path, folder): new.data for path, new in changed if new}
            project = read_project(source / folder, patched)
    indexes, for_conda = recipe.python.indexes, bool(recipe.conda_formats)
    try:
        wheels = solve_wheels(section, project, platform, indexes, for_conda=for_conda)
    except DepbuildError as error:
        error.cause = f"{plan.name}: {error.cause}"
        raise
    return replace(section, wheels=wheels)


def _check_exports_are_locked(plan: Plan, toolchain: Toolchain) -> None:
    """The test installs them from the lock, after a compile that may take hours."""
    facts = toolchain.facts()
    for name in filter(facts.__contains__, map(name_in, plan.recipe.requires)):
        exports = facts[name]["run_exports"]
        named = map(name_in, [*exports.get("weak", ()), *exports.get("strong", ())])
        lacking = [one for one in named if one not in facts and not one.startswith("__")]
        if lacking and not toolchain.system:
            raise InputError(
                f"{plan.files.shown(plan.files.lock)}: lacks {lacking[0]}, "
                f"which whatever is built with {name} needs to run",
                f'Add "{lacking[0]}" to run_requires, and run `depbuild lock {plan.name}`.',
            )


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
    if written_meanwhile := fitting_section(files, plan.section, needs):
        return written_meanwhile
    if options.offline:
        raise BuildError(
            f"offline, and {files.shown(files.lock)} has no toolchain for {plan.platform}",
            "Build once without --offline.",
        )
    console.say(f"{plan.name}: solving the toolchain into {files.shown(files.lock)}")
    below, host = plan.dependencies.asked_below, settings.host_platform()
    solved = solve_section(needs, plan.platform, plan.recipe.channels, below, host)
    solved = with_wheels(solved, plan, plan.platform) if plan.recipe.uses_python else solved
    write_users_file(files.lock, dump_lock(read_lock(files) | {plan.section: solved}))
    return solved


def _identity_of(plan: Plan, programs: Sequence[str]) -> str:
    with Hashes(plan.work.state("compilers.hashes")) as hashes:
        return digest_of([os.path.exists(path) and hashes.of(path) for path in programs])
