"""A proxy that refuses every request, and so learns what a build would download.

CMake, Meson, git, curl, wget and pip all obey its variables, and so do static programs, which the
observer cannot reach.
"""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from depbuild.base.serving import serving
from depbuild.sandbox import observation

_VARIABLES = [f"{kind}_proxy" for kind in ("http", "https", "ftp", "all")]


@contextmanager
def refusing_proxy(asked: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Its port, and the variables that lead to it. `asked` gets each address."""

    def refuse(client: socket.socket) -> None:
        with client.makefile("rb") as stream:
            request = stream.readline().decode("latin-1").split()
            while stream.readline().strip():
                pass
        if len(request) == 3:
            method, target, _ = request
            is_tunnel = method == "CONNECT"
            asked.append(f"https://{target.removesuffix(':443')}" if is_tunnel else target)
            client.sendall(b"HTTP/1.1 403 Refused by depbuild\r\nContent-Length: 0\r\n\r\n")

    listener = socket.create_server(("127.0.0.1", 0))
    host, port = listener.getsockname()
    variables = dict.fromkeys([*_VARIABLES, *map(str.upper, _VARIABLES)], f"http://{host}:{port}")
    variables |= {observation.PROXY: f"{host}:{port}", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    with serving(listener, refuse):
        yield port, variables
