"""What a compile depended on: the files that it read, and those that it looked for.

The headers that were read are not enough. A new file may now be found first, or be one that only
`__has_include` asked for. So a compile also notes each name that it looked for, each folder that
it could have looked in, and which of those files existed. Its object counts only while that
answer is the same.
"""

import os
import time
from collections.abc import Callable, Mapping
from hashlib import sha256
from itertools import chain
from typing import Any, TypeVar

from depbuild.launcher.spawn import content_of

# What compilers, linkers and Ninja write while a build runs. Nothing includes these.
_BY_PRODUCTS = (".o", ".d", ".a", ".so", ".dwo", ".gcno", ".rsp", ".steps")
SITE_PARTS = ("src", "build", "installed")
_CLOCK_TICK_NS = 20_000_000
_SECOND_NS = 1_000_000_000
_Known = TypeVar("_Known")


class Disk:
    """The files as compiles in one folder see them. A build asks about the same few hundred
    for every object, so it keeps what it learnt of each until that changes.
    """

    def __init__(self, site: str, cwd: str) -> None:
        self.site, self.cwd = site, cwd
        self.locked = os.path.relpath(f"{site}/toolchain", cwd) + "/"  # these never change
        self._known: dict[object, dict[str, tuple[object, Any]]] = {
            learn: {} for learn in (_digest, _listing, _is_file)
        }
        # Most of a witness is about the toolchain, and most compiles ask it the same.
        self._locked_digests: dict[str, bytes | None] = {}
        self._locked_entries: dict[tuple[str, ...], set[str]] = {}
        self._locked_finds: dict[tuple[object, ...], list[str]] = {}

    def digests(self, paths: list[str]) -> list[bytes | None]:
        return [self._locked_digests.get(path) or self._digest_of(path) for path in paths]

    def found_in(self, folders: list[str], by_first_part: dict[str, list[str]]) -> list[str]:
        """The paths of those of the names that are files in these folders."""
        locked = tuple(folder for folder in folders if folder.startswith(self.locked))
        if (entries := self._locked_entries.get(locked)) is None:
            listings = filter(None, (self._ask(_listing, folder) for folder in locked))
            entries = self._locked_entries[locked] = {name for one in listings for name in one[0]}
        asked = {first: names for first, names in by_first_part.items() if first in entries}
        key = locked, *chain.from_iterable(asked.values())
        if key not in self._locked_finds:
            self._locked_finds[key] = [p for one in locked for p in self._present(one, asked)]
        others = (folder for folder in folders if folder not in locked)
        return self._locked_finds[key] + [
            path for folder in others for path in self._present(folder, by_first_part)
        ]

    def _digest_of(self, path: str) -> bytes | None:
        digest = self._ask(_digest, path)
        if path.startswith(self.locked):
            self._locked_digests[path] = digest
        return digest

    def _present(self, folder: str, by_first_part: dict[str, list[str]]) -> list[str]:
        if not (listing := self._ask(_listing, folder)):
            return []
        entries, plain_files, precompiled = listing
        start = folder if folder.endswith("/") else f"{folder}/"
        found = [start + name for name in precompiled]  # GCC would read one in a header's place
        for first in by_first_part.keys() & entries:
            for name in by_first_part[first]:
                path = name if name.startswith("/") else start + name
                if name in plain_files or self._ask(_is_file, path):
                    found.append(path)
        return found

    def _ask(self, learn: Callable[[str], _Known], path: str) -> _Known | None:
        known: tuple[object, _Known | None] | None = self._known[learn].get(path)
        if known and known[0] is None:
            return known[1]
        stamp, is_settled = None, True
        whole = path if path.startswith("/") else f"{self.cwd}/{path}"
        try:
            if not path.startswith(self.locked):
                status = os.stat(whole)
                stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
                if known and known[0] == stamp:
                    return known[1]
                # A second write within one tick of the file system's clock would keep the stamp.
                tick = _CLOCK_TICK_NS + (0 if status.st_ctime_ns % _SECOND_NS else _SECOND_NS)
                is_settled = time.time_ns() > status.st_ctime_ns + tick
            answer = learn(whole)
        except OSError:
            return None
        if is_settled:
            self._known[learn][path] = stamp, answer
        return answer


def _digest(path: str) -> bytes:
    return sha256(content_of(path)).digest()


def _listing(folder: str) -> tuple[set[str], set[str], list[str]]:
    entries = list(os.scandir(folder))
    names = {entry.name for entry in entries}
    plain_files = {entry.name for entry in entries if entry.is_file(follow_symlinks=False)}
    return names | {"..", ".", ""}, plain_files, [name for name in names if name.endswith(".gch")]


def _is_file(path: str) -> bool:
    return os.path.exists(path) and not os.path.isdir(path)


class Witness:
    def __init__(
        self,
        read: list[str],
        folders: list[str],
        names: dict[str, list[str]] | None,
        variables: list[str],
        answer: str = "",
    ) -> None:
        self.read = read
        self.folders = folders
        self.names = names  # by their first part. None: a name was computed, so any file may matter
        self.variables = variables  # of the environment, if they reached the object
        self.answer = answer

    def answer_now(self, disk: Disk, env: Mapping[str, str]) -> str:
        found = self.files_found(disk)
        if self.names is None:
            paths = [os.path.join(disk.cwd, path) for path in found]
            found += [os.readlink(path) for path in paths if os.path.islink(path)]
        values = (f"{name}={env.get(name, '')}" for name in self.variables)
        said = os.fsencode("\0".join([*self.read, "", *found, "", *values]))
        return sha256(b"".join([said, *(d or b"?" for d in disk.digests(self.read))])).hexdigest()

    def files_found(self, disk: Disk) -> list[str]:
        if self.names is None:
            up = os.path.relpath(disk.site, disk.cwd)
            return sorted(f"{up}/{name}" for name in files_of(disk.site))
        return sorted(disk.found_in(self.folders, self.names))


def files_of(site: str) -> list[str]:
    """The files and links of a site that a compile could read, the toolchain aside."""
    found = []
    waiting = [part for part in SITE_PARTS if os.path.isdir(f"{site}/{part}")]
    while waiting:
        folder = waiting.pop()
        try:
            entries = list(os.scandir(f"{site}/{folder}"))
        except OSError:  # the build is at work
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                waiting += [] if entry.name.endswith(".steps") else [f"{folder}/{entry.name}"]
            elif not entry.name.endswith(_BY_PRODUCTS) and not entry.name.startswith(".ninja_"):
                found.append(f"{folder}/{entry.name}")
    return found
