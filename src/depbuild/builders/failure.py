"""From a failed command's output to the few lines that say what went wrong."""

import re
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from depbuild.base.credentials import urls_masked
from depbuild.base.errors import DISK_FULL, DISK_FULL_FIX, BuildError, file_size_fix
from depbuild.base.process import Argv, run_logged
from depbuild.base.reproducible import PADDING
from depbuild.builders.advice import advice_for

LINES_BEFORE, LINES_FROM_ERROR, LAST_LINES, MOST_LINES = 3, 9, 4, 16
SHOWN_WIDTH = 240
_ERROR = re.compile(
    r"(?i:\b(error|fatal)\s*(#[\w-]+)?\s*:)|^CMake Error|undefined reference|multiple definition"
    r"|cannot find -l|relocation truncated|recompile with|\*\*\*(Failed|Exception)|: not found$"
    r"|command not found"
)
# A configure goes on after errors of the programs that it tries, but not after one of its own.
_FINAL_ERROR = re.compile(r"CMake Error(?! at \S+\.o\.\w*\.?cmake)|\S+: ERROR: |configure: error")
_SUMMARY = re.compile(r"ninja: build stopped|collect2: error: ld returned|compilation terminated")
_NINJA_PROGRESS = re.compile(r"\[\d+/(\d+)\] ")
_NINJA_FAILED = re.compile(r"FAILED: (?:\[code=\d+\] )?(.*?)(?: /.*)?$")
_MAKE_FAILED = re.compile(r"g?make(?:\[\d+\])?: \*\*\* (?:\[(?:\S+:\d+: )?(.*)\] )?")
_MAKE_IGNORED = re.compile(r"g?make(\[\d+\])?: .* \(ignored\)$")
_QUOTED_SOURCE = re.compile(r'^\s*\d* \|.*|^\s+.*".*[;,{}]$')  # as GCC and nvcc show a line
_NOISE = re.compile(rf"^\S*[/-](?=ld(\.\w+)?: )|({PADDING}){{2,}}\w*")
# Whatever the first error says, these are its cause.
_MACHINE_FAULTS = {
    DISK_FULL: ("the disk is full", DISK_FULL_FIX),
    re.compile(r"(?i)File size limit exceeded|File too large|\bsignal 25\b"): (
        "a file is too large",
        file_size_fix(),
    ),
}
_NO_MEMORY = re.compile(
    r"(?i)\bsignal 9\b|Killed signal terminated|^Killed$|out of memory|memory exhausted"
    r"|instance of 'std::bad_alloc|Cannot allocate memory|Memory allocation failure"
)
# A script may run the library's own tests, so the words count only beside a tool's name.
_TOOL = re.compile(
    r"(?:^|[\s/'-])(?:cc1\w*|lto1|as|ld(?:\.\w+)?|collect2|g?cc|[cg]\+\+|gfortran|f951|hipcc"
    r"|clang[\w+-]*|nvcc|cicc|ptxas|nvlink|fatbinary|cudafe\+\+|depbuild|LLVM ERROR)"
    r"(?:'|\s*:| +fatal| +error)|^virtual memory exhausted|(?i:catastrophic error)"
)
_KILLED_COMPILER = (
    "the compiler was killed, most likely for lack of memory",
    "Run with fewer --jobs, or raise memory_per_job (GiB) in the recipe.",
)


class _Excerpt:
    """The lines around the first error, and the last lines, since a tool may word it any way."""

    def __init__(self) -> None:
        self.machine_fault: tuple[str, str] | None = None
        self.lacks_memory = self.tool_lacks_memory = False
        self._count = 0
        self._around: dict[int, str] = {}
        self._last: deque[tuple[int, str]] = deque(maxlen=MOST_LINES)
        self._error_at: int | None = None
        self._is_final = False
        self._recent: deque[tuple[bool, bool]] = deque(maxlen=LAST_LINES)

    def add(self, line: str) -> None:
        said = _QUOTED_SOURCE.sub("", line)
        for sign, fault in _MACHINE_FAULTS.items():
            self.machine_fault = self.machine_fault or (fault if sign.search(said) else None)
        self._recent.append((bool(_NO_MEMORY.search(said)), bool(_TOOL.search(said))))
        lacks_memory, names_tool = map(any, zip(*self._recent, strict=True))
        self.lacks_memory |= lacks_memory
        self.tool_lacks_memory |= lacks_memory and names_tool
        self._count += 1
        is_final = not self._is_final and bool(_FINAL_ERROR.match(line))
        if is_final or (self._error_at is None and _ERROR.search(said)):
            self._error_at, self._is_final = self._count, is_final
            self._around = {} if is_final else dict(list(self._last)[-LINES_BEFORE:])
        if self._error_at and self._count < self._error_at + LINES_FROM_ERROR:
            self._around[self._count] = line
        self._last.append((self._count, line))

    @property
    def has_error(self) -> bool:
        return self._error_at is not None

    def lines(self) -> list[str]:
        last = list(self._last)[-LAST_LINES:] if self._around else self._last
        kept = {**self._around, **dict(last)}
        found: list[str] = []
        for number, line in sorted(kept.items()):
            found += ["..."] if found and number - 1 not in kept else []
            found.append(urls_masked(_NOISE.sub("", line))[:SHOWN_WIDTH])
        return found


class _Reader:
    """Finds what the first command that failed under Ninja or Make has printed."""

    def __init__(self) -> None:
        self.target = ""
        self.excerpt = _Excerpt()
        self._current = self.excerpt  # another, once Make has reported a failure
        self._total = ""  # of the Ninja whose command failed; a sub-build's has another
        self._is_done = self._command_is_next = False
        self._frame: str | None = None  # the latest, while in a traceback of the library's Python

    def read(self, line: str) -> None:
        """Of a traceback, only its last frame and its error count."""
        line = line.rstrip()
        if line == "Traceback (most recent call last):":
            self._frame = ""
        elif self._frame is not None and line.startswith("  "):
            self._frame = line.strip() if line.startswith("  File ") else self._frame
        else:
            for one in [self._frame, line] if self._frame else [line]:
                self._read(one)
            self._frame = None

    def _read(self, line: str) -> None:
        if self._is_done or self._command_is_next:  # Ninja repeats the command, which is long
            self._command_is_next = False
        elif progress := _NINJA_PROGRESS.match(line):
            if self.target:
                self._is_done = progress[1] == self._total
            else:
                self._total = progress[1]
                self._start("")
        elif failed := _NINJA_FAILED.match(line):
            self._start(failed[1])
            self._command_is_next = True
        elif _MAKE_IGNORED.match(line):
            self._start("")
        elif "*** Waiting for unfinished jobs" in line:
            self._is_done = True
        elif line and not _SUMMARY.match(line):
            self._current.add(line)
            if failed := _MAKE_FAILED.match(line):
                # If a later command has an error too, Make had gone on after the earlier.
                if self._current is self.excerpt or self._current.has_error:
                    self.target, self.excerpt = failed[1] or self.target, self._current
                self._current = _Excerpt()

    def finish(self) -> None:
        """A script may have gone on after Make, and failed at something else."""
        if self._current.has_error and not self.excerpt.has_error:
            self.excerpt = self._current

    def _start(self, target: str) -> None:
        self.target = target
        self.excerpt = self._current = _Excerpt()


def run_or_explain(
    doing: str,
    command: Argv,
    *,
    log: Path,
    cwd: Path,
    env: Mapping[str, str],
    on_line: Callable[[str], None] = lambda line: None,
    kind: Literal["build", "test build", "test"] = "build",
) -> None:
    """Run a command into the log. If it fails, raise its cause and the log's path."""
    reader = _Reader()
    is_ninja = Path(command[0]).name == "ninja"

    def read(line: str) -> bool:
        reader.read(line)
        on_line(line)
        # Ninja would wait for the commands that are running, and the first are the slowest.
        return is_ninja and bool(_NINJA_FAILED.match(line))

    status = run_logged(command, log=log, cwd=cwd, env=env, on_line=read)
    if status == 0:
        return
    reader.finish()
    if status < 0 and not reader.target:
        reader.excerpt.add(f"{Path(command[0]).name} was killed by signal {-status}")
    cause = f"{doing} failed" + (f" at {reader.target}" if reader.target else "")
    lines = reader.excerpt.lines()
    fault, advice = reader.excerpt.machine_fault, None
    if kind != "test":  # what a test prints is about the library, whatever the words
        advice = advice_for("\n".join(lines), cwd, for_test=kind == "test build")
        is_compile = reader.target.endswith(".o")
        if reader.excerpt.tool_lacks_memory or (is_compile and reader.excerpt.lacks_memory):
            fault = fault or _KILLED_COMPILER
    if fault:
        cause, advice = f"{cause}: {fault[0]}", fault[1]
    raise BuildError(cause, "\n".join(filter(None, [*lines, advice, f"The full log is {log}"])))
