"""What a Python project's files say that it needs, without running any of them."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from depbuild.base.errors import InputError

_LARGEST = 2**22  # bytes


@dataclass(frozen=True)
class PyProject:
    build_requires: tuple[str, ...] = ()
    run_requires: tuple[str, ...] = ()  # setup.py may add more
    backend: str = ""
    backend_path: tuple[str, ...] = ()


def read_project(folder: Path, patched: Mapping[str, bytes] = {}) -> PyProject:
    """`patched` has the files of the folder that patches change."""

    def text(name: str) -> str:
        if name in patched or not (folder / name).is_file():
            return patched.get(name, b"").decode("utf-8-sig", errors="replace")
        with (folder / name).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_LARGEST)

    try:
        document = tomllib.loads(text("pyproject.toml"))
        system = document.get("build-system", {})
        backend = system.get("build-backend", "setuptools.build_meta:__legacy__")
        build = system.get("requires", ["setuptools", "wheel"])
        run = document.get("project", {}).get("dependencies")
        if run is None:
            run = HeaderParser().parsestr(text("PKG-INFO")).get_all("Requires-Dist", [])
            for listing in folder.glob("*.egg-info/requires.txt"):  # older sdists have only this
                run += re.split(r"(?m)^\[", text(str(listing.relative_to(folder))))[0].splitlines()
        path = tuple(map(str, system.get("backend-path", ())))
        return PyProject(_requirements(build), _requirements(run), str(backend), path)
    except (ValueError, AttributeError, TypeError, InvalidRequirement) as error:
        cause = f"the source's pyproject.toml or PKG-INFO cannot be used: {error}"
        raise InputError(cause.splitlines()[0], "Mend it with a patch.") from None


def _requirements(texts: object) -> tuple[str, ...]:
    if not isinstance(texts, list):
        raise TypeError("its requirements are not a list")
    parsed = [Requirement(text) for text in texts if text.strip()]
    if named := next((one.name for one in parsed if one.url), None):
        raise ValueError(f"it takes {named} from a URL, which no lock can hold")
    return tuple(str(one) for one in parsed if not re.search(r"\bextra\b", str(one.marker)))
