"""The files in which the launcher tells the build what it did."""

import marshal
import os
from contextlib import suppress
from typing import NamedTuple

from depbuild.compiler.protocol import COMMANDS_FILE, EVENTS_FILE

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


def note_command(sandbox: str, cwd: str, words: list[str]) -> None:
    """One that compiled sources, as it was run or looked up."""
    with open(f"{sandbox}/{COMMANDS_FILE}", "ab", buffering=0) as file:
        file.write(marshal.dumps((cwd, words)))


def read_commands(sandbox: str) -> list[tuple[str, list[str]]]:
    commands = []
    with suppress(FileNotFoundError, EOFError), open(f"{sandbox}/{COMMANDS_FILE}", "rb") as file:
        while True:
            commands.append(marshal.load(file))
    return commands


def read_events(sandbox: str) -> list[Event]:
    if not os.path.exists(path := f"{sandbox}/{EVENTS_FILE}"):
        return []
    with open(path, "rb") as file:
        rows = [line.split("\t", 3) for line in os.fsdecode(file.read()).split("\0")[:-1]]
    return [Event(kind, name, float(seconds), int(reused)) for kind, seconds, reused, name in rows]
