"""A real HTTP server on loopback that serves bytes or a folder, and misbehaves on request.

with Server(folder) as server:
    server.route("/a.tar.gz", status(503), serve(b"..."))  # in turn; the last one repeats
    fetch(server.url("/a.tar.gz"))
    assert len(server.requests) == 2
"""

import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Request:
    target: str  # as sent: with the query, and with the host when we are asked as a proxy
    headers: Message

    @property
    def path(self):
        return urlsplit(self.target).path


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        request = Request(self.path, self.headers)
        with self.server.lock:
            self.server.requests.append(request)
            replies = self.server.routes.get(request.path)
            reply = replies and (replies.pop(0) if len(replies) > 1 else replies[0])
        with suppress(ConnectionError):
            if reply:
                reply(self)
            elif self.server.folder:
                super().do_GET()
            else:
                self.send_error(404)

    def do_HEAD(self):
        if self.server.folder:
            super().do_HEAD()
        else:
            self.send_error(405)

    def send_error(self, code, *args):
        super().send_error(self.server.missing if code == 404 else code, *args)

    def begin(self, code, headers):
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    """Paths without a route come from `folder`. `tls` is a server's ssl.SSLContext.

    `missing` is the status for a path that has neither.
    """

    def __init__(self, folder=None, *, tls=None, missing=404):
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=folder))
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.scheme = "https" if tls else "http"
        self.folder = folder
        self.missing = missing
        self.routes = {}
        self.requests = []
        self.lock = threading.Lock()
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def url(self, path="", *, login=""):
        return f"{self.scheme}://{login and login + '@'}127.0.0.1:{self.server_port}{path}"

    def route(self, path, *replies):
        """Answer `path` with these replies in turn, and return its URL."""
        self.routes[path] = list(replies)
        return self.url(path)


def serve(content, headers=None, *, ranges=True, stop_after=None, hang=False):
    """Send `content`; after `stop_after` bytes, break the connection or `hang`."""

    def reply(handler):
        asked = re.fullmatch(r"bytes=(\d+)-", handler.headers.get("Range", "")) if ranges else None
        start = int(asked[1]) if asked else 0
        if asked and start >= len(content):
            return status(416)(handler)
        sent = {"Content-Length": len(content) - start, **(headers or {})}
        if asked:
            sent["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        handler.begin(206 if asked else 200, sent)
        handler.wfile.write(content[start:][:stop_after])
        return silence(handler) if hang else None

    return reply


def status(code, headers=None):
    return lambda handler: handler.begin(code, {"Content-Length": 0, **(headers or {})})


def redirect(location):
    return status(302, {"Location": location})


def silence(handler):
    """Keep the connection open and say nothing."""
    handler.server.closing.wait()
