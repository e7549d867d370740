"""Offering the cache to the compilers of one site, for as long as it is built."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from depbuild import launcher
from depbuild.base.process import output_of
from depbuild.base.serving import answering, listener_at, serving
from depbuild.cache.compiler_cache import TARGETS, CompilerCache
from depbuild.cache.objects import Objects
from depbuild.cache.store import Store
from depbuild.launcher import events, front
from depbuild.launcher.command import Command
from depbuild.launcher.receipt import Receipt
from depbuild.toolchain.site import Site


@contextmanager
def steps_cached(site: Site, cache: CompilerCache) -> Iterator[Objects]:
    """The launcher can then get and put nvcc's steps, and have objects kept."""
    store = Store(cache)
    objects = Objects(str(site.root), store)

    def keep(cwd: str, words: list[str], env: dict[str, str], receipt: bytes) -> None:
        objects.keep(Command(words, cwd), env, Receipt.of(receipt))

    def answer(request: str, *values: Any) -> Any:
        if request == "keep":
            return keep(*values)
        return store.get(TARGETS, *values) if request == "get" else store.put(TARGETS, *values)

    with answering(site.root / launcher.CACHE_SOCKET, answer):
        yield objects


@contextmanager
def all_cached(site: Site, cache: CompilerCache, judge: front.Judge) -> Iterator[None]:
    """Objects are then looked up too, before any launcher starts."""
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
        if not (isinstance(command, Command) and command.is_portable):
            return
        if found := objects.restore(command, env):
            source = os.path.normpath(os.path.join(cwd, command.sources[0]))
            events.Event(events.CACHED, source, found[1]).note(root)
            connection.sendall(b"!" + found[0])

    source = Path(launcher.__file__).with_name("hit.c")
    program = site.root / launcher.HIT_PROGRAM
    output_of([site.real_cc, source, "-o", program], env=site.environment())
    with (
        steps_cached(site, cache) as objects,
        serving(listener_at(site.root / launcher.HIT_SOCKET), look_up),
    ):
        yield
