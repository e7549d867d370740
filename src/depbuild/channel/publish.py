"""Sending the current builds of dist/ to a channel that others install from."""

from contextlib import nullcontext
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import BuildError, InputError
from depbuild.channel.channel import Channel
from depbuild.channel.dist import Dist
from depbuild.channel.index import INDEX, Record, Records, recipe_of
from depbuild.channel.storage import ChannelStorage

# Other indexers derive these from the index. Clients prefer them, and would miss our packages.
_DERIVED = (
    *(f"{INDEX}.{ending}" for ending in ("zst", "bz2")),
    *("repodata.jlap", "repodata_shards.msgpack.zst", "current_repodata.json"),
)


def publish(dist: Path, to: ChannelStorage, *, fixed_names: bool, dry_run: bool) -> dict[str, str]:
    """For each file's name: "added", "made current", "replaced", "removed" or "there"."""
    folders = sorted(dist.glob("linux-*"))  # trials lie in a folder of their own
    builds = {Channel(to, one.name): own for one in folders if (own := _current_in(Dist(one)))}
    if not builds:
        raise InputError(f"{dist} has no package to publish", "Build one. A trial never goes.")
    copies = _fixed_names(builds) if fixed_names else {}
    done: dict[str, str] = {}
    for channel, own in builds.items():  # every refusal comes before the first write
        done |= _changes(channel, own)

    with nullcontext() if dry_run else to.locked():
        if not dry_run:
            for channel, own in builds.items():
                _send(dist, channel, own, done)
        for copy, (channel, name) in copies.items():
            row, index = builds[channel][name], channel.index().with_records(builds[channel])
            if name not in index.history(recipe_of(row), row["version"])[0]:
                continue  # a later build has that name
            words = {None: "added", row["sha256"]: "there"}
            done[copy] = words.get(to.sha256_of(copy), "replaced")
            if not dry_run and done[copy] != "there":
                to.put(copy, dist / channel.path(name), replace=True)
    return done


def _current_in(dist: Dist) -> Records:
    index = dist.index()
    names = sorted(name for recipe in index.recipes for name in index.current(recipe))
    if lost := next((name for name in names if not dist.holds(name, index)), None):
        raise BuildError(f"{dist.folder / lost} is missing or damaged", "Build it again.")
    return {name: index.records[name] for name in names}


def _changes(channel: Channel, own: Records) -> dict[str, str]:
    before = channel.index()
    after, changes = before.with_records(own), {}
    for name, row in own.items():
        listed, key = before.records.get(name, {}), (recipe_of(row), row["version"])
        change = "there"
        if not (_is_there(channel, name, row, listed) and listed):
            change = "added"
        elif name in after.current(*key) and name not in before.current(*key):
            change = "made current"
        changes[channel.path(name)] = change
    derived = map(channel.path, _DERIVED)
    return changes | {p: "removed" for p in derived if channel.storage.size_of(p) is not None}


def _send(dist: Path, channel: Channel, own: Records, changes: dict[str, str]) -> None:
    for name, row in own.items():
        path = channel.path(name)
        if changes[path] == "added" and not _is_there(channel, name, row, {}):
            console.say(f"sending {path}")
            if not channel.storage.put(path, dist / path, replace=False):
                _is_there(channel, name, row, {})  # another was quicker, but with what bytes?
    for path in changes.keys() & map(channel.path, _DERIVED):
        channel.storage.remove(path)
    channel.update(lambda index: index.with_records(own))


def _is_there(channel: Channel, name: str, row: Record, listed: Record) -> bool:
    """Refuses a file of its name with other bytes."""
    storage, path = channel.storage, channel.path(name)
    size, theirs = storage.size_of(path), listed.get("sha256")
    if size is not None and not (theirs and size == listed.get("size")):
        theirs = storage.sha256_of(path)
    if theirs not in (None, row["sha256"]):
        raise BuildError(
            f"the channel has {path} already, with other bytes",
            "A published file is never replaced. Raise the recipe's build_number.",
        )
    return size is not None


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
