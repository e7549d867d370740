"""The samples that depbuild 0.1.0 made. Its README says what they are."""

import inspect
import json
import re
import shutil
import sqlite3
from contextlib import closing

from support.projects import REPOSITORY, TestProject

SAMPLES = REPOSITORY / "tests/data/release-0.1.0"
NAME = "small-cuda130"


def stored(name):
    return json.loads((SAMPLES / name).read_text())


def released_project(folder):
    """The project as that release left it, with an empty compiler cache."""
    root = shutil.copytree(SAMPLES / "project", folder / "project")

    def placed(path):
        return path.read_text().replace("@PROJECT@", str(root))

    fetched = root / "build" / NAME / "state/fetch.inputs.json"
    fetched.write_text(placed(fetched))
    with closing(sqlite3.connect(root / "build/doit.db")) as database:
        database.executescript(placed(SAMPLES / "doit.sql"))
    return TestProject(root, folder / "compiler-cache")


def json_keys(value, path=""):
    """Every key at any depth, as in `.recipes[].name`. Keys that are capabilities read `X.Y`."""
    if isinstance(value, list):
        return {key for item in value for key in json_keys(item, f"{path}[]")}
    found = set()
    if isinstance(value, dict):
        for name, inner in value.items():
            key = path + "." + re.sub(r"^\d+\.\d+$", "X.Y", name)
            found |= {key, *json_keys(inner, key)}
    return found


def parameters(function):
    """As in the signature, less the annotations. A dataclass's parameters are its fields."""
    signature = inspect.signature(function)
    plain = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    return [("keyword " if one.kind is one.KEYWORD_ONLY else "") + str(one) for one in plain]
