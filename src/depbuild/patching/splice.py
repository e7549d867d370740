"""Applying one file's hunks: we find where each goes, as GNU patch does, and patch-ng applies them.

patch-ng neither searches for a hunk that moved nor, at the level of streams, compares lines.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from depbuild.patching.hunk import Hunk
from depbuild.patching.lines import split_lines

# patch-ng gives added lines the ending of the lines that it has read so far, and adds one to a
# last line that has none. With this byte after every line it sees no endings, and leaves them be.
_SEAL = b"$"


@dataclass
class Mismatch(Exception):
    index: int  # of the hunk
    expected_at: int  # how many lines of the file should have come before it
    out_of_order: bool = False


class Text:
    """A file's lines, and a search among them that takes linear time."""

    def __init__(self, data: bytes) -> None:
        self.lines = split_lines(data)
        self._data = b"\n" + data  # so that every line, even the first, comes after an LF
        self._offsets = [0, *accumulate(map(len, self.lines))]

    def has_at(self, wanted: list[bytes], start: int) -> bool:
        return start >= 0 and self.lines[start : start + len(wanted)] == wanted

    def nearest(self, wanted: list[bytes], guess: int, lowest: int = 0) -> int | None:
        """Where `wanted` is closest to `guess`. Of two places equally close, the later."""
        if self.has_at(wanted, guess):
            return guess
        if not wanted[-1].endswith(b"\n"):
            last = len(self.lines) - len(wanted)
            return last if self.has_at(wanted, last) else None
        needle = b"\n" + b"".join(wanted)
        middle, bottom = (
            self._offsets[min(max(line, 0), len(self.lines))] for line in (guess, lowest)
        )
        hits = (
            self._data.find(needle, middle),
            self._data.rfind(needle, bottom, middle + len(needle)),
        )
        starts = [bisect_left(self._offsets, hit) for hit in hits if hit >= 0]
        return min(starts, key=lambda start: abs(start - guess), default=None)

    def anchor_of(self, hunk: Hunk) -> int | None:
        """diff writes less context on one side only where the file ends: the hunk stays there."""
        if hunk.context_before < hunk.context_after and hunk.start == 0:
            return 0
        if hunk.context_after < hunk.context_before:
            return len(self.lines) - len(hunk.old)
        return None

    def find(self, hunk: Hunk, guess: int, lowest: int) -> int | None:
        if not (old := hunk.old):
            return min(max(guess, 0), len(self.lines))
        if (anchor := self.anchor_of(hunk)) is not None:
            return anchor if self.has_at(old, anchor) else None
        return self.nearest(old, guess, lowest)


def locate(text: Text, hunks: Sequence[Hunk]) -> list[tuple[int, Hunk]]:
    """Each hunk with the number of lines before it, in the line ends with which it matched."""
    located = []
    moved_by = 0
    changed_up_to = 0
    for index, written in enumerate(hunks):
        guess = written.start + moved_by
        hunk = written
        start = text.find(hunk, guess, changed_up_to)
        if start is None:  # an editor or a template may have taken the CRs out of the patch
            hunk = written.with_crlf()
            start = text.find(hunk, guess, changed_up_to)
        if start is None:
            raise Mismatch(index, guess)
        if hunk.context_before < len(hunk.lines):  # a template may leave a hunk with no change
            if start + hunk.context_before < changed_up_to:
                raise Mismatch(index, start, out_of_order=True)
            changed_up_to = start + len(hunk.old) - hunk.context_after
            located.append((start, hunk))
        if hunk.old:
            moved_by = start - hunk.start
    return located


def splice(text: Text, hunks: Sequence[Hunk]) -> bytes:
    import patch_ng

    placed = []
    for start, hunk in locate(text, hunks):
        # Neighbours may share context, and patch-ng cannot go back: give it the changes alone.
        changes = hunk.lines[hunk.context_before : len(hunk.lines) - hunk.context_after]
        placed.append(patch_ng.Hunk())
        placed[-1].startsrc = start + hunk.context_before + 1
        placed[-1].text = [line + _SEAL for line in changes]
    sealed = patch_ng.PatchSet().patch_stream(_SealedLines(text.lines), placed)
    lines = [line.removesuffix(_SEAL) for line in sealed]
    # A line that used to be the last, and had no end, gets one when others now follow it.
    return b"".join([*(x if x.endswith(b"\n") else x + b"\n" for x in lines[:-1]), *lines[-1:]])


class _SealedLines:
    """As much of a binary file as patch-ng reads from."""

    def __init__(self, lines: list[bytes]) -> None:
        self._lines = (line + _SEAL for line in lines)

    def readline(self) -> bytes:
        return next(self._lines)

    def __iter__(self) -> Iterator[bytes]:
        return self._lines
