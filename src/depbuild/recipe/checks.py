"""Apply each key's rules, and check what spans several values. Nothing here looks at the disk."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from depbuild.recipe.key import NameRule, Rule, in_model
from depbuild.recipe.mistake import Mistake, quoted, stays_inside
from depbuild.recipe.model import KEYS, CMake, ExtraSource, Meson, Recipe, Source

# By a source's kind: the other keys that it may have.
SOURCE_KINDS = {"url": ["mirrors", "sha256"], "pypi": ["sha256"], "git": ["rev"], "path": []}


def check_values(recipe: Recipe) -> Iterator[Mistake]:
    yield from _check_rules(recipe)
    if not recipe.formats:
        yield Mistake("formats", "is empty", 'List "conda", "tar.bz2" or "wheel".')
    if len(recipe.matrix.python) == 1 and recipe.python.version not in (
        None,
        *recipe.matrix.python,
    ):
        cause = f"is {recipe.python.version}, but the matrix has {recipe.matrix.python[0]}"
        yield Mistake("python.version", cause, "Remove it.")
    if "wheel" in recipe.formats:
        yield from _check_for_wheel(recipe)
    if not all(one.files and all(one.files) for one in recipe.verify.exceptions):
        yield Mistake("verify.exceptions.files", "is empty", "List the files that differ.")
    for patch, count in Counter(map(posixpath.normpath, recipe.patches)).items():
        if count > 1 and stays_inside(patch):
            yield Mistake("patches", f"{quoted(patch)} is listed twice", "Remove one.")
    yield from _check_outputs(recipe)
    yield from _check_source_kind(recipe.source)
    yield from _check_extra_sources(recipe.extra_sources)
    yield from _check_build_system(recipe)


def _check_for_wheel(recipe: Recipe) -> Iterator[Mistake]:
    from packaging.version import VERSION_PATTERN

    if not re.fullmatch(f"(?xi){VERSION_PATTERN}", recipe.version):
        cause = f"a wheel cannot have {quoted(recipe.version)} as its version"
        yield Mistake("version", cause, "Write one that pip knows, such as 2.10.0rc1.")
    if "-v" in recipe.cpu:
        cause = f"a wheel cannot say that it needs {recipe.cpu}, so pip would install it anywhere"
        fix = "Remove cpu. For a wheel that stays on your own machines, set allow_native_cpu."
        yield Mistake("cpu", cause, fix)


def _check_outputs(recipe: Recipe) -> Iterator[Mistake]:
    for label in (label for label, output in recipe.outputs.items() if not output.files):
        yield Mistake(f"outputs.{label}.files", "missing", 'Add it, as in files = ["lib/*.so.*"].')


def _check_rules(table: object, prefix: str = "") -> Iterator[Mistake]:
    for name, value in vars(table).items():
        dotted = prefix + name
        key = KEYS[in_model(dotted)]
        if key.table:
            for inner in _items(value):
                yield from _check_rules(inner, f"{dotted}.")
        elif key.entry:
            for_names = [rule for rule in key.rules if isinstance(rule, NameRule)]
            for_values = [rule for rule in key.rules if rule not in for_names]
            for entry, setting in value.items():
                yield from _broken(f"{dotted}.{entry}", entry, for_names)
                yield from _broken(f"{dotted}.{entry}", setting, for_values)
                if key.named_table and re.fullmatch(r"[^.]+", entry):
                    yield from _check_rules(setting, f"{dotted}.{entry}.")
        elif value is not None:
            yield from _broken(dotted, value, key.rules)


def _broken(dotted: str, value: object, rules: Sequence[Rule]) -> Iterator[Mistake]:
    """The first rule that each item breaks."""
    for item in _items(value):
        if rule := next((rule for rule in rules if not rule.allows(item)), None):
            yield Mistake(dotted, rule.cause.format(quoted(str(item))), rule.fix)


def _items(value: object) -> tuple[object, ...]:
    return value if isinstance(value, tuple) else (value,)


def _check_extra_sources(extras: tuple[ExtraSource, ...]) -> Iterator[Mistake]:
    for extra in extras:
        given = {key for key, value in vars(extra.source).items() if value}
        if given - {"mirrors"} != {"url", "sha256"} and given != {"git", "rev"}:
            yield Mistake(
                "extra_sources",
                f"the one for {quoted(extra.folder)} is not pinned to one content",
                "Give url with sha256, or git with a commit as rev.",
            )
    for folder, count in Counter(posixpath.normpath(extra.folder) for extra in extras).items():
        if count > 1:
            yield Mistake("extra_sources.folder", f"{quoted(folder)} is used twice", "Change one.")


def _check_source_kind(source: Source) -> Iterator[Mistake]:
    kinds = [kind for kind in SOURCE_KINDS if getattr(source, kind) is not None]
    if not kinds:
        yield Mistake("source", "says nowhere to get it", "Set one of url, pypi, git and path.")
    elif len(kinds) > 1:
        yield Mistake(
            "source",
            f"has {' and '.join(kinds)}, but can be of one kind only",
            "Keep one. The [source] tables of recipe.toml and of the per-version file merge.",
        )
    else:
        yield from _check_keys_fit(source, kinds[0])


def _check_keys_fit(source: Source, kind: str) -> Iterator[Mistake]:
    for key in ("mirrors", "sha256", "rev"):
        if getattr(source, key) not in (None, ()) and key not in SOURCE_KINDS[kind]:
            fitting = " or ".join(name for name, keys in SOURCE_KINDS.items() if key in keys)
            yield Mistake(
                f"source.{key}", f"does not go with {kind}", f"Remove it: it is for {fitting}."
            )
    if "sha256" in SOURCE_KINDS[kind] and source.sha256 is None:
        yield Mistake(
            "source.sha256",
            f"missing, and a {kind} source needs it",
            "Add the hash that upstream publishes, or the one that `sha256sum FILE` prints.",
        )


def _check_build_system(recipe: Recipe) -> Iterator[Mistake]:
    system = recipe.build.system
    for key, its_system, is_set in (
        ("cmake", "cmake", recipe.cmake != CMake()),
        ("meson", "meson", recipe.meson != Meson()),
        ("build.commands", "script", recipe.build.commands),
        ("python.config_settings", "python", recipe.python.config_settings),
    ):
        is_passed_on = system == "python" and its_system in ("cmake", "meson")  # by its backend
        if is_set and system != its_system and not is_passed_on:
            fix = f'Remove it, or set system = "{its_system}" in [build].'
            yield Mistake(key, f"does not go with the build system {system}", fix)
    if system == "python" and recipe.cmake.targets:
        fix = 'Remove it. For scikit-build-core, set "build.targets" in python.config_settings.'
        yield Mistake("cmake.targets", "does not go with the build system python", fix)
    if system == "script" and not recipe.build.commands:
        yield Mistake(
            "build.commands",
            "missing, and a script needs it",
            'For example: commands = [["make", "-j{{ jobs }}", "PREFIX={{ prefix }}", "install"]].',
        )
