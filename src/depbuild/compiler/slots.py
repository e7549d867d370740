"""Job slots: lock files that limit how many compilers run on this machine, across all builds.

Unlike a jobserver's tokens, a lock is never lost when its holder is killed.
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO

from depbuild.compiler import protocol
from depbuild.compiler.events import Bar
from depbuild.compiler.spawn import Ran

_SHORTEST_POLL_SECONDS = 0.005
_LONGEST_POLL_SECONDS = 0.1


def in_slot(file: str, tool: str, run: Callable[[], Ran]) -> Ran:
    """Wait for one, if the build has any. It is for one program: a compiler, or a step of nvcc."""
    if not (folder := os.environ.get(protocol.SLOTS)):
        return run()
    count = int(os.environ[protocol.JOBS])
    try:
        queue = _opened(folder, f"queue-{count}")
    except PermissionError:  # a cleaner of /tmp took the folder that the seal lets us write to
        folder = f"{os.environ[protocol.SANDBOX]}/tmp/slots"
        queue = _opened(folder, f"queue-{count}")
    # Only the first in the queue polls, so a build cannot take back the slot that it just freed.
    with queue:
        fcntl.flock(queue, fcntl.LOCK_EX)
        started = time.monotonic()
        while not (taken := next(_free_slots(folder, count), None)):
            # Polling at the shortest pace takes 3% of a core, so a long wait slows it down.
            waited = time.monotonic() - started
            time.sleep(min(_SHORTEST_POLL_SECONDS + waited / 100, _LONGEST_POLL_SECONDS))
    number, lock = taken
    with lock:
        start, ran = time.time(), run()
        Bar(number, start, time.time(), file, tool, ran.seconds).note(os.environ[protocol.SANDBOX])
    return ran


def any_slot_is_taken(folder: str, count: int) -> bool:
    free = 0
    for _, file in _free_slots(folder, count):
        file.close()
        free += 1
    return free < count


def _free_slots(folder: str, count: int) -> Iterator[tuple[int, BinaryIO]]:
    """Each is taken as it is yielded, until it is closed."""
    for number in range(count):
        file = _opened(folder, f"slot-{number}")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
        else:
            yield number, file


def _opened(folder: str, name: str) -> BinaryIO:
    os.makedirs(folder, 0o700, exist_ok=True)
    return open(os.open(os.path.join(folder, name), os.O_CREAT | os.O_RDWR, 0o600), "rb")
