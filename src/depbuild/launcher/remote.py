"""Handing a compile to the build's broker, which takes it to the cluster."""

import marshal
import os
import socket

from depbuild import launcher
from depbuild.launcher import spawn
from depbuild.launcher.command import Command
from depbuild.launcher.receipt import Receipt, split_off_receipt


def compile_remotely(command: Command) -> Receipt | None:
    """A worker's receipt, its files now in place; or None, to compile here."""
    site = os.environ[launcher.SITE]
    needs_this_machine = (
        command.is_for_this_processor
        or command.writes_more
        or any(site in word for word in command.words)
        or any(map(os.environ.get, launcher.MORE_WORDS))
    )
    if needs_this_machine:
        return None
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            # A whole path may be too long for a socket.
            connection.connect(os.path.relpath(f"{site}/{launcher.BROKER_SOCKET}"))
            connection.sendall(marshal.dumps((os.path.relpath(".", site), command.words)))
            connection.shutdown(socket.SHUT_WR)
            answer = marshal.loads(connection.makefile("rb").read())
    except (OSError, EOFError):
        return None
    if answer is None:
        return None
    output, receipt = split_off_receipt(answer[0])
    assert receipt
    spawn.write(1, output)
    spawn.write(2, answer[1])
    receipt.run, receipt.is_remote = os.environ[launcher.RUN], True
    return receipt
