"""Job slots: lock files that limit how many compilers run on this machine, across all builds.

Unlike a jobserver's tokens, a lock is never lost when its holder is killed.
"""

import fcntl
import os
import time

POLL_SECONDS = 0.02


def take_slot(folder: str, count: int) -> None:
    """Wait for a slot, and hold it until this process ends."""

    def opened(name: str) -> int:
        return os.open(os.path.join(folder, name), os.O_CREAT | os.O_RDWR, 0o666)

    # Only the first in the queue polls, so a build cannot take back the slot that it just freed.
    queue = opened(f"queue-{count}")
    fcntl.flock(queue, fcntl.LOCK_EX)
    while True:
        for number in range(count):
            slot = opened(f"slot-{number}")
            try:
                fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(slot)
            else:
                os.close(queue)
                return
        time.sleep(POLL_SECONDS)
