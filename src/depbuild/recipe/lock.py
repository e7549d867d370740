"""Lock files: the exact conda and Python packages of a recipe's toolchain, for each platform."""

import json
import re
import tomllib
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from depbuild.base.errors import InputError
from depbuild.base.files import digest_of, refuse_special
from depbuild.base.platforms import MACHINES
from depbuild.base.urls import public_channel
from depbuild.recipe.model import Recipe
from depbuild.recipe.project import RecipeFiles

FORMAT = 1
DEFAULT_PYTHON = "3.12"
MAX_LOCK_BYTES = 4 * 2**20
_LISTS = ("packages", "tools", "test_packages", "wheels")
# CMake and Ninja are in every lock.
BUILD_SYSTEM_TOOLS = {"meson": ("meson", "pkg-config"), "script": ("make",)}
# pydantic reads a field's constraints from its metadata, so this module need not import it.
_WORD = {"pattern": r"^\w[\w.+!-]*$"}
_WHEEL = {"pattern": r"^\w[\w.]*-\d[\w.+!]*(-[\w.]+){3,4}\.whl$"}


@dataclass(frozen=True, order=True)
class Package:
    name: str = field(metadata=_WORD)
    version: str = field(metadata=_WORD)
    build: str = field(metadata=_WORD)
    sha256: str = field(metadata={"pattern": "^[0-9a-f]{64}$"})
    subdir: str = field(metadata=_WORD)
    archive: str = field(default="conda", metadata={"pattern": r"^(conda|tar\.bz2)$"})
    # One of the recipe's; empty for conda-forge.
    channel: str = field(default="", metadata={"pattern": r"^\S*$"})
    wheel: str = field(default="", metadata=_WHEEL)  # NVIDIA's, which stands in for conda's file

    @property
    def stem(self) -> str:
        return f"{self.name}-{self.version}-{self.build}"

    @property
    def file_name(self) -> str:
        return f"{self.stem}.{self.archive}"

    def as_json(self) -> dict[str, str]:
        return {key: value for key, value in asdict(self).items() if value or key != "wheel"}


@dataclass(frozen=True, order=True)
class Wheel:
    file: str = field(metadata=_WHEEL)
    sha256: str = field(metadata={"pattern": "^[0-9a-f]{64}$"})

    @property
    def name(self) -> str:
        return re.sub(r"[_.]+", "-", self.file.split("-")[0]).lower()

    @property
    def version(self) -> str:
        return self.file.split("-")[1]

    @property
    def stem(self) -> str:
        return self.file.removesuffix(".whl")


@dataclass(frozen=True)
class Needs:
    """What a recipe asks of its toolchain. A lock fits while this stays the same."""

    cuda: str
    toolchain: str
    requires: tuple[str, ...]
    channels: tuple[str, ...] = ()
    rocm: str = ""  # in place of `cuda`
    test_requires: tuple[str, ...] = ()
    python_requires: tuple[str, ...] = ()
    python_indexes: str = ""  # a digest, so that a lock names no host
    for_wheel: bool = False

    @classmethod
    def of(cls, recipe: Recipe, own: Collection[str] = ()) -> "Needs":
        """`own` names the packages that the project builds, which no lock holds."""
        # The machine supplies what goes with a system toolchain, but CMake is always ours.
        building = [s for s in recipe.requires if recipe.toolchain != "system" or _is_old_cmake(s)]
        # Run dependencies are locked too, so that the test's fresh install needs no solver.
        specs = {one for one in (*building, *recipe.all_run_requires) if name_in(one) not in own}
        specs.update(BUILD_SYSTEM_TOOLS.get(recipe.build.system, ()))
        channels = tuple(map(public_channel, recipe.channels))
        for_test = tuple(sorted({*recipe.test_requires}))
        cuda, rocm = (version or "" for version in recipe.release.by_vendor().values())
        if recipe.uses_python:
            specs |= _python_specs(recipe)
        if _has_condas_torch(recipe):
            name = "pytorch" if "pytorch" in map(name_in, recipe.requires) else "libtorch"
            specs |= {f"{name} {version}.*" for version in recipe.matrix.torch}
        indexes = recipe.python.indexes
        return cls(
            cuda,
            recipe.toolchain,
            tuple(sorted(specs)),
            channels,
            rocm,
            for_test,
            python_requires=tuple(sorted({*_python_requires(recipe)})),
            python_indexes=digest_of(indexes)[:16] if indexes else "",
            for_wheel="wheel" in recipe.formats,
        )


def _python_specs(recipe: Recipe) -> set[str]:
    named = {spec for spec in recipe.requires if name_in(spec) == "python" and spec != "python"}
    version = recipe.python.version or "".join(recipe.matrix.python[:1])
    return named | {f"python {version or DEFAULT_PYTHON}.*"} if version or not named else named


def _python_requires(recipe: Recipe) -> list[str]:
    """The matrix's PyTorch needs no line of its own."""
    given = [*recipe.python.requires, *recipe.python.run_requires]
    versions = () if _has_condas_torch(recipe) else recipe.matrix.torch
    return given + [f"torch=={version}" for version in versions]


def _has_condas_torch(recipe: Recipe) -> bool:
    return any(re.match(r"(pytorch(-gpu)?|libtorch)$", name_in(spec)) for spec in recipe.requires)


def name_in(spec: str) -> str:
    """The package that a conda spec such as `nccl >=2.20` names."""
    return re.split(r"[^\w.-]", spec.strip(), maxsplit=1)[0].lower()


def name_of_file(file_name: str) -> str:
    """The package of a file that is called NAME-VERSION-BUILD.ENDING."""
    return file_name.rsplit("-", 2)[0]


def _is_old_cmake(spec: str) -> bool:
    return bool(re.match(r"cmake[ =]*(<|3)", spec))


@dataclass(frozen=True)
class Section:
    needs: Needs
    packages: tuple[Package, ...]
    test_packages: tuple[Package, ...] = ()  # an environment of its own, which no build sees
    wheels: tuple[Wheel, ...] = ()
    tools: tuple[Package, ...] = ()  # of a cross-build: for the machine that builds

    @property
    def python(self) -> str:
        return python_in(self.packages)


def python_in(packages: Iterable[Package]) -> str:
    """Its first two numbers; empty if there is none."""
    versions = (one.version for one in packages if one.name == "python")
    return ".".join(next(versions, "").split(".")[:2])


Lock = dict[str, Section]  # by the name that `section_name` gives


def section_name(platform: str, host: str) -> str:
    return platform if platform == host else f"{platform}-from-{host}"


def platforms_in(name: str) -> tuple[str, str]:
    """A section's platform and host."""
    platform, _, host = name.partition("-from-")
    return platform, host or platform


def read_lock(files: RecipeFiles) -> Lock:
    """The recipe's lock, empty if there is none yet."""

    def mistake(cause: str) -> InputError:
        return InputError(
            f"{files.shown(files.lock)}: {cause}",
            f"Restore the file, or write it anew with `depbuild lock {files.name}`.",
        )

    refuse_special(files.lock, files.shown(files.lock))
    if not files.lock.exists():
        return {}
    if files.lock.stat().st_size > MAX_LOCK_BYTES:
        raise mistake(f"larger than the limit of {MAX_LOCK_BYTES // 2**20} MiB")
    try:
        document = tomllib.loads(files.lock.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise mistake(f"not a lock file: {error}") from None
    version = document.pop("format", None)
    if isinstance(version, int) and version > FORMAT:
        raise NewerLock(
            f"{files.shown(files.lock)}: format: {version} is from a newer depbuild",
            "Upgrade depbuild.",
        )
    if version != FORMAT:
        raise mistake(f"format: must be {FORMAT}")
    try:
        return {platform: _section(platform, table) for platform, table in document.items()}
    except ValueError as error:
        raise mistake(str(error)) from None


class NewerLock(InputError):
    """A lock that is sound, but not ours to read or replace."""


def fitting_section(files: RecipeFiles, name: str, needs: Needs) -> Section | None:
    """That part of the lock, or None if it has yet to be solved."""
    section = read_lock(files).get(name)
    if section and section.needs != needs:
        was, now = asdict(section.needs), asdict(needs)
        changes = "; ".join(
            f"{key} was {json.dumps(was[key])} and is now {json.dumps(now[key])}"
            for key in now
            if was[key] != now[key]
        )
        platform, host = platforms_in(name)
        raise InputError(
            f"{files.shown(files.lock)}: no longer fits its recipe: {changes}",
            f"Run `depbuild lock {files.name}{f' --platform {platform}' * (platform != host)}`.",
        )
    return section


def dump_lock(lock: Lock) -> str:
    """One package a line, so that a diff shows what moved."""
    lines = ["# Written by `depbuild lock`.", f"format = {FORMAT}"]
    for platform, section in sorted(lock.items()):
        lines += ["", f"[{platform}]"]
        for key, value in asdict(section.needs).items():
            if value or key == "requires":
                lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}")
        lines += _listed("packages", section.packages)
        for key in _LISTS[1:]:
            lines += _listed(key, rows) if (rows := getattr(section, key)) else []
    return "\n".join(lines) + "\n"


def _listed(name: str, packages: Iterable[Any]) -> list[str]:
    lines = [f"{name} = ["]
    for package in sorted(packages):
        pairs = [
            f"{key.name} = {json.dumps(value, ensure_ascii=False)}"
            for key in fields(package)
            if (value := getattr(package, key.name)) != key.default
        ]
        lines.append(f"  {{ {', '.join(pairs)} }},")
    return [*lines, "]"]


def _section(platform: str, typed: object) -> Section:
    from pydantic import TypeAdapter, ValidationError

    table = typed if isinstance(typed, dict) else {}
    if table.keys() & {"test_requires", "test_packages"}:  # each needs the other
        table = {"test_requires": None, "test_packages": None} | table
    needs = {"cuda": ""} | table if "rocm" in table else table
    try:
        section = TypeAdapter(Section).validate_python(table | {"needs": needs})
    except ValidationError as error:
        key, *inner = (step for step in error.errors()[0]["loc"] if step != "needs")
        cause = f"{key}: missing, or of the wrong type"
        if inner and key in _LISTS:
            index, name, *_ = *inner, "name"  # what is no table lacks even its first key
            cause = f"{key}, entry {int(index) + 1}: {name}: missing or malformed"
        raise ValueError(f"{platform}.{cause}") from None
    if not section.packages:
        raise ValueError(f"{platform}.packages: is empty")
    if bool(section.tools) != ("-from-" in platform):
        raise ValueError(f"{platform}.tools: must be in a cross-build's section, and in no other")
    packages = (*section.packages, *section.tools, *section.test_packages)
    if {package.channel for package in packages} - {"", *section.needs.channels}:
        raise ValueError(f"{platform}.channels: must list the channels of its packages")
    if any(one.wheel and one.subdir not in MACHINES for one in packages):
        raise ValueError(f"{platform}.packages: the subdir of a wheel is no platform")
    lists: dict[str, Any] = {key: tuple(sorted(getattr(section, key))) for key in _LISTS}
    return Section(section.needs, **lists)
