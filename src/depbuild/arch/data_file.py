"""A vendor's data file, and what it says of each release of the toolkit."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from depbuild.arch.target import ArchError, quoted

_VERSION = re.compile(r"([1-9][0-9]?)\.(0|[1-9][0-9]?)(?:\.[0-9]+)?")


@dataclass(frozen=True)
class ReleaseFacts:
    """A release that is not `is_known` has the facts of the newest that is."""

    version: str  # without a patch level
    targets: frozenset[str]
    is_known: bool
    is_partial: bool  # it may have more targets than these


@dataclass(frozen=True)
class DataFile:
    name: str
    releases_table: str  # what each release changes, oldest first
    title: str  # of the toolkit
    example_versions: str

    def __getitem__(self, table: str) -> Any:
        return _read(self.name)[table]

    def versions(self) -> list[str]:
        return list(self[self.releases_table])

    def numbers(self, version: str) -> tuple[int, int]:
        """A version as numbers that sort, without its patch level."""
        if not (match := _VERSION.fullmatch(version.strip())):
            cause = f"{quoted(version)} is not a {self.title} version"
            raise ArchError(cause, f"Write major.minor, such as {self.example_versions}.")
        return int(match[1]), int(match[2])

    def up_to(self, version: str, by_version: dict[str, Any]) -> list[Any]:
        """A table's values for this version and for those before it."""
        wanted = self.numbers(version)
        return [value for since, value in by_version.items() if self.numbers(since) <= wanted]

    def release(self, version: str) -> ReleaseFacts:
        version, known = "{}.{}".format(*self.numbers(version)), self.versions()
        history = self.up_to(version, self[self.releases_table])
        if not history:
            raise ArchError(f"{self.title} {version} is too old", f"Use {known[0]} or later.")
        if version not in known and len(history) < len(known):
            fix = f"Use {known[len(history) - 1]} or {known[len(history)]}."
            raise ArchError(f"{self.title} {version} was never released", fix)
        targets: set[str] = set()
        for changes in history:
            targets.update(changes.get("adds", "").split())
            targets.difference_update(changes.get("drops", "").split())
        is_partial = version not in known or any(one.get("partial") for one in history)
        return ReleaseFacts(version, frozenset(targets), version in known, is_partial)


@cache
def _read(name: str) -> dict[str, Any]:
    import tomllib
    from pathlib import Path

    return tomllib.loads(Path(__file__).with_name(name).read_text("utf-8"))
