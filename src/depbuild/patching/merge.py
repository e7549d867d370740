"""Merging a patch into a source that it does not fit. `git merge-file` merges each file."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from depbuild.base.errors import BuildError
from depbuild.patching.apply import apply_change
from depbuild.patching.hunk import Hunk
from depbuild.patching.mismatch import PatchError, likeliest_start
from depbuild.patching.model import FileContent, Patch
from depbuild.patching.names import printable
from depbuild.patching.overlay import Overlay
from depbuild.patching.parse import FileChange, ParsedPatch, parse
from depbuild.patching.prefixes import file_meant, lack_prefixes
from depbuild.patching.search import SourceFile, split_lines, with_crlf
from depbuild.patching.splice import splice

CONFLICT_MARK = re.compile(rb"(?m)^(?:<{7}|\|{7}|={7}|>{7})(?: .*)?\r?$")
_LABELS = ("new source", "old source", "patch")
_MOST_CONFLICTS = 127  # git's exit status counts them, and a higher one is a failure


@dataclass(frozen=True)
class FileDiff:
    """A patch's part for one file, with the file's paths before and after."""

    change: FileChange
    old: str
    new: str
    unprefixed: bool


@dataclass
class Merge:
    tree: Overlay
    conflicts: list[str] = field(default_factory=list)


def file_diffs(tree: Overlay, patch: ParsedPatch) -> Iterator[FileDiff]:
    unprefixed = lack_prefixes(tree, chain(*patch.commits))
    for change in chain(*patch.commits):
        moves = change.action in ("rename", "copy")
        names = change.names if moves else [file_meant(tree, change, unprefixed=unprefixed)] * 2
        old, new = map(tree.real_path, names)
        yield FileDiff(change, old, new, unprefixed)


def merged(
    source: Overlay,
    patch: Patch,
    base: Mapping[str, FileContent | None],
    *,
    mark_conflicts: bool = True,
) -> Merge:
    """`base` has the files that the patch was made for. In a file that it lacks, we do not guess:
    a hunk that neither fits nor is there already is a conflict.
    """
    merge, base = Merge(source.copy()), dict(base)
    for diff in file_diffs(source, parse(patch.content, patch.origin)):
        change, old = diff.change, base.get(diff.old)
        # A copy starts from the file as it was before the patch edited it.
        found = (change.action == "copy" and source.read(diff.old)) or merge.tree.read(diff.old)
        if old:
            old = FileContent(_made_to_fit(old.data, change.hunks), old.executable)
            base[diff.new] = FileContent(_spliced(old.data, change.hunks), old.executable)
        elif change.action == "create":
            base[diff.new] = FileContent(_spliced(b"", change.hunks), False)
        if not (old and change.action == "edit") and change.action != "copy":
            with suppress(PatchError):
                apply_change(trial := merge.tree.copy(), change, diff.unprefixed)
                merge.tree = trial
                continue
        _merge_file(merge, diff, old, found, mark_conflicts)
    merge.conflicts = sorted(set(merge.conflicts))
    return merge


def _merge_file(
    merge: Merge, diff: FileDiff, old: FileContent | None, found: FileContent | None, mark: bool
) -> None:
    change, hunks = diff.change, diff.change.hunks
    target = merge.tree.read(diff.new) if diff.new != diff.old else None
    if change.action == "delete" and not found:
        return
    found = found or target  # upstream has renamed it too
    before, after = (b"".join(chain(*(getattr(h, side) for h in hunks))) for side in ("old", "new"))
    if not found:
        data, is_clean = _marked(b"", before, after), False
    elif change.action == "delete":
        data, is_clean = _marked(found.data, before, b""), False
    elif target and target is not found:
        data, _ = _by_context(found.data, hunks, mark=False)
        if not (is_clean := data == target.data):
            data = _marked(target.data, b"", data)
    elif change.action == "create":
        is_clean = found.data == after
        data = after if is_clean else _marked(found.data, b"", after)
    elif old and b"\0" not in old.data + found.data:
        crlf = _is_crlf(found.data)
        texts = [old.data, _spliced(old.data, hunks)]
        if _is_crlf(old.data) != crlf:  # upstream changed the ends of all lines
            texts = [re.sub(rb"\r?\n", b"\r\n" if crlf else b"\n", text) for text in texts]
        data, is_clean = _three_way(diff.new, found.data, *texts)
    else:
        data, is_clean = _by_context(found.data, hunks, mark)
    if not is_clean:
        merge.conflicts.append(diff.new)
        if not mark and (change.action != "edit" or not found):
            return
    if change.action == "rename" and merge.tree.has(diff.old):
        merge.tree.changes[diff.old] = None
    executable = (
        bool(found and found.executable) if change.executable is None else change.executable
    )
    merge.tree.write(diff.new, FileContent(data, executable))


def places_of(file: SourceFile, hunks: Sequence[Hunk]) -> Iterator[tuple[Hunk, int, bool]]:
    """Each hunk, where it starts or else fits best, and whether it fits."""
    moved_by = 0
    for hunk in hunks:
        guess = hunk.start + moved_by
        exact = file.find(hunk, guess)
        start = likeliest_start(file, hunk.old, guess) if exact is None else exact
        moved_by = start - hunk.start if hunk.old else moved_by
        yield hunk, min(start, len(file.lines)), exact is not None


def _made_to_fit(base: bytes, hunks: Sequence[Hunk]) -> bytes:
    """A template may quote the version, and so differ from its base in those lines."""
    file = SourceFile(base)
    lines = list(file.lines)
    for hunk, start, fits in reversed(list(places_of(file, hunks))):
        if not fits:
            lines[start : start + len(hunk.old)] = hunk.old
    return b"".join(lines)


def _spliced(data: bytes, hunks: Sequence[Hunk]) -> bytes:
    return splice(SourceFile(data), hunks, "the old source")


def _is_crlf(data: bytes) -> bool:
    return 0 < data.count(b"\r\n") == data.count(b"\n")


def _by_context(data: bytes, hunks: Sequence[Hunk], mark: bool) -> tuple[bytes, bool]:
    file, is_clean, done = SourceFile(data), True, 0
    lines: list[bytes] = []
    for hunk, start, fits in sorted(places_of(file, hunks), key=lambda place: place[1]):
        new = with_crlf(hunk.new) if _is_crlf(data) else hunk.new
        if hunk.old == hunk.new or (not hunk.old and file.has_at(new, start)):
            continue
        if not fits and new and any(file.has_at(new, at) for at in file.places_of(new[0])):
            continue
        first = start + hunk.context_before
        if fits and first >= done:
            end = start + len(hunk.old) - hunk.context_after
            put = new[hunk.context_before : len(new) - hunk.context_after]
        else:
            first, is_clean = max(start, done), False
            end = max(start + len(hunk.old), first)
            put = file.lines[first:end]
            if mark:
                put = [_marked(*map(b"".join, (put, hunk.old, new)))]
                put[:0] = [b"\n"] * (first >= len(file.lines) > 0 and not data.endswith(b"\n"))
        lines += file.lines[done:first] + put
        done = end
    return b"".join(lines + file.lines[done:]), is_clean


def _marked(*sides: bytes) -> bytes:
    """A conflict as git writes it."""
    new, old, patch = (side.removesuffix(b"\n") + b"\n" if side else b"" for side in sides)
    first, second, third = map(str.encode, _LABELS)
    form = b"<<<<<<< %s\n%s||||||| %s\n%s=======\n%s>>>>>>> %s\n"
    return form % (first, new, second, old, patch, third)


def _three_way(path: str, *sides: bytes) -> tuple[bytes, bool]:
    """No setting of the user's, and no repository around us, has a say in the result."""
    with TemporaryDirectory(prefix="depbuild-") as scratch:
        for label, side in zip(_LABELS, sides, strict=True):
            Path(scratch, label).write_bytes(side)
        env = {"PATH": os.environ.get("PATH", ""), "GIT_CONFIG_NOSYSTEM": "1"}
        try:
            git = subprocess.run(
                ["git", "merge-file", "--stdout", "--diff3", *_LABELS],
                cwd=scratch,
                env=env | {"GIT_CEILING_DIRECTORIES": os.path.dirname(scratch)},
                capture_output=True,
                check=False,
            )
        except OSError as error:
            cause = f"cannot run git: {error.strerror}"
            raise BuildError(cause, "--refresh needs git on PATH, to merge files.") from None
    if not 0 <= git.returncode <= _MOST_CONFLICTS:
        cause = f"git cannot merge {printable(path)}"
        raise BuildError(cause, git.stderr.decode(errors="replace"))
    return git.stdout, git.returncode == 0


def has_conflict_marks(data: bytes, *originals: bytes) -> bool:
    """Lines that only look like marks may have been in the source, or in the patch."""
    lines = [line for text in originals for line in split_lines(text)]
    return len(CONFLICT_MARK.findall(data)) > sum(bool(CONFLICT_MARK.match(x)) for x in lines)
