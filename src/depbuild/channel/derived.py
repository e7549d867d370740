"""The files that are made from a channel's index, and that clients read in its place.

Clients remember that such a file is there, so it is renewed and not removed. Each is made from
what its source holds at that moment, within its own `update`. So of two publishers the later
wins, and any publisher repairs what a killed one left.
"""

import bz2
import hashlib
import json
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgpack
from conda_package_streaming.package_streaming import zstd

from depbuild.base.damage import refusing_damage
from depbuild.base.errors import BuildError, InputError
from depbuild.channel.channel import Channel
from depbuild.channel.index import INDEX, SECTIONS, Index, Record, section_of, stem_of
from depbuild.channel.packages import PackageFiles
from depbuild.conda.info import read_json
from depbuild.recipe.lock import name_of_file

SHARDS = "repodata_shards.msgpack.zst"
_EXPORTS = "run_exports.json"
_CURRENT = "current_repodata.json"  # a part of the index, for speed; all of it is as right
_PATCHES = "repodata.jlap"  # an experiment, whose clients take the index when it is missing
_PACKERS = {".zst": zstd, ".bz2": bz2}


def check(channel: Channel, index: Index) -> None:
    """Refuse what `renew` could not keep."""
    _exports_in(channel, channel.storage.read(channel.path(_EXPORTS)))
    if not (index.records or index.removed):
        for ending, packer in _PACKERS.items():
            path = channel.path(INDEX + ending)
            with suppress(InputError), refusing_damage(path, ""):
                other = Index.parse(packer.decompress(channel.storage.read(path) or b""))
                if other and other.records:
                    raise BuildError(
                        f"the channel's {path} lists packages, and its {INDEX} has none",
                        f"Unpack it as {INDEX}. If those packages are gone, remove it.",
                    )


def write_shards(channel: Channel) -> None:
    """rattler asks for them first, and stops if a bucket answers 403 because there are none."""
    _renew(channel, SHARDS, lambda old: _shards(channel, old))


def renew(channel: Channel, files: PackageFiles, *, add_shards: bool) -> None:
    def copy_of(name: str, pack: Callable[[bytes], bytes]) -> Callable[[bytes | None], bytes]:
        return lambda _: pack(channel.storage.read(channel.path(name)) or b"{}")

    def is_there(name: str) -> bool:
        return channel.storage.size_of(channel.path(name)) is not None

    makers = {
        SHARDS: lambda old: _shards(channel, old),
        _CURRENT: copy_of(INDEX, bytes),
        _EXPORTS: lambda old: _exports(channel, files, old),
    }
    for name, source in ((INDEX, INDEX), (_CURRENT, INDEX), (_EXPORTS, _EXPORTS)):
        makers |= {name + end: copy_of(source, one.compress) for end, one in _PACKERS.items()}
    wanted = {name for name in makers if (name == SHARDS and add_shards) or is_there(name)}
    if any(name.startswith(_EXPORTS) for name in wanted):
        wanted.add(_EXPORTS)
    if is_there(_PATCHES):
        channel.storage.remove(channel.path(_PATCHES))
    for name in filter(wanted.__contains__, makers):
        _renew(channel, name, makers[name])


def _renew(channel: Channel, name: str, make: Callable[[bytes | None], bytes]) -> None:
    def changed(old: bytes | None) -> bytes | None:
        return None if (new := make(old)) == old else new

    channel.storage.update(channel.path(name), changed)


def _exports_in(channel: Channel, text: bytes | None) -> dict[str, Any]:
    with suppress(TypeError, ValueError):
        table = json.loads((text or b"").strip() or b"{}")
        if isinstance(table, dict):
            return table | {key: dict(table.get(key, {})) for key in SECTIONS.values()}
    raise BuildError(
        f"the channel's {channel.path(_EXPORTS)} is damaged",
        "Restore it, or make it an empty file, which the next publish fills.",
    )


def _exports(channel: Channel, files: PackageFiles, old: bytes | None) -> bytes:
    """A builder takes a package that has no entry here to export nothing."""
    table, records = _exports_in(channel, old), channel.index().records
    absent = [name for name in records if name not in table[section_of(name)]]
    for name in absent:
        with files.file(name, records[name]) as file:
            if file.is_file():
                (found,) = read_json(file, "run_exports.json")
                exports = {"weak": found} if isinstance(found, list) else found
                table[section_of(name)][name] = {"run_exports": exports}
    if old and not absent:
        return old
    return json.dumps({"info": {"subdir": channel.platform}} | table, sort_keys=True).encode()


def _shards(channel: Channel, old: bytes | None) -> bytes:
    """Write a file for each package name, and return the index of those (CEP 16)."""
    index, written = channel.index(), {}
    with suppress(InputError), refusing_damage(SHARDS, ""):
        before = msgpack.unpackb(zstd.decompress(old or b""))
        if before["info"]["shards_base_url"] == "./shards/":
            written = before["shards"]
    hashes = {}
    for name, shard in sorted(_by_name(index).items()):
        content = zstd.compress(msgpack.packb(shard))
        hashes[name] = hashlib.sha256(content).digest()
        if hashes[name] != written.get(name):
            path = f"shards/{hashes[name].hex()}.msgpack.zst"
            _renew(channel, path, lambda _: content)  # noqa: B023
    info = {"subdir": channel.platform} | (index.repodata.get("info") or {})
    base_url = index.base_url and index.base_url.rstrip("/") + "/"
    info |= {"base_url": base_url, "shards_base_url": "./shards/"}
    return bytes(zstd.compress(msgpack.packb({"version": 1, "info": info, "shards": hashes})))


def _by_name(index: Index) -> dict[str, dict[str, Any]]:
    def packed(row: Record) -> Record:
        return row | {key: bytes.fromhex(row[key]) for key in ("sha256", "md5") if row.get(key)}

    shards: dict[str, dict[str, Any]] = defaultdict(
        lambda: {key: {} for key in SECTIONS.values()} | {"removed": []}
    )
    listed = {name: row for name, row in index.records.items() if name not in index.removed}
    for name, row in listed.items():
        # Of two formats in a shard, micromamba takes the slow one.
        if name.endswith(".conda") or f"{stem_of(name)}.conda" not in listed:
            shards[row["name"]][section_of(name)][name] = packed(row)
    for name in sorted(index.removed):
        shards[name_of_file(name)]["removed"].append(name)
    for kind, rows in (index.repodata.get("v3") or {}).items():  # what only new clients may see
        for stem, row in rows.items():
            shards[row["name"]].setdefault("v3", {}).setdefault(kind, {})[stem] = packed(row)
    return shards
