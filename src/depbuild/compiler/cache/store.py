"""The cache's entries, in a folder or on a Redis server. Each is whole and checked, or a miss."""

import marshal
import os
import threading
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from depbuild.base import console
from depbuild.compiler.cache.settings import CompilerCache

_GZIP = 31  # this framing carries a CRC-32 and the length
_MARSHAL_VERSION = 4


class StorageBackend(Protocol):
    """Any failure is an OSError."""

    def read(self, part: str, key: str) -> bytes | None: ...
    def write(self, part: str, key: str, content: bytes) -> None: ...


class Store:
    """A cache that fails costs time, never the compile. It is left, with one warning."""

    def __init__(self, cache: CompilerCache) -> None:
        self._cache = cache
        self._backend = _backend_of(cache)
        self._failed = threading.Lock()

    def get(self, part: str, key: str) -> Any:
        try:
            content = zlib.decompress(self._backend.read(part, key) or b"", _GZIP)
        except zlib.error:
            return None
        except OSError:
            self._leave()
            return None
        whole = content.startswith(key.encode())
        return marshal.loads(memoryview(content)[len(key) :]) if whole else None

    def put(self, part: str, key: str, value: Any) -> None:
        if not self._cache.read_only:
            content = key.encode() + marshal.dumps(value, _MARSHAL_VERSION)
            try:
                self._backend.write(part, key, zlib.compress(content, 1, _GZIP))
            except OSError:
                self._leave()

    def _leave(self) -> None:
        if self._failed.acquire(blocking=False):
            console.warn(
                f"the compiler cache {self._cache} is down, slow, full or not writable; "
                "going on with what this machine's own has"
            )
            self._cache = self._cache.fallback()
            self._backend = _backend_of(self._cache)


class _FolderBackend:
    def __init__(self, cache: CompilerCache) -> None:
        self._cache = cache

    def read(self, part: str, key: str) -> bytes | None:
        try:
            with open(path := self._path(part, key), "rb", buffering=0) as file:
                content = file.readall()
        except FileNotFoundError:
            return None
        if not self._cache.read_only:
            with suppress(OSError):
                os.utime(path)  # pruning goes by last use
        return content

    def write(self, part: str, key: str, content: bytes) -> None:
        path = Path(self._path(part, key))
        # Machines may share the folder. With this name, what a kill leaves is pruned in time.
        scratch = path.with_name(f"{path.name}.{os.urandom(6).hex()}.partial")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            scratch.write_bytes(content)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)

    def _path(self, part: str, key: str) -> str:
        return f"{self._cache.folder}/{part}/{key[:2]}/{key[2:]}"


def _backend_of(cache: CompilerCache) -> StorageBackend:
    if not cache.server:
        return _FolderBackend(cache)
    from depbuild.compiler.cache.redis_backend import RedisBackend

    return RedisBackend(cache.server, cache.read_only)
