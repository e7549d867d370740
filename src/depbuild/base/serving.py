"""Small servers that live as long as a step does."""

import marshal
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from depbuild.base.files import remove


@contextmanager
def serving(listener: socket.socket, handle: Callable[[socket.socket], None]) -> Iterator[None]:
    """A thread for each connection. socketserver would poll, and so be slow to stop."""

    def serve(connection: socket.socket) -> None:
        with connection, suppress(OSError, EOFError):  # the other end was stopped
            handle(connection)

    def accept() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

    with listener:
        listener.listen(socket.SOMAXCONN)
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)


@contextmanager
def answering(path: Path, answer: Callable[..., Any]) -> Iterator[None]:
    """Answer the launcher, whose question is the function's arguments."""

    def handle(connection: socket.socket) -> None:
        with connection.makefile("rb") as question:
            connection.sendall(marshal.dumps(answer(*marshal.loads(question.read()))))

    with serving(listener_at(path), handle):
        yield


def listener_at(path: Path) -> socket.socket:
    """In a new folder that only we can open."""
    remove(path.parent)
    path.parent.mkdir(mode=0o700)
    listener, folder = socket.socket(socket.AF_UNIX), os.open(path.parent, os.O_PATH)
    try:
        listener.bind(f"/proc/self/fd/{folder}/{path.name}")  # a whole path may be too long
    finally:
        os.close(folder)
    return listener
