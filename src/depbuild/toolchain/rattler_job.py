"""Everything that touches py-rattler, run as a process of its own.

py-rattler can crash at interpreter exit and hang after a fork, so it gets a fresh process that
ends with `os._exit`. The job arrives as JSON in a file and the answer replaces it.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import rattler


async def solve(channel: str, platform: str, specs: list[str], cache: str) -> list[dict[str, str]]:
    # Fixed virtual packages: a lock must not depend on the machine that solved it.
    virtual = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}
    records = await rattler.solve(
        [channel],
        specs,
        gateway=rattler.Gateway(cache_dir=Path(cache)),
        platforms=[rattler.Subdir(platform), rattler.Subdir("noarch")],
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in virtual.items()
        ],
    )
    return [
        {
            "name": record.name.normalized,
            "version": str(record.version),
            "build": str(record.build),
            "sha256": (record.sha256 or b"").hex(),
            "subdir": str(record.subdir),
            "archive": "conda" if record.file_name.endswith(".conda") else "tar.bz2",
        }
        for record in records
    ]


async def locate(channel: str) -> str:
    return rattler.Channel(channel).base_url


async def install(archives: list[str], prefix: str, scratch: str, must_meet: list[str]) -> None:
    records = [await rattler.RepoDataRecord.from_package_archive(path) for path in archives]
    for spec in must_meet:
        if not any(rattler.MatchSpec(spec).matches(record) for record in records):
            raise ValueError(f"no locked package meets the run dependency {spec!r}")
    await rattler.install(
        records, prefix, cache_dir=Path(scratch), execute_link_scripts=False, show_progress=False
    )


def main(exchange: Path) -> None:
    job = json.loads(exchange.read_bytes())
    jobs: dict[str, Any] = {"solve": solve, "locate": locate, "install": install}
    try:
        answer = {"result": asyncio.run(jobs[job.pop("job")](**job))}
    except Exception as error:  # rattler's errors share no base class
        answer = {"error": str(error)}
    exchange.write_text(json.dumps(answer))
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
