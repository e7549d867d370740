"""How many compilers this machine, or the container that we are in, can run at once."""

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

GIB = 2**30


def job_count(memory_per_job: float, root: Path = Path("/")) -> int:
    cores = min([len(os.sched_getaffinity(0)), *_core_limits(root)])
    memory = min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_memory_limits(root)])
    return max(1, min(cores, int(memory / (memory_per_job * GIB))))


def slots_folder() -> Path:
    """Where this user's builds share the machine's job slots. The cache may be on another one."""
    return Path(tempfile.gettempdir(), f"depbuild-slots-{os.getuid()}")


def _core_limits(root: Path) -> Iterator[int]:
    for group in _groups(root, "cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no such file, or "max"
                quota, period = " ".join((group / name).read_text() for name in names).split()
                if int(quota) > 0:
                    yield math.ceil(int(quota) / int(period))


def _memory_limits(root: Path) -> Iterator[int]:
    for group in _groups(root, "memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                yield int((group / name).read_text())


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """Our control group and all above it, in version 2 or 1: any of them may set the limit."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount = root / "sys/fs/cgroup" / (controller if controllers else "")
                own = Path(path.lstrip("/"))
                yield from (mount / group for group in (own, *own.parents))
