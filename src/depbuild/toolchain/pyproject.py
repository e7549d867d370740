"""What a Python project's files say that it needs, without running any of them."""

import configparser
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from depbuild.base.errors import InputError
from depbuild.recipe.mistake import stays_inside

_LARGEST = 2**22  # bytes


@dataclass(frozen=True)
class PyProject:
    build_requires: tuple[str, ...] = ()
    run_requires: tuple[str, ...] = ()  # setup.py may add more
    backend: str = ""
    backend_path: tuple[str, ...] = ()
    pythons: str = ""  # as in >=3.10

    def check_python(self, version: str) -> None:
        if not any(SpecifierSet(self.pythons).contains(f"{version}.{last}") for last in (0, 99)):
            raise InputError(
                f"the project requires Python {self.pythons}, and the recipe has {version}",
                "Change python.version, or the list in [matrix].",
            )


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
        project, info = document.get("project", {}), HeaderParser().parsestr(text("PKG-INFO"))
        pythons = str(SpecifierSet(project.get("requires-python") or info["Requires-Python"] or ""))
        if (run := project.get("dependencies")) is None:
            run = [*info.get_all("Requires-Dist", []), *_setuptools_requirements(document, text)]
            for listing in folder.glob("*.egg-info/requires.txt"):  # older sdists have only this
                run += re.split(r"(?m)^\[", text(str(listing.relative_to(folder))))[0].splitlines()
        path = tuple(map(str, system.get("backend-path", ())))
        return PyProject(_requirements(build), _requirements(run), str(backend), path, pythons)
    except (ValueError, AttributeError, TypeError, configparser.Error) as error:
        cause = f"the source's pyproject.toml, setup.cfg or PKG-INFO cannot be used: {error}"
        raise InputError(cause.splitlines()[0], "Mend it with a patch.") from None


def _setuptools_requirements(document: dict[str, Any], text: Callable[[str], str]) -> list[str]:
    """Those in setup.cfg, and in the files that it or pyproject.toml names."""
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    settings.read_string(text("setup.cfg"))
    listed = settings.get("options", "install_requires", fallback="").strip()
    dynamic = document.get("tool", {}).get("setuptools", {}).get("dynamic", {})
    files = dynamic.get("dependencies", {}).get("file", [])
    if listed.startswith("file:"):
        listed, files = "", listed.removeprefix("file:").replace(",", " ").split()
    names = filter(stays_inside, [files] if isinstance(files, str) else files)
    lines = "\n".join([listed, *map(text, names)]).splitlines()
    return [re.sub(r"(^|\s)#.*|^-.*", "", line) for line in lines]


def _requirements(texts: object) -> tuple[str, ...]:
    if not isinstance(texts, list):
        raise TypeError("its requirements are not a list")
    parsed = [Requirement(text) for text in texts if text.strip()]
    if named := next((one.name for one in parsed if one.url), None):
        raise ValueError(f"it takes {named} from a URL, which no lock can hold")
    return tuple(str(one) for one in parsed if not re.search(r"\bextra\b", str(one.marker)))
