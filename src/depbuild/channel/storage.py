"""Where a channel's files lie, and the storage backend for a folder."""

import os
import shutil
import stat
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import IO, Protocol

from depbuild.base.errors import BuildError
from depbuild.base.files import locked, remove, replacing, sha256_of
from depbuild.channel.index import INDEX, WHEEL_INDEX, WHEELS

Change = Callable[[bytes | None], bytes | None]  # from a file's content to its new one, if any


class ChannelStorage(Protocol):
    """Names are relative to the channel's top, and a missing file gives None.

    Every write is made under `locked`, and appears whole or not at all. Nobody else writes a file
    during its `update`. Unless it may `replace`, `put` gives False for a name that is taken.
    `as_file` copies to `scratch` only what is not on this machine.
    """

    def read(self, name: str) -> bytes | None: ...
    def size_of(self, name: str) -> int | None: ...
    def sha256_of(self, name: str) -> str | None: ...
    def as_file(self, name: str, scratch: Path) -> Path | None: ...
    def locked(self) -> AbstractContextManager[None]: ...
    def put(self, name: str, file: Path, *, replace: bool) -> bool: ...
    def update(self, name: str, change: Change) -> None: ...
    def remove(self, name: str) -> None: ...


@dataclass(frozen=True)
class FolderStorage:
    """Whoever could read the channel still can, whatever the writer's umask and group."""

    root: Path
    _swept: set[Path] = field(default_factory=set, compare=False)

    def read(self, name: str) -> bytes | None:
        return path.read_bytes() if (path := self.root / name).is_file() else None

    def size_of(self, name: str) -> int | None:
        return path.stat().st_size if (path := self.root / name).is_file() else None

    def sha256_of(self, name: str) -> str | None:
        return sha256_of(path) if (path := self.root / name).is_file() else None

    def as_file(self, name: str, scratch: Path) -> Path | None:
        return path if (path := self.root / name).is_file() else None

    def locked(self) -> AbstractContextManager[None]:
        lock = self.root / ".lock"
        with suppress(FileExistsError, FileNotFoundError):  # a new channel has no modes to keep
            lock.touch(exist_ok=False)
            _share(lock, self.root, 0o066)  # the next publisher opens it to write
        return locked(lock, f"the channel {self.root}")

    def put(self, name: str, file: Path, *, replace: bool) -> bool:
        if (self.root / name).exists() and not replace:
            return False
        with file.open("rb") as source:
            self._write(self.root / name, source)
        return True

    def update(self, name: str, change: Change) -> None:
        if (content := change(self.read(name))) is not None:
            self._write(self.root / name, BytesIO(content))

    def remove(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)

    def _write(self, path: Path, source: IO[bytes]) -> None:
        self._prepare(path.parent)
        indexes = (self.root / "noarch" / INDEX, self.root / WHEELS / WHEEL_INDEX)
        models = (path, path.with_name(INDEX), *indexes)
        with replacing(path) as scratch, scratch.open("wb") as target:
            if model := next(filter(Path.is_file, models), None):
                _own_like(scratch, model)
                shutil.copymode(model, scratch)
            else:
                _share(scratch, path.parent, 0o044)
            shutil.copyfileobj(source, target)
            target.flush()
            os.fsync(target.fileno())

    def _prepare(self, folder: Path) -> None:
        if folder != self.root and not folder.is_dir():
            self._prepare(folder.parent)
            with replacing(folder) as scratch:
                scratch.mkdir()
                _share(scratch, folder.parent, stat.S_ISGID | 0o075)
        if folder not in self._swept:  # once, since it lists the whole folder
            self._swept.add(folder)
            for leftover in folder.glob(".*.partial"):  # of a writer that was killed
                remove(leftover)


def _share(new: Path, folder: Path, bits: int) -> None:
    """Add to what the umask gave those of `bits` that the folder has."""
    _own_like(new, folder)
    if added := folder.stat().st_mode & bits & ~(mode := new.stat().st_mode):
        new.chmod(stat.S_IMODE(mode) | added)


def _own_like(new: Path, model: Path) -> None:
    ours, theirs = new.stat(), model.stat()
    if ours.st_uid != theirs.st_uid:
        with suppress(OSError):  # only root may
            os.chown(new, theirs.st_uid, -1)
    if ours.st_gid != theirs.st_gid:
        try:
            os.chown(new, -1, theirs.st_gid)
        except OSError:
            if theirs.st_mode & 0o044 == 0o040:
                remove(new)
                raise BuildError(
                    f"{model} is read through the group {theirs.st_gid}, which you are not in",
                    "Join that group, or set the setgid bit of the channel's folders.",
                ) from None
