"""Finding where a hunk goes, as GNU patch does. patch-ng does not look for a hunk that moved."""

import io
import re
from collections import defaultdict
from functools import cached_property

from depbuild.patching.hunk import Hunk


def split_lines(data: bytes) -> list[bytes]:
    """The lines with their ends. Only LF ends a line, as in diff and git."""
    return io.BytesIO(data).readlines()


def with_crlf(lines: list[bytes]) -> list[bytes]:
    return [re.sub(rb"\r?\n", b"\r\n", line) for line in lines]


class SourceFile:
    def __init__(self, data: bytes) -> None:
        self.lines = split_lines(data)

    def has_at(self, wanted: list[bytes], start: int) -> bool:
        return start >= 0 and self.lines[start : start + len(wanted)] == wanted

    def starts_of(self, lines: list[bytes]) -> list[int]:
        return [start for start in self.places_of(lines[0]) if self.has_at(lines, start)]

    def places_of(self, line: bytes) -> list[int]:
        """Wherever the file has this line, with any end."""
        return self._places[line.rstrip(b"\r\n")]

    @cached_property
    def _places(self) -> defaultdict[bytes, list[int]]:
        places = defaultdict(list)
        for place, line in enumerate(self.lines):
            places[line.rstrip(b"\r\n")].append(place)
        return places

    def anchor_of(self, hunk: Hunk) -> int | None:
        """diff writes less context on one side only where the file ends: the hunk stays there."""
        if hunk.context_before < hunk.context_after and hunk.start == 0:
            return 0
        if hunk.context_after < hunk.context_before or not hunk.old[-1].endswith(b"\n"):
            return len(self.lines) - len(hunk.old)
        return None

    def find(self, hunk: Hunk, guess: int, lowest: int = 0) -> int | None:
        """The place nearest to `guess` that has the old lines; of two equally near, the later.

        The file may have CRLF where the hunk has LF, but as in GNU patch an exact match wins.
        """
        old = hunk.old
        if not old:
            return min(max(guess, 0), len(self.lines))
        if (anchor := self.anchor_of(hunk)) is not None:
            starts = [anchor]
        elif self.has_at(old, guess):
            return guess
        else:
            rarest = min(range(len(old)), key=lambda index: len(self.places_of(old[index])))
            earliest = min(guess, lowest) + rarest
            starts = [place - rarest for place in self.places_of(old[rarest]) if place >= earliest]
        crlf = with_crlf(old)
        return min(
            (start for start in starts if self.has_at(old, start) or self.has_at(crlf, start)),
            key=lambda start: (not self.has_at(old, start), abs(start - guess), -start),
            default=None,
        )
