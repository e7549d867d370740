"""Offering the cache to the compilers of one site, for as long as it is built."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from depbuild import launcher
from depbuild.base.serving import answering, listener_at, serving
from depbuild.cache.compiler_cache import CompilerCache
from depbuild.cache.store import Store
from depbuild.compiler.cache.results import Results
from depbuild.compiler.launcher.result import CompileResult
from depbuild.launcher import events, front
from depbuild.launcher.command import Command
from depbuild.sandbox.observation import Note
from depbuild.toolchain.site import Site


@contextmanager
def steps_cached(site: Site, cache: CompilerCache) -> Iterator[Results]:
    """The launcher can then get and put nvcc's steps, and have objects kept."""
    results = Results(site, Store(cache))

    def keep(cwd: str, words: list[str], env: dict[str, str], result: bytes) -> None:
        results.keep(Command(words, cwd), env, CompileResult.of(result))

    requests: dict[str, Callable[..., Any]]
    requests = {"keep": keep, "get": results.get_step, "put": results.put_step}
    with answering(site.root / launcher.CACHE_SOCKET, lambda name, *rest: requests[name](*rest)):
        yield results


@contextmanager
def all_cached(
    site: Site, cache: CompilerCache, judge: front.Judge, admit: Callable[[list[Note]], str | None]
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
        root, compiler, host_compiler, *words = strings[strings.index("front", end) + 1 :]
        command = front.prepared(root, host_compiler, [compiler, *words], cwd, env, judge)
        if not (isinstance(command, Command) and command.is_cacheable):
            return
        if (found := results.restore(command, env)) and not admit(found[2]):
            source = os.path.normpath(os.path.join(cwd, command.sources[0]))
            events.Event(events.CACHED, source, found[1]).note(root)
            connection.sendall(b"!" + found[0])

    with (
        steps_cached(site, cache) as results,
        serving(listener_at(site.root / launcher.HIT_SOCKET), look_up),
    ):
        yield
