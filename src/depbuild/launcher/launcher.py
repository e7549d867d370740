"""One compile: on the cluster or here, in a free job slot, by replay where nvcc allows it.

The build sets these variables; each may be missing:

    DEPBUILD_TOOLS          the identity of the compilers
    DEPBUILD_TARGET_CACHE   the folder for the results of cicc and ptxas
    DEPBUILD_TARGET_CACHE_READONLY
    DEPBUILD_SLOTS, DEPBUILD_JOBS   the folder of job slots that builds share, and how many to use
    DEPBUILD_BROKER         the socket that takes compiles to the cluster
    DEPBUILD_EVENTS         the file in which each finished compile is noted
"""

import os
import sys
import time

from depbuild.launcher import ANY_CWD
from depbuild.launcher.command import option_value, run
from depbuild.launcher.slots import take_slot


def main(command: list[str]) -> int:
    os.environ["PWD"] = ANY_CWD
    command = _with_paths_kept_relative(command)

    if broker := os.environ.get("DEPBUILD_BROKER"):
        from depbuild.launcher.remote import compile_remotely

        if (seconds := compile_remotely(broker, command)) is not None:
            _note("remote", seconds, 0, command)
            return 0

    if slots := os.environ.get("DEPBUILD_SLOTS"):
        take_slot(slots, int(os.environ["DEPBUILD_JOBS"]))
    return compile_here(command)


def compile_here(command: list[str]) -> int:
    started = time.monotonic()
    replay = None
    if _is_nvcc(command):
        from depbuild.launcher.replay import Replay

        replay = Replay.of(command)
    try:
        status = replay.run() if replay else run(command)
    except OSError as error:
        print(f"depbuild: error: {error}", file=sys.stderr)
        return 1
    if status == 0:
        # What the file takes with nothing cached is what decides its place in the next build.
        saved, reused = (replay.seconds_saved, replay.steps_reused) if replay else (0.0, 0)
        _note("local", time.monotonic() - started + saved, reused, command)
    return status


def _is_nvcc(command: list[str]) -> bool:
    return os.path.basename(command[0]) == "nvcc"


def _with_paths_kept_relative(command: list[str]) -> list[str]:
    """Keep GCC from resolving the link to the toolchain, whose real path differs by machine."""
    flags = ["-no-canonical-prefixes", "-fno-canonical-system-headers"]
    if os.path.isabs(command[0]):  # the system's compiler, which need not be GCC
        return command
    return [*command, *([f"-Xcompiler={','.join(flags)}"] if _is_nvcc(command) else flags)]


def _note(where: str, seconds: float, reused: int, command: list[str]) -> None:
    if events := os.environ.get("DEPBUILD_EVENTS"):
        with open(events, "ab", buffering=0) as file:
            file.write(
                os.fsencode(f"{where}\t{seconds:.3f}\t{reused}\t{option_value(command, '-o')}\n")
            )
