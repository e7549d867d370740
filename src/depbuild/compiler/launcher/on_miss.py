"""One real compile: on the cluster or here, by replay where nvcc allows it."""

import os
from hashlib import sha256

from depbuild.base import reproducible
from depbuild.compiler import protocol, spawn
from depbuild.compiler.command import Command
from depbuild.compiler.request import request
from depbuild.compiler.result import CompileResult
from depbuild.compiler.slots import slot

SPLIT = "split"  # the broker's answer for a file whose steps it wants one by one


def compile_and_report(words: list[str]) -> int:
    status, output, result = _compile_here(Command(words), on_cluster=False)
    spawn.write(1, result.as_bytes())
    return status or bool(output)  # only a compile on the caller can print it


def compile_anywhere(command: Command) -> tuple[int, bytes, CompileResult]:
    """Its status, what it printed on standard output, and the rest."""
    sandbox, answer = os.environ[protocol.SANDBOX], None
    if command.is_cacheable and not any(sandbox in word for word in command.words):
        folder = os.path.relpath(".", sandbox)
        answer = request(
            sandbox, protocol.BROKER_SOCKET, "file", folder, command.words, dict(os.environ)
        )
    if isinstance(answer, bytes):
        return 0, b"", CompileResult.of(answer)
    return _compile_here(command, on_cluster=answer == SPLIT)


def _compile_here(command: Command, *, on_cluster: bool) -> tuple[int, bytes, CompileResult]:
    result, ran, host_flags = CompileResult(), None, _host_flags(command)
    if command.is_nvcc:
        from depbuild.compiler.nvcc.replay import replay

        ran = replay(command, host_flags, result, on_cluster=on_cluster)
        result.is_reproducible = ran is not None
    if not ran:
        takes_flags = not command.is_nvcc and (command.sources or command.compiles)
        with slot():
            ran, _ = spawn.run([*command.words, *(host_flags if takes_flags else [])], os.environ)
    status, output, result.messages, result.seconds, notes = ran
    result.notes = list(dict.fromkeys(notes))
    return status, output, result


def _host_flags(command: Command) -> list[str]:
    """What keeps the folder, the clock and chance out of the host compiler's objects."""
    sandbox = os.environ[protocol.SANDBOX]
    flags = [
        f"-ffile-prefix-map={sandbox}={reproducible.FIXED_ROOT}",
        "-Wno-builtin-macro-redefined",
        f'-D__TIMESTAMP__="{reproducible.FILE_TIMESTAMP}"',
    ]
    place = os.path.join(os.getcwd(), command.output or "").removeprefix(sandbox)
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
