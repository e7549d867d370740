"""Running a compiler's programs under the observer. pathlib would slow the launcher's start."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from depbuild.compiler import protocol
from depbuild.sandbox import observation
from depbuild.sandbox.observation import Note


class Ran(NamedTuple):
    """The result of one program, or of a whole compile. It crosses a socket as a plain tuple."""

    status: int  # as a shell gives it
    output: bytes = b""
    errors: bytes = b""
    seconds: float = 0.0  # of one core with nothing cached, whatever else the machine does
    notes: list[Note] = []  # noqa: RUF012 (never changed)
    steps_reused: int = 0  # runs of cicc and ptxas that came from the cache
    is_remote: bool = False
    pid: int = 0  # of one program
    started_ns: int = 0  # of a whole compile
    is_reproducible: bool = True  # of a whole compile

    def silenced(self) -> "Ran":
        """Only what it cost, what it depended on, and where it ran."""
        return Ran(0, seconds=self.seconds, notes=self.notes, is_remote=self.is_remote)


def together(parts: list[Ran]) -> Ran:
    return Ran(
        max((ran.status for ran in parts), default=0),
        b"".join(ran.output for ran in parts),
        b"".join(ran.errors for ran in parts),
        sum(ran.seconds for ran in parts),
        [note for ran in parts for note in ran.notes],
        sum(ran.steps_reused for ran in parts),
        any(ran.is_remote for ran in parts),
    )


def run(words: list[str], env: Mapping[str, str], cwd: str = ".", name: str = "") -> Ran:
    sandbox, name = env[protocol.SANDBOX], name or os.path.basename(words[0])
    # A folder of its own, so that its temporary files are known for what they are.
    temporary, first = f"{sandbox}/tmp/{os.urandom(8).hex()}", observation.announcement(words[0])
    os.mkdir(temporary)
    with _memory() as one, _memory() as two, _memory() as log:
        write(log.fileno(), first)
        path = f"/proc/{os.readlink('/proc/self')}/fd/{log.fileno()}"
        preloaded = env.get("LD_PRELOAD", "").replace(f"{sandbox}/bin/{observation.EMULATING}", "")
        env = {**env, "TMPDIR": temporary, "LD_PRELOAD": preloaded}  # no compiler is emulated
        env = observation.observing(sandbox, path, env)
        # Ours are closed anyway, and a build may hand on others, as Make does its jobserver's.
        program = subprocess.Popen(words, env=env, cwd=cwd, stdout=one, stderr=two, close_fds=False)
        _, ending, usage = os.wait4(program.pid, 0)
        output, errors, noted = (content_of(f"/proc/self/fd/{f.fileno()}") for f in (one, two, log))
        mode = os.fstat(log.fileno()).st_mode
    with suppress(OSError):  # what is left in it goes with the sandbox
        os.rmdir(temporary)

    is_whole = noted.startswith(first) and noted.endswith(b"\0")
    notes = observation.notes_in(noted if is_whole else first, mode)
    status = program.returncode = os.waitstatus_to_exitcode(ending)
    if status < 0:  # a killed program says nothing, so we do
        errors += os.fsencode(f"depbuild: error: {name} was killed by signal {-status}\n")
        status = 128 - status
    for kind, number, _, file in notes:
        if kind == observation.WRITE_LOST and not status:
            errors += os.fsencode(f"depbuild: error: {name}: {file}: {os.strerror(int(number))}\n")
            status = 1
    seconds = usage.ru_utime + usage.ru_stime
    notes = observation.not_below(temporary, notes)
    return Ran(status, output, errors, seconds, notes, pid=program.pid)


def _memory() -> BinaryIO:
    """Unlike a pipe it needs no reader meanwhile, and unlike a file it works on a full disk."""
    return open(os.memfd_create("output"), "rb")


def write(descriptor: int, data: bytes) -> None:
    with open(descriptor, "wb", closefd=False) as file:
        file.write(data)


def content_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write_file(path: str, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)
