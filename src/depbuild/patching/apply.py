"""Applying patches to a source, in memory: the result is whole or there is none."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from depbuild.base.errors import InputError
from depbuild.patching.mismatch import ALREADY_APPLIED, OTHER_VERSION, PatchError
from depbuild.patching.model import FileContent, Patch
from depbuild.patching.names import printable
from depbuild.patching.overlay import Overlay
from depbuild.patching.parse import FileChange, parse
from depbuild.patching.prefixes import file_meant, lack_prefixes
from depbuild.patching.search import SourceFile
from depbuild.patching.splice import splice

_EMPTY = FileContent(b"", executable=False)
_FROM_THE_TOP = "Paths start at the top of the source, after one prefix such as a/ or b/."


def apply_patches(source: Path, patches: Sequence[Patch]) -> dict[str, FileContent | None]:
    """The files that end up different from `source`, by relative path; None is a deleted one.

    Deleted files come first, because a new file or folder may take the name that one frees.
    """
    tree = Overlay(source.resolve())
    for patch in patches:
        _apply(tree, patch)
    in_order = sorted(tree.changes.items(), key=lambda item: (item[1] is not None, item[0]))
    return {path: content for path, content in in_order if content != tree.pristine(path)}


def applied(tree: Overlay, patch: Patch) -> Overlay:
    """A copy of the tree, with the patch."""
    _apply(after := tree.copy(), patch)
    return after


def applied_while_they_fit(source: Path, patches: Sequence[Patch]) -> list[Overlay]:
    """The source, and the source after each patch up to the first that does not fit."""
    trees = [Overlay(source.resolve())]
    with suppress(PatchError):
        for patch in patches:
            trees.append(applied(trees[-1], patch))
    return trees


def apply_change(tree: Overlay, change: FileChange, unprefixed: bool) -> None:
    """One file's part of a patch."""
    _Commit(tree, [change], unprefixed).apply()


def _apply(tree: Overlay, patch: Patch) -> None:
    commits = parse(patch.content, patch.origin).commits
    unprefixed = lack_prefixes(tree, chain(*commits))
    for changes in commits:
        _Commit(tree, changes, unprefixed).apply()


class _Commit:
    """Changes made together: a copy, or a swap of names, starts from the files before them all."""

    def __init__(self, tree: Overlay, changes: list[FileChange], unprefixed: bool) -> None:
        self.tree = tree
        self.unprefixed = unprefixed
        self.changes = changes
        self.before = tree.copy()
        self.renamed_away = {change.names[0] for change in changes if change.action == "rename"}
        self.taken_over: set[str] = set()
        self.created: dict[str, FileChange] = {}

    def apply(self) -> None:
        for change in self.changes:
            try:
                if change.action in ("rename", "copy"):
                    self._move(change)
                else:
                    self._change_in_place(change)
            except InputError as error:
                raise InputError(f"{change.place}: {error.cause}", error.fix) from None
        # Only now, since git lists a new file before the deletions that make room for it.
        for path, obstacle in self.tree.obstacles_to(list(filter(self.tree.has, self.created))):
            raise _misfit(self.created[path], f"cannot create {printable(path)}: {obstacle}")

    def _change_in_place(self, change: FileChange) -> None:
        path = self.tree.real_path(file_meant(self.tree, change, unprefixed=self.unprefixed))
        old = self.tree.read(path)
        if old is None and not _may_create(change):
            fix = ALREADY_APPLIED if change.action == "delete" else _FROM_THE_TOP
            raise _misfit(change, f"the source has no file {printable(path)}", fix)
        if change.action == "create" and old and old.data:
            same = _patched(change, path, _EMPTY).data == old.data
            cause = f"creates {printable(path)}, which the source already has"
            raise _misfit(change, cause, ALREADY_APPLIED if same else OTHER_VERSION)
        new = _patched(change, path, old or _EMPTY)
        if change.action != "delete":
            self._write(change, path, new)
        elif new.data:
            cause = f"deletes {printable(path)}, which has lines that the patch does not list"
            raise _misfit(change, cause)
        else:
            self.tree.changes[path] = None

    def _move(self, change: FileChange) -> None:
        old_path, new_path = map(self.tree.real_path, change.names)
        from_before = change.action == "copy" or old_path in self.taken_over
        old = (self.before.read(old_path) if from_before else None) or self.tree.read(old_path)
        if old is None:
            cause = f"the source has no file {printable(old_path)} to {change.action}"
            raise _misfit(change, cause, ALREADY_APPLIED if self.tree.has(new_path) else "")
        if self.tree.has(new_path):
            if change.names[1] not in self.renamed_away:
                cause = f"creates {printable(new_path)}, which the source already has"
                raise _misfit(change, cause)
            self.taken_over.add(new_path)
        if not from_before:
            self.tree.changes[old_path] = None
        self._write(change, new_path, _patched(change, old_path, old))

    def _write(self, change: FileChange, path: str, content: FileContent) -> None:
        if not self.tree.has(path):
            self.created[path] = change
        self.tree.write(path, content)


def _patched(change: FileChange, path: str, old: FileContent) -> FileContent:
    executable = old.executable if change.executable is None else change.executable
    if not change.hunks:
        return FileContent(old.data, executable)
    file = SourceFile(old.data)
    # With no context to disagree, nothing else would keep these lines from being doubled.
    if _may_create(change) and (top := change.hunks[0].new) and file.has_at(top, 0):
        cause = f"{printable(path)} already starts with the lines that hunk 1 adds"
        raise _misfit(change, cause, ALREADY_APPLIED)
    return FileContent(splice(file, change.hunks, path), executable)


def _misfit(change: FileChange, cause: str, fix: str = "") -> PatchError:
    return PatchError(f"{change.place}: {cause}", fix or OTHER_VERSION)


def _may_create(change: FileChange) -> bool:
    """As in GNU patch, a lone `@@ -0,0` hunk adds to the top of a file, or else creates it."""
    return change.action == "create" or [(h.start, h.old) for h in change.hunks] == [(0, [])]
