"""Carrying a recipe's patches over to its present source, one by one, up to a conflict."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from depbuild.base import console
from depbuild.base.errors import DepbuildError, InputError
from depbuild.base.tree import EMPTY_FOLDER, differences, entry_for
from depbuild.commands.patch import content_in, index_of
from depbuild.commands.patch_users import replace_patch, still_failing
from depbuild.patching import bases
from depbuild.patching.apply import applied, applied_while_they_fit
from depbuild.patching.bases import Base
from depbuild.patching.load import load_patch, names_template
from depbuild.patching.merge import Merge, has_conflict_marks, merged
from depbuild.patching.model import Patch
from depbuild.patching.overlay import Overlay
from depbuild.patching.patch_text import PatchText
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

    @property
    def conflict(self) -> PatchOutcome | None:
        return next((one for one in self.patches if one.status == "conflict"), None)


class Refresh:
    def __init__(self, plan: Plan, old_sources: Iterator[tuple[str, Path]]) -> None:
        """`old_sources` gives versions and their folders, for patches whose base is not known."""
        if plan.request.source:
            raise InputError(
                "--source: a patch that was made to fit that folder might not fit the recipe",
                "Move the recipe to that source first, and leave out --source.",
            )
        self._plan, self._old_sources = plan, old_sources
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
            self._bases = {}
        return self._go_on(discarded=edits)

    def amend(self, chosen: str) -> Refreshed:
        """Save the work tree as the patch that it stopped at, and go on with the later ones."""
        plan, src = self._plan, self._result.work_tree
        *fitting, source = applied_while_they_fit(plan.pristine, plan.patches)
        index, tree = len(fitting), WorkTree(plan.work)
        patch, refresh = plan.patches[index], patch_command(plan, "--refresh")
        if tree.stopped_at != stop_key(plan, index):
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
        if edits and tree.stopped_at:
            trees = applied_while_they_fit(plan.pristine, plan.patches)
            has_moved_on = len(trees) > len(plan.patches)
            has_moved_on |= tree.stopped_at != stop_key(plan, len(trees) - 1)
            for patched in trees if has_moved_on else ():
                contents = map(patched.read, edits)
                entries = [one and entry_for(one.data, one.executable) for one in contents]
                if entries == [*map(current.get, edits)]:
                    tree.accept(edits, current)
                    return []
        return edits

    def _go_on(self, discarded: list[str]) -> Refreshed:
        while True:
            plan = self._plan
            *fitting, source = trees = applied_while_they_fit(plan.pristine, plan.patches)
            if len(trees) > len(plan.patches):
                self._lay_out(Merge(source), None, discarded)
                bases.remember(self._bases_file, plan.recipe.version, plan.pristine, plan.patches)
                self._result.other_recipes_to_refresh = still_failing(plan)
                return self._result
            index = len(fitting)
            outcome, base = self._pending[index], self._base_of(index)
            outcome.base = base.version if base else None
            merge = merged(source, plan.patches[index], base.files if base else {})
            if merge.conflicts:
                self._lay_out(merge, index, discarded)
                outcome.status, outcome.conflicts = "conflict", merge.conflicts
                for later in self._pending[index + 1 :]:
                    later.status = "waiting"
                return self._result
            self._save(index, source, merge.tree, by_hand=False)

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
        if source.changes_to(wanted) or text.has_other_branches:
            new = rewritten(patch, text, variables, source, wanted, may_drop=by_hand)
        else:
            new = None
        path, written = replace_patch(plan, index, new)
        if path:
            outcome.status, outcome.saved_as = "refreshed", plan.files.shown(path)
        else:
            self._pending.pop(index).status = "not-needed"
        shown = map(plan.files.shown, written)
        self._result.changed = [*dict.fromkeys([*self._result.changed, *shown])]
        self._plan = make_plan(plan.request)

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
                    self._bases[patch.name], learned = Base.of(version, before, patch), True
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
    """Whether a patch does not fit the source that was last fetched."""
    if not plan.pristine.is_dir():
        return False
    return len(applied_while_they_fit(plan.pristine, plan.patches)) <= len(plan.patches)


def _added_by(patch: Patch) -> bytes:
    lines = patch.content.split(b"\n")
    return b"\n".join(line[1:] for line in lines if line.startswith(b"+"))
