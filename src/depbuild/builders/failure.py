"""From a failed command's output to the few lines that say what went wrong."""

import re
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path

from depbuild.base.errors import DISK_FULL_FIX, BuildError
from depbuild.base.process import Argv, run_logged

SHOWN_LINES = 8
SHOWN_WIDTH = 240
_ERROR = re.compile(
    r"\berror\s*(#[\w-]+)?\s*:|^CMake Error|\bfatal\s*:|undefined reference|cannot find -l"
    r"|\*\*\*(Failed|Exception)"
)
_PROGRESS = re.compile(r"\[\d+/\d+\] |ninja: build stopped|FAILED: ")
_OUT_OF_MEMORY = re.compile(
    r"(?i)\bsignal 9\b|Killed signal terminated|^Killed$|out of memory|memory exhausted"
    r"|instance of 'std::bad_alloc|Cannot allocate memory|Memory allocation failure"
)
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded")


class _Reader:
    """Keeps the first error, and the last lines in case there is none."""

    def __init__(self) -> None:
        self.target = ""
        self.error: list[str] = []
        self.tail: deque[str] = deque(maxlen=SHOWN_LINES)
        self.out_of_memory = self.disk_full = False
        self._collecting = self._command_is_next = False

    def read(self, line: str) -> None:
        line = line.rstrip()
        if self._command_is_next:  # Ninja repeats the failed command, which is long
            self._command_is_next = False
        elif _PROGRESS.match(line):
            self._collecting = False
            if line.startswith("FAILED: "):
                self._command_is_next = True
                if not self.target:
                    self.target = re.sub(r"^FAILED: (\[code=\d+\] )?", "", line)
                    self.error = []  # what came before was only a warning's text
                    self.out_of_memory = False
        elif line:
            self.out_of_memory |= bool(_OUT_OF_MEMORY.search(line))
            self.disk_full |= bool(_DISK_FULL.search(line))
            self._collecting |= not self.error and bool(_ERROR.search(line))
            if self._collecting and len(self.error) < SHOWN_LINES:
                self.error.append(line)
            self.tail.append(line)


def run_or_explain(
    doing: str,
    command: Argv,
    *,
    log: Path,
    cwd: Path,
    env: Mapping[str, str],
    on_line: Callable[[str], None] = lambda line: None,
) -> None:
    """Run a command into the log. If it fails, raise its first error and the log's path."""
    reader = _Reader()

    def read(line: str) -> None:
        reader.read(line)
        on_line(line)

    status = run_logged(command, log=log, cwd=cwd, env=env, on_line=read)
    if status == 0:
        return
    cause = f"{doing} failed" + (f" at {reader.target}" if reader.target else "")
    lines = [line[:SHOWN_WIDTH] for line in reader.error or reader.tail]
    if reader.disk_full:
        cause += ": the disk is full"
        lines.append(DISK_FULL_FIX)
    elif reader.out_of_memory or status == -9:
        cause += ": the compiler was killed, most likely for lack of memory"
        lines.append("Run with fewer --jobs, or raise memory_per_job (GiB) in the recipe.")
    raise BuildError(cause, "\n".join([*lines, f"The full log is {log}"]))
