"""Validate a table against the model, and go on past its mistakes so that all are found."""

import json
from typing import Any

from pydantic import TypeAdapter, ValidationError

from depbuild.base.errors import did_you_mean
from depbuild.recipe.document import Table
from depbuild.recipe.mistake import Mistake, quoted
from depbuild.recipe.model import Recipe

MODEL = TypeAdapter(Recipe)

# What stands in for a required key that is missing or wrong, while the rest is checked.
REQUIRED: Table = {"version": "0", "license": "", "source": {}, "cuda": ""}

_SWITCH = ("true or false", "true, without quotes")
_TARGETS = ("GPU targets", '"8.0;9.0"')
EXPECTED = {  # by key: what it must be, and an example
    "version": ("text", '"2.10.0"'),
    "license": ("text", '"MIT"'),
    "license_file": ("one path", '"LICENSE"'),
    "cuda": ("one CUDA version", '"13.0"'),
    "source": ("a table", '{ path = "src" }'),
    "source.mirrors": ("a list of URLs", '["https://example.org/x.tar.gz"]'),
    "archs": _TARGETS,
    "archs.linux-64": _TARGETS,
    "archs.linux-aarch64": _TARGETS,
    "skip_unsupported": _SWITCH,
    "share_ptx": ("true, false or a list of capabilities", '["7.5", "10.0"]'),
    "build_number": ("a whole number", "1"),
    "requires": ("a list of conda packages", '["nccl"]'),
    "run_requires": ("a list of conda packages", '["nccl"]'),
    "patches": ("a list of file names", '["fix.patch"]'),
    "prepare": ("a list of commands, each a list of words", '[["make", "generate"]]'),
    "cmake": ("a table", '{ targets = ["all"] }'),
    "cmake.targets": ("a list of names", '["all"]'),
    "cmake.defines": ("a table", "{ BUILD_SHARED_LIBS = true }"),
    "verify": ("a table", "{ exceptions = [] }"),
    "verify.exceptions": ("a list of tables", '[{ files = ["hopper.cu"], archs = "9.0a" }]'),
    "verify.exceptions.files": ("a list of patterns", '["hopper.cu"]'),
    "verify.exceptions.archs": _TARGETS,
    "formats": ("conda or tar.bz2", '["conda", "tar.bz2"]'),
    "nightly": _SWITCH,
    "toolchain": ("conda or system", '"system"'),
    "rewrites": ("a list of paths or globs", '["include/version.h"]'),
    "memory_per_job": ("a number of gigabytes", "2.5"),
    "test": ("a folder's name", '"test"'),
}
CHOICES = {"formats": ["conda", "tar.bz2"], "toolchain": ["conda", "system"]}


def validate(table: Table) -> tuple[Recipe, list[Mistake]]:
    """The recipe made of the table's sound values, and a mistake for each of the others."""
    # As JSON, because pydantic's strict mode takes only JSON's objects for dataclasses.
    table = json.loads(json.dumps(_shallow(table)))
    try:
        return MODEL.validate_json(json.dumps(table), strict=True), []
    except ValidationError as error:
        problems = error.errors()
    mistakes: dict[tuple[str | int, ...], Mistake] = {}
    for problem in problems:
        missing = problem["type"] == "missing"
        place = problem["loc"] if missing else _place(table, problem["loc"])
        mistakes[place] = _mistake(place, missing, problem["input"])
    # An item of a list goes as a whole, the last first so that the others keep their index.
    for place in sorted({_up_to_index(place) for place in mistakes}, reverse=True):
        _drop(table, place)
    sound = MODEL.validate_json(json.dumps(REQUIRED | table), strict=True)
    return sound, list(dict.fromkeys(mistakes.values()))


def _shallow(value: Any, depth: int = 6) -> Any:
    """The value as JSON can hold it. What is deeper than any key, or a date, fits no type."""
    if depth and isinstance(value, dict):
        return {name: _shallow(inner, depth - 1) for name, inner in value.items()}
    if depth and isinstance(value, list):
        return [_shallow(inner, depth - 1) for inner in value]
    return value if isinstance(value, str | int | float) else []


def _place(table: Table, location: tuple[str | int, ...]) -> tuple[str | int, ...]:
    """pydantic's location, less the names that it gives to the sides of a union."""
    place: list[str | int] = []
    value: Any = table
    for step in location:
        if isinstance(step, str) and not (isinstance(value, dict) and step in value):
            break
        value = value[step]
        place.append(step)
    return tuple(place)


def _up_to_index(place: tuple[str | int, ...]) -> tuple[str | int, ...]:
    ends = [at + 1 for at, step in enumerate(place) if isinstance(step, int)]
    return place[: ends[0]] if ends else place


def _drop(table: Any, place: tuple[str | int, ...]) -> None:
    for step in place[:-1]:
        table = table[step]
    if isinstance(place[-1], int) or place[-1] in table:
        del table[place[-1]]


def _mistake(place: tuple[str | int, ...], missing: bool, value: object) -> Mistake:
    names = [step for step in place if isinstance(step, str)]
    key = ".".join(names)
    expected, example = EXPECTED.get(key, ("text", '"..."'))
    if key.startswith("cmake.defines."):
        expected = "text, a number, true or false"
    if missing:
        return Mistake(key, "missing", f"Add it, as in {names[-1]} = {example}.")
    fix = f"For example: {names[-1]} = {example}."
    if not isinstance(value, str):
        return Mistake(key, f"must be {expected}", fix)
    guess = did_you_mean(value, CHOICES.get(key, []))
    return Mistake(key, f"must be {expected}, not {quoted(value)}", guess or fix)
