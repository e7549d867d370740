"""times.json, the compile times that a recipe's folder may carry."""

import json
import math
import os
from pathlib import Path

from depbuild.base.errors import InputError
from depbuild.recipe.document import read_text
from depbuild.recipe.project import RecipeFiles

MAX_BYTES = 20_000_000


def carried_in(file: Path, files: RecipeFiles) -> dict[str, float]:
    if not os.path.lexists(file):
        return {}
    shown, fix = files.shown(file), f"Remove it, or run `depbuild times {files.name}`."
    text = read_text(file, shown, MAX_BYTES)
    try:
        times = json.loads(text, parse_int=float)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{shown}: is not JSON: {error}", fix) from None
    if not isinstance(times, dict):
        raise InputError(f'{shown}: must be a table, such as {{"src/a.cu": 12.5}}', fix)
    for name, seconds in times.items():
        if not (isinstance(seconds, float) and 0 <= seconds < math.inf):
            raise InputError(
                f"{shown}: {name}: {json.dumps(seconds)} is not a time in seconds", fix
            )
    return times
