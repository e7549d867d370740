"""Sending a site's files to the cluster: all at first, and later those that the build added."""

import io
import os
import tarfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from depbuild.cluster import worker
from depbuild.cluster.client import Cluster
from depbuild.launcher import LOCKED
from depbuild.launcher.witness import SITE_PARTS, files_of

_Stamp = tuple[int, int] | None


@dataclass(frozen=True, eq=False)
class Shipped:
    """What the workers have after these archives."""

    site: Path
    archives: tuple[Any, ...] = ()  # Dask's futures
    stamps: Mapping[str, _Stamp] = field(default_factory=dict)

    def is_current(self, file: Path) -> bool:
        """Whether the workers' copy of a file, and of the link that names it, is as it is here."""
        real = os.path.realpath(file)
        if real.startswith(tuple(f"{self.site}/{part}/" for part in SITE_PARTS)):
            names = {real} | ({os.path.normpath(file)} & self.stamps.keys())
            return all(self.stamps.get(name) == _stamp(name) for name in names)
        tools = (os.path.realpath(self.site / name) + "/" for name in ("toolchain", LOCKED))
        return real.startswith(tuple(tools))


class Shipments:
    def __init__(self, cluster: Cluster, site: Path, name: str, own: Mapping[str, Path]) -> None:
        """`own` has the archives of the project's packages that are in the toolchain."""
        self._own = own
        self._cluster = cluster
        self._name = name
        self._shipped = Shipped(site)
        self._lock = threading.Lock()

    def so_far(self) -> Shipped:
        """The first is sent with the first miss, so that a build from the cache sends nothing."""
        return self._shipped if self._shipped.archives else self.renewed()

    def renewed(self) -> Shipped:
        with self._lock:
            old = self._shipped
            stamps = {f"{old.site}/{n}": _stamp(f"{old.site}/{n}") for n in files_of(str(old.site))}
            if news := [path for path, stamp in stamps.items() if old.stamps.get(path) != stamp]:
                packed = io.BytesIO()
                with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
                    for name, package in () if old.archives else self._own.items():
                        archive.add(package.resolve(), f"{worker.OWN}/{name}/{package.name}")
                    for path in news:
                        with suppress(FileNotFoundError):  # the build is at work
                            archive.add(path, os.path.relpath(path, old.site), recursive=False)
                key = f"{self._name}-{len(old.archives)}"
                future = self._cluster.client.submit(worker.hold, packed.getvalue(), key=key)
                self._shipped = Shipped(old.site, (*old.archives, future), {**old.stamps, **stamps})
            return self._shipped

    def close(self) -> bool:
        """Let Dask drop the archives, and say whether there were any."""
        sent, self._shipped = self._shipped, Shipped(self._shipped.site)
        return bool(sent.archives)


def _stamp(path: str) -> _Stamp:
    with suppress(OSError):
        status = os.lstat(path)
        return status.st_ino, status.st_ctime_ns
    return None
