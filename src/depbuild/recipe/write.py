"""Writing recipes: a whole one for the record, or a few keys of a user's file."""

from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from depbuild.base.errors import InputError
from depbuild.recipe.document import parse, read_table, read_text
from depbuild.recipe.model import Recipe, without_logins
from depbuild.recipe.project import RecipeFiles

KeyPath = str | tuple[str, ...]  # dotted, or as its parts


def dump_recipe(recipe: Recipe) -> str:
    """One self-contained file with the defaults left out: equal recipes give equal text.

    It goes into packages, so URLs lose their credentials. All else loads back unchanged.
    """
    canonical = replace(without_logins(recipe), memory_per_job=float(recipe.memory_per_job))
    return "\n".join(_lines(_plain(canonical), "")) + "\n"


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        defaults = {
            key.name: key.default if key.default_factory is MISSING else key.default_factory()
            for key in fields(value)
        }
        return {
            name: _plain(getattr(value, name))
            for name, default in defaults.items()
            if getattr(value, name) != default
        }
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in sorted(value.items())}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def _lines(table: dict[str, Any], name: str) -> list[str]:
    """The layout is ours, so that a package's bytes do not change with tomlkit's."""
    inner = {key: value for key, value in table.items() if isinstance(value, dict)}
    lines = [_pair(key, value) for key, value in table.items() if key not in inner]
    if name and (lines or not inner):
        lines = ["", f"[{name}]", *lines]
    for key, value in inner.items():
        lines += _lines(value, f"{name}.{key}".lstrip("."))
    return lines


def _pair(key: str, value: Any) -> str:
    text = _inline(value)
    if isinstance(value, list) and len(text) > 80:
        text = "".join(["[\n", *(f"    {_inline(item)},\n" for item in value), "]"])
    return f"{tomlkit.key(key).as_string()} = {text}"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_inline(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, str):
        # tomlkit would write ESC as \e, which TOML 1.0 and so tomllib lack.
        parts = (tomlkit.string(part).as_string()[1:-1] for part in value.split("\x1b"))
        return '"' + "\\u001b".join(parts) + '"'
    return str(tomlkit.item(value).as_string())


def edited(path: Path, changes: Mapping[str, object] | Mapping[KeyPath, object]) -> bytes:
    """The file's content with these dotted keys set, or removed where the value is None.

    Comments, layout, BOM and line endings stay. A file that is not there counts as empty.
    """
    text = read_text(path, str(path)) if path.exists() else ""
    parse(text, str(path))  # for its messages, which are those of loading
    all_crlf = 0 < text.count("\r\n") == text.count("\n")
    try:
        document = tomlkit.parse(text.replace("\r\n", "\n") if all_crlf else text)
        for key, value in changes.items():
            _set(document, key.split(".", 2) if isinstance(key, str) else list(key), value)
    except (TOMLKitError, TypeError) as error:
        raise InputError(f"{path}: cannot be edited: {error}", "Edit it by hand.") from None
    result = tomlkit.dumps(document)
    if all_crlf:
        result = result.replace("\n", "\r\n")
    has_bom = path.exists() and path.read_bytes().startswith(BOM_UTF8)
    return result.encode("utf-8-sig" if has_bom else "utf-8")


def place_in_variant(files: RecipeFiles, key: str) -> tuple[Path, KeyPath]:
    """Where to set a dotted key, for a recipe that is a variant."""
    having = [p for p in files.tomls if files.variant in read_table(p, str(p)).get("variants", {})]
    return having[-1], ("variants", files.variant, *key.split("."))


def _set(table: Any, names: list[str], value: object) -> None:
    name, *rest = names
    if not isinstance(table, dict):
        raise TypeError(f"what should hold {name} is not a table")
    if rest and name in table:
        _set(table[name], rest, value)
    elif value is None:
        table.pop(name, None)
    elif rest:
        nested = value
        for inner in reversed(rest):
            nested = {inner: nested}
        table[name] = nested
    elif isinstance(value, list | tuple) and isinstance(table.get(name), list):
        _change_items(table[name], value)
    else:
        table[name] = value


def _change_items(array: Any, items: Sequence[object]) -> None:
    """In place, so that the comments of the other items stay."""
    old, new = ([*map(repr, side)] for side in (array.unwrap(), items))
    for change, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes()[::-1]:
        if change == "equal":
            continue
        replaced = min(end, start + last - first)
        for at in reversed(range(replaced, end)):
            del array[at]
        for at, item in enumerate(items[first:last], start):
            if at < replaced:
                array[at] = item
            else:
                array.insert(at, item)
