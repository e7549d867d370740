"""The Python that a project is drafted for, and the packages that its metadata forgets."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.scaffold.guess.metadata import package_info, python_project
from depbuild.scaffold.guess.model import Findings, Reading
from depbuild.scaffold.guess.setup_reader import SetupScript
from depbuild.scaffold.guess.source_files import SourceFiles
from depbuild.toolchain.pyproject import PyProject, read_project

_MINORS = range(9, 15)  # of Python 3
# Only modules whose project is known: on PyPI, a module's own name may be a stranger's.
_PROJECTS = {
    **{name: name for name in ("cffi", "jinja2", "nanobind", "numpy", "packaging", "psutil")},
    **{name: name for name in ("pybind11", "requests", "setuptools", "tomli", "wheel")},
    "Cython": "cython",
    "pkg_resources": "setuptools<81",
    "setuptools_scm": "setuptools-scm",
    "skbuild": "scikit-build",
    "yaml": "pyyaml",
}
_FINDS_TORCH = re.compile(r"^find_package\(Torch\b")


def stated_needs(files: SourceFiles, folder: str) -> PyProject:
    with suppress(InputError):  # locking tells of that
        return read_project(files.root / folder)
    return PyProject(backend="setuptools")


def guess_python_needs(
    files: SourceFiles, script: SetupScript, stated: PyProject, reading: Reading, found: Findings
) -> set[str]:
    """Gives the names of all the project's Python packages."""
    _guess_python(files, script, found)
    known = [*stated.build_requires, *stated.run_requires]
    listed = script.arguments.get("setup_requires", [])
    if not stated.run_requires:
        listed = listed + script.arguments.get("install_requires", [])
    added = [spec for spec in _sound(listed) if spec not in known]
    for spec in filter(None, map(_PROJECTS.get, script.imports)):
        added += [spec] * (spec not in _names(known + added))
    names = _names(known + added)
    building = _names([*stated.build_requires, *script.arguments.get("setup_requires", ())])
    if "torch" in {*building, *script.imports} or reading.first(_FINDS_TORCH):
        found.with_torch = ["torch", *known, *added]
        added = [spec for spec in added if _names([spec]) != {"torch"}]  # the matrix has it
    else:
        names.discard("torch")  # the wheel may need it, but the build has nothing from it
    names |= _names(found.with_torch)
    if added:
        found.guess("python", "requires", list(dict.fromkeys(added)), "only setup.py names them")
    if unknown := [
        module
        for module, is_sure in script.imports.items()
        if is_sure and module not in _PROJECTS and canonicalize_name(module) not in names
    ]:
        found.to_do.append(
            f"setup.py imports {console.some(unknown)}: if the build lacks one, "
            "add its package to python.requires, then run `depbuild lock`"
        )
    return names | {"python"}


def _guess_python(files: SourceFiles, script: SetupScript, found: Findings) -> None:
    stated = (
        python_project(files, script.reading.folder).get("requires-python")
        or package_info(files)["Requires-Python"]
        or "".join(script.arguments.get("python_requires", ()))
    )
    allowed, ours = SpecifierSet(), sys.version_info.minor
    with suppress(ValueError):
        allowed = SpecifierSet(str(stated))
    # A toolchain has the newest patch release.
    minors = [minor for minor in (ours, *_MINORS) if f"3.{minor}.99" in allowed]
    minor = min(minors, key=lambda minor: abs(minor - ours), default=ours)
    found.guess("matrix", "python", [f"3.{minor}"])
    if not minors:
        found.first.append(f"the project asks for Python {allowed}: set matrix.python to suit it")


def _sound(specs: Iterable[str]) -> Iterator[str]:
    for spec in specs:
        with suppress(ValueError):
            if not (parsed := Requirement(spec)).url:
                yield str(parsed)


def _names(specs: Iterable[str]) -> set[str]:
    return {canonicalize_name(Requirement(spec).name) for spec in _sound(specs)}
