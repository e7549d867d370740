"""A conda channel on disk, which is valid at every moment.

We write repodata.json ourselves. An indexer takes each `timestamp` from the package, but ours
hold a fixed one, and the order of builds must appear in the same atomic write as the build.
"""

import bz2
import hashlib
import json
import os
import shutil
import time
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.base.files import locked, replacing, sha256_of, write_whole

Records = dict[str, dict[str, Any]]  # by file name
RECIPE_KEY = "depbuild_recipe"  # in the record of a package that is not named after its recipe
SECTIONS = {".tar.bz2": "packages", ".conda": "packages.conda"}
_SOLVER_RESOLUTION_MS = 1000  # libsolv compares whole seconds
_NEEDED = {"name": str, "version": str, "build": str, "sha256": str, "size": int, "timestamp": int}


@dataclass(frozen=True)
class Channel:
    root: Path
    platform: str

    @property
    def folder(self) -> Path:
        return self.root / self.platform

    def records(self) -> Records:
        """For reading only."""
        return _read(self.folder) or {}

    def is_indexed(self) -> bool:
        return all(_read(self.root / sub) is not None for sub in (self.platform, "noarch"))

    def holds(self, name: str) -> bool:
        """Whether a file is there, with the bytes that the index promises."""
        path, row = self.folder / name, self.records().get(name)
        return row is not None and path.is_file() and sha256_of(path) == row["sha256"]

    def add(self, packages: Sequence[Path]) -> bool:
        """Make the files of one build the current ones, and say whether the channel changed."""
        with self._changing() as records:
            changed = not all(is_current(package.name, records) for package in packages)
            for package in packages:
                target = self.folder / package.name
                # A file that is there and whole stays, even if another zstd packed it otherwise.
                sound = (records.get(package.name, {}).get("sha256"), sha256_of(package))
                if not target.is_file() or sha256_of(target) not in sound:
                    with replacing(target) as scratch:
                        shutil.copyfile(package, scratch)
                        with scratch.open("rb") as file:
                            os.fsync(file.fileno())
                    records.pop(package.name, None)
                    changed = True
                if records.get(package.name, {}).get("sha256") != sha256_of(target):
                    records[package.name] = _record_of(target)
            if changed:
                recipe = recipe_of(records[packages[0].name])
                others = [row["timestamp"] for row in records.values() if recipe_of(row) == recipe]
                now = max(time.time_ns() // 10**6, max(others) + _SOLVER_RESOLUTION_MS)
                for package in packages:
                    records[package.name]["timestamp"] = now
                    # The order can then be recovered if repodata.json is lost.
                    os.utime(self.folder / package.name, ns=(now * 10**6, now * 10**6))
        return changed

    def prune(self, keep: int, *, dry_run: bool = False) -> list[Path]:
        """Keep the `keep` builds of each recipe that were current last; return what went."""
        if not self.folder.is_dir():
            return []
        if dry_run:
            return [self.folder / name for name in _beyond(keep, self._present(self.records()))]
        with self._changing() as records:
            old = _beyond(keep, records)
            for name in old:
                del records[name]
            if old:
                self._write(records)  # first, so that the index never names a missing file
            for name in old:
                (self.folder / name).unlink()
        return [self.folder / name for name in old]

    @contextmanager
    def _changing(self) -> Iterator[Records]:
        """The records of the files that are really there, to be changed and then written."""
        with locked(self.root / ".lock", f"the channel {self.root}"):
            self.folder.mkdir(exist_ok=True)
            for leftover in self.folder.glob(".*.partial"):
                leftover.unlink()
            known = self.records()
            records = self._present(known)
            yield records
            if records != known or not self.is_indexed():
                self._write(records)

    def _present(self, known: Records) -> Records:
        records = {}
        for path in sorted(self.folder.iterdir()):
            if path.name.endswith(tuple(SECTIONS)):
                row = known.get(path.name) or _record_if_whole(path)
                if row and path.is_file() and row["size"] == path.stat().st_size:
                    records[path.name] = dict(row)
                else:
                    console.warn(f"{path} is damaged, and is left out of the index")
        return records

    def _write(self, records: Records) -> None:
        if _read(self.root / "noarch") is None:
            write_whole(self.root / "noarch/repodata.json", repodata_text("noarch", {}))
        write_whole(self.folder / "repodata.json", repodata_text(self.platform, records))


def recipe_of(row: dict[str, Any]) -> str:
    return str(row.get(RECIPE_KEY, row["name"]))


def is_current(name: str, records: Records) -> bool:
    """Whether a file is listed, and was made current after every other build of its recipe."""
    own = records.get(name)
    return own is not None and all(
        row["timestamp"] // _SOLVER_RESOLUTION_MS < own["timestamp"] // _SOLVER_RESOLUTION_MS
        for row in records.values()
        if recipe_of(row) == recipe_of(own)
        and (row["version"], row["build"]) != (own["version"], own["build"])
    )


def _beyond(keep: int, records: Records) -> list[str]:
    """The files of all but the newest `keep` builds of each recipe."""
    kept: dict[str, list[tuple[str, str]]] = {}
    old = []
    for name, row in sorted(records.items(), key=lambda item: -item[1]["timestamp"]):
        builds = kept.setdefault(recipe_of(row), [])
        if (row["version"], row["build"]) not in builds:
            if len(builds) < keep:
                builds.append((row["version"], row["build"]))
            else:
                old.append(name)
    return sorted(old)


def _read(folder: Path) -> Records | None:
    """The records in a folder's repodata.json; None if it is missing or damaged."""
    try:
        return _parsed((folder / "repodata.json").read_bytes())
    except OSError:
        return None


@lru_cache(maxsize=4)  # each recipe of a build looks at the same index
def _parsed(text: bytes) -> Records | None:
    try:
        repodata = json.loads(text)
        records = {name: row for key in SECTIONS.values() for name, row in repodata[key].items()}
        sound = all(type(row[key]) is _NEEDED[key] for row in records.values() for key in _NEEDED)
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
    return records if sound else None


def _record_if_whole(package: Path) -> dict[str, Any] | None:
    """With no hash to go by, the archive's own checksums tell. Its info/ alone would not."""
    try:
        if package.suffix == ".conda":
            with zipfile.ZipFile(package) as archive:
                if archive.testzip():
                    return None
        else:
            with bz2.open(package) as stream:
                while stream.read(2**20):
                    pass
        return _record_of(package)
    except (InputError, OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile):
        return None


def _record_of(package: Path) -> dict[str, Any]:
    from depbuild.conda.info import read_json

    (index,) = read_json(package, "index.json")
    if not {"name", "version", "build"} <= index.keys():
        raise InputError(f"{package}: has no info/index.json")
    with package.open("rb") as file:
        md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    status = package.stat()
    measured = {"sha256": sha256_of(package), "md5": md5, "size": status.st_size}
    return {**index, **measured, "timestamp": status.st_mtime_ns // 10**6}


def repodata_text(subdir: str, records: Records) -> str:
    sections = {
        key: {name: row for name, row in records.items() if name.endswith(ending)}
        for ending, key in SECTIONS.items()
    }
    repodata = {"info": {"subdir": subdir}, **sections, "removed": [], "repodata_version": 1}
    return json.dumps(repodata, indent=1, sort_keys=True) + "\n"
