"""From a recipe's files to a `Recipe`, or to all of its mistakes at once."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from depbuild.arch.vendor import VENDORS
from depbuild.base import settings
from depbuild.base.errors import InputError, InputErrors, did_you_mean
from depbuild.base.urls import scrubbed
from depbuild.recipe.checks import check_values
from depbuild.recipe.document import Table, dotted_keys, merged, read_table
from depbuild.recipe.key import item_of
from depbuild.recipe.lock import name_in
from depbuild.recipe.matrix import AXES, Values, check_matrix
from depbuild.recipe.mistake import Mistake, quoted, stays_inside
from depbuild.recipe.model import KEYS, Matrix, Recipe
from depbuild.recipe.project import RecipeFiles
from depbuild.recipe.rules import CONDA_NAME, MAX_NAME_LENGTH, SPEC
from depbuild.recipe.secrets import secrets_in_test, without_secrets
from depbuild.recipe.shape import validate
from depbuild.recipe.spelling import Respelled
from depbuild.recipe.targets import names_of, resolved, spec_of, variables_of
from depbuild.recipe.template import fill, render_value
from depbuild.recipe.times import carried_in
from depbuild.recipe.variants import Variants

_SPECS = [name for name, key in KEYS.items() if SPEC in key.rules and "." not in name]
_PYTHONS_TEMPLATES = ("requires", "run_requires", "indexes")
_LISTS_OF_TABLES = [name for name, key in KEYS.items() if key.table and item_of(key.hint)]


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
    platform: str = "",
) -> LoadedRecipe:
    """Read and check a recipe, or raise `InputErrors`.

    `archs` and `source` are the command line's overrides. They are not applied here: they only
    excuse the recipe's own `archs` and `source.path` from being checked. `platform` is this
    machine's by default.
    """
    layers, platform = _Layers.of(files), platform or settings.host_platform()
    errors, set_in = [*_check_name(files), *layers.errors], layers.set_in
    if not layers.is_whole:
        raise InputErrors(errors)

    recipe, misshapen = validate(layers.table)
    mistakes = [m for m in misshapen if not (m.cause == "missing" and m.key in layers.attempted)]
    # A toolkit's file may shorten a list that the shared file has exclusions for.
    checked = [
        axis for axis in AXES if set_in.get(f"matrix.{axis}") == set_in.get("matrix.exclude")
    ]
    checked += [axis for axis in AXES if f"matrix.{axis}" not in set_in]
    mistakes += check_matrix(recipe.matrix, checked, has_wheels="wheel" in recipe.formats)
    recipe, unfilled = _filled(layers.narrowed(recipe), files, platform)
    mistakes += unfilled
    found = [*check_values(recipe), *_check_package_names(recipe, files)]
    found += _check_targets(recipe, files, platform, own_archs=archs is None)
    if check_files:
        found += _check_disk(recipe, files, own_source=source is None)
    # A key that was left out or stood in for must not be blamed a second time.
    unsound = (layers.attempted - set_in.keys()) | {m.key for m in (*misshapen, *unfilled)}
    mistakes += [mistake for mistake in found if not _follows_from(mistake, unsound)]

    loaded = LoadedRecipe(recipe, set_in, files.shown(files.tomls[0]))
    for mistake in dict.fromkeys(mistakes):
        key = mistake.key
        file = loaded.file_of(next((one for one in _LISTS_OF_TABLES if key.startswith(one)), key))
        if key in VENDORS and key not in set_in:
            file = files.shown(files.own)
        errors.append(_error(file, mistake))
    if check_files:
        errors += _check_contents(recipe, files)
    if errors:
        raise InputErrors(errors)
    return loaded


def outline_of(files: RecipeFiles) -> Recipe | None:
    """A recipe less its mistakes, for the project's other recipes. None if it cannot be read."""
    if not (layers := _Layers.of(files)).is_whole:
        return None
    return _filled(layers.narrowed(validate(layers.table)[0]), files, settings.host_platform())[0]


@dataclass
class _Layers:
    """A recipe's files and its variant, laid over each other."""

    table: Table = field(default_factory=dict)
    set_in: dict[str, str] = field(default_factory=dict)
    attempted: set[str] = field(default_factory=set)
    errors: list[InputError] = field(default_factory=list)
    is_whole: bool = True
    combination: Values = field(default_factory=dict)

    @classmethod
    def of(cls, files: RecipeFiles) -> "_Layers":
        layers, overrides, has_variants, only_in = cls(), [], False, None
        variant = files.variant
        with suppress(InputError):  # which is told below
            variant, layers.combination = files.variants().split(variant)
        for path in files.tomls:
            shown = files.shown(path)
            try:
                table = read_table(path, shown)
            except InputError as error:
                layers.errors.append(error)
                layers.is_whole = False
                continue
            variants = Variants.of(table)
            layers.errors += [_error(shown, mistake) for mistake in variants.mistakes]
            has_variants |= bool(table.get("variants"))
            only_in = shown if variants.only else only_in
            layers._lay_over(table, shown)
            if override := variants.overrides.get(variant):
                overrides.append((override, f"{shown}: [variants.{variant}]"))
        for override, shown in overrides:
            layers._lay_over(override, shown)
        if only_in and layers.is_whole and not has_variants:
            fix = "Add [variants.NAME], or remove the key."
            layers.errors.append(InputError(f"{only_in}: only_variants: there is no variant", fix))
        return layers

    def narrowed(self, recipe: Recipe) -> Recipe:
        """With only its own values in the matrix. One that has mistakes stays, to show them."""
        own: Table = {axis: (value,) for axis, value in self.combination.items()}
        return replace(recipe, matrix=Matrix(**own)) if own else recipe

    def _lay_over(self, table: Table, shown: str) -> None:
        table, secrets = without_secrets(table)
        respelled = Respelled.of(table)
        mistakes = dict.fromkeys([*secrets, *respelled.mistakes])
        self.errors += [_error(shown, mistake) for mistake in mistakes]
        self.attempted |= respelled.attempted
        self.table = merged(self.table, respelled.table)
        self.set_in |= dict.fromkeys(dotted_keys(respelled.table), shown)


def _error(file: str, mistake: Mistake) -> InputError:
    key = mistake.key if mistake.key.isprintable() else quoted(mistake.key)
    return InputError(f"{file}: {scrubbed(key)}: {scrubbed(mistake.cause)}", mistake.fix)


def _follows_from(mistake: Mistake, unsound: set[str]) -> bool:
    if mistake.key in ("source", "extra_sources"):
        kinds = ("", ".url", ".pypi", ".git", ".path")
        return any(mistake.key + kind in unsound for kind in kinds)
    # A list loses only its wrong items, and the others are still worth checking.
    checked_by_item = (*_SPECS, "python.requires", "patches", "cmake.targets")
    if mistake.key in ("build.commands", "meson") and unsound & {"build", "build.system"}:
        return True
    return mistake.key in unsound and mistake.key not in checked_by_item


def _filled(recipe: Recipe, files: RecipeFiles, platform: str) -> tuple[Recipe, list[Mistake]]:
    mistakes = []

    def filled(key: str, template: str) -> str:
        try:
            return fill(template, recipe.version)
        except InputError as error:
            mistakes.append(Mistake(f"source.{key}", error.cause, error.fix))
            return template

    variables = cache(lambda: _variables(recipe, files, platform))

    def rendered(key: str, *templates: str) -> tuple[str, ...]:
        texts = []
        for template in templates:
            try:
                is_plain = "{{" not in template
                texts.append(template if is_plain else render_value(template, variables()))
            except InputError as error:
                mistakes.append(Mistake(key, error.cause, error.fix))
        return tuple(texts)

    specs: Table = {key: rendered(key, *some) for key in _SPECS if (some := getattr(recipe, key))}
    name = recipe.name and next(iter(rendered("name", recipe.name)), None)
    specs["outputs"] = {
        label: replace(
            output,
            name="".join(rendered(f"outputs.{label}.name", output.name))
            or f"{name or files.name}-{label}",
            run_requires=rendered(f"outputs.{label}.run_requires", *output.run_requires),
        )
        for label, output in sorted(recipe.outputs.items())
    }
    texts: Table = {
        key: rendered(f"python.{key}", *getattr(recipe.python, key)) for key in _PYTHONS_TEMPLATES
    }
    texts["version"] = "".join(rendered("python.version", recipe.python.version or "")) or None
    specs["python"] = replace(recipe.python, **texts)
    source = replace(
        recipe.source,
        url=recipe.source.url and filled("url", recipe.source.url),
        mirrors=tuple(filled("mirrors", mirror) for mirror in recipe.source.mirrors),
        rev=recipe.source.rev and filled("rev", recipe.source.rev),
    )
    toolchain = "system" if recipe.rocm else recipe.toolchain  # conda-forge's HIP has no headers
    return replace(recipe, source=source, name=name, toolchain=toolchain, **specs), mistakes


def _variables(recipe: Recipe, files: RecipeFiles, platform: str) -> dict[str, object]:
    """The targets are the recipe's own in a trial too, so that its name and its lock stay."""
    with suppress(InputError, StopIteration):  # a mistake of its own
        return variables_of(recipe, resolved(recipe, spec_of(recipe, platform), platform))
    return names_of(recipe, files.toolkit)


def _check_name(files: RecipeFiles) -> Iterator[InputError]:
    if not re.fullmatch(CONDA_NAME, files.name) or len(files.name) > MAX_NAME_LENGTH:
        yield InputError(
            f"{files.shown(files.own)}: conda does not allow {quoted(files.name)} as a name",
            "It is made of the folder's name and the file's. Rename them, using lower-case "
            f"letters, digits, _ and single dashes or dots, {MAX_NAME_LENGTH} at most.",
        )


def _check_package_names(recipe: Recipe, files: RecipeFiles) -> Iterator[Mistake]:
    names = [recipe.name or files.name]
    for label, output in recipe.outputs.items():
        if output.name in names:
            cause = f"{output.name} is the name of another package of this recipe"
            yield Mistake(f"outputs.{label}.name", cause, "Give each its own.")
        names.append(output.name)
    for label, output in recipe.outputs.items():
        if names[0] in map(name_in, output.run_requires):
            cause = f"names {names[0]}, which depends on this output"
            yield Mistake(f"outputs.{label}.run_requires", cause, "Give the files to an output.")
        elif output.name in output.run_requires:
            yield Mistake(f"outputs.{label}.run_requires", "names this output itself", "Remove it.")
    for spec in (*recipe.requires, *recipe.all_run_requires):
        if name_in(spec) in names[1:]:
            fix = "Remove it. Only an output's run_requires may name another, and with no version."
            yield Mistake("outputs", f"the recipe asks for {spec}, which it builds itself", fix)


def _check_targets(
    recipe: Recipe, files: RecipeFiles, platform: str, *, own_archs: bool
) -> Iterator[Mistake]:
    own = next((key for key in VENDORS if files.stem.startswith(key)), "cuda")
    typed = {key: version for key in VENDORS if (version := getattr(recipe, key))}
    if not typed:
        yield Mistake(own, "missing", f"Add it, as in {own} = {KEYS[own].example}.")
        return
    if other := next(iter(typed.keys() - {own}), None):
        fix = f"Remove it. It belongs in a file of its own, named after it, and this needs {own}."
        yield Mistake(other, f"does not go with the name of {files.own.name}", fix)
        return
    try:
        VENDORS[own].release(typed[own])
    except InputError as error:
        yield Mistake(own, error.cause, error.fix)
        return
    stem = own + "".join(re.findall(r"\d+", typed[own])[:2])
    _, dash, suffix = files.stem.partition("-")
    if files.stem != stem + dash + suffix:
        yield Mistake(
            own,
            f"{typed[own]} disagrees with the name of {files.own.name}",
            f"Correct the version, or rename the file to {stem}{dash}{suffix}.toml.",
        )
    if recipe.toolchain == "pypi" and not recipe.has_toolkit_wheels:
        cause = f"NVIDIA's wheels have no nvcc {recipe.cuda}: they start with CUDA 13.0"
        yield Mistake("toolchain", cause, f'Set toolchain = "conda" in {files.own.name}.')

    def refusal(key: str, spec: str, share_ptx: bool | tuple[str, ...] = False) -> list[Mistake]:
        try:
            resolved(replace(recipe, share_ptx=share_ptx), spec, platform)
        except InputError as error:
            return [Mistake(key, error.cause, error.fix)]
        return []

    sound_spec = "portable"  # what share_ptx is tried on when the recipe's list cannot serve
    if own_archs:
        key, spec = "archs", recipe.archs
        if isinstance(spec, dict):
            key = f"archs.{platform}"
            spec = next((value for name, value in spec.items() if name == platform), "")
        if not spec and key != "archs":
            fix = f'Add {platform} = "portable".'
            yield Mistake("archs", f"has no targets for {platform}", fix)
        elif refused := refusal(key, spec):
            yield from refused
        else:
            sound_spec = spec
    if recipe.share_ptx:
        yield from refusal("share_ptx", sound_spec, recipe.share_ptx)
    for exception in recipe.verify.exceptions:
        yield from refusal("verify.exceptions.archs", exception.archs)


def _check_contents(recipe: Recipe, files: RecipeFiles) -> Iterator[InputError]:
    if recipe.test and stays_inside(recipe.test):
        yield from secrets_in_test(files, files.folder / recipe.test)
    try:
        for file in files.times:
            carried_in(file, files)
    except InputError as error:
        yield error


def _check_disk(recipe: Recipe, files: RecipeFiles, *, own_source: bool) -> Iterator[Mistake]:
    # os.path, because Path.is_file() raises on a name that is too long.
    for name in filter(stays_inside, recipe.patches):
        if not os.path.lexists(files.patches / name):  # reading it tells of any other fault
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
