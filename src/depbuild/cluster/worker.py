"""What runs on a Dask worker: the same launcher, in a site of the same shape."""

import io
import subprocess
import tarfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from depbuild import launcher
from depbuild.base.errors import BuildError
from depbuild.base.files import locked, remove
from depbuild.base.settings import host_platform
from depbuild.cluster import VERSION
from depbuild.launcher.command import Command
from depbuild.launcher.compiler_cache import CompilerCache
from depbuild.toolchain import environment
from depbuild.toolchain.model import Supply, Toolchain
from depbuild.toolchain.site import Site

OWN = "own"  # the folder of a shipment that has the project's own packages
_builds: set[str] = set()  # those that this worker keeps toolchains for
_builds_lock = threading.Lock()


@dataclass(frozen=True)
class Order:
    """All that a worker needs of one build, its files aside."""

    name: str  # unique to the build
    version: str
    toolchain: Toolchain
    epoch: int
    cached: bool  # whether the worker may use its own cache of GPU targets


@dataclass(frozen=True)
class Made:
    files: dict[str, bytes]
    output: bytes  # ends in the launcher's receipt
    errors: bytes


def hold(archive: bytes) -> bytes:
    """As a task's result an archive goes to each worker once, and outlives any of them."""
    return archive


def compile_file(order: Order, archives: list[bytes], folder: str, words: list[str]) -> Made | None:
    """None if the compiler failed."""
    from distributed import get_worker

    site = _site_with(order, archives, _home(get_worker(), order.name))
    cwd, command = site.root / folder, Command(words)
    paths = [path for path in (command.output, command.depfile) if path]
    for path in paths:
        (cwd / path).parent.mkdir(parents=True, exist_ok=True)
    cache = CompilerCache.from_environment() if order.cached else CompilerCache(None)
    env = site.environment() | cache.launcher_variables()
    env |= {launcher.SITE: str(site.root), launcher.RUN: "", "PWD": launcher.ANY_CWD}
    try:
        done = subprocess.run(
            [site.bin / launcher.ON_MISS, *words], cwd=cwd, env=env, capture_output=True
        )
        if done.returncode:
            return None
        return Made({path: (cwd / path).read_bytes() for path in paths}, done.stdout, done.stderr)
    finally:
        for path in paths:
            (cwd / path).unlink(missing_ok=True)


def forget(name: str, dask_worker: Any) -> None:
    with _builds_lock:
        _builds.discard(name)
        if not _builds:
            environment.in_use.close()
    remove(_home(dask_worker, name))
    cache = CompilerCache.from_environment()
    cache.trim(cache.max_bytes)


def _home(worker: Any, name: str) -> Path:
    """Dask removes its own folder when the worker ends."""
    return Path(worker.local_directory, name).resolve()


def _site_with(order: Order, archives: list[bytes], home: Path) -> Site:
    if (order.version, order.toolchain.platform) != (VERSION, host_platform()):  # it joined late
        raise BuildError(f"a worker has depbuild {VERSION} on {host_platform()}")
    site = Site(home / "site", order.toolchain, order.epoch)
    for number, packed in enumerate(archives):
        if not (unpacked := home / f"unpacked-{number}").exists():
            with locked(home / "lock", "the source"):
                if not unpacked.exists():
                    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
                        own = [member for member in archive if member.name.startswith(f"{OWN}/")]
                        archive.extractall(home, own, filter="tar")
                        if number == 0:
                            _make_site(site, order, home / OWN)
                        rest = [member for member in archive if member not in own]
                        archive.extractall(site.root, rest, filter="tar")
                    unpacked.touch()
    return site


def _make_site(site: Site, order: Order, own: Path) -> None:
    with _builds_lock:
        _builds.add(order.name)
    order.toolchain.environment.ensure()  # a worker outlives a cache's pruning
    site.make_anew(Supply(own={one.name: own / one.name for one in order.toolchain.own}))
