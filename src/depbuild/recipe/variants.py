"""`[variants.NAME]`: overrides that are crossed with each toolkit's file."""

import re
from dataclasses import dataclass, field
from fnmatch import filter as filter_names

from depbuild.recipe.document import Table
from depbuild.recipe.matrix import Values, combinations
from depbuild.recipe.mistake import Mistake, quoted
from depbuild.recipe.rules import CONDA_NAME

_TOOLKITS = [*(f"cuda{n}" for n in range(110, 200)), *(f"rocm{n}" for n in range(50, 200))]
OWN_KEYS = ("variants", "only_variants")
_NO_OVERRIDES = (*OWN_KEYS, "matrix", "toolkits")


@dataclass
class Variants:
    """What one file says of them, or several files laid over each other."""

    overrides: dict[str, Table] = field(default_factory=dict)
    toolkits: dict[str, list[str]] = field(default_factory=dict)
    only: bool = False
    combinations: dict[str, Values] = field(default_factory=dict)  # the matrix's
    mistakes: list[Mistake] = field(default_factory=list)

    @classmethod
    def of(cls, typed: Table) -> "Variants":
        found = cls(combinations=combinations(typed.get("matrix")))
        only, tables = typed.get("only_variants", False), typed.get("variants", {})
        found.only = only is True
        if not isinstance(only, bool):
            found._refuse("only_variants", "must be true or false", "Write it without quotes.")
        if not isinstance(tables, dict):
            found._refuse("variants", "must be tables", "Start each with [variants.NAME].")
        for name, table in tables.items() if isinstance(tables, dict) else ():
            found._add(name, table)
        return found

    def suffixes_for(self, stem: str) -> list[str]:
        """The variants that a toolkit's file has; "" is the plain recipe, which shows mistakes."""
        names = [name for name in self.overrides if self._is_for(name, stem)]
        has_plain = not self.only or self.mistakes or not self.overrides
        names = ["", *names] if has_plain else names
        if not self.combinations or stem.endswith(tuple(self.combinations)):  # as in a package
            return names
        return [f"{name}-{one}".lstrip("-") for name in names for one in self.combinations]

    def split(self, suffix: str) -> tuple[str, Values]:
        """A recipe's own variant, and its values from the matrix: by default the first."""
        for name, values in self.combinations.items():
            if f"-{suffix}".endswith(f"-{name}"):
                return suffix.removesuffix(name).removesuffix("-"), values
        return suffix, next(iter(self.combinations.values()), {})

    def _is_for(self, name: str, stem: str) -> bool:
        spellings = (stem, stem.partition("-")[0])
        return any(filter_names(spellings, glob) for glob in self.toolkits[name])

    def _add(self, name: str, table: object) -> None:
        if not re.fullmatch(CONDA_NAME, name):
            fix = "Use lower-case letters, digits, _ and single dashes or dots."
            return self._refuse("variants", f"conda does not allow {quoted(name)} in a name", fix)
        key = f"variants.{name}"
        if not isinstance(table, dict):
            return self._refuse(key, "must be a table", "Start each variant with [variants.NAME].")
        if digits := next((inner for inner in table if inner[:1].isdecimal()), None):
            fix = f'For a name with a dot, write [variants."{name}.{digits}"].'
            return self._refuse(f"{key}.{digits}", "unknown key", fix)
        for inner in filter(table.__contains__, (*OWN_KEYS, "matrix")):
            is_table = inner == "matrix"
            fix = "Make it a table [matrix]." if is_table else "Move it above the first [table]."
            self._refuse(f"{key}.{inner}", "does not belong in a variant", fix)
        globs = table.get("toolkits", "*")
        globs = globs if isinstance(globs, list) else [globs]
        if not globs or not all(
            isinstance(glob, str) and filter_names(_TOOLKITS, glob.partition("-")[0])
            for glob in globs
        ):
            fix = 'Name them as their files are named: ["cuda12*", "cuda130"].'
            return self._refuse(f"{key}.toolkits", "must be a list of toolkits", fix)
        self.toolkits[name] = globs
        self.overrides[name] = {k: v for k, v in table.items() if k not in _NO_OVERRIDES}
        return None

    def _refuse(self, key: str, cause: str, fix: str) -> None:
        self.mistakes.append(Mistake(key, cause, fix))
