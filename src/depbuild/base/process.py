"""Running other programs, and stopping them."""

import errno
import os
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from depbuild.base.errors import BuildError, explained

if TYPE_CHECKING:
    import psutil

Argv = Sequence[str | Path]
# Every process that works in a work folder carries its path in this variable.
WORK_MARKER = "DEPBUILD_WORK"
# Set by a signal, which only the main thread hears.
stopping = threading.Event()
# Starts this thread's programs, given the name, the environment and a function of an environment.
# A seal sets it, so that no builder can forget to use the seal.
starter: ContextVar[Callable[[str, Mapping[str, str], Callable[..., Any]], Any]] = ContextVar(
    "starter", default=lambda program, env, start: start(env)
)


def end_if_stopping() -> None:
    """End this thread, so that it neither starts more work nor believes work that was cut short."""
    if stopping.is_set():
        raise SystemExit(1)


def _start(
    command: Argv, cwd: Path | None, env: Mapping[str, str] | None, stderr: int
) -> subprocess.Popen[str]:
    def start(env: Mapping[str, str]) -> subprocess.Popen[str]:
        return subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            errors="replace",
        )

    end_if_stopping()
    try:
        child: subprocess.Popen[str] = starter.get()(str(command[0]), env or os.environ, start)
        return child
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # in noting that it is started
            raise explained(error) from error
        fix = "Check that it is installed."
        if error.errno in (errno.EACCES, errno.ENOEXEC):
            fix = 'If it is a script, name its interpreter first, as in ["sh", "configure"].'
        raise BuildError(f"cannot run {command[0]}: {error.strerror}", fix) from error


def output_of(
    command: Argv, *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    """Run a short command and return what it prints; a failure is a BuildError."""
    with _start(command, cwd, env, subprocess.PIPE) as child:
        output, errors = child.communicate()
    end_if_stopping()
    if child.returncode:
        raise BuildError(
            f"{Path(command[0]).name} failed with exit status {child.returncode}",
            "\n".join((errors or output).splitlines()[-15:]),
        )
    return output


def run_logged(
    command: Argv,
    *,
    log: Path,
    cwd: Path,
    env: Mapping[str, str],
    on_line: Callable[[str], bool] = lambda line: False,
) -> int:
    """Run a long command, add all that it prints to `log`, and return its exit status.

    It is asked to stop when `on_line` returns true.
    """
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a", encoding="utf-8", errors="replace", buffering=1) as file:
        file.write(f"$ {shlex.join(map(str, command))}\n")
        with _start(command, cwd, env, subprocess.STDOUT) as child:
            assert child.stdout
            try:
                for line in child.stdout:
                    file.write(line)
                    if on_line(line):
                        child.terminate()
            except BaseException:
                child.terminate()
                raise
    end_if_stopping()
    return child.returncode


def stop_children() -> None:
    """Stop everything that this process started, however deep."""
    import psutil

    stopping.set()
    _stop(psutil.Process().children(recursive=True))


def stop_with_children(pid: int) -> None:
    import psutil

    process = psutil.Process(pid)
    _stop([process, *process.children(recursive=True)])


def stop_leftovers(work: Path) -> int:
    """Stop what a killed build left running in this work folder, and return how many."""
    import psutil

    stopped = 0
    while leftovers := [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get(WORK_MARKER) == str(work)
        and process.pid != os.getpid()
    ]:
        _stop(leftovers)
        stopped += len(leftovers)
    return stopped


def _stop(processes: Iterable["psutil.Process"]) -> None:
    import psutil

    def is_alive(process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    alive = list(processes)
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        for process in alive:
            with suppress(psutil.Error):
                process.send_signal(signal_number)
        # Not psutil.wait_procs: it reaps, and the Popen that owns the child then reports success.
        deadline = time.monotonic() + 1
        while (alive := list(filter(is_alive, alive))) and time.monotonic() < deadline:
            time.sleep(0.01)
