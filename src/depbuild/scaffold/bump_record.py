"""The releases that `bump` left while a patch was still made for them.

The file lies with the patches, so that a clone without history has it too.
"""

import json
from collections.abc import Iterable
from pathlib import Path

from depbuild.base.files import read_state, write_users_file
from depbuild.recipe.model import Recipe
from depbuild.recipe.project import RecipeFiles

_NAME = "refresh-from.json"

LeftRelease = dict[str, str]  # its version, its sha256 or rev, and its misplaced patches


def note_bump(files: RecipeFiles, old: Recipe, version: str, misplaced: Iterable[str]) -> Path:
    """`misplaced` has the digests of the patches that apply, but to the wrong lines."""
    record = _read(files)
    keys = {"version": old.version, "sha256": old.source.sha256, "rev": old.source.rev}
    keys["misplaced"] = " ".join(sorted(misplaced))
    left = [{key: value for key, value in keys.items() if value}]
    left += [*record.pop(old.version, []), *record.get(version, [])]
    record[version] = [one for at, one in enumerate(left) if one not in left[:at]]
    _write(files, record)
    return files.patches / _NAME


def releases_left(files: RecipeFiles) -> list[LeftRelease]:
    return [release for releases in _read(files).values() for release in releases]


def misplaced_in(files: RecipeFiles, version: str) -> set[str]:
    left = _read(files).get(version, [])
    return {digest for release in left for digest in release.get("misplaced", "").split()}


def forget_bump(files: RecipeFiles, version: str) -> None:
    if (record := _read(files)).pop(version, None):
        _write(files, record)


def _read(files: RecipeFiles) -> dict[str, list[LeftRelease]]:
    """By the version that they were left for."""

    def is_sound(one: object) -> bool:
        if not isinstance(one, dict) or not all(isinstance(value, str) for value in one.values()):
            return False
        return "version" in one and one.get("sha256", "0").isalnum()

    record = read_state(files.patches / _NAME)
    return {to: [*filter(is_sound, left)] for to, left in record.items() if isinstance(left, list)}


def _write(files: RecipeFiles, record: dict[str, list[LeftRelease]]) -> None:
    if record:
        write_users_file(files.patches / _NAME, json.dumps(record, indent=2) + "\n")
    else:
        (files.patches / _NAME).unlink()
