"""A hunk, and reading one: by its line counts in a plain patch, by its shape in a template."""

import re
from dataclasses import dataclass, replace
from itertools import takewhile

from depbuild.patching.lines import PatchReader, shown

# A count may be a letter, which only a template gets away with.
_HEADER = re.compile(rb"@@ -(\d{1,9})(?:,(\w{1,9}))? \+(\d{1,9})(?:,(\w{1,9}))? @@(.*)")
_MARKS = (b" ", b"+", b"-", b"\\", b"\t")
_AFTER_A_HUNK = (b"@@", b"diff ", b"Index: ", b"From ", b"Only in ", b"Binary files ")
_USUAL_CONTEXT = 3
_UNCOUNTED = -1
_RECOUNT = "Make the patch again, or correct the counts. In a .j2 template they are set for you."


@dataclass(frozen=True)
class Hunk:
    patch_line: int  # of its @@ line
    start: int  # how many lines of the old file come before it
    lines: tuple[bytes, ...]  # each a mark (space, - or +), then the line as the file has it

    @property
    def old(self) -> list[bytes]:
        return [line[1:] for line in self.lines if not line.startswith(b"+")]

    @property
    def new(self) -> list[bytes]:
        return [line[1:] for line in self.lines if not line.startswith(b"-")]

    @property
    def context_before(self) -> int:
        return _context_at_start(list(self.lines))

    @property
    def context_after(self) -> int:
        return _context_at_start(list(reversed(self.lines)))

    def reversed(self) -> "Hunk":
        opposite = {b"+": b"-", b"-": b"+", b" ": b" "}
        return replace(self, lines=tuple(opposite[line[:1]] + line[1:] for line in self.lines))

    def with_crlf(self) -> "Hunk":
        return replace(self, lines=tuple(re.sub(rb"\r?\n", b"\r\n", line) for line in self.lines))


def read_hunk(
    reader: PatchReader, *, saved_with_crlf: bool, recount: bool, growth: int
) -> tuple[Hunk, list[bytes]]:
    """The hunk at the reader, and its lines as a clean patch has them.

    `growth` is how many lines the file's earlier hunks added.
    """
    patch_line = reader.line_number
    header = _HEADER.fullmatch(reader.peek())
    if not header or (not recount and _UNCOUNTED in (_count(header[2]), _count(header[4]))):
        raise reader.error(
            f"{shown(reader.peek())} is not a hunk's header", "It should read like @@ -7,6 +7,8 @@."
        )
    reader.take()
    old_count, new_count = (_count(header[2]), _count(header[4]))
    if recount:
        # `@@ -0 +1 @@` and the like must not turn spacing into context.
        body = _body_by_shape(reader, saved_with_crlf, old_count if int(header[1]) else 0)
    else:
        body = _body_by_counts(reader, saved_with_crlf, old_count, new_count)

    old_count, new_count = _counts(body)
    first = int(header[1])
    if old_count and not first:
        raise reader.error(
            "a hunk that starts at line 0 can only add lines",
            "Start each of its lines with +, empty ones too.",
            line=patch_line,
        )
    start = first - bool(old_count)  # a hunk with no old lines names the line that it follows
    header_text = header[0]
    if recount:
        numbers = (first, old_count, max(start + growth, 0) + bool(new_count), new_count)
        if numbers != (first, _count(header[2]), int(header[3]), _count(header[4])):
            header_text = b"@@ -%d,%d +%d,%d @@%s" % (*numbers, header[5])
    return Hunk(patch_line, start, _with_line_ends(body, reader, patch_line)), [header_text, *body]


def _count(written: bytes | None) -> int:
    if written is None:
        return 1
    return int(written) if written.isdigit() else _UNCOUNTED


def _counts(body: list[bytes]) -> tuple[int, int]:
    marks = b"".join(line[:1] for line in body)
    context = marks.count(b" ")
    return context + marks.count(b"-"), context + marks.count(b"+")


def _context_at_start(lines: list[bytes]) -> int:
    return len(list(takewhile(lambda line: line.startswith(b" "), lines)))


def _take_line(reader: PatchReader, saved_with_crlf: bool) -> bytes:
    if reader.peek() and not reader.peek().startswith(_MARKS):
        raise reader.error(
            f"{shown(reader.peek())} is inside a hunk, but does not start with a space, + or -",
            "Give it its mark.",
        )
    line = reader.take()
    if saved_with_crlf:
        line = line.removesuffix(b"\r")
    # Editors strip a context line's space where nothing, or a tab, follows it.
    return line if line.startswith((b" ", b"+", b"-", b"\\")) else b" " + line


def _body_by_counts(
    reader: PatchReader, saved_with_crlf: bool, old_count: int, new_count: int
) -> list[bytes]:
    header_line = reader.taken
    counts = f"the hunk at line {header_line} counts {old_count} old and {new_count} new lines"
    body: list[bytes] = []
    while old_count or new_count or reader.peek().startswith(b"\\"):
        if reader.at_end and old_count == new_count <= _USUAL_CONTEXT:
            return body + [b" "] * old_count  # editors drop empty lines at the end of a file
        if reader.at_end or reader.peek().startswith(_AFTER_A_HUNK):
            raise reader.error(f"{counts}, but has fewer", _RECOUNT, line=header_line)
        body.append(line := _take_line(reader, saved_with_crlf))
        old_count -= line.startswith((b" ", b"-"))
        new_count -= line.startswith((b" ", b"+"))
        if min(old_count, new_count) < 0:
            raise reader.error(f"{counts}, but has other numbers", _RECOUNT, line=reader.taken)
    ahead = 0
    while reader.taken + ahead < len(reader.lines) and not reader.peek(ahead).strip():
        ahead += 1
    if reader.peek(ahead).startswith(_MARKS) and not _starts_something_else(reader, ahead):
        raise reader.error(f"{counts}, but has more", _RECOUNT, line=reader.line_number + ahead)
    return body


def _body_by_shape(reader: PatchReader, saved_with_crlf: bool, old_count: int) -> list[bytes]:
    body: list[bytes] = []
    while not reader.at_end and not _starts_something_else(reader, 0):
        body.append(_take_line(reader, saved_with_crlf))
    blanks: list[bytes] = []
    while body and not body[-1].strip():
        blanks.append(body.pop())
    blanks.reverse()
    first_is_marked = bool(blanks) and reader.peek(-len(blanks)) == b" "

    # Blank lines at the end are context, or spacing, and an editor may have dropped some. The
    # written count decides where it can; otherwise they are context until both ends are equal.
    uncounted = old_count - _counts(body)[0]
    lopsided = max(_context_at_start(body) - _context_at_start(body[::-1]), 0)
    count_fits = 0 <= uncounted <= len(blanks) or (reader.at_end and uncounted == lopsided)
    if count_fits and (uncounted or not first_is_marked):
        return body + (blanks + [b" "] * uncounted)[:uncounted]
    return body + blanks[:lopsided]


def _starts_something_else(reader: PatchReader, ahead: int) -> bool:
    line, following = reader.peek(ahead), reader.peek(ahead + 1)
    if line.rstrip() == b"--":  # a mail's signature, unless the hunk goes on
        return bool(following) and not following.startswith(_MARKS + _AFTER_A_HUNK)
    return line.startswith(_AFTER_A_HUNK) or (
        reader.at_file_names(ahead) and reader.peek(ahead + 2).startswith(b"@@")
    )


def _with_line_ends(body: list[bytes], reader: PatchReader, patch_line: int) -> tuple[bytes, ...]:
    """Fold each `\\ No newline at end of file` into the line before it."""
    lines: list[bytes] = []
    ended: set[bytes] = set()  # the marks that no further line may have
    for number, line in enumerate(body, patch_line + 1):
        mark = line[:1]
        if mark == b"\\" and lines and lines[-1][1:-1] and lines[-1].endswith(b"\n"):
            lines[-1] = lines[-1][:-1]
            ended |= {b" ", b"+", b"-"} if lines[-1].startswith(b" ") else {b" ", lines[-1][:1]}
        elif mark == b"\\" or mark in ended:
            raise reader.error(
                "'\\ No newline at end of file' must follow the last line of a file",
                "Remove it, or make the patch again.",
                line=number,
            )
        else:
            lines.append(line + b"\n")
    return tuple(lines)
