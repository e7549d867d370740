"""The storage backend for a channel in an S3 bucket."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from random import uniform
from typing import Any

from s3fs import S3FileSystem

from depbuild.base.errors import BuildError
from depbuild.channel.storage import Change

_LOST_A_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_MOST_TRIES = 30
_CONTENT_TYPES = {".json": "application/json", ".html": "text/html", "/": "text/html"}


class BucketStorage:
    def __init__(self, root: str) -> None:
        self._files = S3FileSystem(use_listings_cache=False)
        self._root = root.rstrip("/")
        self._obeys_conditions = False

    def read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return bytes(self._files.cat_file(f"{self._root}/{name}"))
        return None

    def size_of(self, name: str) -> int | None:
        with suppress(FileNotFoundError):
            return int(self._files.size(f"{self._root}/{name}"))
        return None

    def sha256_of(self, name: str) -> str | None:
        with suppress(FileNotFoundError), self._files.open(f"{self._root}/{name}") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
        return None

    def as_file(self, name: str, scratch: Path) -> Path | None:
        with suppress(FileNotFoundError):
            self._files.get_file(f"{self._root}/{name}", str(scratch))
            return scratch
        return None

    def locked(self) -> nullcontext[None]:
        """Each write has a condition instead, so nobody waits for a writer that was killed."""
        return nullcontext()

    def put(self, name: str, file: Path, *, replace: bool) -> bool:
        self._check_conditions()
        how = {"mode": "overwrite", "CacheControl": "no-cache"} if replace else {"mode": "create"}
        for _ in _tries(name):  # a write that loses to another does not prove that that succeeded
            if _won(lambda: self._files.put_file(str(file), f"{self._root}/{name}", **how)):
                return True
            if not replace and self.size_of(name) is not None:
                break
        return False

    def update(self, name: str, change: Change) -> None:
        for _ in _tries(name):
            condition = {"IfNoneMatch": "*"}
            with suppress(FileNotFoundError):  # the tag first: newer content only fails the write
                condition = {"IfMatch": self._call("head_object", name)["ETag"]}
            if (content := change(self.read(name))) is None:
                return
            self._check_conditions()
            if self._write(name, content, condition):
                return

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._files.rm_file(f"{self._root}/{name}")

    def _write(self, name: str, content: bytes, condition: dict[str, str]) -> bool:
        kinds = (kind for ending, kind in _CONTENT_TYPES.items() if name.endswith(ending))
        kind = next(kinds, "application/octet-stream")
        headers = {"ContentType": kind, "CacheControl": "no-cache", **condition}
        return _won(lambda: self._call("put_object", name, Body=content, **headers))

    def _call(self, method: str, name: str, **request: object) -> Any:
        """s3fs's own methods take a name that ends in a slash for a folder."""
        bucket, _, key = f"{self._root}/{name}".partition("/")
        return self._files.call_s3(method, Bucket=bucket, Key=key, **request)

    def _check_conditions(self) -> None:
        """A server that passed over them would lose packages in silence."""
        if not self._obeys_conditions:
            probe = ".depbuild-probe"
            self._write(probe, b"{}", {})
            wrong = ({"IfNoneMatch": "*"}, {"IfMatch": f'"{"0" * 32}"'})
            if any(self._write(probe, b"{}", condition) for condition in wrong):
                raise BuildError(
                    "this S3 server does not obey conditional writes",
                    "Use one that does, or publish to a folder and copy that.",
                )
            self._obeys_conditions = True


def _tries(name: str) -> Iterator[None]:
    for attempt in range(_MOST_TRIES):
        yield
        time.sleep(uniform(0, 0.1 * (attempt + 1)))
    raise BuildError(f"other publishers keep writing {name}", "Publish again.")


def _won(write: Callable[[], object]) -> bool:
    try:
        write()
    except OSError as error:
        code = (getattr(error.__cause__, "response", None) or {}).get("Error", {}).get("Code")
        if isinstance(error, FileExistsError) or code in _LOST_A_RACE:
            return False
        raise
    return True
