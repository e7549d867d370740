"""A channel's repodata.json, and the one rule for which build of a recipe is current.

We write the index ourselves. An indexer takes each `timestamp` from the package, but ours hold a
fixed one. Here it is the time at which a build last became current in a dist/.
"""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, cast

from depbuild.conda.keys import RECIPE_KEY

Record = dict[str, Any]
Records = dict[str, Record]  # by file name
INDEX = "repodata.json"
SECTIONS = {".tar.bz2": "packages", ".conda": "packages.conda"}
WHEELS, WHEEL_INDEX = "simple", "wheels.json"  # a project's folder has no dot in its name


@dataclass(frozen=True)
class Index:
    file: ClassVar = INDEX
    sections: ClassVar = SECTIONS
    tick_ms: ClassVar = 1000  # of a solver's clock: libsolv compares whole seconds

    repodata: dict[str, Any]  # all of it, so that what others wrote stays

    @classmethod
    def empty(cls, platform: str) -> Self:
        head = {"info": {"subdir": platform}, "removed": [], "repodata_version": 1}
        return cls(head | {key: {} for key in cls.sections.values()})

    @classmethod
    def parse(cls, text: bytes) -> Self | None:
        """None if it is damaged."""
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            index = cls({key: {} for key in cls.sections.values()} | json.loads(text))
            names = (row["name"] for row in index.records.values())
            if all(isinstance(text, str) for text in (*names, *index.removed, index.base_url)):
                return index
        return None

    def __bytes__(self) -> bytes:
        return (json.dumps(self.repodata, indent=1, sort_keys=True) + "\n").encode()

    @cached_property
    def records(self) -> Records:
        tables = (self.repodata[key] for key in self.sections.values())
        return {name: row for table in tables for name, row in table.items()}

    @property
    def base_url(self) -> str:
        """Where clients fetch the packages, if not beside the index."""
        return cast(str, (self.repodata.get("info") or {}).get("base_url") or "")

    @cached_property
    def removed(self) -> frozenset[str]:
        return frozenset(self.repodata.get("removed") or ())

    def has_withdrawn(self, name: str) -> bool:
        """A withdrawn build must not come back in its other format either."""
        others = () if name in self.records else (stem_of(name) + one for one in self.sections)
        return not self.removed.isdisjoint([name, *others])

    def withdrawing(self, names: Collection[str]) -> Self:
        if not names:
            return self
        sections = {
            key: {name: row for name, row in self.repodata[key].items() if name not in names}
            for key in self.sections.values()
        }
        return type(self)(self.repodata | sections | {"removed": sorted({*self.removed, *names})})

    @cached_property
    def recipes(self) -> dict[str, Records]:
        recipes: dict[str, Records] = {}
        for name, row in self.records.items():
            recipes.setdefault(recipe_of(row), {})[name] = row
        return recipes

    def history(self, recipe: str, version: str | None = None) -> list[list[str]]:
        """The files of each of a recipe's builds. The one that became current last is first."""
        builds: dict[object, list[str]] = {}
        for name in sorted(self.recipes.get(recipe, ()), key=self._time, reverse=True):
            row = self.records[name]
            if version in (None, row.get("version")):
                builds.setdefault((row.get("version"), row.get("build")), []).append(name)
        return list(builds.values())

    def current(self, recipe: str, version: str | None = None) -> list[str]:
        """The files of the first build in the history, if a solver can tell that it is first."""
        latest, *earlier = self.history(recipe, version) or [[]]
        tick = self._time(earlier[0][0]) // self.tick_ms if earlier else -1
        return sorted(name for name in latest if self._time(name) // self.tick_ms > tick)

    def with_records(self, records: Records) -> Self:
        """A listed file keeps its record, with the later time, whoever publishes first."""
        sections = {key: dict(self.repodata[key]) for key in self.sections.values()}
        for name, row in records.items():
            if self.has_withdrawn(name):
                continue
            if name in self.records:
                row = self.records[name] | {"timestamp": max(self._time(name), row["timestamp"])}
            (ending,) = filter(name.endswith, self.sections)
            sections[self.sections[ending]][name] = row
        return type(self)(self.repodata | sections)

    def shows(self, name: str) -> bool:
        """Whether clients are told of a listed file."""
        return True

    def _time(self, name: str) -> int:
        return int(self.records[name].get("timestamp", 0))


def section_of(name: str) -> str:
    return SECTIONS[".conda" if name.endswith(".conda") else ".tar.bz2"]


def stem_of(name: str) -> str:
    return name.removesuffix(".conda").removesuffix(".tar.bz2")


def recipe_of(row: Record) -> str:
    return str(row.get(RECIPE_KEY, row["name"]))
