"""Sending a sandbox's files to the cluster: all at first, and later those that the build added."""

import io
import os
import tarfile
import threading
from contextlib import suppress
from typing import Any

from depbuild.compiler.cluster import worker
from depbuild.compiler.cluster.client import Cluster
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.observation import stamp_of
from depbuild.toolchain.model import PackageSources

Bundles = tuple[Any, ...]  # Dask's futures of the archives so far


class InputBundles:
    def __init__(
        self, cluster: Cluster, sandbox: Sandbox, name: str, sources: PackageSources
    ) -> None:
        self._own = {one.name: sources.archive_of(one.name) for one in sandbox.toolchain.own}
        self._cluster = cluster
        self._name = name
        self._sandbox = sandbox
        self._sent: Bundles = ()
        self._stamps: dict[str, str | None] = {}
        self._lock = threading.Lock()

    def so_far(self) -> Bundles:
        """The first is sent with the first miss, so that a build from the cache sends nothing."""
        return self._sent or self.renewed()

    def renewed(self) -> Bundles:
        with self._lock:
            root = self._sandbox.root
            stamps = {name: _stamp(f"{root}/{name}") for name in self._sandbox.files()}
            if news := [name for name, stamp in stamps.items() if self._stamps.get(name) != stamp]:
                packed = io.BytesIO()
                with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
                    for name, package in () if self._sent else self._own.items():
                        archive.add(package.resolve(), f"{worker.OWN}/{name}/{package.name}")
                    for name in news:
                        with suppress(FileNotFoundError):  # the build is at work
                            archive.add(root / name, name, recursive=False)
                key = f"{self._name}-{len(self._sent)}"
                future = self._cluster.client.submit(worker.hold, packed.getvalue(), key=key)
                self._sent = (*self._sent, future)
                self._stamps |= stamps
            return self._sent

    def close(self) -> bool:
        """Let Dask drop the archives, and say whether there were any."""
        sent, self._sent = self._sent, ()
        return bool(sent)


def _stamp(path: str) -> str | None:
    with suppress(OSError):
        return stamp_of(os.lstat(path))
    return None
