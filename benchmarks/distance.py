"""A server on loopback that seems to be far away."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue

from depbuild.base.serving import serving


@contextmanager
def at_a_distance(port: int, round_trip: float) -> Iterator[int]:
    """Another port for it. A new connection costs a round trip too; bandwidth has no limit."""

    def relay(near: socket.socket) -> None:
        time.sleep(round_trip)
        with socket.create_connection(("127.0.0.1", port)) as far:
            back = threading.Thread(target=_carry, args=(far, near, round_trip / 2), daemon=True)
            back.start()
            _carry(near, far, round_trip / 2)
            back.join()

    with serving(listener := socket.create_server(("127.0.0.1", 0)), relay):
        yield listener.getsockname()[1]


def _carry(source: socket.socket, target: socket.socket, delay: float) -> None:
    on_the_way: SimpleQueue[tuple[float, bytes]] = SimpleQueue()
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def receive() -> None:
        with suppress(OSError):
            while data := source.recv(2**20):
                on_the_way.put((time.monotonic() + delay, data))
        on_the_way.put((0, b""))

    threading.Thread(target=receive, daemon=True).start()
    with suppress(OSError):
        for due, data in iter(on_the_way.get, (0, b"")):
            time.sleep(max(0, due - time.monotonic()))
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
