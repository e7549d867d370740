"""The cache's entries in a folder. Each is whole and checked, or a miss.

A command's entry lists the manifests of its last few runs. Each result has an entry of its own.
"""

import marshal
import os
import threading
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from depbuild.base import console
from depbuild.compiler.cache.manifest import Manifest
from depbuild.compiler.cache.settings import CompilerCache

Found = tuple[Manifest, str, Any]  # with the result's key, and the result
MOST_MANIFESTS = 8  # of one command; runs that differ only in their answer count once
_GZIP = 31  # this framing carries a CRC-32 and the length
_MARSHAL_VERSION = 4


def encoded(key: str, value: Any) -> bytes:
    return zlib.compress(key.encode() + marshal.dumps(value, _MARSHAL_VERSION), 1, _GZIP)


def decoded(key: str, entry: bytes | None) -> Any:
    """None for an entry that is missing, damaged, or another key's."""
    try:
        content = zlib.decompress(entry or b"", _GZIP)
    except zlib.error:
        return None
    whole = content.startswith(key.encode())
    return marshal.loads(memoryview(content)[len(key) :]) if whole else None


def first_with_result(
    manifests: Iterable[Manifest], key_of: Callable[[Manifest], str], get: Callable[[str], Any]
) -> Found | None:
    for manifest in manifests:
        if value := get(result := key_of(manifest)):
            return manifest, result, value
    return None


class Store:
    """A folder that fails costs time, never the compile. It is left, with one warning."""

    def __init__(self, cache: CompilerCache) -> None:
        self._cache = cache
        self._failed = threading.Lock()

    @property
    def is_read_only(self) -> bool:
        return self._cache.read_only

    @property
    def has_failed(self) -> bool:
        return self._failed.locked()

    def find(self, part: str, key: str, key_of: Callable[[Manifest], str]) -> Found | None:
        """`key_of` gives the key that a manifest's result has, as the files are now."""
        manifests = self.get(part, key) or ()
        return first_with_result(manifests, key_of, lambda result: self.get(part, result))

    def add(self, part: str, key: str, manifest: Manifest, result: str, value: Any) -> None:
        self.put(part, result, value)
        earlier = [one for one in self.get(part, key) or () if one != manifest]
        self.put(part, key, [manifest, *earlier][:MOST_MANIFESTS])

    def get(self, part: str, key: str) -> Any:
        return decoded(key, self.read(part, key))

    def put(self, part: str, key: str, value: Any) -> None:
        if not self.is_read_only:
            self.write(part, key, encoded(key, value))

    def has(self, part: str, key: str) -> bool:
        return os.path.exists(self._path(part, key))

    def read(self, part: str, key: str) -> bytes | None:
        try:
            with open(path := self._path(part, key), "rb", buffering=0) as file:
                content = file.readall()
        except FileNotFoundError:
            return None
        except OSError:
            self._leave()
            return None
        if not self.is_read_only:
            with suppress(OSError):
                os.utime(path)  # pruning goes by last use
        return content

    def write(self, part: str, key: str, content: bytes) -> None:
        if self.is_read_only:
            return
        path = Path(self._path(part, key))
        # Machines may share the folder. With this name, what a kill leaves is pruned in time.
        scratch = path.with_name(f"{path.name}.{os.urandom(6).hex()}.partial")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            scratch.write_bytes(content)
            scratch.replace(path)
        except OSError:
            with suppress(OSError):
                scratch.unlink()
            self._leave()

    def _path(self, part: str, key: str) -> str:
        return f"{self._cache.folder}/{part}/{key[:2]}/{key[2:]}"

    def _leave(self) -> None:
        if self._failed.acquire(blocking=False):
            console.warn(
                f"the compiler cache {self._cache} is down, full or not writable; "
                "going on with what this machine's own has"
            )
            self._cache = self._cache.fallback()
