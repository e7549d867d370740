"""Reading a conda package's `info/` without unpacking the rest."""

import json
import tarfile
import zipfile
from pathlib import Path
from typing import Any

from conda_package_streaming.package_streaming import stream_conda_info

from depbuild.base.errors import InputError

MAX_INFO_FILE_BYTES = 256 * 2**20


def read_info(package: Path, *prefixes: str) -> dict[str, bytes]:
    """The files whose names below `info/` start with one of the prefixes."""
    found = {}
    try:
        for archive, member in stream_conda_info(package):
            name = member.name.removeprefix("info/")
            wanted = name != member.name and name.startswith(prefixes)
            if wanted and member.isfile() and member.size <= MAX_INFO_FILE_BYTES:
                found[name] = archive.extractfile(member).read()
                if found.keys() >= {*prefixes}:  # whole names; the rest of a .tar.bz2 takes seconds
                    break
    except (ValueError, LookupError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{package}: not a readable conda package ({error})",
            "Name a whole .conda or .tar.bz2 file.",
        ) from None
    return found


def read_json(package: Path, *names: str) -> list[Any]:
    """These JSON files of `info/`; a missing one is an empty table."""
    found = read_info(package, *names)
    return [json.loads(found.get(name, b"{}")) for name in names]
