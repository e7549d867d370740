"""Solving, downloading and installing conda packages."""

import json
import os
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from depbuild.base import console, settings
from depbuild.base.errors import BuildError
from depbuild.base.files import remove
from depbuild.base.process import output_of
from depbuild.base.urls import scrubbed
from depbuild.recipe.lock import Package
from depbuild.sources.download import cached, download

PARALLEL_DOWNLOADS = 4


def solve(specs: Sequence[str], platform: str) -> tuple[Package, ...]:
    rows = _rattler(
        f"cannot solve the toolchain ({', '.join(specs)})",
        job="solve",
        channel=_channel(),
        platform=platform,
        specs=list(specs),
        cache=str(settings.cache_folder() / "repodata"),
    )
    return tuple(sorted(Package(**row) for row in rows))


def archives_of(packages: Sequence[Package], *, offline: bool) -> list[Path]:
    """The packages' files, from the download cache or the channel, checked against the lock."""
    found = {package: cached(package.sha256) for package in packages}
    missing = [package for package, path in found.items() if not path]
    if missing and offline:
        raise BuildError(
            "offline, and these toolchain packages are not in the cache: "
            + console.some(package.file_name for package in missing),
            "Build once without --offline.",
        )
    if missing:
        base = _rattler("cannot find the conda channel", job="locate", channel=_channel())

        def fetch(package: Package) -> Path:
            url = f"{base.rstrip('/')}/{package.subdir}/{package.file_name}"
            return download([url], package.sha256)

        pool = ThreadPoolExecutor(PARALLEL_DOWNLOADS)
        try:
            found.update(zip(missing, pool.map(fetch, missing), strict=True))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    return [path for path in found.values() if path]


def install(archives: Sequence[Path], prefix: Path, must_meet: Sequence[str] = ()) -> None:
    """Make `prefix` anew. Nothing unpacked is kept or reused: only archives can be checked."""
    scratch = prefix.with_name(f"{prefix.name}.unpacked")
    remove(prefix)
    remove(scratch)
    try:
        _rattler(
            f"cannot install packages into {prefix}",
            job="install",
            archives=list(map(str, archives)),
            prefix=str(prefix),
            scratch=str(scratch),
            must_meet=list(must_meet),
        )
    finally:
        remove(scratch)


def _channel() -> str:
    return os.environ.get("DEPBUILD_CONDA_CHANNEL") or "conda-forge"


def _rattler(failure: str, **job: object) -> Any:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as exchange:
        json.dump(job, exchange)
        exchange.flush()
        output_of([sys.executable, "-P", "-m", "depbuild.toolchain.rattler_job", exchange.name])
        answer = json.loads(Path(exchange.name).read_bytes())
    if "error" in answer:
        told = scrubbed(answer["error"])
        raise BuildError(failure, "\n".join(line[:300] for line in told.splitlines()[:15]))
    return answer["result"]
