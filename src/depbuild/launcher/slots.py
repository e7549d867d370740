"""Job slots: lock files that limit how many compilers run on this machine, across all builds.

Unlike a jobserver's tokens, a lock is never lost when its holder is killed.
"""

import fcntl
import os
import time

POLL_SECONDS = 0.02


def take_slot(folder: str, count: int) -> None:
    """Wait for a slot, and hold it until this process ends."""
    # Only the first in the queue polls, so a build cannot take back the slot that it just freed.
    queue = _opened(folder, f"queue-{count}")
    fcntl.flock(queue, fcntl.LOCK_EX)
    while all(_try_slot(folder, number) is None for number in range(count)):
        time.sleep(POLL_SECONDS)
    os.close(queue)


def any_slot_is_taken(folder: str, count: int) -> bool:
    for number in range(count):
        if (slot := _try_slot(folder, number)) is None:
            return True
        os.close(slot)
    return False


def _try_slot(folder: str, number: int) -> int | None:
    slot = _opened(folder, f"slot-{number}")
    try:
        fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(slot)
        return None
    return slot


def _opened(folder: str, name: str) -> int:
    os.makedirs(folder, 0o700, exist_ok=True)  # a cleaner of /tmp may come by in a long build
    return os.open(os.path.join(folder, name), os.O_CREAT | os.O_RDWR, 0o600)
