"""Packages go first and the index last, so a reader never sees a name without its file."""

import hashlib
import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from depbuild.base import console
from depbuild.base.errors import BuildError, InputError
from depbuild.channel.destination import Destination
from depbuild.channel.local import SECTIONS, Channel, Records, is_current, recipe_of, repodata_text

_INDEX = "repodata.json"
_MOST_SENDS = 5
# Other indexers derive these from the index. Clients prefer them, and would miss our packages.
_DERIVED = (
    *(f"{_INDEX}.{ending}" for ending in ("zst", "bz2")),
    *("repodata.jlap", "repodata_shards.msgpack.zst", "current_repodata.json"),
)


@dataclass(frozen=True)
class Build:
    file: Path
    record: dict[str, Any]

    @property
    def platform(self) -> str:
        return self.file.parent.name

    @property
    def name(self) -> str:
        return f"{self.platform}/{self.file.name}"

    @property
    def fixed_name(self) -> str | None:
        is_tarball = self.file.name.endswith(".tar.bz2")
        return f"{self.record['name']}-{self.record['version']}-1.tar.bz2" if is_tarball else None


def current_builds(dist: Path) -> list[Build]:
    """Trials lie in a folder of their own, which is never looked at."""
    builds = []
    for folder in sorted(dist.glob("linux-*")):
        channel = Channel(dist, folder.name)
        records = channel.records()
        for name in sorted(filter(lambda name: is_current(name, records), records)):
            if not channel.holds(name):
                raise BuildError(f"{folder / name} is missing or damaged", "Build it again.")
            builds.append(Build(folder / name, records[name]))
    if not builds:
        raise InputError(f"{dist} has no package to publish", "Build one. A trial never goes.")
    return builds


def publish(
    builds: list[Build],
    to: Destination,
    *,
    fixed_names: bool,
    dry_run: bool,
) -> dict[str, str]:
    """For each file's name: "added", "made current", "replaced", "removed" or "there"."""
    by_platform: dict[str, list[Build]] = {}
    for build in builds:
        by_platform.setdefault(build.platform, []).append(build)
    copies = _fixed_names(builds) if fixed_names else {}
    # Every refusal comes before the first write.
    listed = {sub: _listed(to, sub) for sub in by_platform}
    missing = [one for one in builds if not _is_there(one, to, listed[one.platform])]
    done = {one.name: _change(one, one in missing, listed[one.platform]) for one in builds}
    derived = [f"{sub}/{name}" for sub in by_platform for name in _DERIVED]
    derived = [name for name in derived if to.size_of(name) is not None]
    done |= dict.fromkeys(derived, "removed")

    if not dry_run:
        for build in missing:
            console.say(f"sending {build.name}")
            _send(build, to)
        empty = repodata_text("noarch", {}).encode()
        to.update(f"noarch/{_INDEX}", lambda old: None if old else empty)
        for name in derived:
            to.remove(name)
        for sub, own in by_platform.items():
            to.update(f"{sub}/{_INDEX}", partial(_with, sub, own))
    for name, build in copies.items():
        if _would_lead(build, _listed(to, build.platform)):  # else a later build has that name
            before = _sha256_at(to, name)
            done[name] = {None: "added", build.record["sha256"]: "there"}.get(before, "replaced")
            if not (dry_run or done[name] == "there" or to.put(name, build.file, replace=True)):
                raise BuildError(f"another publisher is writing {name}", "Publish again.")
    return done


def _send(build: Build, to: Destination) -> None:
    """A write that loses to another's does not prove that the other succeeded."""
    for _ in range(_MOST_SENDS):
        if to.put(build.name, build.file, replace=False) or _is_there(build, to, {}):
            return
    raise BuildError(f"other publishers keep writing {build.name}", "Publish again.")


def _change(build: Build, is_missing: bool, listed: Records) -> str:
    if is_missing or build.file.name not in listed:
        return "added"
    moves = _would_lead(build, listed) and not _leads(listed[build.file.name], listed)
    return "made current" if moves else "there"


def _fixed_names(builds: list[Build]) -> dict[str, Build]:
    named: dict[str, Build] = {}
    for build in builds:
        if build.fixed_name and (other := named.setdefault(build.fixed_name, build)) is not build:
            raise InputError(
                f"--fixed-names: {other.name} and {build.name} would both be {build.fixed_name}",
                "Publish each to a URL of its own.",
            )
    if not named:
        raise InputError("--fixed-names: no package is a .tar.bz2", 'Add "tar.bz2" to formats.')
    return named


def _is_there(build: Build, to: Destination, listed: Records) -> bool:
    """Refuses a file of its name with other bytes."""
    size, row = to.size_of(build.name), listed.get(build.file.name, {})
    theirs = row.get("sha256")
    if size is not None and not (theirs and size == row.get("size")):
        theirs = _sha256_at(to, build.name)
    if theirs not in (None, build.record["sha256"]):
        raise BuildError(
            f"the channel has {build.name} already, with other bytes",
            "A published file is never replaced. Raise the recipe's build_number.",
        )
    return size is not None


def _sha256_at(to: Destination, name: str) -> str | None:
    if to.size_of(name) is None:
        return None
    digest = hashlib.sha256()
    with to.open(name) as file:
        while chunk := file.read(2**24):
            digest.update(chunk)
    return digest.hexdigest()


def _with(sub: str, builds: list[Build], old: bytes | None) -> bytes | None:
    """The index with these builds, and with all else as it is. None if that is no change."""
    index = _parsed(sub, old)
    records = _records(index)
    for build in builds:
        name = build.file.name
        section = next(key for ending, key in SECTIONS.items() if name.endswith(ending))
        index.setdefault(section, {})[name] = _row(build, records)
    if old and index == json.loads(old):
        return None
    return (json.dumps(index, indent=1, sort_keys=True) + "\n").encode()


def _row(build: Build, records: Records) -> dict[str, Any]:
    """Dated by when it last became current in a dist/. So the later build wins, in any order."""
    row = records.get(build.file.name, build.record)
    return row | {"timestamp": max(row["timestamp"], build.record["timestamp"])}


def _would_lead(build: Build, records: Records) -> bool:
    return _leads(_row(build, records), records)


def _leads(row: dict[str, Any], records: Records) -> bool:
    return all(
        other["timestamp"] <= row["timestamp"]
        for other in records.values()
        if (recipe_of(other), other.get("version")) == (recipe_of(row), row.get("version"))
        and other.get("build") != row.get("build")
    )


def _listed(to: Destination, sub: str) -> Records:
    return _records(_parsed(sub, to.read(f"{sub}/{_INDEX}")))


def _parsed(sub: str, text: bytes | None) -> dict[str, Any]:
    try:
        index: dict[str, Any] = json.loads(repodata_text(sub, {}) if text is None else text)
        if all(isinstance(row["name"], str) for row in _records(index).values()):
            return index
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise BuildError(
        f"the channel's {sub}/{_INDEX} is damaged, and a new one would lose what it lists",
        "Restore it, or index the channel again.",
    )


def _records(index: dict[str, Any]) -> Records:
    sections = (index.get(key, {}) for key in SECTIONS.values())
    return {name: {"timestamp": 0, **row} for rows in sections for name, row in rows.items()}
