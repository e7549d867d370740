"""The samples that earlier releases made. Their READMEs say what they are."""

import re
import shutil

from support.projects import REPOSITORY, TestProject

RELEASES = ("0.1.0", "0.3.0")
NAME = "small-cuda130"


def samples_of(release):
    return REPOSITORY / f"tests/data/release-{release}"


def released_project(release, folder, compiler_cache="off"):
    root = shutil.copytree(samples_of(release) / "project", folder / "project")
    return TestProject(root, compiler_cache)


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
