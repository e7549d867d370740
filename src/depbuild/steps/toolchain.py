"""Toolchain: the locked conda environment, with the system's compilers if the recipe says so."""

from __future__ import annotations

import os
from dataclasses import asdict
from typing import TYPE_CHECKING

from depbuild.base import console
from depbuild.base.files import digest_of, write_whole
from depbuild.base.tree import Hashes
from depbuild.recipe.lock import Needs, Section, dump_lock, fitting_section, read_lock
from depbuild.steps.build import Build, Inputs, Result

if TYPE_CHECKING:
    from depbuild.toolchain.environment import Environment
    from depbuild.toolchain.site import Tools

NAME = "toolchain"
# Packages that can change an object. Headers need not be here, since ccache hashes them; a lock
# that moves only other packages then keeps the compiler cache.
_COMPILER_PACKAGES = ("gcc", "gxx", "binutils", "cuda-nvcc", "cuda-nvvm", "cuda-crt", "libnvvm")


def uses(build: Build) -> tuple[str, ...]:
    return ()


def inputs(build: Build) -> Inputs:
    found: Inputs = {**_lock_input(build), "requires": build.plan.recipe.requires}
    if build.plan.recipe.toolchain == "system":
        from depbuild.toolchain.system import find_compilers

        found["the system's compilers"] = asdict(find_compilers(_recipe_file(build)))
    return found


def faults(build: Build, result: Result) -> list[str]:
    # The environment itself is checked by each step that uses it, so that a build with nothing to
    # do needs none.
    if "programs" in result and _identity_of(build, result["programs"]) != result["identity"]:
        return ["the system's compilers changed"]
    return []


def run(build: Build) -> Result:
    result: Result = {}
    if build.plan.recipe.toolchain == "system":
        from depbuild.toolchain import system

        compilers = system.find_compilers(_recipe_file(build))
        system.check_versions(compilers, build.plan.cuda, _recipe_file(build))
        programs = system.programs_behind(compilers)
        result = {"system": asdict(compilers), "programs": programs}
        result["identity"] = _identity_of(build, programs)
    if not section(build):
        _solve(build)
    locked = environment(build)
    compilers_locked = [p.sha256 for p in locked.packages if p.name.startswith(_COMPILER_PACKAGES)]
    result.setdefault("identity", digest_of(compilers_locked))
    return {**result, "environment": locked.key, "inputs": _lock_input(build)}


def section(build: Build) -> Section | None:
    """The lock's part for this platform, read once so that all steps agree on it."""
    if not build.notes.get("lock"):
        build.notes["lock"] = fitting_section(build.files, build.plan.platform, _needs(build))
    found: Section | None = build.notes["lock"]
    return found


def environment(build: Build) -> Environment:
    """The locked environment, installed and whole."""
    if "environment" not in build.notes:
        from depbuild.toolchain.environment import Environment

        locked = section(build)
        assert locked
        installed = Environment(locked.packages)
        installed.ensure(offline=build.options.offline)
        build.notes["environment"] = installed
    found: Environment = build.notes["environment"]
    return found


def tools(build: Build) -> Tools:
    from depbuild.toolchain.site import SystemCompilers, Tools

    result = build.result(NAME)
    found = Tools(
        work=build.work,
        prefix=environment(build).prefix,
        platform=build.plan.platform,
        identity=result["identity"],
        epoch=build.plan.epoch,
        system=SystemCompilers(**result["system"]) if "system" in result else None,
    )
    found.set_up()
    return found


def _solve(build: Build) -> None:
    from depbuild.base.errors import BuildError
    from depbuild.toolchain.locking import solve_section

    shown = build.files.shown(build.files.lock)
    if build.options.offline:
        raise BuildError(
            f"offline, and {shown} has no toolchain for {build.plan.platform}",
            "Build once without --offline.",
        )
    console.say(f"{build.name}: solving the toolchain into {shown}")
    solved = solve_section(_needs(build), build.plan.platform)
    write_whole(build.files.lock, dump_lock(read_lock(build.files) | {build.plan.platform: solved}))


def _needs(build: Build) -> Needs:
    return Needs.of(build.plan.recipe, build.plan.cuda)


def _lock_input(build: Build) -> Inputs:
    locked = section(build)
    return {"the lock": digest_of(asdict(locked)) if locked else None}


def _identity_of(build: Build, programs: list[str]) -> str:
    with Hashes(build.work.state("compilers.hashes")) as hashes:
        return digest_of([os.path.exists(path) and hashes.of(path) for path in programs])


def _recipe_file(build: Build) -> str:
    return build.files.shown(build.files.own)
