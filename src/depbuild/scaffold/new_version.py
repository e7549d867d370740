"""A library's file for one more toolkit, made from that of the nearest."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from depbuild.arch.vendor import VENDORS, Release
from depbuild.base import console
from depbuild.base.errors import DepbuildError, InputError, InputErrors
from depbuild.base.platforms import MACHINES
from depbuild.plan.catalog import Catalog
from depbuild.plan.make import make_plan
from depbuild.plan.model import Plan, Request
from depbuild.recipe.document import read_table
from depbuild.recipe.load import load_recipe, outline_of
from depbuild.recipe.lock import Lock, dump_lock
from depbuild.recipe.model import Matrix
from depbuild.recipe.project import Project, RecipeFiles
from depbuild.recipe.write import edited
from depbuild.scaffold.draft import Contents, create_all, drafted, no_such_library
from depbuild.scaffold.solving import sections_for, solved
from depbuild.steps.toolchain import with_wheels

_TO_CHOOSE = "add --toolchain {}"


@dataclass(frozen=True)
class Added:
    recipes: tuple[RecipeFiles, ...]
    plan: Plan  # of the first, with its new lock
    nearest: RecipeFiles | None = None
    copied_keys: tuple[str, ...] = ()
    unlocked: str = ""  # why no lock was written
    first: tuple[str, ...] = ()  # what must be done before a build

    @property
    def files(self) -> RecipeFiles:
        return self.recipes[0]

    @property
    def to_build(self) -> str:
        """As a shell takes it. The recipes of a matrix are meant together."""
        if len(self.recipes) > 1 and self.plan.recipe.matrix != Matrix():
            return f"'{replace(self.files, variant='').name}-*'"
        return self.files.name


def release_in(own_keys: Mapping[str, object]) -> Release:
    (key,) = own_keys.keys() & VENDORS.keys()
    return VENDORS[key].release(str(own_keys[key]))


def files_for(project: Project, library: str, release: Release) -> RecipeFiles:
    """The files of a recipe that must not exist yet."""
    files = RecipeFiles(project.root, library, release.name)
    for path in (files.own, files.lock):
        if os.path.lexists(path):
            raise InputError(
                f"{files.shown(path)} exists already",
                f"Edit the recipe, or remove {files.own.name} and {files.lock.name} to start anew.",
            )
    return files


def add_version(project: Project, library: str, own_keys: Mapping[str, object]) -> Added:
    """`own_keys` holds `cuda` or `rocm`, and whatever else the command line sets in the file."""
    release = release_in(own_keys)
    siblings = [other for other in project.recipes() if other.library == library]
    with_shared = [path.parent.name for path in project.root.glob("recipes/*/recipe.toml")]
    if not siblings and library not in with_shared:
        fix = "To start a library, give its source with --url, --pypi, --git or --path."
        raise no_such_library(project, library, fix)
    files = files_for(project, library, release)
    if library in with_shared:  # else the other vendor's file has the whole recipe
        siblings = [other for other in siblings if other.stem.startswith(release.vendor.key)]
    nearest = min(siblings, key=lambda other: distance(other, release), default=None)
    model = (nearest or files).own
    changes = {**dict.fromkeys(VENDORS), **own_keys}
    copied = read_table(model, files.shown(model)).keys() - changes.keys() if nearest else ()
    added = add_recipes(files, {files.own: edited(model, changes)})
    return replace(added, nearest=nearest, copied_keys=tuple(sorted(copied)))


def add_recipes(files: RecipeFiles, contents: Contents) -> Added:
    """Check and solve each recipe that these new files make, then write them with their locks.

    Python packages that cannot be solved cost only the locks, since the cure is an edit to a file.
    """
    plans = checked(files, contents)
    recipes = tuple(replace(files, variant=plan.files.variant) for plan in plans)
    sections, locks, unlocked = [], {}, ""
    for plan, recipe in zip(plans, recipes, strict=True):
        section = solved(plan.recipe, plan.dependencies, plan.platform, to_choose=_TO_CHOOSE)
        try:
            if plan.recipe.uses_python and not unlocked:
                section = with_wheels(section, plan, plan.platform)
        except DepbuildError as error:
            unlocked = str(error)
        sections.append(section)
        others = {} if unlocked else _for_other_processors(plan)
        locks[recipe.lock] = dump_lock({plan.platform: section} | others).encode()
    # The locks come last, because a recipe without one is still sound.
    create_all(contents if unlocked else {**contents, **locks})
    return Added(recipes, replace(plans[0], locked=sections[0]), unlocked=unlocked)


def _for_other_processors(plan: Plan) -> Lock:
    """NVIDIA's wheels come out for both on one day. What conda lacks for one stops nothing."""
    recipe, lock = plan.recipe, {}
    for platform in MACHINES.keys() - {plan.platform} if recipe.toolchain == "pypi" else ():
        for name in sections_for(recipe, platform) if recipe.is_for(platform) else ():
            try:
                section = solved(recipe, plan.dependencies, name, to_choose=_TO_CHOOSE)
                lock[name] = with_wheels(section, plan, platform) if recipe.uses_python else section
            except DepbuildError as error:
                how = "building on" if name == platform else "cross-building for"
                console.say(f"note: {plan.name}: not locked for {how} {platform}: {error.cause}")
    return lock


def checked(files: RecipeFiles, contents: Contents) -> list[Plan]:
    """The plans of the new file's recipes. Mistakes get fixes that work with no file to edit."""
    catalog = Catalog(Project(files.root))
    with drafted(files, contents) as draft:
        try:
            plans = [make_plan(Request(recipe), catalog) for recipe in draft.with_variants()]
        except InputErrors as found:
            raise InputErrors([_with_option(error) for error in found.errors]) from None
    if not plans:
        raise InputError(
            f"{files.shown(files.shared)}: only_variants: no variant is for {files.stem}",
            "Add it to the toolkits of one.",
        )
    return plans


def distance(other: RecipeFiles, ours: Release) -> tuple[bool, bool, bool, int, bool]:
    """Plain names before ones like cuda130-debug, then the same major; the older wins a tie."""

    def numbers(version: str) -> list[int]:
        return list(map(int, version.split(".")))

    theirs = load_recipe(other, check_files=False, archs="portable").recipe.release
    versions = sorted({ours.version, theirs.version, *ours.vendor.versions()}, key=numbers)
    steps = versions.index(theirs.version) - versions.index(ours.version)
    is_other_major = numbers(theirs.version)[0] != numbers(ours.version)[0]
    return theirs.vendor != ours.vendor, "-" in other.suffix, is_other_major, abs(steps), steps > 0


def libraries_in_order(project: Project) -> list[str]:
    """Each comes after those that it requires."""
    catalog = Catalog(project)
    depths = {path.parent.name: 0 for path in project.root.glob("recipes/*/recipe.toml")}
    for files in project.recipes():
        depths.setdefault(files.library, 0)
        with suppress(InputError):  # adding to it tells of that
            if recipe := outline_of(files):
                depth = len(catalog.dependencies_of(files, recipe).below)
                depths[files.library] = max(depth, depths[files.library])
    return sorted(depths, key=lambda library: (depths[library], library))


def _with_option(error: InputError) -> InputError:
    if re.search(r"'(nv_sm|cubins|ptx|cuda|gfx|rocm)' is undefined", error.cause):
        fix = (
            "Only the other vendor's recipes have it. Put it behind a test such as "
            "{% if rocm is defined %}, or write the new file by hand, with its own patches."
        )
        return InputError(error.cause, fix)
    if not error.cause.partition(": ")[2].startswith(("archs:", "archs.")):
        return error
    skip = ", or add --skip-unsupported" if "skip_unsupported" in error.fix else ""
    return InputError(
        error.cause, f"{error.fix}\nFor this version alone, give a list with --archs{skip}."
    )
