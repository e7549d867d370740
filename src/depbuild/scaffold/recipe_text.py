"""A drafted recipe.toml, with each guess marked on its line."""

from collections.abc import Iterable

import tomlkit

from depbuild.scaffold.guess.model import Guess

SHORT = 20  # lines
_TABLES = ("", "source", "build", "cmake.defines", "meson.options", "install")


def recipe_text(guesses: Iterable[Guess]) -> str:
    tables: dict[str, list[str]] = {name: [] for name in _TABLES}
    for guess in guesses:
        line = tomlkit.dumps({guess.key: guess.value}).rstrip("\n")
        why = "".join(filter(str.isprintable, guess.why))
        tables[guess.table].append(f"{line}  # guess: {why}\n" if why else f"{line}\n")
    parts = [f"[{name}]\n" * bool(name) + "".join(lines) for name, lines in tables.items() if lines]
    spaced = "\n".join(parts)
    return spaced if spaced.count("\n") < SHORT else "".join(parts)
