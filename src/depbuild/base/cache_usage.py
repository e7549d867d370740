"""What the cache holds, and removing what has not been used for long."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from depbuild.base.files import locked, read_state, remove, use_lock_of

SANDBOXES = "sites"  # as `depbuild cache --json` names them
PARTS = ("downloads", "git", "toolchains", "repodata", SANDBOXES)
UNPACKED = "unpacked"  # in toolchains/: the packages that their files are links to


@dataclass(frozen=True)
class Entry:
    """A download, git mirror, toolchain or sandbox. Its lock files stay, for those who wait."""

    part: str
    paths: tuple[Path, ...]
    lock: Path | None = None  # held while it is written
    use_lock: Path | None = None  # shared by all who use it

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


def remove_unused(cache: Path, since: float) -> tuple[dict[str, int], list[Entry]]:
    """Remove the entries last used before `since`.

    Returns the bytes freed in each part, and the entries that stay because they are in use.
    """
    freed, kept = dict.fromkeys(PARTS, 0), []
    toolchains = size_of(cache / "toolchains")
    for entry in _entries(cache):
        if entry.is_unused_since(since):
            try:
                freed[entry.part] += _remove_if_unused(entry, since)
            except BlockingIOError:
                kept.append(entry)
    _remove_unlinked(cache / "toolchains")
    freed["toolchains"] = max(0, toolchains - size_of(cache / "toolchains"))  # they share files
    return freed, kept


def _remove_unlinked(toolchains: Path) -> None:
    store = toolchains / UNPACKED
    if store.with_suffix(".lock").is_file():
        with locked(store.with_suffix(".lock"), "the unpacked packages"):
            markers = map(read_state, toolchains.glob("*/installed.json"))
            linked = {stem for marker in markers for stem in marker.get("linked", ())}
            for folder in _folders(store, ".*"):
                if folder.name not in linked:
                    remove(folder)


def _remove_if_unused(entry: Entry, since: float) -> int:
    freed = 0
    with ExitStack() as held:
        if entry.use_lock:
            file = held.enter_context(entry.use_lock.open("a"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if entry.lock:
            held.enter_context(locked(entry.lock, str(entry.paths[0])))
        if entry.is_unused_since(since):  # whoever held a lock may have used it
            for path in entry.paths:
                freed += size_of(path)
                remove(path)
    return freed


def _entries(cache: Path) -> Iterator[Entry]:
    """Only what bears our names and marks, since DEPBUILD_CACHE may be any folder."""
    for folder in _folders(cache / "downloads", "[0-9a-f]{64}"):
        lock = folder / ".lock"
        if files := tuple(path for path in folder.iterdir() if path != lock and path.is_file()):
            yield Entry("downloads", files, lock, use_lock_of(folder))
    for part, pattern in (("git", ".*-[0-9a-f]{16}"), ("toolchains", "[0-9a-f]{16}")):
        for folder in _folders(cache / part, pattern):
            if (lock := folder.with_name(f"{folder.name}.lock")).is_file():
                yield Entry(part, (folder,), lock, use_lock_of(folder))
    for folder in _folders(cache / SANDBOXES, "[0-9a-f]{16}"):
        yield Entry(SANDBOXES, (folder,), use_lock=use_lock_of(folder))


def _folders(parent: Path, pattern: str) -> list[Path]:
    named = (path for path in sorted(parent.glob("*")) if re.fullmatch(pattern, path.name))
    return [path for path in named if path.is_dir() and not path.is_symlink()]
