"""One real compile: on the cluster or here, by replay where nvcc allows it."""

import marshal
import os
import time

from depbuild.base import reproducible
from depbuild.base.prefix import keep_apart, strings_in
from depbuild.compiler import protocol, spawn
from depbuild.compiler.command import Command
from depbuild.compiler.events import ON_CLUSTER, Bar, install_prefix
from depbuild.compiler.request import request
from depbuild.compiler.slots import in_slot
from depbuild.compiler.spawn import Ran

SPLIT = "split"  # the broker's answer for a file whose steps it wants one by one


def compile_and_report(words: list[str]) -> int:
    ran = _compile_here(Command(words), on_cluster=False)
    spawn.write(1, marshal.dumps(tuple(ran)))
    return ran.status or bool(ran.output)  # only a compile on the caller can print it


def compile_anywhere(command: Command) -> Ran:
    sandbox, answer, start = os.environ[protocol.SANDBOX], None, time.time()
    if command.is_cacheable and not any(sandbox in word for word in command.words):
        folder = os.path.relpath(".", sandbox)
        answer = request(
            sandbox, protocol.BROKER_SOCKET, "file", folder, command.words, dict(os.environ)
        )
    if isinstance(answer, tuple):
        Bar(ON_CLUSTER, start, time.time(), command.subject, "compile").note(sandbox)
        return Ran(*answer)
    return _compile_here(command, on_cluster=answer == SPLIT)


def _compile_here(command: Command, *, on_cluster: bool) -> Ran:
    started_ns, ran, host_flags = time.time_ns(), None, _host_flags(command)
    if command.is_nvcc:
        from depbuild.compiler.nvcc.replay import replay

        ran = replay(command, host_flags, on_cluster=on_cluster)
    if not ran:
        takes_flags = not command.is_nvcc and (command.sources or command.compiles)
        words = [*command.words, *(host_flags if takes_flags else [])]
        ran = in_slot(
            command.subject, os.path.basename(words[0]), lambda: spawn.run(words, os.environ)
        )
        ran = ran._replace(is_reproducible=not command.is_nvcc)
    prefix = install_prefix(os.environ[protocol.SANDBOX])
    if command.makes_one_object and not ran.status and strings_in(command.output or "", prefix):
        keep_apart(command.output or "", prefix)
    return ran._replace(notes=list(dict.fromkeys(ran.notes)), started_ns=started_ns)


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
    if not (command.compiles or command.compiles_hip or "clang" in command.words[0]):
        flags.append("-fno-merge-constants")  # it links too, so `keep_apart` sees no object
    has_own_id = any("cuid" in word for word in command.words if word.startswith("-"))
    if command.compiles_hip and len(command.sources) == 1 and not has_own_id:
        from hashlib import sha256  # a tenth of the launcher's start

        # Clang makes this from the command and the source's real path, and puts it into symbols.
        named = os.fsencode("\0".join([place, *command.words]).replace(sandbox, ""))
        text = spawn.content_of(command.subject) if os.path.isfile(command.subject) else b""
        flags.append(f"-cuid={sha256(named + text).hexdigest()[:16]}")
    if not os.path.isabs(command.words[0]):  # the system's compiler need not be GCC
        # Or GCC would resolve the link to the toolchain, whose real path differs by machine.
        flags += ["-no-canonical-prefixes", "-fno-canonical-system-headers"]
    return flags
