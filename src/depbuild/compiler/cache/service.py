"""Offering the cache to the compilers of one sandbox, for as long as it is built."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from depbuild.base.serving import answering, listener_at, serving
from depbuild.compiler import events, protocol
from depbuild.compiler.cache.results import Results
from depbuild.compiler.cache.settings import CompilerCache
from depbuild.compiler.cache.store import Store
from depbuild.compiler.command import Command
from depbuild.compiler.launcher import wrapper
from depbuild.compiler.spawn import Ran
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.observation import Note


@contextmanager
def steps_cached(sandbox: Sandbox, cache: CompilerCache) -> Iterator[Results]:
    """The launcher can then get and put nvcc's steps, and have objects kept."""
    results = Results(sandbox, Store(cache))

    def keep(cwd: str, words: list[str], env: dict[str, str], ran: tuple[Any, ...]) -> None:
        results.keep(Command(words, cwd), env, Ran(*ran))

    requests: dict[str, Callable[..., Any]]
    requests = {"keep": keep, "get": results.get_step, "put": results.put_step}
    with answering(sandbox.root / protocol.CACHE_SOCKET, lambda name, *rest: requests[name](*rest)):
        yield results


@contextmanager
def all_cached(
    sandbox: Sandbox,
    cache: CompilerCache,
    judge: wrapper.Judge,
    admit: Callable[[list[Note]], str | None],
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
        if (found := results.restore(command, env)) and not admit(found[2]):
            source = os.path.normpath(os.path.join(cwd, command.sources[0]))
            events.Event(events.CACHED, source, found[1]).note(root)
            events.note_prefix(root, cwd, command.words, command.output)
            connection.sendall(b"!" + found[0])

    with (
        steps_cached(sandbox, cache) as results,
        serving(listener_at(sandbox.root / protocol.HIT_SOCKET), look_up),
    ):
        yield
