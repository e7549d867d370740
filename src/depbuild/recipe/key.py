"""What a field of the recipe model says about its key, and what follows from its type."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin


@dataclass(frozen=True)
class Rule:
    """A constraint on a key's value, or on each value in its list or table."""

    test: str | Callable[[Any], object]  # text is a pattern for the whole value
    cause: str  # {} stands for the value
    fix: str

    def allows(self, value: object) -> bool:
        if isinstance(self.test, str):
            return bool(re.fullmatch(self.test, str(value), re.DOTALL))
        return bool(self.test(value))


class NameRule(Rule):
    """A constraint on the names in a table whose keys are the user's own."""


@dataclass(frozen=True)
class Key:
    example: str  # as TOML
    noun: str = ""  # what the value is, or what its items are, where the type does not tell
    separator: str = ""  # if set, a list is taken too, and joined with this
    tidy: Callable[[str], str] = str  # from a text as people type it to the model's
    # `keys_of` takes these two from the rest of the annotation.
    hint: Any = None
    rules: tuple[Rule, ...] = ()

    @property
    def table(self) -> Any:
        """The dataclass of a table, or of each table in a list."""
        hint = item_of(self.hint) or self.hint
        return hint if is_dataclass(hint) else None

    @property
    def entry(self) -> Any:
        """The type of the values in a table whose keys are the user's own."""
        return get_args(self.hint)[1] if get_origin(self.hint) is dict else None

    @property
    def named_table(self) -> Any:
        """The dataclass of those values, if they are tables."""
        return self.entry if is_dataclass(self.entry) else None

    @property
    def choices(self) -> list[str]:
        hint = item_of(self.hint) or self.hint
        return list(get_args(hint)) if get_origin(hint) is Literal else []

    def __get_pydantic_core_schema__(self, hint: Any, handler: Callable[[Any], Any]) -> Any:
        """Unless pydantic is strict, "no" passes for false, and true for 1."""
        return handler(hint) | ({"strict": True} if hint in (bool, int, float) else {})


def keys_of(table: Any, prefix: str = "") -> dict[str, Key]:
    """The keys of a dataclass and of the tables in it, by their dotted names."""
    keys = {}
    for field in fields(table):
        hint, *notes = get_args(field.type)
        # A field whose type is shared may add a second Key, for an example of its own.
        given = [note for note in notes if isinstance(note, Key)]
        rules = tuple(note for note in notes if isinstance(note, Rule))
        key = replace(given[0], example=given[-1].example, hint=hint, rules=rules)
        keys[prefix + field.name] = key
        keys |= keys_of(key.table, f"{prefix}{field.name}.") if key.table else {}
        keys |= keys_of(key.named_table, f"{prefix}{field.name}.NAME.") if key.named_table else {}
    return keys


def in_model(dotted: str) -> str:
    """With NAME in place of the user's own name for a table."""
    return re.sub(r"^outputs\.[^.]+", "outputs.NAME", dotted)


def sides_of(hint: Any) -> list[Any]:
    """The types that a value may have. TOML has no None."""
    sides = get_args(hint) if isinstance(hint, UnionType) else [hint]
    return [side for side in sides if side is not NoneType]


def item_of(hint: Any) -> Any:
    """The type of a list's items, or None if the value cannot be a list."""
    return next((get_args(side)[0] for side in sides_of(hint) if get_origin(side) is tuple), None)
