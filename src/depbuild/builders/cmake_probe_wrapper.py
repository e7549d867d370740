"""A script that stands in for a compiler in CMake's probes. See cmake_probes.py.

It does all the reading and writing in the sandbox, so that no link can lead depbuild outside.
It imports little, since its start is most of what a replay costs.
"""

import marshal
import os
import sys
from _socket import AF_UNIX, SHUT_WR, socket

INSIDE = "DEPBUILD_IN_PROBE"  # nvcc calls the host compiler, which is wrapped too

# Its folder, command and variables, the files that it names, and whether its two outputs are one.
Probe = tuple[str, list[str], dict[str, str], list[bytes], bool]
# What was printed on standard output and error, and the mode and content of each file made.
Run = tuple[bytes, bytes, dict[bytes, tuple[int, bytes]]]


def main(address: str, command: list[str]) -> int:
    merged = os.path.sameopenfile(1, 2)
    inputs = [_read(word) for word in command[1:] if os.path.isfile(word)]
    probe = os.getcwd(), command, dict(os.environ), inputs, merged
    status, run = 0, _ask(address, probe)
    if not run:
        status, run = _run(command, merged)
        if status == 0:
            _ask(address, probe, run)
    else:
        for name, (mode, content) in run[2].items():
            os.makedirs(os.path.dirname(name), exist_ok=True)
            with open(name, "wb") as file:
                file.write(content)
            os.chmod(name, mode)
    sys.stdout.buffer.write(run[0])
    sys.stderr.buffer.write(run[1])
    return status


def _for_first_target(command: list[str]) -> list[str]:
    """Each further target would cost nvcc as much again, and tell CMake nothing new."""
    words, rest, has_one = [], iter(command), False
    for word in rest:
        name, equals, _ = word.partition("=")
        is_target = name in ("-gencode", "--generate-code")
        whole = [word, next(rest, "")] if is_target and not equals else [word]
        words += [] if is_target and has_one else whole
        has_one |= is_target
    return words


def _run(command: list[str], merged: bool) -> tuple[int, Run]:
    import subprocess

    before = _times()
    done = subprocess.run(
        command,
        env=os.environ | {INSIDE: "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if merged else subprocess.PIPE,
    )
    names = [name for name, _ in _times() - before]
    if "/CMakeScratch/" in os.getcwd():  # Ninja may be running other commands there
        names = [name for name in names if os.fsdecode(name)[2:] in " ".join(command)]
    made = {name: (os.stat(name).st_mode, _read(name)) for name in names}
    return done.returncode, (done.stdout, done.stderr or b"", made)


def _times() -> set[tuple[bytes, int]]:
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(b".") for name in names)
    return {(path, os.stat(path).st_mtime_ns) for path in paths}


def _read(path: str | bytes) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _ask(address: str, probe: Probe, made: Run | None = None) -> Run | None:
    """Not compiler/request.py, whose imports would slow every replay."""
    connection = socket(AF_UNIX)
    connection.connect(os.path.relpath(address))  # a whole path may be too long
    connection.sendall(marshal.dumps((probe, made)))
    connection.shutdown(SHUT_WR)
    with open(connection.detach(), "rb") as answer:
        run: Run | None = marshal.loads(answer.read())
    return run


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], _for_first_target(sys.argv[2:])))
