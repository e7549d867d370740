"""A conda channel on disk, which is valid at every moment.

We write repodata.json ourselves. An indexer takes each `timestamp` from the package, but ours
hold a fixed one, and the order of builds must appear in the same atomic write as the build.
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from depbuild import console
from depbuild.errors import InputError
from depbuild.files import locked, read_state, replacing, sha256_of, write_whole

Records = dict[str, dict[str, Any]]  # by file name
_SECTIONS = {".tar.bz2": "packages", ".conda": "packages.conda"}
_SOLVER_RESOLUTION_MS = 1000  # libsolv compares whole seconds


@dataclass(frozen=True)
class Channel:
    root: Path
    platform: str

    @property
    def folder(self) -> Path:
        return self.root / self.platform

    def records(self) -> Records:
        repodata = read_state(self.folder / "repodata.json")
        return {
            name: row for key in _SECTIONS.values() for name, row in repodata.get(key, {}).items()
        }

    def is_indexed(self) -> bool:
        return all(
            read_state(self.root / sub / "repodata.json") for sub in (self.platform, "noarch")
        )

    def publish(self, packages: Sequence[Path]) -> bool:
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
                name = records[packages[0].name]["name"]
                others = [row["timestamp"] for row in records.values() if row["name"] == name]
                now = max(time.time_ns() // 10**6, max(others) + _SOLVER_RESOLUTION_MS)
                for package in packages:
                    records[package.name]["timestamp"] = now
                    # The order can then be recovered if repodata.json is lost.
                    os.utime(self.folder / package.name, ns=(now * 10**6, now * 10**6))
        return changed

    def prune(self, keep: int) -> list[Path]:
        """Keep the `keep` builds of each package that were current last; return what went."""
        if not self.folder.is_dir():
            return []
        with self._changing() as records:
            kept: dict[str, list[tuple[str, str]]] = {}
            old = []
            for name, row in sorted(records.items(), key=lambda item: -item[1]["timestamp"]):
                builds = kept.setdefault(row["name"], [])
                if (row["version"], row["build"]) not in builds:
                    if len(builds) < keep:
                        builds.append((row["version"], row["build"]))
                    else:
                        old.append(name)
            for name in old:
                del records[name]
            self._write(records)  # first, so that the index never names a missing file
            for name in old:
                (self.folder / name).unlink()
        return [self.folder / name for name in sorted(old)]

    @contextmanager
    def _changing(self) -> Iterator[Records]:
        """The records of the files that are really there, to be changed and then written."""
        with locked(self.root / ".lock", f"the channel {self.root}"):
            self.folder.mkdir(exist_ok=True)
            for leftover in self.folder.glob(".*.partial"):
                leftover.unlink()
            known, records = self.records(), {}
            for path in sorted(self.folder.iterdir()):
                if path.name.endswith(tuple(_SECTIONS)):
                    try:
                        same_size = known.get(path.name, {}).get("size") == path.stat().st_size
                        records[path.name] = known[path.name] if same_size else _record_of(path)
                    except (InputError, OSError):
                        console.warn(f"{path} is damaged, and is left out of the index")
            yield records
            if records != known or not self.is_indexed():
                self._write(records)

    def _write(self, records: Records) -> None:
        if not read_state(self.root / "noarch/repodata.json"):
            write_whole(self.root / "noarch/repodata.json", _repodata("noarch", {}))
        write_whole(self.folder / "repodata.json", _repodata(self.platform, records))


def is_current(name: str, records: Records) -> bool:
    """Whether a file is listed, and was made current after every other build of its package."""
    own = records.get(name)
    return own is not None and all(
        row["timestamp"] < own["timestamp"]
        for row in records.values()
        if row["name"] == own["name"]
        and (row["version"], row["build"]) != (own["version"], own["build"])
    )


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


def _repodata(subdir: str, records: Records) -> str:
    sections = {
        key: {name: row for name, row in records.items() if name.endswith(ending)}
        for ending, key in _SECTIONS.items()
    }
    repodata = {"info": {"subdir": subdir}, **sections, "removed": [], "repodata_version": 1}
    return json.dumps(repodata, indent=1, sort_keys=True) + "\n"
