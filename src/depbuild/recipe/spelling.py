"""From a file as people type it to the one spelling that the model has.

Whatever cannot be respelled is left as it is, for pydantic to refuse. These are not pydantic's
validators, which see only the merged table: an unknown key is a mistake even where the other file
overrides it, and `depbuild bump` reads each file alone.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from datetime import date, time
from typing import Any, get_args

from depbuild.base.errors import did_you_mean
from depbuild.recipe.document import FORMAT, Decimal, Table
from depbuild.recipe.key import Key, in_model, item_of, sides_of
from depbuild.recipe.mistake import Mistake, quoted
from depbuild.recipe.model import KEYS, Output, Platform, Recipe, VariantKeys
from depbuild.recipe.variants import OWN_KEYS

# By table, the names that it may have.
NAMES: dict[str, list[str]] = {
    "": [*(one.name for one in fields(Recipe)), *OWN_KEYS],
    **{name: [one.name for one in fields(key.table)] for name, key in KEYS.items() if key.table},
    "outputs.NAME": [one.name for one in fields(Output)],
    "variants.NAME": [one.name for one in fields(VariantKeys)],
    "archs": list(get_args(Platform)),
}
# In a table whose keys are the user's own, a recipe's key was most likely typed below the wrong
# heading. These were not.
_USUAL_NAMES = {
    "cmake.defines": ("build", "channels", "install", "meson", "name", "rocm", "variants"),
    "meson.options": (
        *("build", "channels", "cmake", "cuda", "install", "name", "test", "toolchain"),
        *("rocm", "variants", "version"),
    ),
}
_USUAL_ANYWHERE = ("exclude", "homepage", "matrix", "outputs", "python")


@dataclass
class Respelled:
    """One file's known keys in the model's spelling, and what was wrong on the way."""

    table: Table = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)
    # Keys that the writer tried to set. To call them missing too would be noise.
    attempted: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, typed: Table) -> "Respelled":
        result = cls()
        result.table = result._table({k: v for k, v in typed.items() if k not in OWN_KEYS}, "")
        return result

    def _table(self, typed: Table, parent: str) -> Table:
        table = {}
        for name, value in typed.items():
            if name not in NAMES[in_model(parent)]:
                self._refuse_unknown(parent, name)
                continue
            dotted = _dotted(parent, name)
            key = KEYS.get(in_model(dotted)) or KEYS[parent]  # a platform's are spelled as archs
            if mistake := _ambiguity(dotted, key, value):
                self.mistakes.append(mistake)
                self.attempted.add(dotted)
            else:
                table[name] = self._value(value, dotted, key)
        return table

    def _value(self, value: Any, dotted: str, key: Key) -> Any:
        if key.table and item_of(key.hint) and isinstance(value, list | dict):
            entries = value if isinstance(value, list) else [value]
            return [self._table(one, dotted) if isinstance(one, dict) else one for one in entries]
        if not isinstance(value, dict):
            return _text(value, key) if key.entry else _respelled(value, key.hint, key)
        if dotted in NAMES:
            return self._table(value, dotted)
        if key.named_table:  # a name that is wrong is refused later, so its keys do not matter
            return {
                name: self._table(one if re.fullmatch("[^.]+", name) else {}, f"{dotted}.{name}")
                if isinstance(one, dict)
                else one
                for name, one in value.items()
            }
        if not key.entry:
            return {}  # no table belongs here, whatever it holds
        ours = {*NAMES[""], *NAMES.get(dotted.partition(".")[0], ())}
        ours -= {*_USUAL_NAMES.get(dotted, ()), *_USUAL_ANYWHERE}
        if dotted == "python.config_settings":
            return {name: _respelled(one, key.entry, key) for name, one in _flattened(value)}
        for name in filter(ours.__contains__, value):
            self._refuse_unknown(dotted, name)
        return {
            name: {} if isinstance(setting, dict) else _respelled(setting, key.entry, key)
            for name, setting in value.items()
            if name not in ours
        }

    def _refuse_unknown(self, parent: str, name: str) -> None:
        key = _dotted(parent, name if name.isprintable() and "/" not in name else quoted(name))
        homes = [table for table, names in NAMES.items() if name in names]
        homes = [] if parent.startswith("matrix") and name in ("cuda", "rocm") else homes
        cause, known = "unknown key", NAMES.get(in_model(parent), [])
        if key == "format":
            cause = f"must be the number {FORMAT}"
            fix = "It is the version of the recipe format. Did you mean formats?"
        elif homes:
            self.attempted.add(_dotted(homes[0], name))
            cause = f"does not belong in [{parent}]" if parent else "belongs in a table"
            fix = f"Move it below [{homes[0]}]." if homes[0] else "Move it above the first [table]."
        elif guess := did_you_mean(name, known):
            meant = guess.removeprefix("Did you mean ").removesuffix("?")
            self.attempted.add(_dotted(parent, meant))
            fix = guess
        else:
            fix = f"The keys here are: {', '.join(known)}."
        self.mistakes.append(Mistake(key, cause, fix))


def _flattened(table: Table, parent: str = "") -> Iterator[tuple[str, Any]]:
    """A backend's settings have dots in their names, which TOML takes for tables unless quoted."""
    for name, value in table.items():
        if isinstance(value, dict) and parent.count(".") < 10:
            yield from _flattened(value, _dotted(parent, name))
        else:
            yield _dotted(parent, name), str(value).lower() if isinstance(value, bool) else value


def _dotted(parent: str, name: str) -> str:
    return f"{parent}.{name}" if parent else name


def _text(value: Any, key: Key) -> Any:
    return key.tidy(str(value)) if type(value) in (str, int, Decimal, date, time) else value


def _respelled(value: Any, hint: Any, key: Key) -> Any:
    """A number may stand for text, and one value for a list of it."""
    if isinstance(value, int) and {int, float} & {*sides_of(hint)}:
        return value
    if isinstance(value, Decimal) and hint is float:
        return float(value)
    item, is_list = item_of(hint), isinstance(value, list)
    if item_of(item):
        return [_respelled(words, item, key) for words in value] if is_list else value
    if not (item or key.separator):
        return _text(value, key)
    items = [_text(one, key) for one in (value if is_list else [value])]
    if not all(isinstance(one, str) for one in items):
        return items if is_list else value
    if key.separator:
        return key.separator.join(items)
    return list(dict.fromkeys(items)) if key.choices else items


def _ambiguity(dotted: str, key: Key, value: Any) -> Mistake | None:
    if dotted == "version" and isinstance(value, Decimal) and str(float(value)) != value:
        cause = f"{value} without quotes is ambiguous: as a number it is {float(value)}"
        return Mistake(dotted, cause, f'Write version = "{value}".')
    if not item_of(item_of(key.hint)):  # only commands are lists of lists
        return None
    for command in value if isinstance(value, list) else [value]:
        words = command if isinstance(command, list) else [command]
        one_word = len(words) == 1 and isinstance(words[0], str)
        if isinstance(command, str) or (one_word and re.search(r"\s", words[0])):
            return Mistake(
                dotted,
                f"{quoted(words[0])} is one string, but each command is a list of words",
                f'Write {dotted.rpartition(".")[2]} = [["make", "generate"]]. '
                'For a shell, use ["sh", "-c", "..."].',
            )
    return None
