"""Validate a table against the model, and go on past its mistakes so that all are found."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from depbuild.base.errors import did_you_mean
from depbuild.recipe.document import Table
from depbuild.recipe.key import Key, in_model, item_of, sides_of
from depbuild.recipe.mistake import Mistake, quoted
from depbuild.recipe.model import KEYS, Recipe

MODEL = TypeAdapter(Recipe)
Place = tuple[str | int, ...]  # the keys and list indexes that lead to a value

# What stands in for a required key that is missing or wrong, while the rest is checked.
REQUIRED: Table = {"version": "0", "license": "", "source": {}}
_NOUNS = {bool: "true or false", int: "a whole number", float: "a number"}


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
    *tables, name = (step for step in place if isinstance(step, str))
    dotted, parent = ".".join([*tables, name]), KEYS.get(".".join(tables))
    if tables == ["install"]:
        return Mistake(
            dotted, "must be a list of globs", 'For example: "include/foo" = ["api/*.h"].'
        )
    if parent and parent.named_table:
        fix = f'For example: [{tables[0]}.runtime], and below it files = ["lib/*.so.*"].'
        return Mistake(dotted, "must be a table", fix)
    if parent and parent.entry:
        is_text = parent.entry is str or item_of(parent.entry)
        key = Key('"..."', "text" if is_text else "text, a number, true or false")
    else:
        key = KEYS[in_model(dotted)]
    cause = f"must be {_expected(key)}"
    if dotted == "build.system" and str(value).lower() in ("make", "makefile", "autotools"):
        return Mistake(dotted, cause, 'Use "script", and give its commands.')
    if missing:
        return Mistake(dotted, "missing", f"Add it, as in {name} = {key.example}.")
    fix = f"For example: {name} = {key.example}{', without quotes' if key.hint is bool else ''}."
    if not isinstance(value, str):
        return Mistake(dotted, cause, fix)
    return Mistake(dotted, f"{cause}, not {quoted(value)}", did_you_mean(value, key.choices) or fix)


def _expected(key: Key) -> str:
    if key.choices:
        return f"{', '.join(key.choices[:-1])} or {key.choices[-1]}"
    if all(map(item_of, sides_of(key.hint))):
        return f"a list of {key.noun or 'texts'}"
    return key.noun or ("a table" if key.table or key.entry else _NOUNS.get(key.hint, "text"))
