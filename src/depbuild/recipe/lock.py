"""Lock files: the exact conda packages of a recipe's toolchain, for each platform."""

import json
import re
import tomllib
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, fields
from typing import Any

from depbuild.base.errors import InputError
from depbuild.base.urls import public_channel
from depbuild.recipe.model import Recipe
from depbuild.recipe.project import RecipeFiles

FORMAT = 1
MAX_LOCK_BYTES = 4 * 2**20
# CMake and Ninja are in every lock.
BUILD_SYSTEM_TOOLS = {"meson": ("meson", "pkg-config"), "script": ("make",)}
_UNWRITTEN = {"archive": "conda", "channel": ""}
_WORD = r"\w[\w.+!-]*"
_PATTERNS = {
    "name": _WORD,
    "version": _WORD,
    "build": _WORD,
    "sha256": "[0-9a-f]{64}",
    "subdir": _WORD,
    "archive": r"conda|tar\.bz2",
    "channel": r"\S*",
}


@dataclass(frozen=True, order=True)
class Package:
    name: str
    version: str
    build: str
    sha256: str
    subdir: str
    archive: str = "conda"
    channel: str = ""  # one of the recipe's; empty for conda-forge

    @property
    def stem(self) -> str:
        return f"{self.name}-{self.version}-{self.build}"

    @property
    def file_name(self) -> str:
        return f"{self.stem}.{self.archive}"


@dataclass(frozen=True)
class Needs:
    """What a recipe asks of its toolchain. A lock fits while this stays the same."""

    cuda: str
    toolchain: str
    requires: tuple[str, ...]
    channels: tuple[str, ...] = ()
    rocm: str = ""  # in place of `cuda`
    test_requires: tuple[str, ...] = ()

    @classmethod
    def of(cls, recipe: Recipe, own: Collection[str] = ()) -> "Needs":
        """`own` names the packages that the project builds, which no lock holds."""
        # The machine supplies what goes with a system toolchain, but CMake is always ours.
        building = [s for s in recipe.requires if recipe.toolchain == "conda" or _is_old_cmake(s)]
        # Run dependencies are locked too, so that the test's fresh install needs no solver.
        specs = {spec for spec in (*building, *recipe.run_requires) if name_in(spec) not in own}
        specs.update(BUILD_SYSTEM_TOOLS.get(recipe.build.system, ()))
        channels = tuple(map(public_channel, recipe.channels))
        for_test = tuple(sorted({*recipe.test_requires}))
        cuda, rocm = (version or "" for version in recipe.release.by_vendor().values())
        return cls(cuda, recipe.toolchain, tuple(sorted(specs)), channels, rocm, for_test)


def name_in(spec: str) -> str:
    """The package that a conda spec such as `nccl >=2.20` names."""
    return re.split(r"[^\w.-]", spec.strip(), maxsplit=1)[0].lower()


def _is_old_cmake(spec: str) -> bool:
    return bool(re.match(r"cmake[ =]*(<|3)", spec))


@dataclass(frozen=True)
class Section:
    needs: Needs
    packages: tuple[Package, ...]
    test_packages: tuple[Package, ...] = ()  # an environment of its own, which no build sees


Lock = dict[str, Section]  # by platform


def read_lock(files: RecipeFiles) -> Lock:
    """The recipe's lock, empty if there is none yet."""

    def mistake(cause: str) -> InputError:
        return InputError(
            f"{files.shown(files.lock)}: {cause}",
            f"Restore the file, or write it anew with `depbuild lock {files.name}`.",
        )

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


def fitting_section(files: RecipeFiles, platform: str, needs: Needs) -> Section | None:
    """The platform's part of the lock, or None if it has yet to be solved."""
    section = read_lock(files).get(platform)
    if section and section.needs != needs:
        was, now = asdict(section.needs), asdict(needs)
        changes = "; ".join(
            f"{key} was {json.dumps(was[key])} and is now {json.dumps(now[key])}"
            for key in now
            if was[key] != now[key]
        )
        raise InputError(
            f"{files.shown(files.lock)}: no longer fits its recipe: {changes}",
            f"Run `depbuild lock {files.name}`.",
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
        lines += _listed("test_packages", section.test_packages) if section.test_packages else []
    return "\n".join(lines) + "\n"


def _listed(name: str, packages: Iterable[Package]) -> list[str]:
    lines = [f"{name} = ["]
    for package in sorted(packages):
        pairs = [
            f"{key} = {json.dumps(value, ensure_ascii=False)}"
            for key, value in asdict(package).items()
            if value != _UNWRITTEN.get(key)
        ]
        lines.append(f"  {{ {', '.join(pairs)} }},")
    return [*lines, "]"]


def moves(before: Iterable[Package], after: Iterable[Package]) -> list[tuple[str, str, str]]:
    """Name, old and new of every package that differs; "-" stands for none."""
    old, new = ({package.name: package for package in side} for side in (before, after))

    def shown(package: Package | None) -> str:
        return f"{package.version} {package.build}" if package else "-"

    return [
        (name, shown(old.get(name)), shown(new.get(name)))
        for name in sorted(old | new)
        if old.get(name) != new.get(name)
    ]


def _section(platform: str, table: Any) -> Section:
    vendor = "rocm" if isinstance(table, dict) and "rocm" in table else "cuda"
    kinds = {vendor: str, "toolchain": str, "requires": list, "packages": list}
    if isinstance(table, dict) and table.keys() & {"test_requires", "test_packages"}:
        kinds |= {"test_requires": list, "test_packages": list}
    for key, kind in kinds.items():
        if not isinstance(table, dict) or not isinstance(table.get(key), kind):
            raise ValueError(f"{platform}.{key}: missing, or of the wrong type")
    if not table["packages"]:
        raise ValueError(f"{platform}.packages: is empty")
    packages, for_test = (
        _packages(f"{platform}.{key}", table.get(key, ())) for key in ("packages", "test_packages")
    )
    channels = table.get("channels", [])
    if not isinstance(channels, list) or any(
        package.channel not in ("", *channels) for package in (*packages, *for_test)
    ):
        raise ValueError(f"{platform}.channels: must list the channels of its packages")
    lists = ("requires", "channels", "test_requires")
    requires, channels, test_requires = (tuple(map(str, table.get(key, ()))) for key in lists)
    cuda, rocm = (str(table.get(key, "")) for key in ("cuda", "rocm"))
    needs = Needs(cuda, table["toolchain"], requires, channels, rocm, test_requires)
    return Section(needs, packages, for_test)


def _packages(place: str, rows: Iterable[Any]) -> tuple[Package, ...]:
    packages = []
    for number, row in enumerate(rows, 1):
        values = {**_UNWRITTEN, **(row if isinstance(row, dict) else {})}
        for key, pattern in _PATTERNS.items():
            if not (isinstance(value := values.get(key), str) and re.fullmatch(pattern, value)):
                raise ValueError(f"{place}, entry {number}: {key}: missing or malformed")
        packages.append(Package(*(values[field.name] for field in fields(Package))))
    return tuple(sorted(packages))
