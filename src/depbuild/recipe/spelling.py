"""From a file as people type it to the one spelling that the model has.

Whatever cannot be respelled is left as it is, for pydantic to refuse. These are not pydantic's
validators, which see only the merged table: an unknown key is a mistake even where the other file
overrides it, and `depbuild bump` reads each file alone.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import date, time
from typing import Any, get_args

from depbuild.base.errors import did_you_mean
from depbuild.recipe.document import FORMAT, Decimal, Table
from depbuild.recipe.mistake import Mistake, quoted
from depbuild.recipe.model import (
    Build,
    CMake,
    ExtraSource,
    Meson,
    Platform,
    Recipe,
    Source,
    Verify,
    VerifyException,
)
from depbuild.recipe.variants import OWN_KEYS

KEYS: dict[str, list[str]] = {
    "": [*(key.name for key in fields(Recipe)), *OWN_KEYS],
    "variants.NAME": ["toolkits"],
    "source": [key.name for key in fields(Source)],
    "build": [key.name for key in fields(Build)],
    "meson": [key.name for key in fields(Meson)],
    "cmake": [key.name for key in fields(CMake)],
    "verify": [key.name for key in fields(Verify)],
    "verify.exceptions": [key.name for key in fields(VerifyException)],
    "archs": list(get_args(Platform)),
    "extra_sources": [key.name for key in fields(ExtraSource)],
}
LISTS_OF_TABLES = ("verify.exceptions", "extra_sources")


def _text(value: Any) -> Any:
    return str(value) if type(value) in (int, Decimal, date, time) else value


def _texts(value: Any) -> Any:
    items = [value] if isinstance(_text(value), str) else value
    return [_text(item) for item in items] if isinstance(items, list) else value


def _joined(value: Any, separator: str = ";") -> Any:
    items = _texts(value)
    if isinstance(items, list) and all(isinstance(item, str) for item in items):
        return separator.join(items)
    return value


def _version(value: Any) -> Any:
    text = _text(value)
    return f"{text}.0" if isinstance(text, str) and text.isdecimal() else text


def _formats(value: Any) -> Any:
    names = _texts(value)
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return list(dict.fromkeys(name.removeprefix(".") for name in names))
    return names


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else _text(value)


def _commands(value: Any) -> Any:
    return [_texts(command) for command in value] if isinstance(value, list) else value


def _define(value: Any) -> Any:
    return value if isinstance(value, int) else _joined(value)


RESPELL: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["requires", "run_requires", "patches", "rewrites", "share_ptx"], _texts),
    **dict.fromkeys(["run_exports", "constrains", "channels", "test_requires"], _texts),
    **dict.fromkeys(["source.mirrors", "cmake.targets", "verify.exceptions.files"], _texts),
    **dict.fromkeys(["verify.external_libraries", "verify.external_symbols"], _texts),
    "build.reads": _texts,
    **dict.fromkeys(["source.sha256", "extra_sources.sha256"], _lower),
    "extra_sources.mirrors": _texts,
    **dict.fromkeys(["archs", "verify.exceptions.archs"], _joined),
    **{f"archs.{platform}": _joined for platform in KEYS["archs"]},
    **dict.fromkeys(["cuda", "rocm"], _version),
    **dict.fromkeys(["prepare", "build.commands"], _commands),
    "formats": _formats,
    "build_number": lambda value: value,
    "memory_per_job": lambda value: float(value) if isinstance(value, Decimal) else value,
}
# Tables whose keys are the user's own, and how each one's values are respelled.
FREE_TABLES: dict[str, Callable[[Any], Any]] = {
    "cmake.defines": _define,
    "meson.options": lambda value: value if isinstance(value, int) else _joined(value, ","),
    "build.env": _text,
    "install": _texts,
}
# In those, a recipe's key was most likely typed below the wrong heading. These were not.
_USUAL_NAMES = {
    "cmake.defines": ("build", "channels", "install", "meson", "name", "rocm", "variants"),
    "meson.options": (
        *("build", "channels", "cmake", "cuda", "install", "name", "test", "toolchain"),
        *("rocm", "variants", "version"),
    ),
}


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
            key = _dotted(parent, name)
            if name not in KEYS[parent]:
                self._refuse_unknown(parent, name)
            elif mistake := _ambiguity(key, value):
                self.mistakes.append(mistake)
                self.attempted.add(key)
            else:
                table[name] = self._value(value, key)
        return table

    def _value(self, value: Any, key: str) -> Any:
        if key in LISTS_OF_TABLES and isinstance(value, list | dict):
            entries = value if isinstance(value, list) else [value]
            return [self._table(one, key) if isinstance(one, dict) else one for one in entries]
        if not isinstance(value, dict):
            return RESPELL.get(key, _text)(value)
        if key in KEYS:
            return self._table(value, key)
        if key not in FREE_TABLES:
            return {}  # no table belongs here, whatever it holds
        keys = {*KEYS[""], *KEYS.get(key.partition(".")[0], ())} - {*_USUAL_NAMES.get(key, ())}
        for name in filter(keys.__contains__, value):
            self._refuse_unknown(key, name)
        return {
            name: {} if isinstance(setting, dict) else FREE_TABLES[key](setting)
            for name, setting in value.items()
            if name not in keys
        }

    def _refuse_unknown(self, parent: str, name: str) -> None:
        key = _dotted(parent, name if name.isprintable() and "/" not in name else quoted(name))
        homes = [table for table, names in KEYS.items() if name in names]
        cause = "unknown key"
        if key == "format":
            cause = f"must be the number {FORMAT}"
            fix = "It is the version of the recipe format. Did you mean formats?"
        elif homes:
            self.attempted.add(_dotted(homes[0], name))
            cause = f"does not belong in [{parent}]" if parent else "belongs in a table"
            fix = f"Move it below [{homes[0]}]." if homes[0] else "Move it above the first [table]."
        elif guess := did_you_mean(name, KEYS[parent]):
            meant = guess.removeprefix("Did you mean ").removesuffix("?")
            self.attempted.add(_dotted(parent, meant))
            fix = guess
        else:
            fix = f"The keys here are: {', '.join(KEYS[parent])}."
        self.mistakes.append(Mistake(key, cause, fix))


def _dotted(parent: str, name: str) -> str:
    return f"{parent}.{name}" if parent else name


def _ambiguity(key: str, value: Any) -> Mistake | None:
    if key == "version" and isinstance(value, Decimal) and str(float(value)) != value:
        return Mistake(
            key,
            f"{value} without quotes is ambiguous: as a number it is {float(value)}",
            f'Write version = "{value}".',
        )
    if key not in ("prepare", "build.commands"):
        return None
    for command in value if isinstance(value, list) else [value]:
        words = command if isinstance(command, list) else [command]
        one_word = len(words) == 1 and isinstance(words[0], str)
        if isinstance(command, str) or (one_word and re.search(r"\s", words[0])):
            return Mistake(
                key,
                f"{quoted(words[0])} is one string, but each command is a list of words",
                f'Write {key.rpartition(".")[2]} = [["make", "generate"]]. '
                'For a shell, use ["sh", "-c", "..."].',
            )
    return None
