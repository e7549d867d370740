"""The files in which the launcher tells the build what it did."""

import marshal
import os
from contextlib import suppress
from typing import NamedTuple

from depbuild.base.prefix import strings_in
from depbuild.compiler.protocol import EVENTS_FILE, PREFIX_FILE
from depbuild.sandbox.layout import INSTALLED

LOCAL, REMOTE, CACHED = "local", "remote", "cached"  # where a source file's object came from
FAILED = "failed"
NOT_REPRODUCIBLE = "not-reproducible"  # nvcc ran by itself, and named things by its process
OWN_RPATH = "own-rpath"  # a link was given an RPATH into the sandbox


class Event(NamedTuple):
    kind: str
    file: str  # absolute
    seconds: float = 0.0
    steps_reused: int = 0

    def note(self, sandbox: str) -> None:
        line = f"{self.kind}\t{self.seconds:.3f}\t{self.steps_reused}\t{self.file}\0"
        with open(f"{sandbox}/{EVENTS_FILE}", "ab", buffering=0) as file:
            file.write(os.fsencode(line))


def note_prefix(sandbox: str, cwd: str, words: list[str], output: str | None) -> None:
    """Note a command that compiled sources, if what it wrote holds the install prefix."""
    if strings := strings_in(os.path.join(cwd, output or "a.out"), install_prefix(sandbox)):
        with open(f"{sandbox}/{PREFIX_FILE}", "ab", buffering=0) as file:
            file.write(marshal.dumps((cwd, words, strings)))


def read_prefix_notes(sandbox: str) -> list[tuple[str, list[str], set[bytes]]]:
    notes = []
    with suppress(FileNotFoundError, EOFError), open(f"{sandbox}/{PREFIX_FILE}", "rb") as file:
        while True:
            notes.append(marshal.load(file))
    return notes


def install_prefix(sandbox: str) -> bytes:
    return os.fsencode(os.readlink(f"{sandbox}/{INSTALLED}"))


def read_events(sandbox: str) -> list[Event]:
    if not os.path.exists(path := f"{sandbox}/{EVENTS_FILE}"):
        return []
    with open(path, "rb") as file:
        rows = [line.split("\t", 3) for line in os.fsdecode(file.read()).split("\0")[:-1]]
    return [Event(kind, name, float(seconds), int(reused)) for kind, seconds, reused, name in rows]
