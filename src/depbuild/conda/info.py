"""Reading a conda package as a stream, without unpacking it. A wheel of ours reads like one."""

import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import nullcontext
from io import BufferedReader
from pathlib import Path
from tarfile import TarInfo
from typing import Any, cast

from conda_package_streaming.package_streaming import stream_conda_component

from depbuild.base.damage import refusing_damage

WHEEL_INFO = "depbuild"  # in its .dist-info: what a conda package has in info/
BILL = "sbom.cdx.json"  # in info/: the bill of materials
MAX_INFO_FILE_BYTES = 256 * 2**20


def members(
    package: Path, *components: str, suffix: str = ""
) -> Iterator[tuple[TarInfo, BufferedReader | None]]:
    """Those of "info", "pkg" or both, each file with content that lasts until the next is taken.

    `suffix` gives the format of a package whose name may not be its own.
    """
    if (name := suffix or str(package)).endswith(".whl"):
        yield from _of_wheel(package, components)
        return
    with package.open("rb") if suffix else nullcontext() as file:
        # A .tar.bz2 has no components: it gives all its members for either.
        for component in components if name.endswith(".conda") else components[:1]:
            for tar, member in stream_conda_component(name, file, component):
                if ("info" if member.name.startswith("info/") else "pkg") in components:
                    yield member, tar.extractfile(member) if member.isfile() else None


def _of_wheel(
    wheel: Path, components: tuple[str, ...]
) -> Iterator[tuple[TarInfo, BufferedReader | None]]:
    with zipfile.ZipFile(wheel) as archive:
        for entry in archive.infolist():
            member = TarInfo(re.sub(rf"^[^/]+\.dist-info/{WHEEL_INFO}/", "info/", entry.filename))
            member.size, member.mode = entry.file_size, entry.external_attr >> 16 & 0o777
            if ("pkg" if member.name == entry.filename else "info") in components:
                with archive.open(entry) as content:
                    yield member, cast(BufferedReader, content)


def read_info(package: Path, *prefixes: str) -> dict[str, bytes]:
    """The files whose names below `info/` start with one of the prefixes."""
    found = {}
    fix = "Name a whole .conda, .tar.bz2 or .whl file."
    with refusing_damage(f"{package}: not a readable conda package", fix):
        for member, content in members(package, "info"):
            name = member.name.removeprefix("info/")
            if content and name.startswith(prefixes) and member.size <= MAX_INFO_FILE_BYTES:
                found[name] = content.read()
                if found.keys() >= {*prefixes}:  # whole names; the rest of a .tar.bz2 takes seconds
                    break
    return found


def read_json(package: Path, *names: str) -> list[Any]:
    """These JSON files of `info/`; a missing one is an empty table."""
    found = read_info(package, *names)
    return [json.loads(found.get(name, b"{}")) for name in names]
