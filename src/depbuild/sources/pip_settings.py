"""Where pip would look for a project, asked of pip itself through its command line."""

import ast
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from pypi_simple import PYPI_SIMPLE_ENDPOINT

from depbuild.base.errors import BuildError, InputError
from depbuild.base.process import output_of
from depbuild.base.urls import scrubbed
from depbuild.sources.network import TransferOptions

_SECTIONS = ("global", "install", "download")  # a later one wins, and the environment over all


@dataclass(frozen=True)
class PipSettings:
    indexes: tuple[str, ...] = field(repr=False)
    find_links: tuple[str, ...] = field(repr=False)
    options: TransferOptions
    constraints: tuple[str, ...] = ()  # files


def pip_settings() -> PipSettings:
    values = _configured()
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            values[name.removeprefix("PIP_").lower().replace("_", "-")] = value
    indexes = []
    if values.get("no-index", "").lower() not in ("1", "true", "t", "yes", "y", "on"):
        indexes = [values.get("index-url", "").strip() or PYPI_SIMPLE_ENDPOINT]
        indexes += values.get("extra-index-url", "").split()
    options = TransferOptions(
        ca_bundle=os.path.expanduser(values.get("cert", "")) or None,
        client_certificate=os.path.expanduser(values.get("client-cert", "")) or None,
        proxy=values.get("proxy") or None,
    )
    find_links = values.get("find-links", "").split()
    places = (tuple(map(_as_url, indexes)), tuple(map(_as_url, find_links)))
    return PipSettings(*places, options, tuple(values.get("constraint", "").split()))


def _configured() -> dict[str, str]:
    # `quiet` would silence the list, and `log` would copy its passwords into a file.
    environment = {**os.environ, "PIP_QUIET": "0", "PIP_LOG": os.devnull}
    try:
        listing = output_of([sys.executable, "-P", "-m", "pip", "config", "list"], env=environment)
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


def _as_url(place: str) -> str:
    if re.match(r"(?i)file:|\w+://", place):
        return place
    return Path(os.path.abspath(os.path.expanduser(place))).as_uri()
