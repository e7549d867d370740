"""Job slots: lock files that limit how many compilers run on this machine, across all builds.

Unlike a jobserver's tokens, a lock is never lost when its holder is killed.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from depbuild.compiler import protocol

POLL_SECONDS = 0.005
_LONGEST_POLL_SECONDS = 0.1


@contextmanager
def slot() -> Iterator[None]:
    """Wait for one, if the build has any. It is for one program: a compiler, or a step of nvcc."""
    if not (folder := os.environ.get(protocol.SLOTS)):
        yield
        return
    count = int(os.environ[protocol.JOBS])
    try:
        os.close(_opened(folder, f"queue-{count}"))
    except PermissionError:  # a cleaner of /tmp took the folder that the seal lets us write to
        folder = f"{os.environ[protocol.SANDBOX]}/tmp/slots"
    # Only the first in the queue polls, so a build cannot take back the slot that it just freed.
    queue = _opened(folder, f"queue-{count}")
    fcntl.flock(queue, fcntl.LOCK_EX)
    started = time.monotonic()
    while (taken := _first_free(folder, count)) is None:
        # Polling at the shortest pace takes 3% of a core, so a long wait slows it down.
        time.sleep(min(POLL_SECONDS + (time.monotonic() - started) / 100, _LONGEST_POLL_SECONDS))
    os.close(queue)
    try:
        yield
    finally:
        os.close(taken)


def _first_free(folder: str, count: int) -> int | None:
    slots = (_try_slot(folder, number) for number in range(count))
    return next((one for one in slots if one is not None), None)


def any_slot_is_taken(folder: str, count: int) -> bool:
    for number in range(count):
        if (free := _try_slot(folder, number)) is None:
            return True
        os.close(free)
    return False


def _try_slot(folder: str, number: int) -> int | None:
    handle = _opened(folder, f"slot-{number}")
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(handle)
        return None
    return handle


def _opened(folder: str, name: str) -> int:
    os.makedirs(folder, 0o700, exist_ok=True)
    return os.open(os.path.join(folder, name), os.O_CREAT | os.O_RDWR, 0o600)
