"""Asking servers side by side: each question once, and within a time limit."""

import subprocess
import threading
from collections.abc import Callable, Collection, Hashable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from depbuild.base import process
from depbuild.base.errors import explained
from depbuild.sources.git_command import FetchError
from depbuild.sources.network import TransferError, timeout_seconds

AT_ONCE = 8
MAX_TIMEOUTS = 6  # for one question; all the tries at a silent web server take 5.3


@dataclass(frozen=True)
class Reply:
    names: Collection[str] = ()  # tags, files or versions
    yanked: Collection[str] = ()  # those of them that must not be offered
    fault: str = ""  # why some names, or all, are missing
    is_refusal: bool = False  # the fault is the server's own answer


@dataclass(frozen=True)
class Question:
    place: str  # as it may be shown
    ask: Callable[..., Reply]
    arguments: tuple[Hashable, ...] = field(repr=False)


class Inquirer:
    """Whatever goes wrong is an answer's `fault`. Its threads are daemons, so Ctrl-C is quick."""

    def __init__(self, *, offline: bool) -> None:
        self._offline, self._seconds = offline, MAX_TIMEOUTS * timeout_seconds()
        self._slots = threading.Semaphore(AT_ONCE)
        self._answers: dict[Question, Future[Reply]] = {}

    def start(self, question: Question) -> None:
        if question not in self._answers:
            self._answers[question] = _in_thread(self._in_time, question)

    def answer(self, question: Question) -> Reply:
        self.start(question)
        return self._answers[question].result()

    def _in_time(self, question: Question) -> Reply:
        """rattler has no time-out, and a server can stay just inside each limit of a transfer."""
        if self._offline:
            return Reply(fault=f"{question.place}: not asked, because of --offline")
        programs: list[subprocess.Popen[str]] = []
        with self._slots:
            try:
                return _in_thread(_asked, question, programs).result(self._seconds)
            except TimeoutError:
                for program in programs:
                    program.kill()
                return Reply(fault=f"{question.place}: no whole answer in {self._seconds:g} s")


def _asked(question: Question, programs: list[subprocess.Popen[str]]) -> Reply:
    def note(name: str, env: Mapping[str, str], start: Callable[..., Any]) -> Any:
        programs.append(start(env))
        return programs[-1]

    process.starter.set(note)
    try:
        return question.ask(*question.arguments)
    except Exception as error:
        reason = error.said if isinstance(error, FetchError) else explained(error).cause
        is_refusal = isinstance(error, TransferError) and bool(error.status)
        return Reply(fault=f"{question.place}: {reason}", is_refusal=is_refusal)


def _in_thread(work: Callable[..., Reply], *arguments: object) -> Future[Reply]:
    future: Future[Reply] = Future()

    def run() -> None:
        try:
            future.set_result(work(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
