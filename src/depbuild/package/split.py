"""Which of the installed files go into which of a build's packages."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.base.tree import EMPTY_FOLDER, Tree
from depbuild.plan.model import Plan

if TYPE_CHECKING:
    from depbuild.package.elf import Linked

_IMPORTED = re.compile(rb'\$\{_IMPORT_PREFIX\}/([^";>]+)')


def excluded(plan: Plan, names: Iterable[str]) -> list[str]:
    return [name for name in names if any(_takes(glob, name) for glob in plan.recipe.exclude)]


def split(plan: Plan, left_out: Collection[str]) -> dict[str, Tree]:
    """Each package's part of the stage, with the recipe's own first.

    `left_out` has the files that were installed, but excluded before they reached the stage.
    """
    stage = {n: e for n, e in plan.work.scan(plan.work.stage).items() if e != EMPTY_FOLDER}
    for glob in plan.recipe.exclude:
        _taken(plan, "exclude", glob, [*stage, *left_out])
    for name in (dropped := excluded(plan, [*stage])):
        del stage[name]
    gone = [*dropped, *left_out]
    for name, file in imported_by(plan.work.stage, stage if gone else ()).items():
        if _has(gone, name) and not _has(stage, name):
            fix = "Keep it, turn it off in the library's build, or exclude the CMake files too."
            raise _mistake(plan, "exclude", f"leaves out {name}, which {file} needs", fix)
    if not stage:
        raise _mistake(plan, "exclude", "leaves no file to package", "Narrow its globs.")
    owners: dict[str, str] = {}
    for label, output in plan.recipe.outputs.items():
        key = f"outputs.{label}.files"
        for name in (name for glob in output.files for name in _taken(plan, key, glob, stage)):
            if (other := owners.setdefault(name, label)) != label:
                cause = f"takes {name}, and so does outputs.{other}"
                raise _mistake(plan, key, cause, "A file can be in only one. Narrow a glob.")
    parts: dict[str, Tree] = {name: {} for name in plan.packages}
    for name, entry in stage.items():
        package = plan.recipe.outputs[owners[name]].name if name in owners else plan.package
        parts[package][name] = entry
    return parts


def check_sonames_kept(plan: Plan, binaries: Iterable["Linked"]) -> None:
    for one in (one for one in binaries if one.soname):
        link = os.path.relpath(one.path.parent / one.soname, plan.work.stage)
        if excluded(plan, [link]):
            cause = f"leaves out {link}, by which programs load {one.path.name}"
            raise _mistake(plan, "exclude", cause, "Keep it, or exclude the library too.")


def imported_by(stage: Path, names: Iterable[str]) -> dict[str, str]:
    """The paths of exported targets, each with its CMake file. find_package fails without one."""
    files = (name for name in names if name.endswith(".cmake") and (stage / name).is_file())
    return {
        os.path.normpath(os.fsdecode(path)): file
        for file in files
        for path in _IMPORTED.findall((stage / file).read_bytes())
    }


def _has(names: Iterable[str], path: str) -> bool:
    return any(f"{name}/".startswith(f"{path}/") for name in names)


def link_into(folder: Path, stage: Path, names: Iterable[str]) -> None:
    """With their modes and times. Nothing may write to the files there."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        os.link(stage / name, folder / name, follow_symlinks=False)


def whole(parts: Mapping[str, Tree]) -> Tree:
    return {name: entry for part in parts.values() for name, entry in part.items()}


def _taken(plan: Plan, key: str, glob: str, names: Collection[str]) -> list[str]:
    if found := [name for name in names if _takes(glob, name)]:
        return found
    near = [name for name in names if _takes(f"**/{glob.rpartition('/')[2]}", name)]
    fix = f"The files are {console.some(sorted(near or names), 6)}. Correct the glob, or remove it."
    raise _mistake(plan, key, f"{glob!r} matches no installed file that is left", fix)


def _takes(glob: str, name: str) -> bool:
    """`*` stays within a folder, and `**` is any folders. A folder brings all that is below it."""
    parts, reached = name.split("/"), {0}
    for pattern in (one for one in glob.split("/") if one not in ("", ".")):
        if pattern == "**":
            reached = {*range(min(reached), len(parts))}
        else:
            reached = {at + 1 for at in reached - {len(parts)} if fnmatchcase(parts[at], pattern)}
        if not reached:
            return False
    return True


def _mistake(plan: Plan, key: str, cause: str, fix: str) -> InputError:
    return InputError(f"{plan.files.shown(plan.files.folder)}: {key}: {cause}", fix)
