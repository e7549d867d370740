"""`[matrix]`: versions of Python and PyTorch, each combination of which is a variant."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from math import prod

from depbuild.recipe.document import Table
from depbuild.recipe.mistake import Mistake, quoted
from depbuild.recipe.model import KEYS, Matrix

AXES = ("python", "torch")
MOST_COMBINATIONS = 200
Values = Mapping[str, str]  # by axis


def combinations(typed: object) -> dict[str, Values]:
    """By their names, from a table as it was typed. Loading the recipe tells of its mistakes."""
    table: Table = typed if isinstance(typed, dict) else {}
    axes = {axis: dict.fromkeys(map(str, _listed(table.get(axis, [])))) for axis in AXES}
    axes = {axis: values for axis, values in axes.items() if values}
    are_sound = (
        rule.allows(value)
        for axis in axes
        for value in axes[axis]
        for rule in KEYS[f"matrix.{axis}"].rules
    )
    if not (axes and all(are_sound)) or prod(map(len, axes.values())) > MOST_COMBINATIONS:
        return {}
    excluded = [one for one in _listed(table.get("exclude", [])) if isinstance(one, dict)]
    crossed = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    return {
        "-".join(axis + value.replace(".", "") for axis, value in values.items()): values
        for values in crossed
        if not any(one and one.items() <= values.items() for one in excluded)
    }


def without_combination(variant: str) -> str:
    return re.sub(r"(^|-)(python|torch)\d+(?=-|$)", "", variant).lstrip("-")


def check_matrix(
    matrix: Matrix, checked: Collection[str], *, has_wheels: bool
) -> Iterator[Mistake]:
    """The whole of it, as the files have it. Exclusions must be in the lists of `checked` axes."""
    if max(len(matrix.python), 1) * max(len(matrix.torch), 1) > MOST_COMBINATIONS:
        cause = f"has more than {MOST_COMBINATIONS} combinations, which is the limit"
        yield Mistake("matrix", cause, "List fewer versions.")
    for one in matrix.exclude:
        given = {axis: value for axis, value in vars(one).items() if value}
        if not given:
            yield Mistake("matrix.exclude", "has an empty table", "Remove it.")
        for axis, value in given.items():
            if axis in checked and value not in getattr(matrix, axis):
                cause = f"{quoted(value)} is not in matrix.{axis}"
                yield Mistake("matrix.exclude", cause, "Spell it as it is spelt there.")
    typed = {axis: list(getattr(matrix, axis)) for axis in AXES}
    excluded = [{k: v for k, v in vars(one).items() if v} for one in matrix.exclude]
    if combinations(typed) and not combinations(typed | {"exclude": excluded}):
        yield Mistake("matrix.exclude", "leaves no combination", "Remove one of its tables.")
    seen: dict[object, str] = {}
    for version in matrix.torch:
        minor = tuple(version.split(".")[:2])  # all that a wheel's version says
        for name in (version.replace(".", ""), *[minor] * has_wheels):
            if (other := seen.setdefault(name, version)) != version:
                cause = f"{other} and {version} would give packages of one name"
                yield Mistake("matrix.torch", cause, "Keep one of them.")


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
