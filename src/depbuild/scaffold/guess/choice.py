"""Which of a source's builds makes the CUDA library."""

import posixpath
import re

from depbuild.scaffold.guess.cmake_reader import read_cmake
from depbuild.scaffold.guess.make_reader import MAKEFILES, read_configure, read_make
from depbuild.scaffold.guess.meson_reader import read_meson
from depbuild.scaffold.guess.model import Reading, Switched
from depbuild.scaffold.guess.source_files import BORROWED, SourceFiles, is_aside
from depbuild.scaffold.guess.switches import Choice, cuda_lines, find_switches

MAX_BUILDS = 8

# In order of preference.
_READERS = {
    "cmake": read_cmake,
    "meson": read_meson,
    "configure": read_configure,
    "make": read_make,
}
_SYSTEMS = {
    "CMakeLists.txt": "cmake",
    "meson.build": "meson",
    "configure": "configure",
    "configure.ac": "configure",
    **dict.fromkeys(MAKEFILES, "make"),
}
_FOR_PYTHON = re.compile(
    r"^project\(.* NONE\b|\$\{SKBUILD_\w+_DIR|^(python\d?_add_library|\w+bind\w*_add_module)\("
    r"|import\('python'\)|^project\(\$\{SKBUILD|\bpybind11::module\b"
)


def chosen_build(files: SourceFiles) -> Choice | None:
    """A Python package's own build often only wraps the library's, which is in a sub-folder."""

    def nearness(path: str) -> tuple[bool, int, int]:
        system = _SYSTEMS[posixpath.basename(path)]
        return bool(BORROWED.search(path)), path.count("/"), list(_READERS).index(system)

    starts = sorted((path for path in files.paths if _starts_a_build(files, path)), key=nearness)
    choices = []
    for path in starts[:MAX_BUILDS]:
        choices.append(switched_build(files, path))
        if not any(drawbacks(choices[-1])):
            break
    return min(choices, key=drawbacks, default=None)


def drawbacks(choice: Choice) -> tuple[bool, bool, bool]:
    is_borrowed = bool(BORROWED.search(choice.file))
    return is_borrowed, not cuda_lines(choice.reading), bool(choice.reading.first(_FOR_PYTHON))


def _starts_a_build(files: SourceFiles, path: str) -> bool:
    system = _SYSTEMS.get(posixpath.basename(path))
    if not system or is_aside(path):
        return False
    is_inner = system in ("cmake", "meson") and "/" in path
    return not is_inner or bool(re.search(r"(?im)^[ \t]*project[ \t]*\(", files.text(path)))


def outline(files: SourceFiles, path: str, switched: Switched) -> Reading:
    """What the text of a build's files says."""
    read = _READERS[_SYSTEMS[posixpath.basename(path)]]
    return read(files, posixpath.dirname(path) or ".", switched)


def switched_build(files: SourceFiles, path: str, *, for_python: bool = False) -> Choice:
    def read(path: str, switched: Switched) -> Reading:
        return outline(files, path, {"SKBUILD": for_python, **switched})  # as scikit-build sets it

    choice = Choice(path, read(path, {}))
    find_switches(files, choice, read, for_python=for_python)
    return choice
