"""What a source states about itself."""

import re
import tomllib
from collections.abc import Iterator
from email.message import Message
from email.parser import HeaderParser
from typing import Any

from depbuild.scaffold.guess.source_files import SourceFiles, joined

_NUMBER = r"([0-9]{1,9}(?:\.[0-9]{1,9}){1,3})"
_VERSIONS = {
    "CMakeLists.txt": rf"(?i)\bproject\s*\([^()]{{0,300}}\bVERSION\s+\"?{_NUMBER}",
    "meson.build": rf"\bproject\s*\([^()]{{0,300}}\bversion\s*:\s*'{_NUMBER}",
    "configure.ac": rf"\bAC_INIT\([^,]{{0,100}},[\s\[]*{_NUMBER}",
    "VERSION": rf"\Av?{_NUMBER}",
    "VERSION.txt": rf"\Av?{_NUMBER}",
}


def package_info(files: SourceFiles) -> Message:
    return HeaderParser().parsestr(files.text("PKG-INFO"))


def python_project(files: SourceFiles) -> dict[str, Any]:
    try:
        project = tomllib.loads(files.text("pyproject.toml")).get("project")
    except (ValueError, RecursionError):
        return {}
    return project if isinstance(project, dict) else {}


def stated_versions(files: SourceFiles, folder: str) -> Iterator[tuple[str, str]]:
    """Each version with the file that states it, the likeliest first."""
    for start in (folder, "."):
        for name, pattern in _VERSIONS.items():
            if found := re.search(pattern, files.text(path := joined(start, name))):
                yield found[1], path
    for path, stated in (
        ("PKG-INFO", package_info(files)["Version"]),
        ("pyproject.toml", python_project(files).get("version")),
    ):
        if re.fullmatch(rf"{_NUMBER}(\.?[a-z]{{1,4}}\d{{1,9}})?", str(stated), re.ASCII):
            yield str(stated), path
