"""The file in which the launcher tells the build what it did."""

import os
from typing import NamedTuple

from depbuild.compiler.protocol import EVENTS_FILE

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


def read_events(sandbox: str) -> list[Event]:
    if not os.path.exists(path := f"{sandbox}/{EVENTS_FILE}"):
        return []
    with open(path, "rb") as file:
        rows = [line.split("\t", 3) for line in os.fsdecode(file.read()).split("\0")[:-1]]
    return [Event(kind, name, float(seconds), int(reused)) for kind, seconds, reused, name in rows]
