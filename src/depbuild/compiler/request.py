"""A question to the build that runs us, over one of the sandbox's sockets."""

import marshal
import os
import socket
from typing import Any


def request(sandbox: str, name: str, *question: Any) -> Any:
    """The answer; None if nobody listens."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(os.path.relpath(f"{sandbox}/{name}"))  # a whole path may be too long
            connection.sendall(marshal.dumps(question))
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as answer:
                return marshal.loads(answer.read())
    except (OSError, EOFError):
        return None
