"""Refusing the credentials that a package would record, or a library's build would be given."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from depbuild.base.credentials import CAUSE, INSTEAD, MASK, masked, urls_masked
from depbuild.base.errors import InputError
from depbuild.base.files import paths_below
from depbuild.recipe.document import Table
from depbuild.recipe.mistake import Mistake
from depbuild.recipe.model import KEYS
from depbuild.recipe.project import RecipeFiles

# depbuild itself fetches these, and records them without their logins.
_TAKE_LOGINS = {"channels"} | {
    f"{table}.{key}" for table in ("source", "extra_sources") for key in ("url", "mirrors", "git")
}
_DEEPEST = 10  # tables and lists; anything deeper is refused for its shape
_LONGEST_LINE = 2**20


def without_secrets(typed: Table) -> tuple[Table, list[Mistake]]:
    """A file's table with masks in their place, so that no other message can quote one."""
    mistakes = []

    def cleaned(value: Any, names: tuple[str, ...], depth: int = 0) -> Any:
        if (key := ".".join(names)) in _TAKE_LOGINS or depth > _DEEPEST:
            return value
        if isinstance(value, dict):
            return {name: cleaned(one, (*names, name), depth + 1) for name, one in value.items()}
        if isinstance(value, list):
            words = " ".join(one for one in value if isinstance(one, str))
            if key in KEYS and masked(words) != words and _are_public(value):  # as --token WORD
                mistakes.append(Mistake(key, CAUSE, INSTEAD))
                return [MASK]
            return [cleaned(item, names, depth + 1) for item in value]
        if not isinstance(value, str) or (public := masked(value, names[-1])) == value:
            return value
        table = KEYS.get(".".join(names[:-1]))
        if key == "python.indexes":
            mistakes.append(Mistake(key, CAUSE, "Put the index's login into ~/.netrc."))
        elif key in KEYS or (table and table.entry) or "config_settings" in names:
            mistakes.append(Mistake(key, CAUSE, INSTEAD))  # any other key is refused as unknown
        return public

    return cleaned(typed, ()), mistakes


def _are_public(values: list[object]) -> bool:
    return all(masked(one) == one for one in values if isinstance(one, str))


def secrets_in_test(files: RecipeFiles, folder: Path) -> Iterator[InputError]:
    for path in paths_below(folder):
        if os.path.isfile(path) and os.access(path, os.R_OK) and "__pycache__" not in path.parts:
            with path.open(encoding="latin-1") as file:
                lines = enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), 1)
                if number := next((at for at, line in lines if urls_masked(line) != line), None):
                    yield InputError(f"{files.shown(path)}: line {number}: {CAUSE}", INSTEAD)
