"""Reading a hunk. patch-ng parses it; we undo what editors did, and check what it lets pass."""

import re
from dataclasses import dataclass
from itertools import takewhile

from depbuild.base.errors import InputError
from depbuild.patching.reader import MARKS, PatchReader, shown
from depbuild.patching.recount import context_at_start, counts_of, recounted

_DROPPED_CONTEXT = [b" "] * 3  # editors drop empty lines at the end of a file
_RECOUNT = "Make the patch again, or correct the counts. In a .j2 template they are set for you."


@dataclass(frozen=True)
class Hunk:
    place: str  # of its @@ line, for messages
    start: int  # how many lines of the old file come before it
    old: list[bytes]  # with their context and their line ends
    new: list[bytes]
    context_before: int
    context_after: int
    line: int  # how many lines of the patch come before its @@ line
    body: list[bytes]  # its lines with their marks, and without their LF


def read_hunk(reader: PatchReader, *, saved_with_crlf: bool, recount: bool, growth: int) -> Hunk:
    """`growth` is how many lines the file's earlier hunks added."""
    header, lines = reader.peek(), _marked_lines(reader, saved_with_crlf)
    if recount:
        header, lines = recounted(reader, lines, growth)
    first, body = _parsed(reader, header, lines)
    rest = 1 + len(body) + reader.blanks(1 + len(body))
    if reader.peek(rest).startswith(MARKS) and not reader.at_end_of_hunk(rest):
        raise _miscounted(reader, "more", rest)  # patch-ng would drop these lines

    old, new = _side(reader, body, b"-"), _side(reader, body, b"+")
    if old and not first:
        raise reader.error(
            "a hunk that starts at line 0 can only add lines",
            "Start each of its lines with +, empty ones too.",
        )
    start = first - bool(old)  # a hunk with no old lines names the line that it follows
    marks = [line for line in body if not line.startswith(b"\\")]
    context = context_at_start(marks), context_at_start(marks[::-1])
    hunk = Hunk(reader.place(), start, old, new, *context, reader.taken, body)
    reader.clean += [header, *body]
    reader.taken += rest if recount else 1 + len(body)
    return hunk


def _marked_lines(reader: PatchReader, saved_with_crlf: bool) -> list[bytes]:
    """The lines after the header that could be the hunk's."""
    lines: list[bytes] = []
    while not reader.at_end(ahead := len(lines) + 1) and reader.peek(ahead)[:1] in (b"", *MARKS):
        line = reader.lines[reader.taken + ahead].removesuffix(b"\r" if saved_with_crlf else b"")
        # Editors strip a context line's space where nothing, or a tab, follows it.
        lines.append(line if re.match(rb"[ +\\-]", line) else b" " + line)
    return lines


def _parsed(reader: PatchReader, header: bytes, lines: list[bytes]) -> tuple[int, list[bytes]]:
    """The line that the header names, and as many of `lines` as it counts."""
    import patch_ng  # slow to import, and a build with nothing to do reads no patch

    after = len(lines) + 1
    offered = lines + _DROPPED_CONTEXT if reader.at_end(after) else lines
    try:
        # One hunk at a time, since patch-ng does not say at which line a patch is wrong.
        stream = [b"--- old", b"+++ new", header, *offered, b"end"]
        hunk = patch_ng.PatchSet(stream).items[0].hunks[0]
    except (IndexError, ValueError):
        raise reader.error(
            f"{shown(reader.peek())} is not a hunk's header", "It should read like @@ -7,6 +7,8 @@."
        ) from None
    # patch-ng takes a line even for an empty hunk, and leaves out a last `\ No newline`.
    body = offered[: len(hunk.text)] if hunk.linessrc or hunk.linestgt else []
    old_count, new_count = counts_of(body)
    if (old_count, new_count) == (hunk.linessrc, hunk.linestgt):
        body += takewhile(lambda line: line.startswith(b"\\"), lines[len(body) :])
        return hunk.startsrc, body
    if len(body) < after and (old_count > hunk.linessrc or new_count > hunk.linestgt):
        raise _miscounted(reader, "other numbers of old and new", len(body))
    if reader.at_end_of_hunk(after):
        raise _miscounted(reader, "fewer", 0)
    raise reader.unmarked_line(after)


def _miscounted(reader: PatchReader, how: str, ahead: int) -> InputError:
    cause = f"the hunk at line {reader.taken + 1} has {how} lines than its header counts"
    return reader.error(cause, _RECOUNT, ahead)


def _side(reader: PatchReader, body: list[bytes], mark: bytes) -> list[bytes]:
    """The old or the new lines. patch-ng ignores `\\ No newline at end of file`."""
    lines: list[bytes] = []
    for ahead, (previous, line) in enumerate(zip([b"", *body], body, strict=False), 1):
        no_newline = line.startswith(b"\\")
        if no_newline:
            misplaced = previous.startswith(b"\\") or not previous[1:]
        else:
            misplaced = line[:1] in (b" ", mark) and bool(lines) and not lines[-1].endswith(b"\n")
        if misplaced:
            raise reader.error(
                "'\\ No newline at end of file' must follow the last line of a file",
                "Remove it, or make the patch again.",
                ahead,
            )
        if no_newline and previous[:1] in (b" ", mark):
            lines[-1] = previous[1:]
        elif line[:1] in (b" ", mark):
            lines.append(line[1:] + b"\n")
    return lines
