"""From a recipe's files to a `Recipe`, or to all of its mistakes at once."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from depbuild import arch
from depbuild.base import settings
from depbuild.base.errors import InputError, InputErrors, did_you_mean
from depbuild.base.urls import scrubbed
from depbuild.recipe.checks import CONDA_NAME, MAX_NAME_LENGTH, check_values
from depbuild.recipe.document import Table, dotted_keys, merged, read_table
from depbuild.recipe.mistake import Mistake, quoted, stays_inside
from depbuild.recipe.model import Recipe
from depbuild.recipe.project import RecipeFiles
from depbuild.recipe.shape import validate
from depbuild.recipe.spelling import LISTS_OF_TABLES, Respelled
from depbuild.recipe.template import fill


@dataclass(frozen=True)
class LoadedRecipe:
    recipe: Recipe
    set_in: dict[str, str]  # by dotted key, the file whose value counts
    main_file: str

    def file_of(self, key: str) -> str:
        """The file that sets a dotted key, else the shared file or the only one."""
        return self.set_in.get(key, self.main_file)


def load_recipe(
    files: RecipeFiles,
    *,
    check_files: bool = True,
    archs: str | None = None,
    source: Path | None = None,
) -> LoadedRecipe:
    """Read and check a recipe, or raise `InputErrors`.

    `archs` and `source` are the command line's overrides. They are not applied here: they only
    excuse the recipe's own `archs` and `source.path` from being checked.
    """
    errors = list(_check_name(files))
    table: Table = {}
    set_in: dict[str, str] = {}
    attempted: set[str] = set()
    paths = [files.shared, files.own] if os.path.lexists(files.shared) else [files.own]
    all_read = True
    for path in paths:
        shown = files.shown(path)
        try:
            respelled = Respelled.of(read_table(path, shown))
        except InputError as error:
            errors.append(error)
            all_read = False
            continue
        errors += [_error(shown, mistake) for mistake in respelled.mistakes]
        attempted |= respelled.attempted
        table = merged(table, respelled.table)
        set_in |= dict.fromkeys(dotted_keys(respelled.table), shown)
    if not all_read:
        raise InputErrors(errors)

    recipe, misshapen = validate(table)
    mistakes = [m for m in misshapen if not (m.cause == "missing" and m.key in attempted)]
    recipe, unfilled = _filled(recipe)
    mistakes += unfilled
    found = [*check_values(recipe), *_check_targets(recipe, files, own_archs=archs is None)]
    if check_files:
        found += _check_disk(recipe, files, own_source=source is None)
    # A key that was left out or stood in for must not be blamed a second time.
    unsound = (attempted - set_in.keys()) | {m.key for m in (*misshapen, *unfilled)}
    mistakes += [mistake for mistake in found if not _follows_from(mistake, unsound)]

    loaded = LoadedRecipe(recipe, set_in, files.shown(paths[0]))
    for mistake in dict.fromkeys(mistakes):
        key = mistake.key
        file = loaded.file_of(next((one for one in LISTS_OF_TABLES if key.startswith(one)), key))
        if key == "cuda" and key not in set_in:
            file = files.shown(files.own)
        errors.append(_error(file, mistake))
    if errors:
        raise InputErrors(errors)
    return loaded


def _error(file: str, mistake: Mistake) -> InputError:
    key = mistake.key if mistake.key.isprintable() else quoted(mistake.key)
    return InputError(f"{file}: {scrubbed(key)}: {scrubbed(mistake.cause)}", mistake.fix)


def _follows_from(mistake: Mistake, unsound: set[str]) -> bool:
    if mistake.key in ("source", "extra_sources"):
        kinds = ("", ".url", ".pypi", ".git", ".path")
        return any(mistake.key + kind in unsound for kind in kinds)
    # A list loses only its wrong items, and the others are still worth checking.
    checked_by_item = ("requires", "run_requires", "patches", "cmake.targets")
    if mistake.key in ("build.commands", "meson") and unsound & {"build", "build.system"}:
        return True
    return mistake.key in unsound and mistake.key not in checked_by_item


def _filled(recipe: Recipe) -> tuple[Recipe, list[Mistake]]:
    mistakes = []

    def filled(key: str, template: str) -> str:
        try:
            return fill(template, recipe.version)
        except InputError as error:
            mistakes.append(Mistake(f"source.{key}", error.cause, error.fix))
            return template

    source = replace(
        recipe.source,
        url=recipe.source.url and filled("url", recipe.source.url),
        mirrors=tuple(filled("mirrors", mirror) for mirror in recipe.source.mirrors),
        rev=recipe.source.rev and filled("rev", recipe.source.rev),
    )
    return replace(recipe, source=source), mistakes


def _check_name(files: RecipeFiles) -> Iterator[InputError]:
    if not re.fullmatch(CONDA_NAME, files.name) or len(files.name) > MAX_NAME_LENGTH:
        yield InputError(
            f"{files.shown(files.own)}: conda does not allow {quoted(files.name)} as a name",
            "It is made of the folder's name and the file's. Rename them, using lower-case "
            f"letters, digits, _ and single dashes or dots, {MAX_NAME_LENGTH} at most.",
        )


def _check_targets(recipe: Recipe, files: RecipeFiles, *, own_archs: bool) -> Iterator[Mistake]:
    try:
        arch.toolkit(recipe.cuda)
    except InputError as error:
        yield Mistake("cuda", error.cause, error.fix)
        return
    stem = "cuda" + "".join(re.findall(r"\d+", recipe.cuda)[:2])
    _, dash, suffix = files.variant.partition("-")
    if files.variant != stem + dash + suffix:
        yield Mistake(
            "cuda",
            f"{recipe.cuda} disagrees with the name of {files.own.name}",
            f"Correct the version, or rename the file to {stem}{dash}{suffix}.toml.",
        )
    platform = settings.host_platform()

    def refusal(key: str, spec: str, share_ptx: bool | tuple[str, ...] = False) -> list[Mistake]:
        try:
            arch.resolve(
                spec,
                recipe.cuda,
                platform=platform,
                skip_unsupported=recipe.skip_unsupported,
                share_ptx=share_ptx,
            )
        except InputError as error:
            return [Mistake(key, one.cause, one.fix) for one in getattr(error, "errors", [error])]
        return []

    sound_spec = "portable"  # what share_ptx is tried on when the recipe's list cannot serve
    if own_archs:
        key, spec = "archs", recipe.archs
        if isinstance(spec, dict):
            key = f"archs.{platform}"
            spec = next((value for name, value in spec.items() if name == platform), "")
        if not spec and key != "archs":
            yield Mistake(
                "archs", f"has no targets for {platform}", f'Add {platform} = "portable".'
            )
        elif refused := refusal(key, spec):
            yield from refused
        else:
            sound_spec = spec
    if recipe.share_ptx:
        yield from refusal("share_ptx", sound_spec, recipe.share_ptx)
    for exception in recipe.verify.exceptions:
        yield from refusal("verify.exceptions.archs", exception.archs)


def _check_disk(recipe: Recipe, files: RecipeFiles, *, own_source: bool) -> Iterator[Mistake]:
    # os.path, because Path.is_file() raises on a name that is too long.
    for name in filter(stays_inside, recipe.patches):
        if not os.path.isfile(files.patches / name):
            guess = did_you_mean(name, [path.name for path in files.patches.glob("*")])
            yield Mistake(
                "patches",
                f"there is no file {files.shown(files.patches / name)}",
                guess or "Put the patch there, or remove it from the list.",
            )
    if recipe.test and stays_inside(recipe.test):
        folder = files.folder / recipe.test
        if not os.path.isfile(folder / "CMakeLists.txt"):
            lacking = "has no CMakeLists.txt" if os.path.isdir(folder) else "is not a folder"
            yield Mistake(
                "test",
                f"{files.shown(folder)} {lacking}",
                "Put a small CMake project there, or remove the key.",
            )
    path = recipe.source.path
    if own_source and path and path.isprintable() and not os.path.isdir(files.root / path):
        yield Mistake(
            "source.path",
            f"{quoted(path)} is not a folder",
            "Give the source's path from the top of the project, where recipes/ is.",
        )
