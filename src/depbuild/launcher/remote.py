"""Handing a compile to the build's broker, which takes it to the cluster."""

import marshal
import os
import socket
import sys


def compile_remotely(broker: str, command: list[str]) -> float | None:
    """The seconds that a worker took, its files now in place; or None, to compile here."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(broker)
            connection.sendall(marshal.dumps(command))
            connection.shutdown(socket.SHUT_WR)
            answer = marshal.loads(connection.makefile("rb").read())
    except (OSError, EOFError):
        return None
    if answer is None:
        return None
    seconds, output, errors = answer
    os.write(sys.stdout.fileno(), output)
    os.write(sys.stderr.fileno(), errors)
    return float(seconds)
