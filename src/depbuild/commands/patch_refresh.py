"""Carrying a recipe's patches over to its present source, one by one, up to a conflict."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from depbuild.base import console
from depbuild.base.errors import DepbuildError, InputError
from depbuild.base.files import digest_of, read_state, write_state
from depbuild.base.tree import EMPTY_FOLDER, differences, entry_for
from depbuild.commands.patch import content_in, index_of
from depbuild.commands.patch_users import replace_patch, still_failing
from depbuild.patching import bases
from depbuild.patching.apply import applied, applied_while_they_fit
from depbuild.patching.bases import Base
from depbuild.patching.load import load_patch, names_template
from depbuild.patching.merge import Merge, has_conflict_marks, merged
from depbuild.patching.mismatch import PatchError
from depbuild.patching.model import Patch
from depbuild.patching.overlay import Overlay
from depbuild.patching.patch_text import PatchText
from depbuild.patching.placement import has_moved, merged_otherwise
from depbuild.patching.rewrite import rewritten
from depbuild.plan.make import make_plan
from depbuild.plan.model import Plan
from depbuild.recipe.targets import variables_of
from depbuild.steps import fetch
from depbuild.steps.options import Options
from depbuild.steps.stale_patch import lay_out, patch_command, stop_key
from depbuild.workspace.worktree import WorkTree


@dataclass
class PatchOutcome:
    patch: str
    status: Literal["applies", "refreshed", "not-needed", "conflict", "waiting"] = "applies"
    saved_as: str | None = None
    base: str | None = None  # the version that it was merged from
    conflicts: list[str] = field(default_factory=list)


@dataclass
class Refreshed:
    recipe: str
    version: str
    work_tree: str
    patches: list[PatchOutcome]
    changed: list[str] = field(default_factory=list)
    other_recipes_to_refresh: list[str] = field(default_factory=list)
    other_platforms_to_refresh: dict[str, list[str]] = field(default_factory=dict)

    @property
    def conflict(self) -> PatchOutcome | None:
        return next((one for one in self.patches if one.status == "conflict"), None)


class Refresh:
    def __init__(
        self, plan: Plan, old_sources: Iterator[tuple[str, Path]], misplaced: Collection[str]
    ) -> None:
        """`old_sources` gives versions and their folders, for patches whose base is not known.

        `misplaced` has the digests of the patches that `bump` saw land on the wrong lines.
        """
        if plan.request.source:
            raise InputError(
                "--source: a patch that was made to fit that folder might not fit the recipe",
                "Move the recipe to that source first, and leave out --source.",
            )
        self._plan, self._old_sources = plan, old_sources
        self._misplaced, self._has_named_base = misplaced, False
        # The patches that were saved for this source, and that no older source has a say about.
        self._saved_file = plan.work.state("refreshed.json")
        self._saved = read_state(self._saved_file)
        self._bases_file = plan.work.state(bases.FILE)
        self._bases = bases.read_bases(self._bases_file)
        self._pending = [
            PatchOutcome(patch.origin) for patch in plan.patches
        ]  # as the plan has them
        src = plan.files.shown(plan.work.src)
        self._result = Refreshed(plan.name, plan.recipe.version, src, list(self._pending))

    def start(self, options: Options, *, has_named_base: bool) -> Refreshed:
        plan, src = self._plan, self._result.work_tree
        tree = WorkTree(plan.work)
        if edits := self._unsaved(tree):
            if not options.discard_edits:
                option = "--amend" if tree.stopped_at else "--name NAME"
                raise InputError(
                    f"{src} has edits that are in no patch: {console.some(edits)}",
                    f"Save them with `{patch_command(plan, option)}`, or add --discard-edits, "
                    f"which moves them to {plan.files.shown(plan.work.rescued)}.",
                )
            tree.rescue(edits)
        fetch.run(plan, options)
        if has_named_base:
            self._bases, self._has_named_base = {}, True
        trees = applied_while_they_fit(plan.pristine, plan.patches)
        for source, patch in zip(trees[:-1], plan.patches, strict=False):
            if self._bases.get(patch.name) == Base.of(plan.recipe.version, source, patch):
                del self._bases[patch.name]  # a build has noted this source, which tells nothing
        return self._go_on(discarded=edits)

    def amend(self, chosen: str) -> Refreshed:
        """Save the work tree as the patch that it stopped at, and go on with the later ones."""
        plan, src = self._plan, self._result.work_tree
        trees, tree = applied_while_they_fit(plan.pristine, plan.patches), WorkTree(plan.work)
        stop = _stop_of(plan)
        index = len(trees) - 1 if stop is None else stop
        source, patch, refresh = trees[index], plan.patches[index], patch_command(plan, "--refresh")
        if stop is None:
            raise InputError(
                f"{patch.origin} does not fit the source, and {src} was laid out for another "
                "source or other patches",
                f"Nothing was written. Run `{refresh}`.",
            )
        if chosen and index_of(plan, chosen) != index:
            raise InputError(
                f"--amend: {src} is stopped at {patch.origin}", "Amend that patch first."
            )
        current, wanted = tree.scan(), source.copy()
        edits, pristine = tree.edits(current), fetch.scan_source(plan)
        for path in {*differences(tree.laid, pristine), *source.changes, *edits}:
            if EMPTY_FOLDER not in (
                current.get(path),
                None if path in current else pristine.get(path),
            ):
                wanted.changes[path] = content_in(plan.work.src / path, current.get(path))
        marked = [
            path
            for path, (old, new) in source.changes_to(wanted).items()
            if new and has_conflict_marks(new.data, old.data if old else b"", _added_by(patch))
        ]
        if marked:
            raise InputError(
                f"{src} still has conflict marks in {console.some(sorted(marked))}",
                "Nothing was written. Keep what is right between <<<<<<< and >>>>>>>, "
                "and remove the rest with the marks.",
            )
        if untouched := [path for path in tree.conflicts if path not in edits]:
            raise InputError(
                f"{patch.origin} does not fit {console.some(untouched)}, which you did not edit",
                f"Nothing was written. Make the patch's change there, or run `{refresh}`.",
            )
        if index + 1 < len(plan.patches):
            self._base_of(index)  # later patches may need this one, as it was, to find theirs
        self._save(index, source, wanted, by_hand=True)
        tree.accept(edits, current)
        return self._go_on(discarded=[])

    def _unsaved(self, tree: WorkTree) -> list[str]:
        """Less those that a killed `--amend` has saved."""
        plan, current = self._plan, tree.scan()
        edits = tree.edits(current) if tree.laid else []
        if edits and tree.stopped_at and _stop_of(plan) is None:
            for patched in applied_while_they_fit(plan.pristine, plan.patches):
                contents = map(patched.read, edits)
                entries = [one and entry_for(one.data, one.executable) for one in contents]
                if entries == [*map(current.get, edits)]:
                    tree.accept(edits, current)
                    return []
        return edits

    def _go_on(self, discarded: list[str]) -> Refreshed:
        index, source = 0, Overlay(self._plan.pristine.resolve())
        while index < len(self._plan.patches):
            patch, outcome = self._plan.patches[index], self._pending[index]
            try:
                patched = applied(source, patch)
            except PatchError:
                base = self._base_of(index)
                merge: Merge | None = merged(source, patch, base.files if base else {})
            else:
                base = self._base_of(index) if self._is_in_doubt(source, patch) else None
                merge = merged_otherwise(source, patch, base.files) if base else None
            if not merge:
                index, source = index + 1, patched
                continue
            outcome.base = base.version if base else None
            if merge.conflicts:
                self._lay_out(merge, index, discarded)
                outcome.status, outcome.conflicts = "conflict", merge.conflicts
                for later in self._pending[index + 1 :]:
                    later.status = "waiting"
                return self._result
            self._save(index, source, merge.tree, by_hand=False)
        plan = self._plan
        self._lay_out(Merge(source), None, discarded)
        bases.remember(self._bases_file, plan.recipe.version, plan.pristine, plan.patches)
        failing = still_failing(plan, self._misplaced)
        self._result.other_recipes_to_refresh = failing.pop(plan.platform, [])
        self._result.other_platforms_to_refresh = failing
        return self._result

    def _is_in_doubt(self, source: Overlay, patch: Patch) -> bool:
        """Whether a patch that applies may have been made for another source."""
        if self._saved.get(patch.name) == _key_of(source, patch):
            return False
        base = self._bases.get(patch.name)
        is_known = patch.digest in (*self._misplaced, base and base.patch)
        return is_known or self._has_named_base or has_moved(source, patch)

    def _lay_out(self, merge: Merge, stop_at: int | None, discarded: list[str]) -> None:
        tree = WorkTree(self._plan.work)
        current = tree.scan()
        # Only those that were rescued: someone may have edited another file meanwhile.
        drop = bool(discarded) and {*tree.edits(current)} <= {*discarded}
        lay_out(self._plan, merge, stop_at=stop_at, discard_edits=drop)

    def _save(self, index: int, source: Overlay, wanted: Overlay, *, by_hand: bool) -> None:
        plan, outcome = self._plan, self._pending[index]
        patch, variables = plan.patches[index], variables_of(plan.recipe, plan.targets)
        if names_template(patch.origin):
            template = (plan.files.patches / plan.recipe.patches[index]).read_bytes()
            text = PatchText(template, patch.origin, variables)
        else:
            text = PatchText(patch.content, patch.origin, None)
        new = rewritten(patch, text, variables, source, wanted, may_drop=by_hand)
        path, written = replace_patch(plan, index, new)
        if path:
            outcome.status, outcome.saved_as = "refreshed", plan.files.shown(path)
        else:
            self._pending.pop(index).status = "not-needed"
        shown = map(plan.files.shown, written)
        self._result.changed = [*dict.fromkeys([*self._result.changed, *shown])]
        self._plan = make_plan(plan.request)
        if path:
            saved = self._plan.patches[index]
            self._saved[saved.name] = _key_of(source, saved)
            write_state(self._saved_file, self._saved)

    def _base_of(self, index: int) -> Base | None:
        name = self._plan.patches[index].name
        while not self._has_base(index) and (old := next(self._old_sources, None)):
            self._learn_from(*old)
        return self._bases[name] if self._has_base(index) else None

    def _has_base(self, index: int) -> bool:
        """The patch may have been changed since its base was stored."""
        if base := self._bases.get(self._plan.patches[index].name):
            with suppress(DepbuildError):
                tree = Overlay(self._plan.pristine.resolve(), dict(base.files))
                applied(tree, self._as_for(index, base.version))
                return True
        return False

    def _learn_from(self, version: str, folder: Path) -> None:
        """For all patches at once: one may need the lines of another, which is about to change."""
        tree, learned = Overlay(folder.resolve()), False
        for index in range(len(self._plan.patches)):
            with suppress(DepbuildError):
                patch = self._as_for(index, version)
                before, tree = tree, applied(tree, patch)
                if not self._has_base(index):
                    digest = self._plan.patches[index].digest if self._has_named_base else ""
                    base = replace(Base.of(version, before, patch), patch=digest)
                    self._bases[patch.name], learned = base, True
        if learned:
            bases.write_bases(self._bases_file, self._bases)

    def _as_for(self, index: int, version: str) -> Patch:
        plan = self._plan
        patch, path = plan.patches[index], plan.files.patches / plan.recipe.patches[index]
        if not names_template(patch.origin) or b"version" not in path.read_bytes():
            return patch
        variables = variables_of(plan.recipe, plan.targets) | {"version": version}
        return load_patch(path, name=patch.name, origin=patch.origin, variables=variables)


def is_stale(plan: Plan) -> bool:
    """Whether a patch does not fit the source that was last fetched, or has a conflict there."""
    if not plan.pristine.is_dir():
        return False
    fitting = len(applied_while_they_fit(plan.pristine, plan.patches)) - 1
    return fitting < len(plan.patches) or _stop_of(plan) is not None


def _stop_of(plan: Plan) -> int | None:
    """The patch that the work tree stops at, unless the source or the patches have changed."""
    if not (key := WorkTree(plan.work).stopped_at):
        return None
    return next((at for at in range(len(plan.patches)) if stop_key(plan, at) == key), None)


def _key_of(source: Overlay, patch: Patch) -> str:
    return digest_of(repr(Base.of("", source, patch)))


def _added_by(patch: Patch) -> bytes:
    lines = patch.content.split(b"\n")
    return b"\n".join(line[1:] for line in lines if line.startswith(b"+"))
