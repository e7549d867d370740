"""A library's first recipe, drafted from its source."""

import os
import posixpath
import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

import tomlkit

from depbuild.arch.vendor import CUDA
from depbuild.base import console, settings
from depbuild.base.errors import BuildError, DepbuildError, InputError
from depbuild.base.urls import without_credentials
from depbuild.plan.model import Plan
from depbuild.recipe.project import Project
from depbuild.recipe.rules import CONDA_NAME
from depbuild.scaffold.draft import Contents
from depbuild.scaffold.guess.asking import Asker, solvable
from depbuild.scaffold.guess.build import guess_build
from depbuild.scaffold.guess.choice import chosen_build
from depbuild.scaffold.guess.licence import licence_files, licence_of
from depbuild.scaffold.guess.metadata import python_versions, stated_versions
from depbuild.scaffold.guess.model import Findings, Guess
from depbuild.scaffold.guess.python_build import guess_python_build, is_the_product, python_file
from depbuild.scaffold.guess.source_files import SourceFiles
from depbuild.scaffold.new_version import Added, add_recipes, checked, files_for, release_in
from depbuild.scaffold.origins import Obtained, Origin
from depbuild.scaffold.solving import newest_torch

UNKNOWN_LICENSE = "LicenseRef-unknown"
UNKNOWN_VERSION = "0"
_TABLES = (
    *("", "source", "build", "build.env", "cmake", "cmake.defines", "meson.options"),
    *("python", "matrix", "install", "verify"),
)
_SHORT = 20  # lines; a longer draft gets no blank lines between its tables


def add_library(
    project: Project,
    library: str | None,
    own_keys: Mapping[str, object],
    origin: Origin,
    license: str | None,
    wheel: bool | None = None,
) -> Added:
    release = release_in(own_keys)
    files = files_for(project, _new_name(project, library, origin), release)

    def contents(guesses: list[Guess]) -> Contents:
        return {
            files.shared: recipe_text(guesses).encode(errors="backslashreplace"),
            files.own: tomlkit.dumps(own_keys).encode(),
        }

    given = [
        Guess("", "version", origin.version or UNKNOWN_VERSION),
        Guess("", "license", license or UNKNOWN_LICENSE),
        *(Guess("source", key, value) for key, value in origin.keys.items()),
    ]
    [plan] = checked(files, contents(given))  # every mistake that shows without the download
    with tempfile.TemporaryDirectory() as scratch:
        source = _obtained(origin, Path(scratch, "source"))
        found = draft_of(project, origin, source, license, wheel, plan)
    if release.vendor != CUDA:
        _drop_cuda_guesses(found)
    no_torch = _choose_torch(found, plan) if found.with_torch else ""
    try:
        added = add_recipes(files, contents(found.guesses))
    except BuildError:  # a wrong guess must not cost the whole draft
        if not (left_out := _drop_unsolvable(found, plan)):
            raise
        added = add_recipes(files, contents(found.guesses))
        lines = " and ".join(tomlkit.dumps(left_out).splitlines())
        found.first.append(
            f"left out {lines}, with which the toolchain could not be solved: "
            f"add those that it needs, then run `depbuild lock {added.to_build}`"
        )
    for note in found.to_do:
        console.warn(f"{files.shown(files.shared)}: {note}")
    if no_torch and not added.unlocked:  # which would say the same
        found.first.append(f"set matrix.torch, as none suits pip's constraints: {no_torch}")
    return replace(added, first=tuple(f"{files.shown(files.shared)}: {n}" for n in found.first))


def _drop_unsolvable(found: Findings, plan: Plan) -> dict[str, list[str]]:
    """Gives the packages that it drops, by their key. If none is at fault alone, that is all."""
    needs = {
        g.key: g.value
        for g in found.guesses
        if not g.table and g.key.endswith("requires") and isinstance(g.value, list)
    }
    packages = [*chain(*needs.values())]
    bad = {*packages} - {*solvable(plan, packages)} or {*packages}
    for guess in [g for g in found.guesses if not g.table and g.key in needs]:
        at, rest = found.guesses.index(guess), [one for one in needs[guess.key] if one not in bad]
        found.guesses[at : at + 1] = [replace(guess, value=rest)] if rest else []
    return {key: sorted(bad & {*names}) for key, names in needs.items() if bad & {*names}}


def _choose_torch(found: Findings, plan: Plan) -> str:
    """Gives the reason if there is none to choose. The draft then asks for any."""
    lists = {(g.table, g.key): g.value for g in found.guesses if isinstance(g.value, list)}
    [python] = lists["matrix", "python"]
    try:
        version = newest_torch(found.with_torch, plan.recipe, python, plan.platform)
    except DepbuildError as error:
        found.guesses = [g for g in found.guesses if (g.table, g.key) != ("python", "requires")]
        specs = [*lists.get(("python", "requires"), ()), "torch"]
        found.guess("python", "requires", specs, "remove torch once [matrix] has it")
        return str(error)
    found.guess("matrix", "torch", [version])
    return ""


def recipe_text(guesses: list[Guess]) -> str:
    """A drafted recipe.toml, with each guess marked on its line."""
    tables: dict[str, list[str]] = {name: [] for name in _TABLES}
    for guess in guesses:
        line = tomlkit.dumps({guess.key: guess.value}).rstrip("\n")
        why = "".join(filter(str.isprintable, guess.why))
        tables[guess.table].append(f"{line}  # guess: {why}\n" if why else f"{line}\n")
    parts = [f"[{name}]\n" * bool(name) + "".join(lines) for name, lines in tables.items() if lines]
    spaced = "\n".join(parts)
    return spaced if spaced.count("\n") < _SHORT else "".join(parts)


def _drop_cuda_guesses(found: Findings) -> None:
    """The guesses know only CUDA's switches, lists of targets and packages."""

    def is_about_cuda(text: str) -> bool:
        return bool(re.search(r"(?i)cuda|nvcc|nv_sm|cubins|\bptx", text))

    found.guesses = [
        guess
        for guess in found.guesses
        if not (guess.why and (guess.key.endswith("requires") or is_about_cuda(repr(guess))))
        or guess.table == "python"
        or guess.key in ("version", "license", "license_file", "system", "directory", "commands")
    ]
    found.to_do = [note for note in found.to_do if not is_about_cuda(note)]
    found.first = [note for note in found.first if not is_about_cuda(note)]
    if not found.with_torch:  # which turns it on by itself
        found.to_do.append("the draft does not turn HIP on: add the library's own switch for that")


def draft_of(
    project: Project,
    origin: Origin,
    source: Obtained,
    license: str | None,
    wheel: bool | None = None,
    plan: Plan | None = None,
) -> Findings:
    """`wheel` says whether the source's Python project is wanted, if the user has said.

    Given the `plan` of a bare recipe, the build system is asked with that recipe's toolchain.
    """
    # The project, and so our own output, may lie inside the source folder.
    ours = [project.root / name for name in ("build", "dist", "recipes")]
    files = SourceFiles(source.folder, skip={*ours, settings.cache_folder().resolve()})
    choice, found = chosen_build(files), Findings()
    folder, python = choice.reading.folder if choice else ".", python_file(files)
    if wheel and not python:
        raise InputError(
            "--wheel: the source has no setup.py, nor a pyproject.toml that describes a project",
            'Leave it out. To have the library itself in a wheel, then set formats = ["wheel"].',
        )
    if python and wheel is None and not (wheel := is_the_product(files, python, choice)):
        found.to_do.append(
            f"this builds the library alone: for the Python package of {python}, "
            "draft it under another name with --wheel"
        )
    versions = stated_versions(files, folder)
    if python and wheel:
        folder = posixpath.dirname(python) or "."
        versions = chain(python_versions(files, folder), versions)

    if source.version:
        found.guess("", "version", source.version)
    elif stated := next(versions, None):
        found.guess("", "version", stated[0], f"{stated[1]} says so")
    else:
        found.guess("", "version", UNKNOWN_VERSION, "the source states none")
        found.to_do.append(f"version is {UNKNOWN_VERSION}: the source states none, so set it there")
    _guess_licence(files, folder, license, found)
    for key, value in (origin.keys | source.keys).items():
        found.guess("source", key, value, source.rev_why if key == "rev" else "")
    found.to_do += origin.to_do
    if python and wheel:
        guess_python_build(files, python, found)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            asks = choice and plan and plan.toolkit.vendor == CUDA
            asker = Asker(plan, files, Path(scratch)) if plan and asks else None
            guess_build(files, choice, found, asker)
    return found


def _guess_licence(files: SourceFiles, folder: str, given: str | None, found: Findings) -> None:
    first, *others = licence_files(files, folder) or [""]
    known = (given, "") if given else licence_of(files, first)
    found.guess("", "license", *(known or (UNKNOWN_LICENSE, "")))
    if not known:
        found.to_do.append(
            f"license is {UNKNOWN_LICENSE}: read {first or 'the source'}, "
            "and name the licence there; only well-known wording in UTF-8 is recognised"
        )
    if first:
        found.guess("", "license_file", first)
    else:
        found.to_do.append("license_file is not set: no licence file is at the top of the source")
    if others:
        found.to_do.append(f"license_file is {first}; there is also {console.some(others)}")


def _obtained(origin: Origin, into: Path) -> Obtained:
    try:
        return origin.obtain(into)
    except DepbuildError as error:  # there is no recipe yet whose keys could be corrected
        error.cause, error.fix = (
            re.sub(r"(?<![\w/.-])source\.(git|rev|pypi)\b", r"--\1", text)
            for text in (error.cause, error.fix)
        )
        raise


def _new_name(project: Project, library: str | None, origin: Origin) -> str:
    if library is None:
        library = "-".join(re.findall(r"[a-z0-9_]+", origin.name.lower()))
        if not library:
            raise InputError(
                f"{origin.option}: cannot tell the library's name from it",
                f"Give the name first: depbuild new LIB {origin.option} ...",
            )
    if not re.fullmatch(CONDA_NAME, library):
        raise InputError(
            f"conda does not allow {without_credentials(library)!r} as a name",
            "Use lower-case letters, digits, _ and single dashes or dots.",
        )
    has_shared = os.path.lexists(project.root / "recipes" / library / "recipe.toml")
    if has_shared or any(one.library == library for one in project.toolkit_files()):
        raise InputError(
            f"recipes/{library} has a recipe already",
            f"Leave out {origin.option} to add a toolkit, "
            "or change its source with `depbuild bump`.",
        )
    return library
