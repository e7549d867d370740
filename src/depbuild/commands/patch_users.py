"""Replacing or dropping one recipe's patch, while the other recipes that list it keep working."""

import os
import re
import shutil
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import DepbuildError, InputError
from depbuild.base.files import write_users_file
from depbuild.patching.apply import applied_while_they_fit
from depbuild.patching.bases import Base
from depbuild.patching.model import Patch
from depbuild.patching.parse import NO_CHANGE
from depbuild.plan.model import Plan
from depbuild.plan.series import series_by_platform
from depbuild.recipe.document import Table, read_table
from depbuild.recipe.load import load_recipe, outline_of
from depbuild.recipe.model import Recipe
from depbuild.recipe.project import Project, RecipeFiles
from depbuild.recipe.write import KeyPath, edited

_Place = tuple[Path, tuple[str, ...]]  # a file, and a table in it


@dataclass(frozen=True)
class PatchUser:
    files: RecipeFiles
    recipe: Recipe

    def has_source_of(self, plan: Plan) -> bool:
        ours, theirs = (
            (files.library, recipe.version, recipe.source, recipe.extra_sources)
            for files, recipe in ((self.files, self.recipe), (plan.files, plan.recipe))
        )
        return ours == theirs

    @cached_property
    def series(self) -> dict[str, list[Patch]]:
        return series_by_platform(self.files, self.recipe)

    @cached_property
    def layers(self) -> list[tuple[_Place, Table]]:
        """Where its keys can be set, and what is set there, in the order in which they override."""
        files = self.files
        variant = files.variants().split(files.variant)[0] if files.variant else ""
        tables = {path: read_table(path, files.shown(path)) for path in files.tomls}
        layers: list[tuple[_Place, Table]] = [((path, ()), table) for path, table in tables.items()]
        for path, table in tables.items() if variant else ():
            layers.append(
                ((path, ("variants", variant)), table.get("variants", {}).get(variant, {}))
            )
        return layers


def replace_patch(plan: Plan, index: int, text: bytes | None) -> tuple[Path | None, list[Path]]:
    """With no text, the patch is taken off the list. Returns its file, and all files written."""
    files, name = plan.files, plan.recipe.patches[index]
    path, everyone = files.patches / name, list(_users(files))
    users = [
        user
        for user in everyone
        if os.path.realpath(path)
        in (os.path.realpath(user.files.patches / one) for one in user.recipe.patches)
    ]
    moving = [u.files for u in users if u.files == files or _can_follow(u, plan, index, text)]
    staying = [user for user in users if user.files not in moving]
    if text is not None and not staying:
        kept = plan.work.rescued / str(time.time_ns()) / path.name
        kept.parent.mkdir(parents=True)
        shutil.copyfile(path, kept)
        write_users_file(path, text)
        console.say(f"the old {files.shown(path)} is kept as {files.shown(kept)}")
        return path, [path]

    new_name = None if text is None else _name_for(plan, name, text, staying)
    lists = {u.files: [*u.recipe.patches] for u in everyone if u.files.library == files.library}
    for names in map(lists.__getitem__, moving):
        at = names.index(name)
        names[at : at + 1] = [new_name] if new_name else []
    contents = _with_lists([user for user in everyone if user.files in lists], lists)
    new_path = files.patches / new_name if new_name else None
    if new_path and text:
        contents = {new_path: text} | contents
    for file, content in contents.items():
        write_users_file(file, content)
    if staying:
        others = console.some(user.files.name for user in staying)
        console.say(f"{files.shown(path)} stays as it is, for {others}")
    return new_path, list(contents)


def still_failing(plan: Plan, misplaced: Collection[str]) -> dict[str, list[str]]:
    """By platform, the recipes with this source that need a refresh too: a template may differ."""
    failing: dict[str, list[str]] = {}
    unsettled = {*misplaced} - {patch.digest for patch in plan.patches}
    for user in (user for user in _users(plan.files) if user.has_source_of(plan)):
        seen = []  # one refresh serves the platforms that render alike
        for platform in sorted(user.series, key=lambda platform: platform != plan.platform):
            if (series := user.series[platform]) not in seen:
                seen.append(series)
                is_misplaced = any(patch.digest in unsettled for patch in series)
                if is_misplaced or _fitting(plan, series) < len(series):
                    failing.setdefault(platform, []).append(user.files.name)
    return failing


def _users(files: RecipeFiles) -> Iterator[PatchUser]:
    for one in Project(files.root).recipes():
        if recipe := outline_of(one):
            yield PatchUser(one, recipe)
        elif one.library == files.library:  # it may be one of them
            load_recipe(one)


def _can_follow(user: PatchUser, plan: Plan, index: int, text: bytes | None) -> bool:
    name = plan.recipe.patches[index]
    if not user.has_source_of(plan) or name not in user.recipe.patches:
        return False
    if not user.series:
        return False
    if text is None:
        at = user.recipe.patches.index(name)
        return all(_can_drop(series, at, plan, index) for series in user.series.values())
    drafted = series_by_platform(user.files, user.recipe, {name: text})
    return all(
        platform in drafted and _fitting(plan, drafted[platform]) >= _fitting(plan, series)
        for platform, series in user.series.items()
    )


def _can_drop(series: list[Patch], at: int, plan: Plan, index: int) -> bool:
    if series[at].content != plan.patches[index].content:
        return series[at].content == NO_CHANGE
    if _fitting(plan, series) <= at:
        return True
    # It applies there. If it meets the same files as here, it lands on the same wrong lines.
    ours, theirs = (
        Base.of("", applied_while_they_fit(plan.pristine, before)[-1], series[at])
        for before in (plan.patches[:index], series[:at])
    )
    return ours == theirs


def _fitting(plan: Plan, series: list[Patch]) -> int:
    try:
        return len(applied_while_they_fit(plan.pristine, series)) - 1
    except DepbuildError:
        return 0


def _name_for(plan: Plan, name: str, text: bytes, staying: list[PatchUser]) -> str:
    """fix.patch becomes fix-2.0.patch, and later fix-3.0.patch."""
    stem, ending = re.split(r"(?i)(?=(?:\.patch|\.diff)?(?:\.j2)?$)", name, maxsplit=1)
    for user in staying:
        stem = stem.removesuffix(f"-{user.recipe.version}")
    numbers = chain([""], (f"-{number}" for number in count(2)))
    paths = (f"{stem}-{plan.recipe.version}{number}{ending}" for number in numbers)

    def is_free(path: Path) -> bool:  # or written by a run that was killed
        return not os.path.lexists(path) or (path.is_file() and path.read_bytes() == text)

    return next(one for one in paths if is_free(plan.files.patches / one))


def _with_lists(users: list[PatchUser], lists: dict[RecipeFiles, list[str]]) -> dict[Path, bytes]:
    """Recipe files that give each recipe its list. A list goes beside the version if it can."""
    edits: dict[_Place, list[str]] = {}

    def last_to_set(user: PatchUser, *keys: str) -> int:
        layers = enumerate(user.layers)
        return max((at for at, (_, table) in layers if table.keys() & keys), default=0)

    def present(user: PatchUser) -> list[str]:
        found = (edits.get(place, table.get("patches")) for place, table in reversed(user.layers))
        return next((one for one in found if one is not None), [])

    for depth in range(max(len(user.layers) for user in users)):
        reached = [
            (source not in (0, depth), user)
            for user in users
            if (source := last_to_set(user, "version", "source")) <= depth < len(user.layers)
            if last_to_set(user, "patches") <= depth
        ]
        decided = set()
        for _, user in sorted(reached, key=lambda one: one[0]):
            if (place := user.layers[depth][0]) not in decided:
                decided.add(place)
                if present(user) != lists[user.files]:
                    edits[place] = lists[user.files]
    if wrong := [user.files.name for user in users if present(user) != lists[user.files]]:
        raise InputError(
            f"{console.some(wrong)}: would need a list of patches that no file can give it alone",
            "Nothing of this patch was changed. Give it a copy of the patch, under another name.",
        )
    by_file: dict[Path, dict[KeyPath, object]] = {}
    for (path, table), names in edits.items():
        by_file.setdefault(path, {})[(*table, "patches")] = names
    # The shared file comes last: after a kill, those that stay behind have their own lists.
    in_order = sorted(by_file, key=lambda path: path == users[0].files.shared)
    return {path: edited(path, by_file[path]) for path in in_order}
