"""The packages that one build was split into. They share its version and its build string."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from depbuild.base.errors import InputError
from depbuild.conda.keys import PACKAGES_KEY


def file_names(name: str, row: Mapping[str, Any]) -> dict[str, str]:
    """By package, in the format of the file `name`, whose index.json is `row`."""
    if name.endswith(".whl") or not (packages := row.get(PACKAGES_KEY)):
        return {}
    ending = f"-{row['version']}-{row['build']}.{'tar.bz2' if name.endswith('.bz2') else 'conda'}"
    return {package: Path(package + ending).name for package in packages}


def with_needed(package: Path) -> dict[Path, dict[str, Any]]:
    """The index.json of a package, and of those of its build that it depends on."""
    from depbuild.conda.info import read_json

    found, waiting = {}, [package]
    for one in waiting:
        if not one.is_file():
            cause = f"{package.name} depends on {one.name}, which is not in {one.parent}"
            raise InputError(cause, "Put that package beside it.")
        (found[one],) = (index,) = read_json(one, "index.json")
        needed = {spec.partition(" ")[0] for spec in index.get("depends") or ()}
        for name, file in file_names(package.name, index).items():
            is_new = name != found[package]["name"] and package.with_name(file) not in waiting
            waiting += [package.with_name(file)] if name in needed and is_new else []
    return found
