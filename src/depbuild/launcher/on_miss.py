"""One real compile: on the cluster or here, in a free job slot, by replay where nvcc allows it."""

import os
import time

from depbuild import launcher
from depbuild.launcher import spawn
from depbuild.launcher.command import Command
from depbuild.launcher.lookups import SHOW_SEARCH, split_off_search, witness_of
from depbuild.launcher.receipt import Receipt
from depbuild.launcher.slots import take_slot


def compile_and_report(words: list[str]) -> int:
    # ccache adds this flag, and GCC would record it in an object for link-time optimisation.
    status, receipt = compile_anywhere(Command([w for w in words if w != "-fdiagnostics-color"]))
    if receipt:
        spawn.write(1, receipt.as_line())
    return status


def compile_anywhere(command: Command) -> tuple[int, Receipt | None]:
    if launcher.BROKER in os.environ and command.makes_one_object:
        from depbuild.launcher.remote import compile_remotely

        if receipt := compile_remotely(command):
            return 0, receipt
    if slots := os.environ.get(launcher.SLOTS):
        take_slot(slots, int(os.environ[launcher.JOBS]))
    return _compile_here(command)


def _compile_here(command: Command) -> tuple[int, Receipt | None]:
    started, started_ns = time.monotonic(), time.time_ns()
    receipt = Receipt(os.environ[launcher.RUN])
    depfile = command.depfile if command.makes_one_object else None
    host_flags = _host_flags(command) + ([SHOW_SEARCH] if depfile else [])
    if command.is_nvcc:
        from depbuild.launcher.replay import run_nvcc

        status, errors = run_nvcc(command, host_flags, receipt)
    else:
        flags = host_flags if command.sources or command.compiles else []
        status, errors = spawn.run([*command.words, *flags], dict(os.environ), capture=2)
    errors, searched = split_off_search(errors)
    spawn.write(2, errors)
    if status:
        return status, None
    receipt.seconds += time.monotonic() - started
    if depfile and os.path.isfile(depfile):
        receipt.witness = witness_of(command.words, depfile, searched, started_ns)
    return 0, receipt


def _host_flags(command: Command) -> list[str]:
    """What keeps the folder, the clock and chance out of GCC's objects."""
    site = os.environ[launcher.SITE]
    flags = [
        f"-ffile-prefix-map={site}={launcher.FIXED_ROOT}",
        "-Wno-builtin-macro-redefined",
        f'-D__TIMESTAMP__="{launcher.FILE_TIMESTAMP}"',
    ]
    if not any("-frandom-seed" in word for word in command.words):
        place = os.path.join(os.getcwd(), command.output or "").removeprefix(site)
        flags.append(f"-frandom-seed={place}")
    if not os.path.isabs(command.words[0]):  # the system's compiler need not be GCC
        # Or GCC would resolve the link to the toolchain, whose real path differs by machine.
        flags += ["-no-canonical-prefixes", "-fno-canonical-system-headers"]
    return flags
