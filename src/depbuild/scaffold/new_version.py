"""A library's file for one more CUDA version, made from that of the nearest."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from depbuild import arch
from depbuild.arch.known import release, toolkits
from depbuild.base.errors import InputError, InputErrors
from depbuild.plan.make import make_plan
from depbuild.plan.model import Plan, Request
from depbuild.recipe.document import read_table
from depbuild.recipe.load import load_recipe
from depbuild.recipe.lock import Section, dump_lock
from depbuild.recipe.project import Project, RecipeFiles
from depbuild.recipe.write import edited
from depbuild.scaffold.draft import Contents, create_all, drafted, no_such_library
from depbuild.scaffold.solving import solved


@dataclass(frozen=True)
class Added:
    files: RecipeFiles
    plan: Plan
    section: Section
    nearest: RecipeFiles | None = None
    copied_keys: tuple[str, ...] = ()


def variant_of(cuda: str) -> str:
    return "cuda" + arch.toolkit(cuda).version.replace(".", "")


def files_for(project: Project, library: str, cuda: str) -> RecipeFiles:
    """The files of a recipe that must not exist yet."""
    files = RecipeFiles(project.root, library, variant_of(cuda))
    for path in (files.own, files.lock):
        if os.path.lexists(path):
            raise InputError(
                f"{files.shown(path)} exists already",
                f"Edit the recipe, or remove {files.own.name} and {files.lock.name} to start anew.",
            )
    return files


def add_version(project: Project, library: str, own_keys: Mapping[str, object]) -> Added:
    """`own_keys` holds `cuda`, and whatever else the command line sets in the new file."""
    cuda = str(own_keys["cuda"])
    siblings = [other for other in project.recipes() if other.library == library]
    with_shared = [path.parent.name for path in project.root.glob("recipes/*/recipe.toml")]
    if not siblings and library not in with_shared:
        fix = "To start a library, give its source with --url, --pypi, --git or --path."
        raise no_such_library(project, library, fix)
    files = files_for(project, library, cuda)
    nearest = min(siblings, key=lambda other: _distance(other, cuda), default=None)
    model = (nearest or files).own
    copied = read_table(model, files.shown(model)).keys() - own_keys.keys() if nearest else ()
    contents = {files.own: edited(model, own_keys)}
    plan = checked(files, contents)
    return Added(files, plan, write_with_lock(files, contents, plan), nearest, (*sorted(copied),))


def checked(files: RecipeFiles, contents: Contents) -> Plan:
    """The new recipe's plan. Its mistakes get fixes that work while it has no file to edit."""
    with drafted(files, contents) as draft:
        try:
            return make_plan(Request(draft))
        except InputErrors as found:
            raise InputErrors([_with_option(error) for error in found.errors]) from None


def write_with_lock(files: RecipeFiles, contents: Contents, plan: Plan) -> Section:
    section = solved(plan.recipe, plan.platform, to_use_system="add --toolchain system")
    # The lock comes last, because a recipe without one is still sound.
    create_all({**contents, files.lock: dump_lock({plan.platform: section}).encode()})
    return section


def _distance(other: RecipeFiles, cuda: str) -> tuple[bool, bool, int, bool]:
    """Plain names before ones like cuda130-debug, then the same major; the older wins a tie."""
    theirs = release(load_recipe(other, check_files=False, archs="portable").recipe.cuda)
    ours = release(cuda)
    releases = sorted({ours, theirs, *(release(kit.version) for kit in toolkits())})
    steps = releases.index(theirs) - releases.index(ours)
    return "-" in other.variant, theirs[0] != ours[0], abs(steps), steps > 0


def _with_option(error: InputError) -> InputError:
    if not error.cause.partition(": ")[2].startswith(("archs:", "archs.")):
        return error
    skip = ", or add --skip-unsupported" if "skip_unsupported" in error.fix else ""
    return InputError(
        error.cause, f"{error.fix}\nFor this version alone, give a list with --archs{skip}."
    )
