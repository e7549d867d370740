"""Replaying the compiles by which CMake detects a compiler and its OpenMP: most of a configure.

CMake's own logic always runs, so toolchain files, variables and policies act as in plain CMake.
They can reach a compiler only through its command and environment, and those are the key. A probe
that names any path outside the locked toolchain is never stored, since what is there may change.
"""

import hashlib
import marshal
import os
import re
import shlex
import shutil
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import filterfalse
from pathlib import Path

from depbuild.base.files import digest_of, remove, write_whole
from depbuild.base.serving import answering
from depbuild.builders import cmake_probe_wrapper
from depbuild.builders.cmake_probe_wrapper import INSIDE, Probe, Run
from depbuild.compiler import protocol
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.observation import MUTED

_FORMAT = 1
_GZIP = 31  # for its checksum
_SCRIPT = """\
#!/bin/sh
case "${inside}:$PWD $*" in
:*/CompilerId*\\ CMake*CompilerId.* | :*/CMakeScratch/*/CMake*CompilerABI.* | \\
:*/CMakeScratch/*/OpenMPTryFlag.* | :*/CMakeScratch/*/OpenMPCheckVersion.*)
  export {muted}=1; exec {wrapped} "$@" ;;
esac
exec {compiler} "$@"
"""
_SANDBOX, _TARGET, _FOLDER = "@DEPBUILD_SANDBOX@", "@DEPBUILD_TARGET@", "@DEPBUILD_FOLDER@"
_RANDOM_NAMES = {_TARGET: r"cmTC_[0-9a-f]{5}", _FOLDER: r"TryCompile-\w{6}"}
# These vary from build to build, and are for depbuild, CMake, PyTorch, git or the shell.
_NOT_FOR_COMPILERS = re.compile(
    r"DEPBUILD_.*|(?i:.*_proxy)|GIT_.*|CUDAARCHS|TORCH_CUDA_ARCH_LIST|MAX_JOBS|(OLD)?PWD|SHLVL|_"
)
_PATH = re.compile(r"""[^\s"',:;=]*(?:/|\.\.)[^\s"',:;=]*""")
_LOCKED_PATH = re.compile(
    rf"(?!.*\.\.)(-\w+)?{_SANDBOX}/(toolchain|bin|cuda)(/.*)?"
    rf"|CMakeFiles/{_TARGET}\.dir/[\w.]+\.[od]"  # the probe's own object and depfiles
)
# FindOpenMP writes its source out, and a library may bring a FindOpenMP of its own.
_WRITTEN_SOURCE = re.compile(rf"{_SANDBOX}/build/CMakeFiles/CMakeScratch/{_FOLDER}/OpenMP[\w.]+")
_NAMES_A_FILE = re.compile(rb"include(?! <\w+\.h>)|embed|incbin")


@contextmanager
def replayed(sandbox: Sandbox, own_env: Mapping[str, str]) -> Iterator[None]:
    """Put the wrapper in the place of each compiler that CMake is told of.

    `own_env` has the variables that depbuild set. These may name any path.
    """
    root = str(sandbox.root)
    # The machine's compilers can change unseen. A path must have one spelling, to be replaced.
    if sandbox.toolchain.system or shlex.quote(root) != root or os.path.realpath(root) != root:
        yield
        return
    folder = sandbox.root / "probes"
    address, wrapper = folder / "socket", folder / "wrapper.py"
    with ExitStack() as stack:
        stack.callback(remove, folder)
        stack.enter_context(answering(address, partial(_answer, sandbox, own_env)))
        shutil.copy(cmake_probe_wrapper.__file__, wrapper)
        for path in (sandbox.cc, sandbox.cxx, sandbox.cmake_compiler):
            compiler = path.rename(folder / path.name)
            stack.callback(compiler.replace, path)
            wrapped = shlex.join(map(str, [sys.executable, "-I", "-S", wrapper, address, compiler]))
            script = _SCRIPT.format(inside=INSIDE, muted=MUTED, wrapped=wrapped, compiler=compiler)
            path.write_text(script)
            path.chmod(0o755)
        yield


def store_of(sandbox: Sandbox) -> Path:
    return sandbox.toolchain.environment.home / "probes"  # so that it is pruned with the toolchain


def _answer(
    sandbox: Sandbox, own_env: Mapping[str, str], probe: Probe, run: Run | None
) -> Run | None:
    """Store the `run` of a probe or, given none, look it up."""
    cwd, command, env, inputs, merged = probe
    names = {_SANDBOX: str(sandbox.root)}
    for mark, pattern in _RANDOM_NAMES.items():
        if found := re.search(pattern, " ".join([cwd, *command]).replace(names[_SANDBOX], "")):
            names[mark] = found[0]

    def neutral(text: str) -> str:
        for mark, name in names.items():
            text = text.replace(name, mark)
        return text

    env = {name: value for name, value in env.items() if not _NOT_FOR_COMPILERS.fullmatch(name)}
    chosen = [*command[1:], *(value for name, value in env.items() if value != own_env.get(name))]
    for path in filterfalse(_LOCKED_PATH.fullmatch, _PATH.findall(neutral(" ".join(chosen)))):
        if not _WRITTEN_SOURCE.fullmatch(path) or any(map(_NAMES_A_FILE.search, inputs)):
            return None
    texts = [cwd, *command, *sorted(f"{name}={value}" for name, value in env.items())]
    hashes = [hashlib.sha256(content).hexdigest() for content in inputs]
    toolchain = sandbox.toolchain
    tools = [toolchain.key, str(toolchain.environment.prefix), protocol.LAUNCHER_FORMAT]
    key = digest_of([_FORMAT, tools, list(map(neutral, texts)), hashes, merged])
    file = store_of(sandbox) / key[:32]
    with suppress(OSError, zlib.error):  # only speed is lost, as in a read-only or damaged cache
        if not run:
            return _replaced(marshal.loads(zlib.decompress(file.read_bytes(), _GZIP)), names)
        content = marshal.dumps(_replaced(run, {name: mark for mark, name in names.items()}))
        write_whole(file, zlib.compress(content, 1, _GZIP))
    return None


def _replaced(run: Run, names: dict[str, str]) -> Run:
    def replaced(text: bytes) -> bytes:
        for old, new in () if b"\0" in text else names.items():  # a binary must keep its offsets
            text = text.replace(old.encode(), new.encode())
        return text

    files = {replaced(name): (mode, replaced(content)) for name, (mode, content) in run[2].items()}
    return replaced(run[0]), replaced(run[1]), files
