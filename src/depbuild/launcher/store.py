"""The cache of single steps: one checksummed file for each, which appears whole or not at all."""

import marshal
import os
import zlib
from contextlib import suppress

# What a step wrote (by name), what it printed, and its time.
StoredStep = tuple[dict[str, bytes], bytes, bytes, float]
_GZIP = 31  # this framing carries a CRC-32 and the length
_MARSHAL_VERSION = 4


class Store:
    def __init__(self, folder: str, read_only: bool) -> None:
        self._folder = folder
        self._read_only = read_only

    def _path(self, key: str) -> str:
        return os.path.join(self._folder, key[:2], key[2:])

    def get(self, key: str) -> StoredStep | None:
        """A damaged entry is a miss, and is then written again."""
        try:
            with open(self._path(key), "rb") as file:
                content = zlib.decompress(file.read(), _GZIP)
        except (OSError, zlib.error):
            return None
        if not content.startswith(key.encode()):
            return None
        if not self._read_only:
            with suppress(OSError):
                os.utime(self._path(key))  # pruning goes by last use
        result: StoredStep = marshal.loads(content[len(key) :])
        return result

    def put(self, key: str, result: StoredStep) -> None:
        """A cache that is full or read-only costs time, never the compile."""
        if self._read_only:
            return
        path = self._path(key)
        scratch = f"{path}.{os.urandom(6).hex()}.partial"
        content = key.encode() + marshal.dumps(result, _MARSHAL_VERSION)
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(scratch, "wb") as file:
                file.write(zlib.compress(content, 1, _GZIP))
            os.replace(scratch, path)
        except OSError:
            with suppress(OSError):
                os.unlink(scratch)
