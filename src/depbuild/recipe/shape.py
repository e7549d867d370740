"""Validate a table against the model, and go on past its mistakes so that all are found."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from depbuild.base.errors import did_you_mean
from depbuild.recipe.document import Table
from depbuild.recipe.mistake import Mistake, quoted
from depbuild.recipe.model import Recipe

MODEL = TypeAdapter(Recipe)
Place = tuple[str | int, ...]  # the keys and list indexes that lead to a value

# What stands in for a required key that is missing or wrong, while the rest is checked.
REQUIRED: Table = {"version": "0", "license": "", "source": {}}

_SWITCH = ("true or false", "true, without quotes")
_TARGETS = ("GPU targets", '"8.0;9.0"')
EXPECTED = {  # by key: what it must be, and an example
    "version": ("text", '"2.10.0"'),
    "license": ("text", '"MIT"'),
    "license_file": ("one path", '"LICENSE"'),
    "cuda": ("one CUDA version", '"13.0"'),
    "rocm": ("one ROCm version", '"6.4"'),
    "source": ("a table", '{ path = "src" }'),
    "source.mirrors": ("a list of URLs", '["https://example.org/x.tar.gz"]'),
    "archs": _TARGETS,
    "skip_unsupported": _SWITCH,
    "share_ptx": ("true, false or a list of capabilities", '["7.5", "10.0"]'),
    "build_number": ("a whole number", "1"),
    "requires": ("a list of conda packages", '["nccl"]'),
    "run_requires": ("a list of conda packages", '["nccl"]'),
    "run_exports": ("a list of conda packages", '["foo-{{ toolkit }} >={{ version }}"]'),
    "constrains": ("a list of conda packages", '["other <2"]'),
    "channels": ("a list of channels", '["https://conda.example.org/ours"]'),
    "name": ("one name", '"foo-{{ toolkit }}"'),
    "patches": ("a list of file names", '["fix.patch"]'),
    "prepare": ("a list of commands, each a list of words", '[["make", "generate"]]'),
    "build": ("a table", '{ system = "meson" }'),
    "build.system": ("cmake, meson or script", '"script"'),
    "build.directory": ("one folder", '"cpp"'),
    "build.commands": ("a list of commands, each a list of words", '[["make", "install"]]'),
    "build.force_archs": _SWITCH,
    "build.env": ("a table", '{ OPT = "-O3" }'),
    "build.reads": ("a list of folders", '["/opt/sdk"]'),
    "build.network": _SWITCH,
    "meson": ("a table", "{ options = { tests = false } }"),
    "meson.options": ("a table", "{ tests = false }"),
    "install": ("a table", '{ lib = ["libfoo.so*"] }'),
    "cmake": ("a table", '{ targets = ["all"] }'),
    "cmake.targets": ("a list of names", '["all"]'),
    "cmake.defines": ("a table", "{ BUILD_SHARED_LIBS = true }"),
    "verify": ("a table", "{ exceptions = [] }"),
    "verify.gpu_code": _SWITCH,
    "verify.exceptions": ("a list of tables", '[{ files = ["hopper.cu"], archs = "9.0a" }]'),
    "verify.exceptions.files": ("a list of patterns", '["hopper.cu"]'),
    "verify.exceptions.archs": _TARGETS,
    "verify.external_libraries": ("a list of patterns", '["libpython3*"]'),
    "verify.external_symbols": ("a list of patterns", '["Py*", "_Py*"]'),
    "extra_sources": ("a list of tables", '[{ folder = "dep", url = "...", sha256 = "..." }]'),
    "extra_sources.folder": ("a folder in the source", '"third_party/dep"'),
    "position_independent": _SWITCH,
    "allow_native_cpu": _SWITCH,
    "formats": ("conda or tar.bz2", '["conda", "tar.bz2"]'),
    "nightly": _SWITCH,
    "toolchain": ("conda or system", '"system"'),
    "rewrites": ("a list of paths or globs", '["include/version.h"]'),
    "memory_per_job": ("a number of gigabytes", "2.5"),
    "test_requires": ("a list of conda packages", '["liblapack"]'),
    "test": ("a folder's name", '"test"'),
}
CHOICES = {
    "formats": ["conda", "tar.bz2"],
    "toolchain": ["conda", "system"],
    "build.system": ["cmake", "meson", "script"],
}


def validate(table: Table) -> tuple[Recipe, list[Mistake]]:
    """The recipe made of the table's sound values, and a mistake for each of the others."""
    try:
        return MODEL.validate_python(table), []
    except ValidationError as error:
        problems = error.errors()
    mistakes: dict[Place, Mistake] = {}
    for problem in problems:
        missing = problem["type"] == "missing"
        place = problem["loc"] if missing else _place(table, problem["loc"])
        mistakes[place] = _mistake(place, missing, problem["input"])
    sound = MODEL.validate_python(REQUIRED | _without(table, set(mistakes)))
    return sound, list(dict.fromkeys(mistakes.values()))


def _place(value: Any, location: Place) -> Place:
    """pydantic's location, less the names that it gives to the sides of a union."""
    for depth, step in enumerate(location):
        if isinstance(step, str) and not (isinstance(value, dict) and step in value):
            return location[:depth]
        value = value[step]
    return location


def _without(value: Any, wrong: set[Place], at: Place = ()) -> Any:
    """The value less its wrong places. An item of a list goes as a whole."""
    if isinstance(value, list):
        spoilt = {place[len(at)] for place in wrong if place[: len(at)] == at}
        return [item for index, item in enumerate(value) if index not in spoilt]
    if isinstance(value, dict):
        kept = [name for name in value if (*at, name) not in wrong]
        return {name: _without(value[name], wrong, (*at, name)) for name in kept}
    return value


def _mistake(place: Place, missing: bool, value: object) -> Mistake:
    names = [step for step in place if isinstance(step, str)]
    key = ".".join(names)
    expected, example = EXPECTED.get(key, ("text", '"..."'))
    if key.startswith(("cmake.defines.", "meson.options.")):
        expected = "text, a number, true or false"
    if key.startswith("install."):
        return Mistake(key, "must be a list of globs", 'For example: "include/foo" = ["api/*.h"].')
    if key == "build.system" and str(value).lower() in ("make", "makefile", "autotools"):
        return Mistake(key, f"must be {expected}", 'Use "script", and give its commands.')
    if missing:
        return Mistake(key, "missing", f"Add it, as in {names[-1]} = {example}.")
    fix = f"For example: {names[-1]} = {example}."
    if not isinstance(value, str):
        return Mistake(key, f"must be {expected}", fix)
    guess = did_you_mean(value, CHOICES.get(key, []))
    return Mistake(key, f"must be {expected}, not {quoted(value)}", guess or fix)
