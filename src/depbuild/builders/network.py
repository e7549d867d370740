"""Noticing what a library's build downloads by itself, and refusing it when offline.

The build is given a proxy on this machine. CMake, Meson, git, curl, wget and pip all obey that.
"""

import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.base.serving import serving
from depbuild.base.urls import without_credentials
from depbuild.toolchain.site import Site

_PIN = "List it in [[extra_sources]] with its hash, or take it from a package in requires."
_GIT_WITHOUT_PROXY = re.compile(
    r"built-in: git (?:clone|fetch|pull|ls-remote) .*?((?:git|ssh)://[^\s']+|[\w.-]+@[\w.-]+:[^\s']+)"
)


@contextmanager
def watched(site: Site, name: str, *, offline: bool) -> Iterator[dict[str, str]]:
    """The variables for the programs that run meanwhile."""
    asked: list[str] = []
    trace = site.tmp / "git-trace"
    trace.write_text("")

    def places() -> str:
        by_git = _GIT_WITHOUT_PROXY.findall(trace.read_text(errors="replace"))
        return console.some(dict.fromkeys(map(without_credentials, [*asked, *by_git])))

    listener = socket.create_server(("127.0.0.1", 0))
    proxy = f"http://127.0.0.1:{listener.getsockname()[1]}"
    names = [f"{kind}_proxy" for kind in ("http", "https", *(("ftp", "all") if offline else ()))]
    variables = dict.fromkeys([*names, *map(str.upper, names)], proxy) | {"GIT_TRACE": str(trace)}
    if offline:
        variables["GIT_ALLOW_PROTOCOL"] = "file:http:https"
    try:
        with serving(listener, lambda client: _relay(client, asked, offline)):
            yield variables
    except BuildError as error:
        if tried := places():
            did = "cannot download with --offline" if offline else "downloads by itself"
            raise BuildError(
                error.cause, f"{error.fix}\nThe build {did}: {tried}\n{_PIN}"
            ) from None
        raise
    if tried := places():
        did = "went on without what --offline kept it from" if offline else "downloaded by itself"
        console.warn(f"{name}: the build {did}, which the recipe does not pin: {tried}. {_PIN}")


def _relay(client: socket.socket, asked: list[str], offline: bool) -> None:
    with client.makefile("rb", buffering=0) as stream:
        request = stream.readline().decode("latin-1").split()
        headers = list(iter(lambda: stream.readline().rstrip(), b""))
    if len(request) != 3:
        return
    method, target, version = request
    is_tunnel = method == "CONNECT"
    asked.append(f"https://{target.removesuffix(':443')}" if is_tunnel else target)
    if offline:
        client.sendall(b"HTTP/1.1 403 Offline\r\nContent-Length: 0\r\n\r\n")
        return
    try:
        url = urlsplit(f"//{target}" if is_tunnel else target)
        server = socket.create_connection((url.hostname, url.port or 80))
    except (OSError, ValueError):
        client.sendall(b"HTTP/1.1 502 Cannot Connect\r\nContent-Length: 0\r\n\r\n")
        return
    with server:
        if is_tunnel:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:  # one request a connection, since the next may be for another server
            path = url._replace(scheme="", netloc="").geturl() or "/"
            kept = [line for line in headers if not re.match(rb"(?i)(proxy-)?connection:", line)]
            head = [f"{method} {path} {version}".encode("latin-1"), *kept, b"Connection: close"]
            server.sendall(b"\r\n".join(head) + b"\r\n\r\n")
        threading.Thread(target=_pour, args=(client, server), daemon=True).start()
        _pour(server, client)


def _pour(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
