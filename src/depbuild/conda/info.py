"""Reading a conda package as a stream, without unpacking it."""

import json
from collections.abc import Iterator
from contextlib import nullcontext
from io import BufferedReader
from pathlib import Path
from tarfile import TarInfo
from typing import Any

from conda_package_streaming.package_streaming import stream_conda_component

from depbuild.base.damage import refusing_damage

MAX_INFO_FILE_BYTES = 256 * 2**20


def members(
    package: Path, *components: str, suffix: str = ""
) -> Iterator[tuple[TarInfo, BufferedReader | None]]:
    """Those of "info", "pkg" or both, each file with content that lasts until the next is taken.

    `suffix` gives the format of a package whose name may not be its own.
    """
    name = suffix or str(package)
    with package.open("rb") if suffix else nullcontext() as file:
        # A .tar.bz2 has no components: it gives all its members for either.
        for component in components if name.endswith(".conda") else components[:1]:
            for tar, member in stream_conda_component(name, file, component):
                if ("info" if member.name.startswith("info/") else "pkg") in components:
                    yield member, tar.extractfile(member) if member.isfile() else None


def read_info(package: Path, *prefixes: str) -> dict[str, bytes]:
    """The files whose names below `info/` start with one of the prefixes."""
    found = {}
    fix = "Name a whole .conda or .tar.bz2 file."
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
