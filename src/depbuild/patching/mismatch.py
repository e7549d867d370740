"""Saying why a hunk does not apply."""

from dataclasses import replace

from depbuild.base.errors import BuildError
from depbuild.patching.hunk import Hunk
from depbuild.patching.names import printable
from depbuild.patching.reader import shown
from depbuild.patching.search import SourceFile

ALREADY_APPLIED = (
    "The patch seems already applied. If the source now has this change, remove it from the patch,"
    " or the patch from the recipe."
)
OTHER_VERSION = "The patch seems made for another version of the source."
OUT_OF_ORDER = (
    "It overlaps the hunk before it, or comes earlier in the file. Put the hunks in order."
)


class PatchError(BuildError):
    """A well-formed patch does not fit this source."""


def does_not_match(hunk: Hunk, number: int, path: str, line: int, advice: str) -> PatchError:
    return PatchError(
        f"{hunk.place}: hunk {number} does not match {printable(path)} at line {line}", advice
    )


def explain(file: SourceFile, hunk: Hunk, guess: int) -> tuple[int, str]:
    """The line of the file at which the hunk fails, and what to tell the user."""
    line, difference = _first_difference(file, hunk.old, likeliest_start(file, hunk.old, guess))
    if hunk.new and file.find(replace(hunk, old=hunk.new), guess) is not None:
        return line, f"{difference}{ALREADY_APPLIED}"
    if difference:
        return line, f"{difference}{OTHER_VERSION}"
    if file.anchor_of(hunk) is None:
        return line, OUT_OF_ORDER
    side, edge = (
        ("before", "start") if hunk.context_before < hunk.context_after else ("after", "end")
    )
    return line, (
        f"Its lines are there, but with less context {side} the change than on the other side,"
        f" a hunk applies only at the {edge} of the file.\n"
        "Give it as many context lines before the change as after it."
    )


def likeliest_start(file: SourceFile, old: list[bytes], guess: int) -> int:
    """A hunk may have moved as well as gone stale: compare it where most of it still fits."""
    starts = [max(guess, 0)]
    for index, line in enumerate(old[:20]):
        fitting = [place - index for place in file.places_of(line) if place >= index]
        starts.append(min(fitting, key=lambda start: abs(start - guess), default=starts[0]))
    return max(
        starts, key=lambda start: sum(map(_alike, old, file.lines[start : start + len(old)]))
    )


def _alike(expected: bytes, found: bytes) -> bool:
    return found in (expected, expected.replace(b"\n", b"\r\n"))


def _first_difference(file: SourceFile, old: list[bytes], start: int) -> tuple[int, str]:
    for index, expected in enumerate(old, start):
        if index >= len(file.lines):
            end = f"the end of the file, which has {len(file.lines)} lines"
            return index + 1, f"expected: {shown(expected)}\nfound:    {end}\n"
        if not _alike(expected, found := file.lines[index]):
            note = ""
            if expected.rstrip(b"\r\n") == found.rstrip(b"\r\n"):
                note = "They differ only in the line's end (LF, CRLF or none).\n"
            elif expected.split() == found.split():
                note = "They differ only in white space, which an editor may have changed.\n"
            elif expected.decode("ascii", "ignore") == found.decode("ascii", "ignore"):
                note = "They differ only outside ASCII: is the patch in the source's encoding?\n"
            return index + 1, f"expected: {shown(expected)}\nfound:    {shown(found)}\n{note}"
    return start + 1, ""
