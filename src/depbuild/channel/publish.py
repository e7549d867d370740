"""Sending the current builds of dist/ to a channel that others install from, and withdrawing."""

import re
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from fnmatch import fnmatchcase
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import BuildError, InputError
from depbuild.channel import dependents, derived
from depbuild.channel.channel import Channel
from depbuild.channel.dist import Dist
from depbuild.channel.index import INDEX, WHEELS, Index, Record, Records, recipe_of, stem_of
from depbuild.channel.packages import PackageFiles
from depbuild.channel.storage import ChannelStorage, FolderStorage
from depbuild.channel.wheels.dist import WheelDist
from depbuild.channel.wheels.publish import WheelUpdate, wheels_like
from depbuild.conda.keys import QUICK_MARK
from depbuild.conda.siblings import file_names

_Updates = list["_Update | WheelUpdate"]


def publish(dist: Path, to: ChannelStorage, *, fixed_names: bool, dry_run: bool) -> dict[str, str]:
    """For each file's name: "added", "made current", "replaced", "withdrawn" or "there"."""
    folders = sorted(dist.glob("linux-*"))  # trials lie in a folder of their own
    builds = {Channel(to, one.name): own for one in folders if (own := _current_in(Dist(one)))}
    wheels = _current_in(WheelDist(dist))
    if not (builds or wheels):
        raise InputError(f"{dist} has no package to publish", "Build one. A trial never goes.")
    for name in (name for own in (*builds.values(), wheels) for name in own):
        if re.search(rf"-{QUICK_MARK}_h\w+\.|\+[\w.]*\.{QUICK_MARK}-", name):
            fix = f"Remove it from {dist}, and build its recipe without --quick."
            raise InputError(f"{name} was built with --quick, and is never published", fix)
    copies = _fixed_names(builds) if fixed_names else {}
    # Every refusal comes before the first write.
    updates: _Updates = [_Update(channel, dist, own=own) for channel, own in builds.items()]
    updates += [WheelUpdate(to, dist, own=wheels)] if wheels else []

    with nullcontext() if dry_run else to.locked():
        done = _carry_out(updates, dry_run)
        after = {one: one.index().with_records(own) for one, own in builds.items() if copies}
        for copy, (channel, name) in copies.items():
            row, index = builds[channel][name], after[channel]
            if index.has_withdrawn(name):
                continue
            if name not in index.history(recipe_of(row), row["version"])[0]:
                continue  # a later build has that name
            words = {None: "added", row["sha256"]: "there"}
            done[copy] = words.get(to.sha256_of(copy), "replaced")
            if not dry_run and done[copy] != "there":
                to.put(copy, dist / channel.path(name), replace=True)
    return done


def withdraw(
    dist: Path, to: ChannelStorage, globs: Sequence[str], *, dry_run: bool
) -> dict[str, str]:
    """The files stay, so that locks which name them still install."""
    going: dict[Channel, set[str]] = {}
    wheels: set[str] = set()
    for glob in globs:
        if glob.startswith(f"{WHEELS}/"):
            wheels |= wheels_like(to, glob)
            continue
        if not (parts := re.fullmatch(r"([\w-]+)/([^/]+)", glob)):
            fix = "Write it like 'linux-64/NAME-1.0-*', or 'simple/NAME-1.0+*' for wheels."
            raise InputError(f"--withdraw: {glob} is not a platform's folder and a file name", fix)
        index = (channel := Channel(to, parts[1])).index()
        known = [*index.records, *index.removed]  # so that a killed run can be repeated
        if not (stems := {stem_of(name) for name in known if fnmatchcase(name, parts[2])}):
            fix = f"See the names in {channel.path(INDEX)}."
            raise InputError(f"--withdraw: the channel lists nothing like {glob}", fix)
        rows = ((name, row) for name, row in index.records.items() if stem_of(name) in stems)
        stems |= {
            stem_of(other) for name, row in [*rows] for other in file_names(name, row).values()
        }
        going.setdefault(channel, set()).update(name for name in known if stem_of(name) in stems)
    updates: _Updates = [_Update(one, dist, own={}, going=names) for one, names in going.items()]
    updates += [WheelUpdate(to, dist, own={}, going=wheels)] if wheels else []
    with nullcontext() if dry_run else to.locked():
        return _carry_out(updates, dry_run)


def _carry_out(updates: _Updates, dry_run: bool) -> dict[str, str]:
    for update in () if dry_run else updates:
        update.write()
    return {u.channel.path(name): what for u in updates for name, what in u.changes.items()}


class _Update:
    """What is to change in one platform's folder. Making one writes nothing, and may refuse."""

    def __init__(
        self, channel: Channel, dist: Path, *, own: Records, going: Collection[str] = ()
    ) -> None:
        self.channel, self._dist, self._own, self._going = channel, dist, own, going
        self._noarch = Channel(channel.storage, "noarch")
        self._before = before = channel.index()
        self._files = PackageFiles(channel, before.base_url, Dist(dist / channel.platform))
        derived.check(channel, before)
        self._after = after = before.with_records(own).withdrawing(going)
        self.changes = dict.fromkeys(sorted(going), "withdrawn")
        for name, row in own.items():
            listed, key = before.records.get(name, {}), (recipe_of(row), row["version"])
            self.changes[name] = "there"
            if before.has_withdrawn(name):
                self.changes[name] = "withdrawn"
            elif not (self._is_there(name, row, listed) and listed):
                self.changes[name] = "added"
            elif name in after.current(*key) and name not in before.current(*key):
                self.changes[name] = "made current"
        dependents.check(before, after, own, self._files, channel.platform)
        # A folder that another indexer may keep gets no shards, which that one would leave stale.
        storage = channel.storage
        self._has_shards = (
            not isinstance(storage, FolderStorage)
            or storage.size_of(self._noarch.path(derived.SHARDS)) is not None
            or all(storage.size_of(one.path(INDEX)) is None for one in (channel, self._noarch))
        )

    def write(self) -> None:
        """Packages first, then the index, then what is made from it."""
        added = {name: row for name, row in self._own.items() if self.changes[name] == "added"}
        for name, row in added.items():
            if not self._is_there(name, row, {}):
                console.say(f"sending {self.channel.path(name)}")
                file = self._dist / self.channel.path(name)
                if not self.channel.storage.put(self._files.path(name), file, replace=False):
                    self._is_there(name, row, {})  # another was quicker, but with what bytes?
        for name, row in added.items():
            self._files.check_served(name, row)
        if self._has_shards:
            derived.write_shards(self._noarch)  # first, since it tells the next run the same
        self.channel.update(self._changed)
        derived.renew(self.channel, self._files, add_shards=self._has_shards)

    def _changed(self, index: Index) -> Index:
        if index == self._before:
            return self._after
        after = index.with_records(self._own).withdrawing(self._going)  # another came between
        dependents.check(index, after, self._own, self._files, self.channel.platform)
        return after

    def _is_there(self, name: str, row: Record, listed: Record) -> bool:
        """Refuses a file of its name with other bytes."""
        storage, path = self.channel.storage, self._files.path(name)
        size, theirs = storage.size_of(path), listed.get("sha256")
        if size is not None and not (theirs and size == listed.get("size")):
            theirs = storage.sha256_of(path)
        if theirs not in (None, row["sha256"]):
            raise BuildError(
                f"the channel has {path} already, with other bytes",
                "A published file is never replaced. Raise the recipe's build_number.",
            )
        return size is not None


def _current_in(dist: Dist) -> Records:
    index = dist.index()
    names = sorted(name for recipe in index.recipes for name in index.current(recipe))
    if lost := next((name for name in names if not dist.holds(name, index)), None):
        raise BuildError(f"{dist.folder / lost} is missing or damaged", "Build it again.")
    return {name: index.records[name] for name in names}


def _fixed_names(builds: dict[Channel, Records]) -> dict[str, tuple[Channel, str]]:
    """The package that each fixed name is a copy of."""
    named: dict[str, tuple[Channel, str]] = {}
    for channel, own in builds.items():
        for name in filter(lambda name: name.endswith(".tar.bz2"), own):
            if (copy := "{name}-{version}-1.tar.bz2".format_map(own[name])) in named:
                other = Channel.path(*named[copy])
                raise InputError(
                    f"--fixed-names: {other} and {channel.path(name)} would both be {copy}",
                    "Publish each to a URL of its own.",
                )
            named[copy] = channel, name
    if not named:
        raise InputError("--fixed-names: no package is a .tar.bz2", 'Add "tar.bz2" to formats.')
    return named
