"""What runs on a Dask worker: the same launcher, in a work folder of the same shape."""

import io
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from depbuild.base.errors import BuildError
from depbuild.base.files import locked, remove
from depbuild.base.settings import host_platform
from depbuild.builders.ninja import read_events
from depbuild.cluster import VERSION
from depbuild.launcher.cache import CompilerCache
from depbuild.launcher.command import option_value
from depbuild.recipe.work import Work
from depbuild.toolchain.environment import Environment
from depbuild.toolchain.site import LAUNCHER, Tools


@dataclass(frozen=True)
class Snapshot:
    """All that a worker needs of one build."""

    name: str  # unique to the build
    version: str
    environment: Environment
    platform: str
    identity: str
    epoch: int
    cached: bool  # whether the worker may use its own cache of GPU targets
    archive: bytes  # the work tree and what CMake generated


@dataclass(frozen=True)
class Compiled:
    files: dict[str, bytes]
    output: bytes
    errors: bytes
    seconds: float


def outputs_of(command: list[str]) -> list[str]:
    return [path for option in ("-o", "-MF") if (path := option_value(command, option))]


def hold(snapshot: Snapshot) -> Snapshot:
    """As a task's result the snapshot goes to each worker once, and outlives any of them."""
    return snapshot


def compile_file(snapshot: Snapshot, command: list[str]) -> Compiled | None:
    """None if the compiler failed."""
    from distributed import get_worker

    tools = _unpacked(snapshot, _folder(get_worker(), snapshot.name))
    folder, paths = tools.work.cmake, outputs_of(command)
    events = folder / f"{paths[0]}.events"
    events.parent.mkdir(parents=True, exist_ok=True)
    cache = CompilerCache.from_environment() if snapshot.cached else CompilerCache(None)
    env = tools.environment() | cache.launcher_variables() | {"DEPBUILD_EVENTS": str(events)}
    try:
        done = subprocess.run(
            [tools.work.bin / LAUNCHER, *command], cwd=folder, env=env, capture_output=True
        )
        if done.returncode:
            return None
        files = {path: (folder / path).read_bytes() for path in paths}
        return Compiled(files, done.stdout, done.stderr, read_events(events)[-1].seconds)
    finally:
        for path in (events, *(folder / path for path in paths)):
            path.unlink(missing_ok=True)


def forget(name: str, dask_worker: Any) -> None:
    remove(_folder(dask_worker, name))
    cache = CompilerCache.from_environment()
    cache.trim(cache.max_bytes)


def _folder(worker: Any, name: str) -> Path:
    """Dask removes its own folder when the worker ends."""
    return Path(worker.local_directory, name).resolve()


def _unpacked(snapshot: Snapshot, folder: Path) -> Tools:
    if (snapshot.version, snapshot.platform) != (VERSION, host_platform()):  # it joined late
        raise BuildError(f"a worker has depbuild {VERSION} on {host_platform()}")
    work = Work(folder / "work")
    prefix = snapshot.environment.prefix
    tools = Tools(work, prefix, snapshot.platform, snapshot.identity, snapshot.epoch)
    ready = folder / "ready"
    if not ready.exists():
        with locked(folder / "lock", "the source"):
            if not ready.exists():
                snapshot.environment.ensure()
                tools.set_up()
                with tarfile.open(fileobj=io.BytesIO(snapshot.archive)) as archive:
                    archive.extractall(work.root, filter="tar")
                ready.touch()
    return tools
