"""Setting a rendered hunk's line counts, which patch-ng would trust even if they are too small."""

import re
from itertools import count, takewhile

from depbuild.patching.reader import PatchReader

_HEADER = re.compile(rb"@@ -(\d{1,9})(?:,(\w{1,9}))? \+(\d{1,9})(?:,(\w{1,9}))? @@(.*)")


def recounted(reader: PatchReader, lines: list[bytes], growth: int) -> tuple[bytes, list[bytes]]:
    """The header and the body of the hunk at the reader, which ends where something else starts."""
    if not (header := _HEADER.fullmatch(reader.peek())):
        return reader.peek(), lines
    written = [int(n) if n.isdigit() else -1 for n in header.groups(default=b"1")[:4]]
    end = next(n for n in count(1) if n > len(lines) or reader.at_end_of_hunk(n))
    if not reader.at_end_of_hunk(end):
        raise reader.unmarked_line(end)
    first = written[0]
    # `@@ -0 +1 @@` and the like must not turn spacing into context.
    body = _without_spacing(reader, lines[: end - 1], written[1] if first else 0)
    old_count, new_count = counts_of(body)
    new_first = max(first - bool(old_count) + growth, 0) + bool(new_count)
    numbers = (first, old_count, new_first, new_count)
    if list(numbers) == written:
        return header[0], body
    return b"@@ -%d,%d +%d,%d @@" % numbers + header[5], body


def _without_spacing(reader: PatchReader, lines: list[bytes], old_count: int) -> list[bytes]:
    """Blank lines at the end are context or spacing, and an editor may have dropped some.

    The written count decides where it can. Otherwise they are context until both ends are equal.
    """
    filled = len(lines) - len(list(takewhile(lambda line: not line.strip(), reversed(lines))))
    body, blanks = lines[:filled], lines[filled:]
    uncounted = old_count - counts_of(body)[0]
    lopsided = max(context_at_start(body) - context_at_start(body[::-1]), 0)
    may_be_dropped = reader.at_end(len(lines) + 1) and uncounted == lopsided
    first_is_marked = bool(blanks) and reader.peek(filled + 1) == b" "
    if (0 <= uncounted <= len(blanks) or may_be_dropped) and (uncounted or not first_is_marked):
        return body + (blanks + [b" "] * uncounted)[:uncounted]
    return body + blanks[:lopsided]


def counts_of(body: list[bytes]) -> tuple[int, int]:
    marks = b"".join(line[:1] for line in body)
    return marks.count(b" ") + marks.count(b"-"), marks.count(b" ") + marks.count(b"+")


def context_at_start(body: list[bytes]) -> int:
    return len(list(takewhile(lambda line: line.startswith(b" "), body)))
