"""Sending a sandbox's files to the cluster: all at first, and later those that the build added."""

import io
import os
import tarfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from depbuild.compiler.cluster import worker
from depbuild.compiler.cluster.client import Cluster
from depbuild.sandbox.folder import Sandbox

Bundles = tuple[Any, ...]  # Dask's futures of the archives so far
_Stamp = tuple[int, int] | None


class InputBundles:
    def __init__(
        self, cluster: Cluster, sandbox: Sandbox, name: str, own: Mapping[str, Path]
    ) -> None:
        """`own` has the archives of the project's packages that are in the toolchain."""
        self._own = own
        self._cluster = cluster
        self._name = name
        self._sandbox = sandbox
        self._sent: Bundles = ()
        self._stamps: dict[str, _Stamp] = {}
        self._lock = threading.Lock()

    def so_far(self) -> Bundles:
        """The first is sent with the first miss, so that a build from the cache sends nothing."""
        return self._sent or self.renewed()

    def renewed(self) -> Bundles:
        with self._lock:
            stamps = {
                name: _stamp(f"{self._sandbox.root}/{name}") for name in self._sandbox.files()
            }
            if news := [name for name, stamp in stamps.items() if self._stamps.get(name) != stamp]:
                packed = io.BytesIO()
                with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
                    for name, package in () if self._sent else self._own.items():
                        archive.add(package.resolve(), f"{worker.OWN}/{name}/{package.name}")
                    for name in news:
                        with suppress(FileNotFoundError):  # the build is at work
                            archive.add(self._sandbox.root / name, name, recursive=False)
                key = f"{self._name}-{len(self._sent)}"
                future = self._cluster.client.submit(worker.hold, packed.getvalue(), key=key)
                self._sent = (*self._sent, future)
                self._stamps |= stamps
            return self._sent

    def close(self) -> bool:
        """Let Dask drop the archives, and say whether there were any."""
        sent, self._sent = self._sent, ()
        return bool(sent)


def _stamp(path: str) -> _Stamp:
    with suppress(OSError):
        status = os.lstat(path)
        return status.st_ino, status.st_ctime_ns
    return None
