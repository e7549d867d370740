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
_IN_SCRIPT = re.compile(r"\b(?:version|__version__|VERSION) ?= ?['\"]([\w.]{1,40})['\"]")


def package_info(files: SourceFiles) -> Message:
    return HeaderParser().parsestr(files.text("PKG-INFO"))


def pyproject(files: SourceFiles, folder: str) -> dict[str, Any]:
    try:
        return tomllib.loads(files.text(joined(folder, "pyproject.toml")))
    except (ValueError, RecursionError):
        return {}


def python_project(files: SourceFiles, folder: str = ".") -> dict[str, Any]:
    project = pyproject(files, folder).get("project")
    return project if isinstance(project, dict) else {}


def stated_versions(files: SourceFiles, folder: str) -> Iterator[tuple[str, str]]:
    """Each version with the file that states it, the likeliest first."""
    for start in (folder, "."):
        for name, pattern in _VERSIONS.items():
            if found := re.search(pattern, files.text(path := joined(start, name))):
                yield found[1], path
    yield from python_versions(files, ".")


def python_versions(files: SourceFiles, folder: str) -> Iterator[tuple[str, str]]:
    in_script = _IN_SCRIPT.search(files.text(script := joined(folder, "setup.py")))
    for path, stated in (
        ("PKG-INFO", package_info(files)["Version"]),
        (joined(folder, "pyproject.toml"), python_project(files, folder).get("version")),
        (script, in_script and in_script[1]),
    ):
        if re.fullmatch(rf"{_NUMBER}(\.?[a-z]{{1,4}}\d{{1,9}})?", str(stated), re.ASCII):
            yield str(stated), path
