"""Which of a source's builds makes the CUDA library, and with which switches."""

import posixpath
import re
from dataclasses import dataclass, field

from depbuild.scaffold.guess.cmake_reader import read_cmake
from depbuild.scaffold.guess.make_reader import MAKEFILES, read_configure, read_make
from depbuild.scaffold.guess.meson_reader import read_meson
from depbuild.scaffold.guess.model import Reading
from depbuild.scaffold.guess.source_files import SourceFiles, is_aside

MAX_BUILDS = 8
MAX_SWITCHES = 4  # that are turned off, to keep a draft short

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
_BORROWED = re.compile(r"(?i)(^|/)((third|3rd)[-_]?party|extern\w*|deps|subprojects)/")
_USES_CUDA = re.compile(
    r"^(enable_language|project|find_package)\(.*\bCUDA|^cuda_add_|\bCUDA::|\.cu\b"
    r"|\b(nvcc|NVCC)\b|-lcuda|'cuda'"
)
_FOR_PYTHON = re.compile(
    r"^project\(.* NONE\b|\$\{SKBUILD_\w+_DIR|^(python\d?_add_library|\w+bind\w*_add_module)\("
    r"|import\('python'\)|^project\(\$\{SKBUILD|\bpybind11::module\b"
)
_VERB = r"(\w+_)?(USE|WITH|ENABLE|BUILD|LINK|HAVE)_"
_CUDA_SWITCHES = (
    rf"({_VERB})?CUDA(_TOOLKIT|_SUPPORT|_BACKEND)?|(\w+_)?CUDA_ENABLED?",
    r"[A-Z0-9]+_CUDA",
    rf"({_VERB}|[A-Z0-9]+_)?(GPU|CUBLAS|CUDSS)",
)
_EXTRAS = {
    "Python bindings": r"PYTHON\d?|PYBIND\d*",
    "tests": r"(UNIT)?TEST(S|ING)?",
    "examples": r"EXAMPLES?|SAMPLES?|DEMOS?",
    "benchmarks": r"BENCH(MARKS?)?",
    "docs": r"DOCS?|DOCUMENTATION",
    "code for this CPU alone": r"NATIVE",
}
NEGATIVE = r"\b(DISABLE|NO|SKIP|WITHOUT)\b"


@dataclass
class Choice:
    file: str
    reading: Reading
    switched: dict[str, bool] = field(default_factory=dict)
    why: dict[str, str] = field(default_factory=dict)


def chosen_build(files: SourceFiles) -> Choice | None:
    """A Python package's own build often only wraps the library's, which is in a sub-folder."""

    def nearness(path: str) -> tuple[bool, int, int]:
        system = _SYSTEMS[posixpath.basename(path)]
        return bool(_BORROWED.search(path)), path.count("/"), list(_READERS).index(system)

    starts = sorted((path for path in files.paths if _starts_a_build(files, path)), key=nearness)
    choices = []
    for path in starts[:MAX_BUILDS]:
        choices.append(switched_build(files, path))
        if not any(drawbacks(choices[-1])):
            break
    return min(choices, key=drawbacks, default=None)


def drawbacks(choice: Choice) -> tuple[bool, bool, bool]:
    is_borrowed = bool(_BORROWED.search(choice.file))
    return is_borrowed, not cuda_lines(choice.reading), bool(choice.reading.first(_FOR_PYTHON))


def _starts_a_build(files: SourceFiles, path: str) -> bool:
    system = _SYSTEMS.get(posixpath.basename(path))
    if not system or is_aside(path):
        return False
    is_inner = system in ("cmake", "meson") and "/" in path
    return not is_inner or bool(re.search(r"(?im)^[ \t]*project[ \t]*\(", files.text(path)))


def switched_build(files: SourceFiles, path: str, *, for_python: bool = False) -> Choice:
    """A switch is drafted only if its name is plain and a second reading shows that it works."""
    read, folder = _READERS[_SYSTEMS[posixpath.basename(path)]], posixpath.dirname(path) or "."
    given = {"SKBUILD": True} if for_python else {}  # as scikit-build sets it
    choice = Choice(path, read(files, folder, given))

    def flip(name: str, why: str, adds_cuda: bool) -> bool:
        before = choice.reading
        switched = choice.switched | {name: not before.switches.get(name)}
        after = read(files, folder, given | switched)
        if adds_cuda:
            works = cuda_lines(after) > cuda_lines(before)
        else:
            keeps_cuda = cuda_lines(after) or not cuda_lines(before)
            works = bool(keeps_cuda and {*before.lines} - {*after.lines})
        if works:
            after.variables = before.variables | after.variables
            choice.reading, choice.switched, choice.why[name] = after, switched, why
        return works

    for pattern in _CUDA_SWITCHES:
        named = {
            name: on
            for name, on in _plainly_named(choice.reading).items()
            if re.fullmatch(pattern, name.upper().replace("-", "_"))
            and not re.search(NEGATIVE, _spaced(name))
        }
        if any(named.values()) or any(flip(n, "turns CUDA on", True) for n in list(named)[:3]):
            break
    limit = len(choice.switched) + MAX_SWITCHES
    for what, pattern in reversed(_EXTRAS.items()):
        if for_python and what == "Python bindings":
            continue
        for name, on in _plainly_named(choice.reading).items():
            words = _spaced(name)
            is_wanted = re.search(rf"\b({pattern})\b", words) and name not in choice.switched
            if is_wanted and on != bool(re.search(NEGATIVE, words)) and len(choice.why) < limit:
                flip(name, f"leaves out {what}", False)
    return choice


def _plainly_named(reading: Reading) -> dict[str, bool]:
    plain = re.compile(r"[A-Za-z][\w-]{0,80}", re.ASCII)
    return {name: on for name, on in reading.switches.items() if plain.fullmatch(name)}


def _spaced(name: str) -> str:
    return re.sub(r"[-_]", " ", name.upper())


def cuda_lines(reading: Reading) -> int:
    return sum(bool(_USES_CUDA.search(line.text)) for line in reading.lines)
