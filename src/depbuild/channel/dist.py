"""dist/: the channel in which builds become current. It is ours alone, so it repairs itself."""

import bz2
import hashlib
import os
import time
import zipfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import lru_cache
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.base.files import sha256_of
from depbuild.channel.channel import Channel
from depbuild.channel.index import INDEX, Index, Record, Records, recipe_of
from depbuild.channel.storage import FolderStorage
from depbuild.conda.siblings import file_names

_NEEDED = {"name": str, "version": str, "build": str, "sha256": str, "size": int, "timestamp": int}


class Dist(Channel):
    def __init__(self, folder: Path) -> None:
        """`folder` is one platform's, such as dist/linux-64."""
        super().__init__(FolderStorage(folder.parent), folder.name)
        self.folder = folder

    def name_for(self, package: Path) -> str:
        """In the index, and below `folder`."""
        return package.name

    def serves(self, name: str) -> bool:
        """Whether all is there that a client needs, beside the index and this file."""
        return self._has_noarch()

    def holds(self, name: str, index: Index) -> bool:
        """Whether a file is there, with the bytes that the index promises."""
        row = index.records.get(name)
        return row is not None and self.storage.sha256_of(self.path(name)) == row["sha256"]

    def add(self, packages: Sequence[Path]) -> bool:
        """Make the files of one build the current ones, and say whether the channel changed."""
        with self.storage.locked():
            index = self._of_whole_builds(self._readable())
            files = {self.name_for(package): package for package in packages}
            # A file that is there and whole stays, even if another zstd packed it otherwise.
            new = {n: self._record_of(p) for n, p in files.items() if not self.holds(n, index)}
            own = {name: new.get(name) or index.records[name] for name in files}
            recipe = recipe_of(own[min(own)])
            if changed := bool(new or own.keys() - filter(index.shows, index.current(recipe))):
                for name in new:
                    self.storage.put(self.path(name), files[name], replace=True)
                times = [row["timestamp"] for row in index.recipes.get(recipe, {}).values()]
                now = max(time.time_ns() // 10**6, max(times, default=0) + index.tick_ms)
                for name in own:
                    own[name] = own[name] | {"timestamp": now}
                    # The order can then be recovered if the index is lost.
                    os.utime(self.folder / name, ns=(now * 10**6, now * 10**6))
            self._list_only(index.records | own)
        return changed

    def prune(self, keep: int, *, dry_run: bool = False) -> list[Path]:
        """Keep the `keep` builds of each recipe that were current last; return what went."""
        with nullcontext() if dry_run else self.storage.locked():
            index = self._of_whole_builds(every := self._readable())
            builds = [build for recipe in index.recipes for build in index.history(recipe)[keep:]]
            old = {name for build in builds for name in build}
            old |= {n for n in every.keys() - index.records if recipe_of(every[n]) in index.recipes}
            if not dry_run:
                self._list_only({name: index.records[name] for name in index.records.keys() - old})
                for name in old:
                    self._remove(name)
        return [self.folder / name for name in sorted(old)]

    def _parsed(self, text: bytes | None) -> Index:
        return _sound(self.kind.parse, text) or self.kind.empty(self.platform)

    def _has_noarch(self) -> bool:
        return _sound(Index.parse, self.storage.read(f"noarch/{INDEX}")) is not None

    def _files(self) -> list[Path]:
        return [path for ending in self.kind.sections for path in self.folder.glob(f"*{ending}")]

    def _remove(self, name: str) -> None:
        self.storage.remove(self.path(name))

    def _readable(self) -> Records:
        """The files that are really there."""
        known, records = self.index().records, {}
        for path in sorted(self._files()):
            name = str(path.relative_to(self.folder))
            row = known.get(name) or self._record_if_whole(path)
            if row and row["size"] == self.storage.size_of(self.path(name)):
                records[name] = row
            else:
                console.warn(f"{path} is damaged, and is left out of the index")
        return records

    def _of_whole_builds(self, records: Records) -> Index:
        """A kill may have left a part of a build. It comes back whole with the next build."""
        whole = {n: r for n, r in records.items() if {*file_names(n, r).values()} <= records.keys()}
        return self.kind.empty(self.platform).with_records(whole)

    def _list_only(self, records: Records) -> None:
        if not self._has_noarch():
            self.storage.remove(f"noarch/{INDEX}")  # the update makes it again
        self.update(lambda _: Index.empty(self.platform).with_records(records))

    def _record_if_whole(self, package: Path) -> Record | None:
        """With no hash to go by, the archive's own checksums tell. Its info/ alone would not."""
        from depbuild.base.damage import refusing_damage

        with (
            suppress(InputError, FileNotFoundError, IsADirectoryError),
            refusing_damage(str(package), ""),
        ):
            if self.folder / self.name_for(package) != package:
                return None
            if package.suffix == ".bz2":
                with bz2.open(package) as stream:
                    while stream.read(2**20):
                        pass
            else:
                with zipfile.ZipFile(package) as archive:
                    if archive.testzip():
                        return None
            return self._record_of(package)
        return None

    def _record_of(self, package: Path) -> Record:
        from depbuild.conda.info import read_json

        (index,) = read_json(package, "index.json")
        if not {"name", "version", "build"} <= index.keys():
            raise InputError(f"{package}: has no info/index.json")
        with package.open("rb") as file:
            md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        status = package.stat()
        measured = {"sha256": sha256_of(package), "md5": md5, "size": status.st_size}
        return {**index, **measured, "timestamp": status.st_mtime_ns // 10**6}


@lru_cache(maxsize=8)  # each recipe of a build looks at the same indexes
def _sound(parse: Callable[[bytes], Index | None], text: bytes | None) -> Index | None:
    index = parse(text or b"")
    rows = index.records.values() if index else ()
    return index if all(type(r.get(key)) is _NEEDED[key] for r in rows for key in _NEEDED) else None
