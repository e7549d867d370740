"""What a folder holds, by content."""

import os
import shutil
import stat
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from depbuild.base.files import read_state, sha256_of, write_state

# Relative path -> "file:<sha256>", "program:<sha256>", "link:<target>" or EMPTY_FOLDER.
Tree = dict[str, str]
EMPTY_FOLDER = "folder:"

_CLOCK_TICK_NS = 20_000_000
_SECOND_NS = 1_000_000_000


def entry_for(data: bytes, executable: bool) -> str:
    return f"{'program' if executable else 'file'}:{sha256(data).hexdigest()}"


def place(target: Path, entry: str, content: bytes | Path) -> None:
    """Make one entry of a tree where nothing is yet. Only a file has content, or a file to copy."""
    kind, _, link = entry.partition(":")
    if not os.path.isdir(target.parent):
        target.parent.mkdir(parents=True)
    if entry == EMPTY_FOLDER:
        target.mkdir()
    elif kind == "link":
        target.symlink_to(link)
    else:
        if isinstance(content, Path):  # it may be larger than the memory
            shutil.copyfile(content, target)
        else:
            target.write_bytes(content)
        target.chmod(0o755 if kind == "program" else 0o644)


def is_file(entry: str) -> bool:
    return entry.startswith(("file:", "program:"))


def differences(one: Tree, other: Tree) -> list[str]:
    return sorted({path for path, _ in one.items() ^ other.items()})


def stamp_of(status: os.stat_result) -> str:
    inode = f"{status.st_dev}:{status.st_ino}"  # two disk images may agree on all the rest
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {inode}"


def seconds_until_settled(status: os.stat_result) -> float:
    """A second change within one tick of the file system's clock would keep the stamp."""
    tick = _CLOCK_TICK_NS + (0 if status.st_ctime_ns % _SECOND_NS else _SECOND_NS)
    return min(tick, max(0, status.st_ctime_ns + tick - time.time_ns())) / _SECOND_NS


class Hashes:
    """File hashes, remembered under each file's size, times and inode; with a `memo`, for later."""

    def __init__(self, memo: Path | None = None) -> None:
        self._memo = memo
        self._known = read_state(memo) if memo else {}
        self._seen: dict[str, str] = {}

    def __enter__(self) -> "Hashes":
        return self

    def __exit__(self, *_: object) -> None:
        if self._memo and self._seen != self._known:
            with suppress(OSError):  # only speed is lost, as in a read-only cache
                write_state(self._memo, self._seen)

    def of(self, path: str | Path, status: os.stat_result | None = None) -> str:
        status = status or os.stat(path)
        stamp = stamp_of(status)
        digest = self._seen.get(stamp) or self._known.get(stamp)
        if not isinstance(digest, str):
            if seconds := seconds_until_settled(status):
                time.sleep(seconds)
            digest = sha256_of(path)
        self._seen[stamp] = digest
        return digest


def scan(
    folder: Path, memo: Path, *, skip: Collection[str] = (), follow_outside: bool = False
) -> Tree:
    """Hash a folder; a missing one is empty.

    `skip` holds names to leave out anywhere, and absolute paths. With `follow_outside`, a link
    that would not survive a copy of the folder counts as what it points to.
    """
    root = os.path.realpath(folder)

    def leaves(link: str, above: tuple[str, ...]) -> bool:
        target = os.path.realpath(link)
        escapes = os.path.isabs(os.readlink(link)) or not Path(target).is_relative_to(root)
        loops = any(Path(os.path.realpath(one)).is_relative_to(target) for one in above)
        return escapes and os.path.exists(link) and not loops

    def walk(place: str, prefix: str, *above: str) -> Iterator[tuple[str, str]]:
        with os.scandir(place) as listing:
            items = [item for item in listing if item.name not in skip and item.path not in skip]
        if prefix and not items:
            yield prefix[:-1], EMPTY_FOLDER
        for item in items:
            name = prefix + item.name
            if item.is_symlink() and not (follow_outside and leaves(item.path, (place, *above))):
                yield name, f"link:{os.readlink(item.path)}"
            elif item.is_dir():
                yield from walk(item.path, name + "/", place, *above)
            elif stat.S_ISREG((status := item.stat()).st_mode):
                kind = "program" if status.st_mode & stat.S_IXUSR else "file"
                yield name, f"{kind}:{hashes.of(item.path, status)}"

    if not os.path.isdir(root):
        return {}
    with Hashes(memo) as hashes:
        return dict(walk(root, ""))
