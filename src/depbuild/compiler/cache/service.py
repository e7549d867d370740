"""Offering the cache to the compilers of one sandbox, for as long as it is built."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from depbuild.base.files import digest_of
from depbuild.base.serving import answering, listener_at, serving
from depbuild.compiler import events, protocol
from depbuild.compiler.cache.last_build import Cause, LastBuild
from depbuild.compiler.cache.results import Results
from depbuild.compiler.cache.settings import CompilerCache
from depbuild.compiler.cache.shared_store import opened
from depbuild.compiler.command import Command
from depbuild.compiler.launcher import wrapper
from depbuild.compiler.spawn import Ran
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.observation import Note


class Records(NamedTuple):
    """Where a build leaves word for the next of its recipe."""

    name: str  # in the cache
    own: Path  # in the work folder


@contextmanager
def steps_cached(sandbox: Sandbox, cache: CompilerCache) -> Iterator[None]:
    """The launcher can then get and put nvcc's steps."""
    with opened(cache) as store, _answering(sandbox, Results(sandbox, store), None):
        yield


@contextmanager
def all_cached(
    sandbox: Sandbox,
    cache: CompilerCache,
    judge: wrapper.Judge,
    admit: Callable[[list[Note]], str | None],
    records: Records | None = None,
) -> Iterator[None]:
    """Objects are then looked up too, before any launcher starts.

    `admit` is told what a cached object was made from, and may refuse it.
    """
    if not cache.folder:
        yield
        return

    def look_up(connection: socket.socket) -> None:
        with connection.makefile("rb") as question:
            cwd, *strings, _ = os.fsdecode(question.read()).split("\0")
        end = strings.index("")
        env = dict(variable.partition("=")[::2] for variable in strings[:end])
        root, compiler, host_compiler, *words = strings[strings.index("wrap", end) + 1 :]
        command = wrapper.prepared(root, host_compiler, [compiler, *words], cwd, env, judge)
        if not (isinstance(command, Command) and command.is_cacheable):
            return
        if not (found := results.restore(command, env)):
            return
        manifest, messages, seconds = found
        if not admit(results.files.news_of(manifest)):
            events.Event(events.CACHED, command.subject, seconds).note(root)
            events.note_prefix(root, cwd, command.words, command.output)
            if last:
                last.note(command, env, manifest, "")
            connection.sendall(b"!" + messages)

    compilers = protocol.LAUNCHER_FORMAT, sandbox.toolchain.identity
    with opened(cache, records and digest_of(["index", records.name, compilers])) as store:
        results = Results(sandbox, store)
        last = records and LastBuild(sandbox, results.files, store, *records)
        with (
            _saving(last),
            _answering(sandbox, results, last),
            serving(listener_at(sandbox.root / protocol.HIT_SOCKET), look_up),
        ):
            yield


@contextmanager
def _answering(sandbox: Sandbox, results: Results, last: LastBuild | None) -> Iterator[None]:
    def keep(cwd: str, words: list[str], env: dict[str, str], told: Any) -> Cause | None:
        command, ran = Command(words, cwd), Ran(*told)
        manifest, not_kept = results.keep(command, env, ran)
        if not last:
            return None
        last.note(command, env, manifest, not_kept)
        return last.cause_of(command, manifest, ran.notes)

    requests: dict[str, Callable[..., Any]]
    requests = {"keep": keep, "get": results.get_step, "put": results.put_step}
    with answering(sandbox.root / protocol.CACHE_SOCKET, lambda name, *rest: requests[name](*rest)):
        yield


@contextmanager
def _saving(last: LastBuild | None) -> Iterator[None]:
    is_whole = False
    try:
        yield
        is_whole = True
    finally:
        if last:
            last.save(is_whole=is_whole)
