"""Walking through a patch's lines, and naming one of them in a message."""

import re

from depbuild.base.credentials import urls_masked
from depbuild.base.errors import InputError

MARKS = (b" ", b"+", b"-", b"\\", b"\t")
_AFTER_A_HUNK = (b"@@", b"diff ", b"Index: ", b"From ", b"Only in ", b"Binary files ")


def shown(line: bytes) -> str:
    """One line, quoted, short and safe to print."""
    text = urls_masked(line.removesuffix(b"\n").decode(errors="replace"))
    return repr(text[:120]) + ("..." if len(text) > 120 else "")


class PatchReader:
    """A position in a patch's lines, which are held without their LF."""

    def __init__(self, content: bytes, origin: str) -> None:
        self.origin = origin
        # A patch stays bytes, in its source's encoding. Some tools add a second byte-order mark.
        self.lines = re.sub(rb"\A(\xef\xbb\xbf)+", b"", content).removesuffix(b"\n").split(b"\n")
        self.taken = 0
        self.clean: list[bytes] = []  # the lines so far, without what an editor did to them

    def at_end(self, ahead: int = 0) -> bool:
        return self.taken + ahead >= len(self.lines)

    def peek(self, ahead: int = 0) -> bytes:
        """A line from the next one on, less any CR at its end; empty past the last."""
        return b"" if self.at_end(ahead) else self.lines[self.taken + ahead].rstrip(b"\r")

    def take(self) -> bytes:
        self.clean.append(self.peek())
        self.taken += 1
        return self.clean[-1]

    def blanks(self, ahead: int = 0) -> int:
        """How many blank lines in a row start there."""
        end = ahead
        while not self.at_end(end) and not self.peek(end).strip():
            end += 1
        return end - ahead

    def at_file_names(self, ahead: int = 0) -> bool:
        return self.peek(ahead).startswith(b"--- ") and self.peek(ahead + 1).startswith(b"+++ ")

    def at_end_of_hunk(self, ahead: int) -> bool:
        line, following = self.peek(ahead), self.peek(ahead + 1)
        if line.rstrip() == b"--":  # a mail's signature, unless the hunk goes on
            return bool(following) and not following.startswith(MARKS + _AFTER_A_HUNK)
        next_file = self.at_file_names(ahead) and self.peek(ahead + 2).startswith(b"@@")
        return next_file or self.at_end(ahead) or line.startswith(_AFTER_A_HUNK)

    def place(self, ahead: int = 0) -> str:
        rendered = " as rendered" if self.origin.lower().endswith(".j2") else ""
        return f"{self.origin}: line {self.taken + ahead + 1}{rendered}"

    def error(self, cause: str, fix: str, ahead: int = 0) -> InputError:
        return InputError(f"{self.place(ahead)}: {cause}", fix)

    def unmarked_line(self, ahead: int) -> InputError:
        cause = "is inside a hunk, but does not start with a space, + or -"
        return self.error(f"{shown(self.peek(ahead))} {cause}", "Give it its mark.", ahead)
