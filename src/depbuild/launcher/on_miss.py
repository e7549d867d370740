"""One real compile: on the cluster or here, by replay where nvcc allows it."""

import os
import re
import time
from hashlib import sha256

from depbuild import launcher
from depbuild.launcher import spawn
from depbuild.launcher.asking import ask
from depbuild.launcher.command import Command
from depbuild.launcher.lookups import SHOW_SEARCH, split_off_search, witness_of
from depbuild.launcher.receipt import Receipt
from depbuild.launcher.slots import slot

SPLIT = "split"  # the broker's answer for a file whose steps it wants one by one


def compile_and_report(words: list[str]) -> int:
    status, output, receipt = _compile_here(Command(words), on_cluster=False)
    spawn.write(1, receipt.as_bytes())
    return status or bool(output)  # only a compile on the caller can print it


def compile_anywhere(command: Command) -> tuple[int, Receipt]:
    site, answer = os.environ[launcher.SITE], None
    names_this_machine = any(site in word for word in command.words)
    if command.is_portable and not (names_this_machine or _takes_words_from_variables()):
        folder = os.path.relpath(".", site)
        answer = ask(site, launcher.BROKER_SOCKET, "file", folder, command.words)
    if isinstance(answer, bytes):
        status, receipt = 0, Receipt.of(answer)
        receipt.is_remote = True
    else:
        status, output, receipt = _compile_here(command, on_cluster=answer == SPLIT)
        spawn.write(1, output)
    spawn.write(2, receipt.messages)
    return status, receipt


def _takes_words_from_variables() -> bool:
    return any(map(os.environ.get, launcher.MORE_WORDS))


def _compile_here(command: Command, *, on_cluster: bool) -> tuple[int, bytes, Receipt]:
    started_ns, receipt, ran = time.time_ns(), Receipt(), None
    depfile = command.depfile if command.is_portable else None
    host_flags = _host_flags(command) + ([SHOW_SEARCH] if depfile else [])
    # Clang's own list has only the headers that the host's side reads.
    headers = f"{depfile}.all.d" if depfile and command.compiles_hip else None
    env = os.environ | (
        {"CC_PRINT_HEADERS": "1", "CC_PRINT_HEADERS_FILE": headers} if headers else {}
    )
    if command.is_nvcc:
        from depbuild.launcher.replay import replay

        ran = replay(command, host_flags, receipt, on_cluster=on_cluster)
        receipt.is_reproducible = ran is not None
    if not ran:
        takes_flags = not command.is_nvcc and (command.sources or command.compiles)
        with slot():
            ran, _ = spawn.run([*command.words, *(host_flags if takes_flags else [])], env)
    status, output, errors, receipt.seconds = ran
    receipt.messages, searched = split_off_search(errors)
    also_read = _taken(headers) if headers else []
    if not (status or output) and depfile and os.path.isfile(depfile):
        receipt.witness = witness_of(command, depfile, also_read, searched, started_ns)
    return status, output, receipt


def _taken(listing: str) -> list[str]:
    """The paths in Clang's list of headers, which is then removed. It escapes them as C does."""
    if not os.path.exists(listing):
        return []
    text = os.fsdecode(spawn.content_of(listing))
    os.unlink(listing)
    return [re.sub(r"\\(.)", r"\1", line) for line in text.splitlines()]


def _host_flags(command: Command) -> list[str]:
    """What keeps the folder, the clock and chance out of the host compiler's objects."""
    site = os.environ[launcher.SITE]
    flags = [
        f"-ffile-prefix-map={site}={launcher.FIXED_ROOT}",
        "-Wno-builtin-macro-redefined",
        f'-D__TIMESTAMP__="{launcher.FILE_TIMESTAMP}"',
    ]
    place = os.path.join(os.getcwd(), command.output or "").removeprefix(site)
    if not any("-frandom-seed" in word for word in command.words):
        flags.append(f"-frandom-seed={place}")
    has_own_id = any("cuid" in word for word in command.words if word.startswith("-"))
    if command.compiles_hip and len(command.sources) == 1 and not has_own_id:
        # Clang makes this from the source's real path, and puts it into symbols.
        flags.append(f"-cuid={sha256(os.fsencode(place)).hexdigest()[:16]}")
    if not os.path.isabs(command.words[0]):  # the system's compiler need not be GCC
        # Or GCC would resolve the link to the toolchain, whose real path differs by machine.
        flags += ["-no-canonical-prefixes", "-fno-canonical-system-headers"]
    return flags
