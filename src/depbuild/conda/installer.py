"""Solving, downloading and installing conda packages."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import quote

from depbuild.base import console, settings
from depbuild.base.errors import BuildError
from depbuild.base.files import remove
from depbuild.base.process import output_of
from depbuild.base.urls import public_channel, scrubbed
from depbuild.recipe.lock import Package
from depbuild.sources.download import cached, download

PARALLEL_DOWNLOADS = 4
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|([A-Z_][A-Z0-9_]+))")


def solve(
    specs: Sequence[str],
    platform: str,
    *,
    channels: Sequence[str] = (),
    constraints: Sequence[str] = (),
    cuda: str | None = None,
) -> tuple[Package, ...]:
    """`channels` come before conda-forge. `cuda` is what the GPU driver is taken to support."""
    rows = _rattler(
        f"cannot solve the toolchain ({', '.join(specs)})",
        private=channels,
        job="solve",
        channels=[*map(_with_variables, channels), _channel()],
        platform=platform,
        specs=specs,
        constraints=constraints,
        cuda=cuda,
        cache=settings.cache_folder() / "repodata",
    )
    names = [*map(public_channel, channels), ""]
    packages = sorted(Package(**row | {"channel": names[row["channel"]]}) for row in rows)
    if unhashed := [package.file_name for package in packages if not package.sha256]:
        raise BuildError(
            f"its channel gives no sha256 for {console.some(unhashed)}, so it cannot be locked",
            "Index the channel again with a current tool.",
        )
    return tuple(packages)


def archives_of(
    packages: Sequence[Package], *, offline: bool, channels: Sequence[str] = ()
) -> list[Path]:
    """The packages' files, from the download cache or their channels, checked against the lock.

    `channels` are as recipes write them, logins and all.
    """
    found = {package: cached(package.sha256) for package in packages}
    missing = [package for package, path in found.items() if not path]
    if missing and offline:
        raise BuildError(
            "offline, and these toolchain packages are not in the cache: "
            + console.some(package.file_name for package in missing),
            "Build once without --offline.",
        )
    written = {public_channel(channel): channel for channel in channels}
    bases = {
        name: _located(written.get(name, name) or _channel())
        for name in {package.channel for package in missing}
    }

    def fetch(package: Package) -> Path:
        url = f"{bases[package.channel].rstrip('/')}/{package.subdir}/{package.file_name}"
        if not package.channel or url.startswith("file:"):
            return download([url], package.sha256)
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, package.file_name)
            failure = f"cannot download {package.file_name} from {package.channel}"
            download_with_login(url, file, failure, written.get(package.channel, ""))
            return download([file.as_uri()], package.sha256)

    pool = ThreadPoolExecutor(PARALLEL_DOWNLOADS)
    try:
        found.update(zip(missing, pool.map(fetch, missing), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return [path for path in found.values() if path]


def download_with_login(url: str, file: Path, failure: str, channel: str = "") -> None:
    """rattler knows where logins are kept. `channel` is as a recipe writes it."""
    _rattler(failure, [channel], job="download", url=url, file=file)


def install(
    archives: Sequence[Path],
    prefix: Path,
    must_meet: Sequence[str] = (),
    *,
    store: Path | None = None,
    beside: Sequence[Path] = (),
) -> None:
    """Make `prefix` anew. Its files are linked from `store`, or else unpacked for it alone.

    `beside` has conda's records of packages that count as installed too.
    """
    scratch = prefix.with_name(f"{prefix.name}.unpacked")
    remove(prefix)
    remove(scratch)
    try:
        _rattler(
            f"cannot install packages into {prefix}",
            job="install",
            archives=archives,
            prefix=prefix,
            unpacked=store or scratch,
            must_meet=must_meet,
            beside=beside,
        )
    finally:
        remove(scratch)


def matching(specs: Sequence[str], offered: Sequence[tuple[str, str, str]]) -> list[list[int]]:
    """For each spec, the places of the packages that meet it, newest first.

    A package is its name, version and build. A build that is not known yet is empty.
    """
    failure = f"cannot compare versions with {console.some(specs)}"
    found: list[list[int]] = _rattler(failure, job="match", specs=specs, offered=offered)
    return found


def _located(channel: str) -> str:
    address = _with_variables(channel)
    return str(_rattler("cannot find the conda channel", [channel], job="locate", channel=address))


def _with_variables(channel: str) -> str:
    def value(found: re.Match[str]) -> str:
        if not (text := os.environ.get(found[1] or found[2])):
            raise BuildError(
                f"the channel {public_channel(channel)} needs {found[0]}, which is not set",
                "Set that environment variable.",
            )
        is_in_login = re.match(r"[^/]*@", channel[found.end() :])
        return quote(text, safe="") if is_in_login else text

    return _VARIABLE.sub(value, channel)


def _channel() -> str:
    return os.environ.get("DEPBUILD_CONDA_CHANNEL") or "conda-forge"


def _rattler(failure: str, private: Sequence[str] = (), **job: object) -> Any:
    """`private` has the channels, as a recipe writes them, whose secrets an error must not show."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as exchange:
        json.dump(job, exchange, default=os.fspath)
        exchange.flush()
        output_of([sys.executable, "-P", "-m", "depbuild.conda.rattler_job", exchange.name])
        answer = json.loads(Path(exchange.name).read_bytes())
    if "error" in answer:
        told = scrubbed(answer["error"], about_channels=True)
        for found in _VARIABLE.finditer(" ".join(private)):
            secret = os.environ[found[1] or found[2]]
            told = told.replace(secret, found[0]).replace(quote(secret, safe=""), found[0])
        lines = [line[:300] for line in told.splitlines()[:15]]
        if private and re.search(r"\b40[13]\b", told):
            lines.append("Put the channel's login into ~/.netrc, or set RATTLER_AUTH_FILE.")
        raise BuildError(failure, "\n".join(lines))
    return answer["result"]
