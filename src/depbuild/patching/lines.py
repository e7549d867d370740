"""Lines of bytes: splitting them, walking through a patch's, and showing one in a message."""

import io
import re

from depbuild.base.errors import InputError

# A second byte-order mark appears when a tool adds one to a file that has one.
_BYTE_ORDER_MARKS = re.compile(rb"\A(?:\xef\xbb\xbf)+")


def split_lines(data: bytes) -> list[bytes]:
    """The lines with their ends. Only LF ends a line, as in diff and git."""
    return io.BytesIO(data).readlines()


def shown(line: bytes) -> str:
    """One line, quoted, short and safe to print."""
    text = line.removesuffix(b"\n").decode(errors="replace")
    return repr(text[:120]) + ("..." if len(text) > 120 else "")


def place_in(origin: str, line: int) -> str:
    return f"{origin}: line {line}" + (" as rendered" if origin.lower().endswith(".j2") else "")


class PatchReader:
    """A position in a patch's lines, which are held without their LF."""

    def __init__(self, content: bytes, origin: str) -> None:
        self.origin = origin
        self.lines = _BYTE_ORDER_MARKS.sub(b"", content).removesuffix(b"\n").split(b"\n")
        self.taken = 0

    @property
    def at_end(self) -> bool:
        return self.taken >= len(self.lines)

    @property
    def line_number(self) -> int:
        """Of the line that comes next."""
        return self.taken + 1

    def peek(self, ahead: int = 0) -> bytes:
        """A line near the next one, less any CR at its end; empty past the last."""
        index = self.taken + ahead
        return self.lines[index].rstrip(b"\r") if index < len(self.lines) else b""

    def take(self) -> bytes:
        """The next line, with any CR that it has."""
        self.taken += 1
        return self.lines[self.taken - 1]

    def at_file_names(self, ahead: int = 0) -> bool:
        return self.peek(ahead).startswith(b"--- ") and self.peek(ahead + 1).startswith(b"+++ ")

    def error(self, cause: str, fix: str = "", *, line: int | None = None) -> InputError:
        return InputError(f"{place_in(self.origin, line or self.line_number)}: {cause}", fix)
