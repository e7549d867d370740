"""What the cache holds, and removing what has not been used for long."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from depbuild.base.files import locked, remove

PARTS = ("downloads", "git", "toolchains", "repodata")


@dataclass(frozen=True)
class Entry:
    """A download, git mirror or toolchain. Its lock file always stays: others may wait on it."""

    part: str
    paths: tuple[Path, ...]
    lock: Path

    def is_unused_since(self, moment: float) -> bool:
        try:
            return all(path.lstat().st_mtime < moment for path in self.paths)
        except FileNotFoundError:  # another depbuild is at work on it
            return False


def size_of(path: Path) -> int:
    """The bytes of a file or below a folder. Links are not followed, and hard links count once."""
    below = (os.path.join(place, name) for place, _, names in os.walk(path) for name in names)
    sizes = {}
    for file in below if path.is_dir() else [str(path)]:
        with suppress(OSError):
            status = os.lstat(file)
            sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def remove_unused(cache: Path, since: float) -> dict[str, int]:
    """Remove the entries last used before `since`, and return the bytes freed in each part."""
    freed = dict.fromkeys(PARTS, 0)
    for entry in _entries(cache):
        if entry.is_unused_since(since):
            with locked(entry.lock, str(entry.paths[0])):
                if entry.is_unused_since(since):  # whoever held the lock may have used it
                    for path in entry.paths:
                        freed[entry.part] += size_of(path)
                        remove(path)
    return freed


def _entries(cache: Path) -> Iterator[Entry]:
    """Only what bears our names and marks, since DEPBUILD_CACHE may be any folder."""
    for folder in _folders(cache / "downloads", "[0-9a-f]{64}"):
        lock = folder / ".lock"
        if files := tuple(path for path in folder.iterdir() if path != lock and path.is_file()):
            yield Entry("downloads", files, lock)
    for part, pattern in (("git", ".*-[0-9a-f]{16}"), ("toolchains", "[0-9a-f]{16}")):
        for folder in _folders(cache / part, pattern):
            if (lock := folder.with_name(f"{folder.name}.lock")).is_file():
                yield Entry(part, (folder,), lock)


def _folders(parent: Path, pattern: str) -> list[Path]:
    named = (path for path in sorted(parent.glob("*")) if re.fullmatch(pattern, path.name))
    return [path for path in named if path.is_dir() and not path.is_symlink()]
