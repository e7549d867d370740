"""Saying why a hunk does not apply."""

from collections.abc import Sequence

from depbuild.patching.hunk import Hunk
from depbuild.patching.lines import shown
from depbuild.patching.splice import Mismatch, Text

ALREADY_APPLIED = (
    "The patch seems already applied. If the source now has this change, remove it from the patch,"
    " or the patch from the recipe."
)
MAKE_AGAIN = "Make the patch again from this version of the source."


def explain(mismatch: Mismatch, text: Text, hunks: Sequence[Hunk]) -> tuple[int, str]:
    """The line of the file at which the hunk fails, and what to tell the user."""
    hunk = hunks[mismatch.index]
    if mismatch.out_of_order:
        return mismatch.expected_at + 1, (
            "It overlaps the hunk before it, or comes earlier in the file. Put the hunks in order."
        )
    start = _likeliest_start(text, hunk.old, mismatch.expected_at)
    line, difference = _first_difference(text, hunk.old, start)
    if _is_applied(text, hunk, mismatch.expected_at):
        return line, f"{difference}{ALREADY_APPLIED}"
    if difference:
        return line, f"{difference}{MAKE_AGAIN}"
    if text.anchor_of(hunk) is None:
        return line, "Its lines are there, but before the previous hunk's. Put the hunks in order."
    side, edge = (
        ("before", "start") if hunk.context_before < hunk.context_after else ("after", "end")
    )
    return line, (
        f"Its lines are there, but with less context {side} the change than on the other side,"
        f" a hunk applies only at the {edge} of the file.\n"
        "Give it as many context lines before the change as after it."
    )


def _is_applied(text: Text, hunk: Hunk, guess: int) -> bool:
    undo = hunk.reversed()
    return bool(undo.old) and any(
        text.find(form, guess, 0) is not None for form in (undo, undo.with_crlf())
    )


def _likeliest_start(text: Text, old: list[bytes], guess: int) -> int:
    """A hunk may have moved as well as gone stale: compare it where most of it still fits."""
    starts = [max(guess, 0)]
    for index, line in enumerate(old[:20]):
        if (found := text.nearest([line], guess + index)) is not None and found >= index:
            starts.append(found - index)
    return max(
        starts, key=lambda start: sum(map(_alike, old, text.lines[start : start + len(old)]))
    )


def _alike(expected: bytes, found: bytes) -> bool:
    return found in (expected, expected.replace(b"\n", b"\r\n"))


def _first_difference(text: Text, old: list[bytes], start: int) -> tuple[int, str]:
    for index, expected in enumerate(old, start):
        if index >= len(text.lines):
            end = f"the end of the file, which has {len(text.lines)} lines"
            return index + 1, f"expected: {shown(expected)}\nfound:    {end}\n"
        if not _alike(expected, found := text.lines[index]):
            note = ""
            if expected.rstrip(b"\r\n") == found.rstrip(b"\r\n"):
                note = "They differ only in the line's end (LF, CRLF or none).\n"
            elif expected.split() == found.split():
                note = "They differ only in white space, which an editor may have changed.\n"
            elif expected.decode("ascii", "ignore") == found.decode("ascii", "ignore"):
                note = "They differ only outside ASCII: is the patch in the source's encoding?\n"
            return index + 1, f"expected: {shown(expected)}\nfound:    {shown(found)}\n{note}"
    return start + 1, ""
