"""Everything that touches py-rattler, run as a process of its own.

py-rattler can crash at interpreter exit and hang after a fork, so it gets a fresh process that
ends with `os._exit`. The job arrives as JSON in a file and the answer replaces it.
"""

import asyncio
import json
import os
import re
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import rattler
from rattler.exceptions import FetchRepoDataError, GatewayError
from rattler.package_streaming import download_to_path

from depbuild.base.platforms import NEWEST_GLIBC
from depbuild.base.urls import public_channel


async def solve(
    channels: list[str],
    platform: str,
    specs: list[str],
    constraints: list[str],
    cuda: str | None,
    cache: str,
) -> list[dict[str, object]]:
    # Fixed virtual packages: a lock must not depend on the machine that solved it.
    virtual = {"__unix": "0", "__linux": "4.18", "__glibc": NEWEST_GLIBC, "__cuda": cuda}
    client = rattler.Client.default_client() if channels[1:] else None
    solved = partial(
        rattler.solve,
        specs=specs,
        constraints=constraints,
        gateway=rattler.Gateway(cache_dir=Path(cache), client=client),
        platforms=[rattler.Subdir(platform), rattler.Subdir("noarch")],
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in virtual.items()
            if version
        ],
    )
    bases = [public_channel(rattler.Channel(channel).base_url) for channel in channels]
    sources: dict[str, list[Any]] = {channel: [channel] for channel in channels}
    while True:
        try:
            records = await solved([source for own in sources.values() for source in own])
            break
        except GatewayError as error:
            refusing = _refusing_channel(error)
            channel = dict(zip(bases, channels, strict=True)).get(refusing)
            if not channel or sources[channel] != [channel]:
                raise
            sources[channel] = await _plain_indexes(channel, platform, Path(cache), client)
    return [
        {
            "name": record.name.normalized,
            "version": str(record.version),
            "build": str(record.build),
            "sha256": (record.sha256 or b"").hex(),
            "subdir": str(record.subdir),
            "archive": "conda" if record.file_name.endswith(".conda") else "tar.bz2",
            "channel": bases.index(public_channel(record.channel or "")) if client else 0,
        }
        for record in records
    ]


def _refusing_channel(error: Exception) -> str:
    found = re.search(r"\b403\b.*?(\w+://\S+)/[\w-]+/repodata", str(error), re.DOTALL)
    return public_channel(found[1]) if found else ""


async def _plain_indexes(
    channel: str, platform: str, cache: Path, client: rattler.Client | None
) -> list[rattler.SparseRepoData]:
    """A bucket that cannot be listed answers 403 for what it lacks, such as shards or a platform.

    Every channel has noarch, so a 403 for that one is a real refusal.
    """
    found = []
    for subdir in ("noarch", platform):
        try:
            found += await rattler.fetch_repo_data(
                channels=[rattler.Channel(channel)],
                platforms=[rattler.Subdir(subdir)],
                cache_path=cache,
                callback=None,
                client=client,
            )
        except FetchRepoDataError as error:
            if subdir == "noarch" or not _refusing_channel(error):
                raise
    return found


async def match(specs: list[str], offered: list[list[str]]) -> list[list[int]]:
    records = [
        rattler.PackageRecord(name, version, rattler.BuildString(build or "0"), 0, "noarch")
        for name, version, build in offered
    ]
    named = defaultdict(list)
    for at in sorted(range(len(records)), key=lambda at: records[at].version, reverse=True):
        named[records[at].name.normalized].append(at)

    def meets(spec: rattler.MatchSpec, at: int) -> bool:
        if not offered[at][2]:
            spec = rattler.MatchSpec(f"{spec.name.normalized} {spec.version or '*'}")
        return spec.matches(records[at])

    parsed = map(rattler.MatchSpec, specs)
    return [[at for at in named[spec.name.normalized] if meets(spec, at)] for spec in parsed]


async def download(url: str, file: str) -> None:
    await download_to_path(rattler.Client.default_client(), url, Path(file))


async def locate(channel: str) -> str:
    return rattler.Channel(channel).base_url


async def install(
    archives: list[str], prefix: str, unpacked: str, must_meet: list[str], beside: list[str]
) -> None:
    new = [await rattler.RepoDataRecord.from_package_archive(path) for path in archives]
    records = [*new, *(rattler.PrefixRecord.from_path(Path(one)) for one in beside)]
    for spec in must_meet:
        if not any(rattler.MatchSpec(spec).matches(record) for record in records):
            raise ValueError(f"no locked package meets the run dependency {spec!r}")
    by_name = {record.name.normalized: record for record in records}
    for record in records:
        for limit in map(rattler.MatchSpec, record.constrains):
            if (other := by_name.get(limit.name.normalized)) and not limit.matches(other):
                raise ValueError(f"{record.file_name} allows only {limit}, not {other.file_name}")
    await rattler.install(
        new, prefix, cache_dir=Path(unpacked), execute_link_scripts=False, show_progress=False
    )


def main(exchange: Path) -> None:
    asked = json.loads(exchange.read_bytes())
    jobs: dict[str, Any] = {job.__name__: job for job in (solve, match, download, locate, install)}
    try:
        answer = {"result": asyncio.run(jobs[asked.pop("job")](**asked))}
    except Exception as error:  # rattler's errors share no base class
        answer = {"error": str(error)}
    exchange.write_text(json.dumps(answer))
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
