"""The switches that turn a build's CUDA on and its extras off, found by trying them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from depbuild.scaffold.guess.make_reader import word_for
from depbuild.scaffold.guess.model import Reading, Switched
from depbuild.scaffold.guess.source_files import BORROWED, SourceFiles, is_aside

MAX_SWITCHES = 8  # that are turned off, to keep a draft short
MAX_TRIES = 6  # to turn CUDA on, and again to get past a failure; each is a configure

Read = Callable[[str, Switched], Reading]
Changes = Iterator[tuple[Switched, str]]  # each with its reason

_USES_CUDA = re.compile(
    r"^(enable_language|project|find_package)\(.*\bCUDA|^cuda_add_|\bCUDA::|\.cu\b"
    r"|\b(nvcc|NVCC)\b|-lcuda|'cuda'"
)
_VERB = r"(\w+_)?(USE|WITH|ENABLE|BUILD|LINK|HAVE)_"
_CUDA_SWITCHES = (
    rf"({_VERB})?CUDA(_TOOLKIT|_SUPPORT|_BACKEND)?|(\w+_)?CUDA_ENABLED?",
    r"[A-Z0-9]+_CUDA",
    rf"({_VERB}|[A-Z0-9]+_)?(GPU|CUBLAS|CUDSS)",
)
_NAMES_CUDA = re.compile(r"(?i)(?<![a-z])(cuda|nvidia|gpu)(?![a-z])")
_COMPARED_WITH_CUDA = re.compile(r"(?:STREQUAL|MATCHES|==) '?((?i:cuda|nvidia))\b")
_BACKEND = re.compile(r"(?i)BACKEND|DEVICE|GPU|ACCEL|PLATFORM|RUNTIME|MODEL|VENDOR|TARGET|API")
_NO_BACKEND = re.compile(r"(?i)ARCH|FLAG|DIR|PATH|ROOT|HOME|VERSION|^CMAKE_")
_LINKS_CUDA = re.compile(r"(-l|/lib)(cu(da|blas|fft|sparse|solver|rand|dnn)|nvrtc|nccl|npp)")
_EXTRAS = {
    "Python bindings": r"PYTHON\d?|PYBIND\d*",
    "bindings": r"MATLAB|MEX|OCTAVE|JAVA|FORTRAN",
    "-Werror": r"WERROR|WARNINGS? AS ERRORS?",
    "tests": r"(UNIT|G)?TEST(S|ING)?",
    "examples": r"EXAMPLES?|SAMPLES?|DEMOS?",
    "benchmarks": r"BENCH(MARKS?)?",
    "docs": r"DOCS?|DOCUMENTATION|DOXYGEN",
    "code for this CPU alone": r"NATIVE",
}
_PLAIN = re.compile(r"[A-Za-z][\w-]{0,80}", re.ASCII)
_FEATURE = ("auto", "enabled", "disabled")
NEGATIVE = r"\b(DISABLE|NO|SKIP|WITHOUT)\b"


@dataclass
class Choice:
    file: str
    reading: Reading
    switched: dict[str, bool | str] = field(default_factory=dict)
    why: dict[str, str] = field(default_factory=dict)

    def take(self, change: Switched, why: str, reading: Reading) -> None:
        reading.variables = self.reading.variables | reading.variables
        self.reading, self.switched = reading, {**self.switched, **change}
        self.why |= dict.fromkeys(change, why)


def find_switches(
    files: SourceFiles, choice: Choice, read: Read, *, for_python: bool = False
) -> None:
    """A switch is drafted only if a second reading shows that it works."""
    tried: dict[object, list[Switched]] = {_leaves_out: [], _adds_cuda: [], _gets_further: []}

    def take_first(changes: Changes, works: Callable[[Reading, Reading], bool], most: int) -> bool:
        for change, why in changes:
            if change not in tried[works] and len(tried[works]) < most:
                tried[works].append(change)
                if works(choice.reading, after := read(choice.file, {**choice.switched, **change})):
                    choice.take(change, why, after)
                    return True
        return False

    while (
        take_first(_extras(choice, for_python), _leaves_out, 2 * MAX_SWITCHES)
        or take_first(_cuda_switches(files, choice), _adds_cuda, MAX_TRIES)
        or take_first(_guards(choice), _gets_further, MAX_TRIES)
    ):
        pass


def _extras(choice: Choice, for_python: bool) -> Changes:
    reading = choice.reading
    for what, pattern in reversed(_EXTRAS.items()):
        for name, on in _plainly_named(reading).items():
            words = _spaced(name)
            is_wanted = re.search(rf"\b({pattern})\b", words) and name not in choice.switched
            is_on = on != bool(re.search(NEGATIVE, words))
            is_kept = (for_python and what == "Python bindings") or "BUNDLED" in words
            if is_wanted and is_on and not is_kept and len(choice.why) <= MAX_SWITCHES:
                yield {name: not on}, f"leaves out {what}"


def _leaves_out(before: Reading, after: Reading) -> bool:
    is_broken = before.configured and not after.configured
    return bool(_places(before) - _places(after)) and _keeps_cuda(before, after) and not is_broken


def _cuda_switches(files: SourceFiles, choice: Choice) -> Changes:
    """The likeliest first."""
    reading = choice.reading
    if _reach(reading) > has_kernels(files, reading):
        return
    switches = {
        name: on
        for name, on in _plainly_named(reading).items()
        if not re.search(NEGATIVE, _spaced(name))
    }
    plain = [
        name
        for pattern in _CUDA_SWITCHES
        for name in switches
        if re.fullmatch(pattern, name.upper().replace("-", "_"))
    ]
    is_on = "turns CUDA on" in choice.why.values() or (plain and switches[plain[0]])
    if is_on and not reading.configured:
        return
    compared = [found[1] for _, found in reading.search(_COMPARED_WITH_CUDA)]
    # A configure that stops for want of a choice may look it up in a list, or as a file's name.
    failure = reading.answer.failure if reading.answer else ""
    strings: list[Switched] = [
        {name: word}
        for name in (re.findall(r"\w+", reading.last_guard) if failure else ())
        if _BACKEND.search(name) and _PLAIN.fullmatch(name) and not _NO_BACKEND.search(name)
        if name not in (*choice.switched, "TARGET") and not reading.variables.get(name)
        for word in _words_for_cuda(f"{failure} cuda", compared)
    ]
    strings += [
        {name: word}
        for name in sorted(reading.variables, key=lambda name: not _BACKEND.search(name))
        if _PLAIN.fullmatch(name) and not (name in choice.switched or _NO_BACKEND.search(name))
        if re.fullmatch(r"[\w-]*", reading.variables[name]) and not re.search("(?i)cuda", name)
        if name not in switches or reading.system == "make"
        if reading.variables[name] or reading.help.get(name) or _BACKEND.search(name)
        for word in _words_for_cuda(reading.help.get(name, ""), compared)
        if word != reading.variables[name]
    ]
    off: list[Switched] = [{name: True} for name in dict.fromkeys(plain) if not switches[name]]
    pairs = [{**one, **string} for one in off[:1] for string in strings[:1]]
    others: list[Switched] = [
        {name: True}
        for name, on in switches.items()
        if not on and _NAMES_CUDA.search(f"{name} {reading.help.get(name)}") and reading.configured
        if not re.search(rf"\b({'|'.join(_EXTRAS.values())})\b", _spaced(name))
    ]
    for change in (*off[:3], *strings[:2], *pairs, *others, *strings[2:]):
        yield change, "turns CUDA on"


def _words_for_cuda(help: str, compared: list[str]) -> list[str]:
    """A variable's value may be compared only after it went into another variable."""
    words = sorted([*_NAMES_CUDA.findall(help), *compared], key=lambda one: one.lower() != "cuda")
    return [*dict.fromkeys(one for one in words if one.lower() == words[0].lower())]


def _adds_cuda(before: Reading, after: Reading) -> bool:
    if before.configured and after.configured and _reach(before) + _reach(after):
        return _reach(after) > _reach(before)
    in_its_files = any(map(_NAMES_CUDA.search, _places(after) - _places(before)))
    uses = _places(after, _USES_CUDA) - _places(before, _USES_CUDA)
    return bool(_reach(after) or uses or (after.answer and in_its_files))


def _guards(choice: Choice) -> Changes:
    """The switches that led to the line at which the configure stopped."""
    reading = choice.reading
    if reading.answer and reading.answer.failure:
        switches = _plainly_named(reading)
        for name in re.findall(r"\w+", reading.last_guard):
            is_declared = name in switches and reading.variables[name]
            if is_declared and name not in choice.switched and not _NAMES_CUDA.search(name):
                yield {name: not switches[name]}, "the configure fails without this"


def _gets_further(before: Reading, after: Reading) -> bool:
    is_further = after.configured or len(_places(after) - _places(before)) > 3
    return bool(is_further) and _keeps_cuda(before, after)


def _keeps_cuda(before: Reading, after: Reading) -> bool:
    return bool(cuda_lines(after) or not cuda_lines(before))


def _reach(reading: Reading) -> int:
    """2 if the build system will compile kernels, and 1 if it will only link CUDA's libraries."""
    answer = reading.configured
    if not answer:
        return 0
    return 2 if answer.kernels else any(map(_LINKS_CUDA.search, answer.commands))


def _places(reading: Reading, pattern: re.Pattern[str] = re.compile("")) -> set[str]:
    return {line.place for line in reading.lines if pattern.search(line.text)}


def has_kernels(files: SourceFiles, reading: Reading) -> bool:
    """Whether the source has some of its own, outside its tests and examples."""
    paths = (path for path in files.below(reading.folder) if path.endswith(".cu"))
    return any(not (is_aside(path) or BORROWED.search(path)) for path in paths)


def spelled(reading: Reading, switched: Switched) -> dict[str, bool | int | str]:
    """As the build system takes them."""
    values: dict[str, bool | int | str] = dict(switched)
    for name, on in switched.items():
        default = reading.variables.get(name, "")
        if reading.system == "make":
            values[name] = word_for(on, default)
        elif reading.system == "meson" and isinstance(on, bool) and default in _FEATURE:
            values[name] = "enabled" if on else "disabled"
    return values


def _plainly_named(reading: Reading) -> dict[str, bool]:
    return {name: on for name, on in reading.switches.items() if _PLAIN.fullmatch(name)}


def _spaced(name: str) -> str:
    return re.sub(r"[-_]", " ", name.upper())


def cuda_lines(reading: Reading) -> int:
    return sum(bool(_USES_CUDA.search(line.text)) for line in reading.lines)
