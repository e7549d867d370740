"""A question to the build that runs us, over one of the site's sockets."""

import marshal
import os
from _socket import AF_UNIX, SHUT_WR, socket  # `socket` takes a third of a cache hit to import


def ask(path: str, question: tuple[str, list[str]]) -> bytes:
    """The marshalled answer; empty if nobody listens."""
    connection = socket(AF_UNIX)
    try:
        connection.connect(os.path.relpath(path))  # a whole path may be too long for a socket
        connection.sendall(marshal.dumps(question))
        connection.shutdown(SHUT_WR)
        return b"".join(iter(lambda: connection.recv(2**16), b""))
    except OSError:
        return b""
    finally:
        connection.close()
