"""simple/wheels.json, and the one rule for which wheels installers are shown.

A wheel's file name stays when its content changes, so each lies at PROJECT/DIGEST/FILE, and that
is its name here. Installers cannot tell builds apart, so they are shown only the current ones.
"""

import re
from collections import defaultdict
from functools import cached_property
from typing import ClassVar, Self

from depbuild.channel.index import WHEEL_INDEX, Index, Records, recipe_of

DIGEST_DIGITS = 10
_NAME = re.compile(r"[a-z0-9-]+/[0-9a-f]+/([^/-]+-){4,5}[^/-]+\.whl")
_NEEDED = {"version": str, "subdir": str, "sha256": str, "timestamp": int, "requires_python": str}


class WheelIndex(Index):
    file: ClassVar = WHEEL_INDEX
    sections: ClassVar = {".whl": "wheels"}
    tick_ms: ClassVar = 1

    @classmethod
    def empty(cls, platform: str) -> Self:
        return cls({"removed": [], "wheels": {}})

    @classmethod
    def parse(cls, text: bytes) -> Self | None:
        index = super().parse(text)
        if index and all(map(_NAME.fullmatch, [*index.records, *index.removed])):
            rows = index.records.values()
            if all(type(row.get(key)) is _NEEDED[key] for row in rows for key in _NEEDED):
                return index
        return None

    @cached_property
    def shown(self) -> dict[str, Records]:
        """By project. One whose wheels are all withdrawn is there too, since it has a page."""
        shown: dict[str, Records] = {project_of(n): {} for n in (*self.records, *self.removed)}
        taken, later_abis = set(), defaultdict[object, set[str]](set)
        names = self.records.keys() - self.removed
        for name in sorted(names, key=lambda name: (self._time(name), name), reverse=True):
            row, (python, abi) = self.records[name], name.split("-")[-3:-1]
            release = project_of(name), row["version"], row["subdir"]
            # Of one recipe's builds, only those for different Pythons cannot hide each other.
            abis = later_abis[release, recipe_of(row)]
            is_superseded = abis and not all(one.startswith("cp") for one in (abi, *abis))
            if not (is_superseded or (release, python, abi) in taken):
                shown[project_of(name)][name] = row
            taken.add((release, python, abi))
            abis.add(abi)
        return shown

    def shows(self, name: str) -> bool:
        return name in self.shown.get(project_of(name), ())


def project_of(name: str) -> str:
    return name.partition("/")[0]


def key_of(platform: str, recipe: str) -> str:
    """All platforms share the index, and each has its own current build of a recipe."""
    return f"{platform}/{recipe}"
