"""Applying patches to a source, in memory: the result is whole or there is none."""

from collections.abc import Sequence
from pathlib import Path

from depbuild.base.errors import BuildError, DepbuildError, InputError
from depbuild.patching.lines import place_in
from depbuild.patching.mismatch import ALREADY_APPLIED, MAKE_AGAIN, explain
from depbuild.patching.names import printable
from depbuild.patching.parse import FileChange, parse
from depbuild.patching.patch import FileContent, Patch
from depbuild.patching.splice import Mismatch, Text, splice
from depbuild.patching.tree import Tree

_EMPTY = FileContent(b"", executable=False)


class PatchError(BuildError):
    """A well-formed patch does not fit this source."""


def apply_patches(source: Path, patches: Sequence[Patch]) -> dict[str, FileContent | None]:
    """The files that end up different from `source`, by relative path; None is a deleted one.

    Deleted files come first, because a new file or folder may take the name that one frees.
    """
    tree = Tree(source.resolve())
    for patch in patches:
        _apply(tree, patch)
    in_order = sorted(tree.changes.items(), key=lambda item: (item[1] is not None, item[0]))
    return {path: content for path, content in in_order if content != tree.pristine(path)}


def check_patches(
    source: Path, patches: Sequence[Patch]
) -> list[tuple[Patch, DepbuildError | None]]:
    """Each patch with the reason why it fails, if it does, on top of those before it that apply."""
    tree = Tree(source.resolve())
    verdicts: list[tuple[Patch, DepbuildError | None]] = []
    for patch in patches:
        trial = tree.copy()
        try:
            _apply(trial, patch)
        except DepbuildError as error:
            verdicts.append((patch, error))
        else:
            verdicts.append((patch, None))
            tree = trial
    return verdicts


def _apply(tree: Tree, patch: Patch) -> None:
    for changes in parse(patch.content, patch.origin).commits:
        _Commit(tree, patch.origin, changes).apply()


class _Commit:
    """Changes made together: a copy, or a swap of names, starts from the files before them all."""

    def __init__(self, tree: Tree, origin: str, changes: list[FileChange]) -> None:
        self.tree = tree
        self.origin = origin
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
                place = place_in(self.origin, change.patch_line)
                raise InputError(f"{place}: {error.cause}", error.fix) from None
        # Only now, since git lists a new file before the deletions that make room for it.
        for path, obstacle in self.tree.obstacles_to(list(filter(self.tree.has, self.created))):
            raise self._error(self.created[path], f"cannot create {printable(path)}: {obstacle}")

    def _change_in_place(self, change: FileChange) -> None:
        path = self.tree.real_path(_choose_name(self.tree, change))
        old = self.tree.read(path)
        if old is None and not _may_create(change):
            fix = (
                ALREADY_APPLIED
                if change.action == "delete"
                else ("Paths start at the top of the source, after one prefix such as a/ or b/.")
            )
            raise self._error(change, f"the source has no file {printable(path)}", fix)
        if change.action == "create" and old and old.data:
            same = self._patched(change, path, _EMPTY).data == old.data
            cause = f"creates {printable(path)}, which the source already has"
            raise self._error(change, cause, ALREADY_APPLIED if same else MAKE_AGAIN)
        new = self._patched(change, path, old or _EMPTY)
        if change.action != "delete":
            self._write(change, path, new)
        elif new.data:
            cause = f"deletes {printable(path)}, which has lines that the patch does not list"
            raise self._error(change, cause)
        else:
            self.tree.changes[path] = None

    def _move(self, change: FileChange) -> None:
        old_path, new_path = map(self.tree.real_path, change.names)
        from_before = change.action == "copy" or old_path in self.taken_over
        old = (self.before.read(old_path) if from_before else None) or self.tree.read(old_path)
        if old is None:
            cause = f"the source has no file {printable(old_path)} to {change.action}"
            raise self._error(change, cause, ALREADY_APPLIED if self.tree.has(new_path) else "")
        if self.tree.has(new_path):
            if change.names[1] not in self.renamed_away:
                cause = f"creates {printable(new_path)}, which the source already has"
                raise self._error(change, cause)
            self.taken_over.add(new_path)
        if not from_before:
            self.tree.changes[old_path] = None
        self._write(change, new_path, self._patched(change, old_path, old))

    def _write(self, change: FileChange, path: str, content: FileContent) -> None:
        if not self.tree.has(path):
            self.created[path] = change
        self.tree.write(path, content)

    def _patched(self, change: FileChange, path: str, old: FileContent) -> FileContent:
        executable = old.executable if change.executable is None else change.executable
        if not change.hunks:
            return FileContent(old.data, executable)
        text = Text(old.data)
        # With no context to disagree, nothing else would keep these lines from being doubled.
        if _may_create(change) and (top := change.hunks[0].new) and text.has_at(top, 0):
            cause = f"{printable(path)} already starts with the lines that hunk 1 adds"
            raise self._error(change, cause, ALREADY_APPLIED)
        try:
            return FileContent(splice(text, change.hunks), executable)
        except Mismatch as mismatch:
            line, advice = explain(mismatch, text, change.hunks)
            raise PatchError(
                f"{place_in(self.origin, change.hunks[mismatch.index].patch_line)}:"
                f" hunk {mismatch.index + 1} does not match {printable(path)} at line {line}",
                advice,
            ) from None

    def _error(self, change: FileChange, cause: str, fix: str = "") -> PatchError:
        return PatchError(f"{place_in(self.origin, change.patch_line)}: {cause}", fix or MAKE_AGAIN)


def _may_create(change: FileChange) -> bool:
    """As in GNU patch, a lone `@@ -0,0` hunk adds to the top of a file, or else creates it."""
    return change.action == "create" or [(h.start, h.old) for h in change.hunks] == [(0, [])]


def _choose_name(tree: Tree, change: FileChange) -> str:
    """The file that a change means: its name less one prefix, unless it plainly has no prefix."""
    whole = list(change.names)
    if change.exact_names:
        return _best(tree, whole)
    stripped = [name.partition("/")[2] or name for name in whole]
    prefixes = {name.partition("/")[0] for name in whole}
    as_stripped, as_whole = _best(tree, stripped), _best(tree, whole)
    if prefixes <= {"a", "b", "."} or as_stripped == as_whole:
        return as_stripped
    if tree.has(as_whole) and not tree.has(as_stripped) and change.action != "create":
        return as_whole
    whole_fits = tree.has(as_whole) or (
        change.action == "create" and tree.has_folder(as_whole.partition("/")[0])
    )
    if whole_fits and len(prefixes) == 1:  # two different ones are the compared folders' names
        raise InputError(
            f"this could mean {printable(as_whole)} or {printable(as_stripped)}",
            "Put a/ and b/ before the file's path from the top of the source.",
        )
    return as_stripped


def _best(tree: Tree, names: list[str]) -> str:
    """Of foo.c.orig and foo.c, GNU patch takes the one that exists, and then the shorter."""
    return min(names, key=lambda name: (not tree.has(name), name.count("/"), len(name)))
