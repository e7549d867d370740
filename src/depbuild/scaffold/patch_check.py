"""Whether a library's patches fit the source that a bump would give it."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from depbuild.base import console
from depbuild.base.errors import DepbuildError
from depbuild.patching.apply import applied, applied_while_they_fit
from depbuild.patching.bases import Base
from depbuild.patching.model import Patch
from depbuild.patching.overlay import Overlay
from depbuild.patching.placement import merged_otherwise
from depbuild.plan.catalog import Catalog
from depbuild.plan.make import make_plan
from depbuild.plan.model import Plan, Request
from depbuild.plan.series import series_by_platform
from depbuild.scaffold.bump import Bump, RecipeBeforeBump
from depbuild.scaffold.draft import drafted
from depbuild.steps.fetch import lay_out


class Verdict(NamedTuple):
    """On one patch of one recipe: a template can fit one recipe or platform, and not another."""

    member: RecipeBeforeBump
    platform: str
    patch: Patch
    failure: str = ""
    is_misplaced: bool = False  # it applies, but not to the lines that it was made for


def verdicts_on(bump: Bump, catalog: Catalog) -> list[Verdict]:
    """Another platform than this machine's has verdicts only if it renders a patch differently."""
    found: list[Verdict] = []
    with tempfile.TemporaryDirectory() as scratch:
        sources = _Sources(Path(scratch))
        for member in bump.moving:
            with drafted(member.files, bump.contents) as draft:
                plan = make_plan(Request(draft), catalog)
            folder, own = sources.new(plan), list(plan.patches)
            others = series_by_platform(member.files, plan.recipe).items()
            series = {plan.platform: own} | {name: its for name, its in others if its != own}
            for platform, patches in series.items():
                bases = partial(sources.bases, plan, member, platform)
                found += (Verdict(member, platform, *one) for one in _tried(folder, patches, bases))
    return found


class _Sources:
    """Each is laid out once."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._new: dict[object, Path] = {}
        self._old: dict[object, Path | None] = {}

    def new(self, plan: Plan) -> Path:
        recipe = plan.recipe
        if (key := (recipe.source, recipe.extra_sources)) not in self._new:
            folder = plan.pristine
            if folder != plan.source_folder:
                lay_out(plan, folder := self._scratch / f"new-{len(self._new)}")
            if recipe.license_file and not (folder / recipe.license_file).is_file():
                console.warn(f"license_file: {recipe.version} has no {recipe.license_file}")
            self._new[key] = folder
        return self._new[key]

    def bases(self, plan: Plan, member: RecipeBeforeBump, platform: str) -> dict[str, Base]:
        """By the patch's name, in the source that the recipe leaves."""
        old = member.recipe
        if old.source.path or old.source == plan.recipe.source:
            return {}
        if (key := (old.source, old.extra_sources)) not in self._old:
            self._old[key] = target = self._scratch / f"old-{len(self._old)}"
            try:
                lay_out(replace(plan, recipe=old), target)
            except DepbuildError as error:
                self._old[key] = None
                console.warn(f"cannot compare where patches land in {old.version}: {error.cause}")
        if folder := self._old[key]:
            patches = series_by_platform(member.files, old).get(platform, [])
            with suppress(DepbuildError):
                pairs = zip(applied_while_they_fit(folder, patches)[:-1], patches, strict=False)
                return {patch.name: Base.of(old.version, tree, patch) for tree, patch in pairs}
        return {}


def _tried(
    folder: Path, patches: Sequence[Patch], get_bases: Callable[[], dict[str, Base]]
) -> Iterator[tuple[Patch, str, bool]]:
    """Each on top of those before it that fit. The old source is fetched only if one applies."""
    tree, bases = Overlay(folder.resolve()), None
    for patch in patches:
        try:
            patched = applied(tree, patch)
        except DepbuildError as error:
            yield patch, error.cause, False
            continue
        bases = get_bases() if bases is None else bases
        base = bases.get(patch.name)
        if base and (merge := merged_otherwise(tree, patch, base.files)):
            if merge.conflicts or tree.changes_to(merge.tree):
                yield patch, f"it matches other lines than it did in {base.version}", True
            else:
                yield patch, "the source has its changes, and it would change similar lines", True
        else:
            tree = patched
            yield patch, "", False
