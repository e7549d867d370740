"""The files in which the launcher tells the build what it did."""

import errno
import marshal
import os
from contextlib import suppress
from typing import Any, NamedTuple

from depbuild.base.prefix import strings_in
from depbuild.compiler.protocol import BARS_FILE, EVENTS_FILE, PREFIX_FILE
from depbuild.sandbox.layout import INSTALLED

LOCAL, REMOTE, CACHED = "local", "remote", "cached"  # where a source file's object came from
FAILED = "failed"
NOT_REPRODUCIBLE = "not-reproducible"  # nvcc ran by itself, and named things by its process
ON_CLUSTER = -1  # in place of a slot
OWN_RPATH = "own-rpath"  # a link was given an RPATH into the sandbox


class Event(NamedTuple):
    kind: str
    file: str  # absolute
    seconds: float = 0.0
    steps_reused: int = 0
    cause: tuple[str, str] = ("", "")  # of a compile: its kind, and words for it

    def note(self, sandbox: str) -> None:
        _append(f"{sandbox}/{EVENTS_FILE}", tuple(self._replace(seconds=round(self.seconds, 3))))


class Bar(NamedTuple):
    """One program's time in a job slot."""

    slot: int
    start: float  # seconds since 1970
    end: float
    file: str  # absolute
    tool: str
    cpu_seconds: float = 0.0  # known only of those that ran here

    def note(self, sandbox: str) -> None:
        with suppress(OSError):  # on a full disk, the program's own error says more
            _append(f"{sandbox}/{BARS_FILE}", tuple(self))


def note_prefix(sandbox: str, cwd: str, words: list[str], output: str | None) -> None:
    """Note a command that compiled sources, if what it wrote holds the install prefix."""
    if strings := strings_in(os.path.join(cwd, output or "a.out"), install_prefix(sandbox)):
        _append(f"{sandbox}/{PREFIX_FILE}", (cwd, words, strings))


def read_prefix_notes(sandbox: str) -> list[tuple[str, list[str], set[bytes]]]:
    return _rows(f"{sandbox}/{PREFIX_FILE}", whole=True)  # a check rests on them


def install_prefix(sandbox: str) -> bytes:
    return os.fsencode(os.readlink(f"{sandbox}/{INSTALLED}"))


def read_events(sandbox: str) -> list[Event]:
    return [Event(*row) for row in _rows(f"{sandbox}/{EVENTS_FILE}")]


def read_bars(sandbox: str) -> list[Bar]:
    return [Bar(*row) for row in _rows(f"{sandbox}/{BARS_FILE}")]


def _append(path: str, row: Any) -> None:
    """In one write, since many processes add to the file."""
    with open(path, "ab", buffering=0) as file:
        file.write(marshal.dumps(marshal.dumps(row)))  # as bytes, a row is read in one piece


def _rows(path: str, *, whole: bool = False) -> list[Any]:
    """Up to one that a full disk cut short, unless they are needed `whole`."""
    rows = []
    try:
        with suppress(FileNotFoundError), open(path, "rb") as file:
            while file.peek(1):
                rows.append(marshal.loads(marshal.load(file)))
    except (EOFError, ValueError, TypeError):
        if whole:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path) from None
    return rows
