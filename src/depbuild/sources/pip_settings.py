"""Where pip would look for a project, asked of pip itself through its command line."""

import ast
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from depbuild.base.errors import BuildError, InputError
from depbuild.base.process import output_of
from depbuild.base.urls import scrubbed

_SECTIONS = ("global", "install", "download")  # a later one wins, and the environment over all


@dataclass(frozen=True, kw_only=True)
class PipSettings:
    indexes: tuple[str, ...] = field(repr=False)
    find_links: tuple[str, ...] = field(repr=False)
    cert: str | None
    client_cert: str | None
    proxy: str | None = field(repr=False)


def pip_settings() -> PipSettings:
    pip = next(_pip_commands(), None)
    values = _configured(pip) if pip else {}
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            values[name.removeprefix("PIP_").lower().replace("_", "-")] = value
    indexes = []
    if values.get("no-index", "").lower() not in ("1", "true", "t", "yes", "y", "on"):
        indexes = [values.get("index-url", "").strip() or _default_index(pip)]
        indexes += values.get("extra-index-url", "").split()
    return PipSettings(
        indexes=tuple(map(_as_url, indexes)),
        find_links=tuple(map(_as_url, values.get("find-links", "").split())),
        cert=os.path.expanduser(values.get("cert", "")) or None,
        client_cert=os.path.expanduser(values.get("client-cert", "")) or None,
        proxy=values.get("proxy") or None,
    )


def _pip_commands() -> Iterator[list[str]]:
    """Ways to run pip. Environments made by uv or pipx have none, but Python brings its own."""
    if find_spec("pip"):
        yield [sys.executable, "-P", "-m", "pip"]
    bundled = Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
    for folder in filter(None, (bundled, sysconfig.get_config_var("WHEEL_PKG_DIR"))):
        for wheel in Path(folder).glob("pip-*.whl"):
            yield [sys.executable, str(wheel / "pip")]
    for program in filter(None, map(shutil.which, ("pip3", "pip"))):
        yield [program]


def _configured(pip: list[str]) -> dict[str, str]:
    # `quiet` would silence the list, and `log` would copy its passwords into a file.
    environment = {**os.environ, "PIP_QUIET": "0", "PIP_LOG": os.devnull}
    try:
        listing = output_of([*pip, "config", "list"], env=environment)
    except BuildError as error:
        raise InputError(
            "pip cannot read its settings",
            f"{scrubbed(error.fix)}\nMend pip.conf or the PIP_ variables; try `pip config list`.",
        ) from None
    return {
        key: ast.literal_eval(value)
        for section in _SECTIONS
        for key, value in re.findall(rf"^{section}\.([\w-]+)=(['\"].*['\"])$", listing, re.M)
    }


def _default_index(pip: list[str] | None) -> str:
    unconfigured = {**os.environ, "PIP_CONFIG_FILE": os.devnull, "COLUMNS": "1000"}
    usage = output_of([*pip, "--isolated", "download", "--help"], env=unconfigured) if pip else ""
    if default := re.search(r"--index-url .*?\(default:?\s+(https://[^\s)]+)\)", usage, re.S):
        return default[1]
    raise InputError(
        "source.pypi: found no pip that tells which package index to use",
        "Set PIP_INDEX_URL to the index, or install pip.",
    )


def _as_url(place: str) -> str:
    if re.match(r"(?i)file:|\w+://", place):
        return place
    return Path(os.path.abspath(os.path.expanduser(place))).as_uri()
