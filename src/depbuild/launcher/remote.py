"""Handing a compile to the build's broker, which takes it to the cluster."""

import marshal
import os

from depbuild import launcher
from depbuild.launcher import spawn
from depbuild.launcher.asking import ask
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
    told = ask(f"{site}/{launcher.BROKER_SOCKET}", (os.path.relpath(".", site), command.words))
    if not (answer := told and marshal.loads(told)):
        return None
    output, receipt = split_off_receipt(answer[0])
    assert receipt
    spawn.write(1, output)
    spawn.write(2, answer[1])
    receipt.run, receipt.is_remote = os.environ[launcher.RUN], True
    return receipt
