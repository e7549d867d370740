"""Programs and files."""

import os
import subprocess
from collections.abc import Mapping
from typing import BinaryIO, NamedTuple


class Ran(NamedTuple):
    status: int  # as a shell gives it
    output: bytes = b""
    errors: bytes = b""
    seconds: float = 0.0  # of a processor, so other work on the machine does not count


def together(parts: list[Ran]) -> Ran:
    return Ran(
        max((ran.status for ran in parts), default=0),
        b"".join(ran.output for ran in parts),
        b"".join(ran.errors for ran in parts),
        sum(ran.seconds for ran in parts),
    )


def run(
    words: list[str], env: Mapping[str, str] | None = None, cwd: str = ".", name: str = ""
) -> tuple[Ran, int]:
    """What the program did, and its process number."""
    with _memory() as one, _memory() as two:
        # Ours are closed anyway, and a build may hand on others, as Make does its jobserver's.
        program = subprocess.Popen(words, env=env, cwd=cwd, stdout=one, stderr=two, close_fds=False)
        _, ending, usage = os.wait4(program.pid, 0)
        output, errors = (content_of(f"/proc/self/fd/{file.fileno()}") for file in (one, two))
    status = program.returncode = os.waitstatus_to_exitcode(ending)
    if status < 0:  # a killed program says nothing, so we do
        name = name or os.path.basename(words[0])
        errors += os.fsencode(f"depbuild: error: {name} was killed by signal {-status}\n")
        status = 128 - status
    return Ran(status, output, errors, usage.ru_utime + usage.ru_stime), program.pid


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
