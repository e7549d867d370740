"""What runs on a Dask worker: the same launcher, in a sandbox of the same shape."""

import io
import marshal
import os
import subprocess
import tarfile
import tempfile
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from depbuild.base import reproducible
from depbuild.base.errors import BuildError
from depbuild.base.files import locked, remove, write_whole
from depbuild.base.settings import host_platform
from depbuild.compiler import protocol
from depbuild.compiler.cache.manifest import Files, Manifest
from depbuild.compiler.cache.results import outputs_of
from depbuild.compiler.cache.service import steps_cached
from depbuild.compiler.cache.settings import CompilerCache
from depbuild.compiler.cluster import VERSION
from depbuild.compiler.command import Command
from depbuild.compiler.launcher.scripts import make_with_launcher
from depbuild.compiler.nvcc.dryrun import NvccStep
from depbuild.compiler.nvcc.tools import Made, RemoteStep, beyond_files, run_line
from depbuild.compiler.spawn import Ran
from depbuild.sandbox import layout
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.observation import WROTE, Note, names_of
from depbuild.toolchain import environment
from depbuild.toolchain.model import PackageSources, Toolchain

OWN = "own"  # the folder of an input bundle that has the project's own packages
_builds: dict[str, ExitStack] = {}  # those that this worker keeps toolchains and caches for
_builds_lock = threading.Lock()


@dataclass(frozen=True)
class BuildSpec:
    """All that a worker needs of one build, its files aside."""

    name: str  # unique to the build
    version: str
    toolchain: Toolchain
    epoch: int
    ptx_groups: str  # as the launcher takes them
    cached: bool  # whether the worker may use its own cache of GPU targets


@dataclass(frozen=True)
class Used:
    """What a run depended on, for the caller to compare with its own files."""

    manifest: Manifest
    answer: str


@dataclass(frozen=True)
class Compiled:
    files: dict[str, bytes]  # from the top of the sandbox
    ran: Ran  # less its notes, for which `used` stands
    used: Used


def hold(archive: bytes) -> bytes:
    """As a task's result an archive goes to each worker once, and outlives any of them."""
    return archive


def compile_file(
    spec: BuildSpec, archives: list[bytes], folder: str, words: list[str]
) -> Compiled | None:
    """None if the compiler failed, or what it used or made is not known."""
    sandbox = _sandbox_with(spec, archives, _start(spec))
    cwd, command = sandbox.root / folder, Command(words, str(sandbox.root / folder))
    paths = [path for path in (command.output, command.depfile) if path]
    for path in paths:
        (cwd / path).parent.mkdir(parents=True, exist_ok=True)
    env = sandbox.environment() | {protocol.SANDBOX: str(sandbox.root), protocol.INSIDE: "1"}
    env |= {"PWD": reproducible.ANY_CWD, protocol.SHARE_PTX: spec.ptx_groups}
    # A slot for this thread alone, so that the worker runs no more programs than it has threads.
    env |= {protocol.SLOTS: str(sandbox.tmp / f"slots-{threading.get_ident()}"), protocol.JOBS: "1"}
    try:
        done = subprocess.run(
            [sandbox.root / protocol.ON_MISS, *words], cwd=cwd, env=env, capture_output=True
        )
        if done.returncode:
            return None
        ran, files = Ran(*marshal.loads(done.stdout)), Files(sandbox)
        used = _used(files, ran.notes, ran.started_ns, env)
        outputs = outputs_of(command, ran.notes, files)
        return Compiled(outputs, ran._replace(notes=[]), used) if outputs and used else None
    finally:
        for path in paths:
            (cwd / path).unlink(missing_ok=True)


def run_step(spec: BuildSpec, folder: str, step: RemoteStep) -> tuple[Made, Used | None]:
    """One run of cicc or ptxas, which needs only the toolchain."""
    line, variables, inputs, outputs = step
    with tempfile.TemporaryDirectory(dir=_start(spec)) as scratch:
        sandbox = Sandbox(Path(scratch), spec.toolchain, spec.epoch)
        for link in (sandbox.prefix, sandbox.root / layout.LOCKED):
            link.symlink_to(spec.toolchain.environment.prefix)
        for part in (sandbox.tmp, sandbox.bin):
            part.mkdir()
        sandbox.add_observer()
        cwd = sandbox.root / folder
        for path, content in inputs.items():
            write_whole(cwd / path, content)
        env = sandbox.environment() | variables
        env |= {"PWD": reproducible.ANY_CWD, protocol.SANDBOX: scratch}
        started_ns = time.time_ns()
        ran = run_line(NvccStep(line), env, str(cwd))
        files = {path: (cwd / path).read_bytes() for path in outputs if (cwd / path).is_file()}
        named = NvccStep(line).files_in(os.path.dirname(outputs[0]))
        notes = beyond_files(ran.notes, str(cwd), named)
        is_whole = not (ran.status or names_of(notes, WROTE))
        return (files, ran[:4]), _used(Files(sandbox), notes, started_ns, env) if is_whole else None


def _used(files: Files, notes: list[Note], started_ns: int, env: dict[str, str]) -> Used | None:
    if not (manifest := files.manifest_of(notes)):
        return None
    answer = files.answer_after(manifest, env, notes, started_ns)
    return Used(manifest, answer) if answer else None


def forget(name: str, dask_worker: Any) -> None:
    with _builds_lock:
        _builds.pop(name, ExitStack()).close()
        if not _builds:
            environment.in_use.close()
    remove(_home(dask_worker, name))
    cache = CompilerCache.from_environment()
    cache.trim(cache.max_bytes)


def _home(worker: Any, name: str) -> Path:
    """Dask removes its own folder when the worker ends."""
    return Path(worker.local_directory, name).resolve()


def _start(spec: BuildSpec) -> Path:
    """The build's folder on this worker, once its toolchain is there."""
    from distributed import get_worker

    if (spec.version, spec.toolchain.host) != (VERSION, host_platform()):  # it joined late
        raise BuildError(f"a worker has depbuild {VERSION} on {host_platform()}")
    home = _home(get_worker(), spec.name)
    with _builds_lock:
        _builds.setdefault(spec.name, ExitStack())
    with locked(home / "lock", "the toolchain"):
        if not (home / "started").exists():
            spec.toolchain.environment.ensure()  # a worker outlives a cache's pruning
            (home / "started").touch()
    return home


def _sandbox_with(spec: BuildSpec, archives: list[bytes], home: Path) -> Sandbox:
    """Each input bundle is unpacked once, by the first thread that needs it."""
    sandbox = Sandbox(home / "sandbox", spec.toolchain, spec.epoch)
    for number, packed in enumerate(archives):
        if (unpacked := home / f"unpacked-{number}").exists():
            continue
        with locked(home / "lock", "the source"):
            if not unpacked.exists():
                with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
                    own = [member for member in archive if member.name.startswith(f"{OWN}/")]
                    archive.extractall(home, own, filter="tar")
                    if number == 0:
                        _make_sandbox(sandbox, spec, home / OWN)
                    rest = [member for member in archive if member not in own]
                    archive.extractall(sandbox.root, rest, filter="tar")
                unpacked.touch()
    return sandbox


def _make_sandbox(sandbox: Sandbox, spec: BuildSpec, own: Path) -> None:
    archives = {one.name: own / one.name for one in spec.toolchain.own}
    make_with_launcher(sandbox, PackageSources(own=archives))
    if spec.cached and (cache := CompilerCache.from_environment()).folder:
        _builds[spec.name].enter_context(steps_cached(sandbox, cache))
