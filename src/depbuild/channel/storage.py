"""Where a channel's files lie, and the storage backend for a folder."""

import os
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import IO, Protocol

from depbuild.base.files import locked, replacing, sha256_of

Change = Callable[[bytes | None], bytes | None]  # from a file's content to its new one, if any


class ChannelStorage(Protocol):
    """Names are relative to the channel's top, and a missing file gives None.

    Every write is made under `locked`, and appears whole or not at all. Nobody else writes a file
    during its `update`. Unless it may `replace`, `put` gives False for a name that is taken.
    """

    def read(self, name: str) -> bytes | None: ...
    def size_of(self, name: str) -> int | None: ...
    def sha256_of(self, name: str) -> str | None: ...
    def locked(self) -> AbstractContextManager[None]: ...
    def put(self, name: str, file: Path, *, replace: bool) -> bool: ...
    def update(self, name: str, change: Change) -> None: ...
    def remove(self, name: str) -> None: ...


@dataclass(frozen=True)
class FolderStorage:
    root: Path

    def read(self, name: str) -> bytes | None:
        return path.read_bytes() if (path := self.root / name).is_file() else None

    def size_of(self, name: str) -> int | None:
        return path.stat().st_size if (path := self.root / name).is_file() else None

    def sha256_of(self, name: str) -> str | None:
        return sha256_of(path) if (path := self.root / name).is_file() else None

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.root / ".lock", f"the channel {self.root}")

    def put(self, name: str, file: Path, *, replace: bool) -> bool:
        if (self.root / name).exists() and not replace:
            return False
        with file.open("rb") as source:
            _write(self.root / name, source)
        return True

    def update(self, name: str, change: Change) -> None:
        if (content := change(self.read(name))) is not None:
            _write(self.root / name, BytesIO(content))

    def remove(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)


def _write(path: Path, source: IO[bytes]) -> None:
    for leftover in path.parent.glob(".*.partial"):  # of a writer that was killed
        leftover.unlink()
    with replacing(path) as scratch, scratch.open("wb") as target:
        shutil.copyfileobj(source, target)
        target.flush()
        os.fsync(target.fileno())
