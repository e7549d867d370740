"""Which keys of which files change when a library moves to another upstream version."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.recipe.document import Table, merged, read_table
from depbuild.recipe.load import load_recipe
from depbuild.recipe.model import Recipe, Source
from depbuild.recipe.project import Project, RecipeFiles
from depbuild.recipe.spelling import Respelled
from depbuild.recipe.write import KeyPath, edited, place_in_variant
from depbuild.scaffold.draft import Contents, drafted, no_such_library
from depbuild.scaffold.upstream import follows_version, templated
from depbuild.sources import pypi
from depbuild.sources.download import download_unpinned

Edits = dict[Path, dict[KeyPath, object]]


@dataclass(frozen=True)
class RecipeBeforeBump:
    """One of the library's recipes, before the change."""

    files: RecipeFiles
    recipe: Recipe
    shared: Table
    own: Table  # the toolkit's file, with the variant laid over it
    variant: str  # less its combination of the matrix, which no file can set a key for

    def typed(self, key: str) -> Any:
        """A value as the files have it, `{{ version }}` and all."""
        return _value(merged(self.shared, self.own), key)

    def sets(self, key: str) -> bool:
        return _value(self.own, key) is not None

    @property
    def place_key(self) -> str:
        """The key that says which release is fetched."""
        return "source.rev" if self.recipe.source.git else "source.url"

    @property
    def is_pinned(self) -> bool:
        """Whether its own file holds it to one version or to one fixed source."""
        fixed = self.sets(self.place_key) and not follows_version(self.typed(self.place_key))
        return self.sets("version") or self.sets("source.path") or fixed


@dataclass(frozen=True)
class Bump:
    moving: tuple[RecipeBeforeBump, ...]
    staying: tuple[RecipeBeforeBump, ...]
    contents: Contents


def prepare_bump(project: Project, name: str, version: str, rev: str | None) -> Bump:
    """Download the new version and work out the new files. Nothing in the project changes."""
    moving, staying, in_shared = chosen_by(project, name)
    for member in staying:
        if member.variant and member.recipe.version == version and member.recipe.name:
            raise InputError(
                f"the variant {member.variant} of {name} is at {version} already",
                f"Build it, as in `doit build {member.files.name}`, or remove it first.",
            )
    edits: Edits = defaultdict(dict)

    def set_own(member: RecipeBeforeBump, key: str, value: object) -> None:
        """Set a key so that the library's other recipes keep theirs."""
        files = replace(member.files, variant=member.variant)
        path, place = place_in_variant(files, key) if files.variant else (files.own, key)
        edits[path][place] = value

    def settle(new_values: Callable[[RecipeBeforeBump], dict[str, object]]) -> None:
        # The shared file takes the values of a recipe that has the shared source.
        for member in sorted(moving, key=lambda member: member.sets("source")):
            for key, value in new_values(member).items():
                own = member.sets(key) or not in_shared
                if own or edits[member.files.shared].setdefault(key, value) != value:
                    set_own(member, key, value)

    settle(lambda member: _new_version(member, version, rev))
    sources = {member.files: _drafted_source(member, edits) for member in moving}
    hashed = cache(lambda source: hash_of(source, version))
    settle(lambda member: _new_hash(member, hashed(sources[member.files]), version))
    for member in staying:  # what it took from the shared file must not move under it
        for key, value in list(edits[member.files.shared].items()):
            if not isinstance(key, str):  # a variant's
                continue
            kept = member.typed(key) or ("HEAD" if key == "source.rev" else None)
            if not member.sets(key) and kept not in (None, value):
                set_own(member, key, kept)
    contents = {path: new for path, new in _contents(edits).items() if new != path.read_bytes()}
    return Bump(tuple(moving), tuple(staying), contents)


def chosen_by(
    project: Project, name: str
) -> tuple[list[RecipeBeforeBump], list[RecipeBeforeBump], bool]:
    """The recipes that move, those that stay, and whether the shared file is to change."""
    recipes = project.recipes()
    named = [files for files in recipes if name in (files.name, _less_matrix(files).name)]
    if named and all(files.library != name for files in recipes):
        # A variant's table serves all of its toolkits.
        one = _less_matrix(named[0])
        same = [
            before_bump(files)
            for files in recipes
            if _less_matrix(files) == (replace(one, stem=files.stem) if one.variant else one)
        ]
        return same, [], False
    members = [before_bump(files) for files in recipes if files.library == name]
    if not members:
        raise no_such_library(project, name, "Start one with `depbuild new`.")
    if "version" in members[0].shared:
        if moving := [member for member in members if not member.is_pinned]:
            return moving, [member for member in members if member.is_pinned], True
    elif len({member.recipe.version for member in members}) == 1:
        return members, [], False
    raise InputError(
        f"every recipe of {name} pins its own version or source",
        f"Name the one to move: {console.some(member.files.name for member in members)}.",
    )


def before_bump(files: RecipeFiles) -> RecipeBeforeBump:
    recipe = load_recipe(files).recipe
    shared, own = (
        Respelled.of(read_table(path, files.shown(path))).table if path.exists() else {}
        for path in (files.shared, files.own)
    )
    variant = _less_matrix(files).variant
    overrides = Respelled.of(files.variants().overrides.get(variant, {})).table
    return RecipeBeforeBump(files, recipe, shared, merged(own, overrides), variant)


def _less_matrix(files: RecipeFiles) -> RecipeFiles:
    return (
        replace(files, variant=files.variants().split(files.variant)[0]) if files.variant else files
    )


def _new_version(member: RecipeBeforeBump, version: str, rev: str | None) -> dict[str, object]:
    old, source, key = member.recipe.version, member.recipe.source, member.place_key
    changes: dict[str, object] = {"version": version}
    if member.recipe.build_number and version != old:
        changes["build_number"] = 0
    if rev and not source.git:
        raise InputError(f"--rev: the source of {member.files.name} is not git", "Leave it out.")
    if source.mirrors:
        mirrors = [templated(mirror, old) for mirror in member.typed("source.mirrors")]
        if mirrors != member.typed("source.mirrors"):
            changes["source.mirrors"] = mirrors
    place = templated(rev, version) if rev else templated(member.typed(key) or "", old)
    if place and place != member.typed(key):
        changes[key] = place
    if rev or version == old or follows_version(place):
        return changes
    where = member.files.shown(member.files.own if member.sets(key) else member.files.shared)
    if source.url:
        raise InputError(
            f"{where}: source.url: does not name the version, so it would give the old source",
            "Put {{ version }} into it.",
        )
    if re.fullmatch(r"[0-9a-fA-F]{7,64}", place):
        raise InputError(
            f"{where}: source.rev: is a commit, so it would give the old source",
            "Give the new commit or tag with --rev.",
        )
    if not source.pypi:
        same = source.path or place or "the default branch"
        console.warn(f"{member.files.name}: only the version changes; the source is still {same}")
    return changes


def _drafted_source(member: RecipeBeforeBump, edits: Edits) -> Source:
    with drafted(member.files, _contents(edits)) as draft:
        return replace(load_recipe(draft).recipe.source, sha256=None)


def hash_of(source: Source, version: str) -> str | None:
    if source.pypi:
        return pypi.sdist(source.pypi, version, None)[1]
    # A mirror is trusted to have a known file, not to say what the file is.
    return download_unpinned(source.url)[1] if source.url else None


def _new_hash(member: RecipeBeforeBump, sha256: str | None, version: str) -> dict[str, object]:
    if version == member.recipe.version and sha256 != member.recipe.source.sha256:
        console.warn(f"{member.files.name}: the archive of {version} is not the one it had pinned")
    return {"source.sha256": sha256} if sha256 else {}


def _contents(edits: Edits) -> Contents:
    return {path: edited(path, changes) for path, changes in edits.items() if changes}


def _value(table: Table, key: str) -> Any:
    outer, _, name = key.rpartition(".")
    return (table.get(outer, {}) if outer else table).get(name)
