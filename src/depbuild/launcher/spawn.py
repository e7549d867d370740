"""Programs and files without `subprocess` and `pathlib`, whose import outlasts a cache hit."""

import os
import sys


def run(words: list[str], env: dict[str, str], capture: int = 1) -> tuple[int, bytes]:
    """The exit status, and what the program wrote to the file descriptor `capture`."""
    reading, writing = os.pipe()
    actions = [(os.POSIX_SPAWN_DUP2, writing, capture)]
    child = os.posix_spawn(words[0], words, env, file_actions=actions)
    os.close(writing)
    with open(reading, "rb") as pipe:
        captured = pipe.read()
    return reported(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), words[0]), captured


def reported(status: int, program: str) -> int:
    """An exit status as a shell gives it. A killed program says nothing, so we do."""
    if status >= 0:
        return status
    name = os.path.basename(program)
    print(f"depbuild: error: {name} was killed by signal {-status}", file=sys.stderr)
    return 128 - status


def write(descriptor: int, data: bytes) -> None:
    with open(descriptor, "wb", closefd=False) as file:
        file.write(data)


def content_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
