"""How long each file of a library takes, so that the slowest can start first.

A build records its times in the cache, for the next in any folder. For a file that has none there,
the recipe's folder may carry one. A variant's times count before its library's.
"""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from depbuild.base import settings
from depbuild.base.files import read_state, write_state
from depbuild.recipe.project import RecipeFiles
from depbuild.recipe.times import carried_in
from depbuild.sandbox.folder import Sandbox

# A guess for a file that has no time yet. Only the order matters.
_SECONDS_PER_BYTE = {"gpu": 1e-3, "host": 1e-5}


class Times:
    def __init__(self, files: RecipeFiles, sandbox: Sandbox) -> None:
        self._path = _recorded_in(files, files.times[-1])
        self._sandbox = sandbox
        self._root = f"{sandbox.src}/"
        self._recorded = read_state(self._path)
        self._seconds: dict[str, float] = {}
        for file in files.times:
            self._seconds |= carried_in(file, files) | read_state(_recorded_in(files, file))

    def expected(self, source: str) -> float:
        if isinstance(known := self._seconds.get(self._name_of(source)), float):
            return known
        size = os.path.getsize(source) if os.path.exists(source) else 0
        kind = "gpu" if source.endswith((".cu", ".hip", ".hip.cpp")) else "host"
        return (size + 1000) * _SECONDS_PER_BYTE[kind]

    @cached_property
    def total(self) -> float:
        """Of the CUDA files, roughly: some may not be built."""
        names = (name for name in self._sandbox.files() if name.endswith(".cu"))
        names = (name for name in names if "/CompilerId" not in name)  # CMake's own, and large
        return sum(self.expected(f"{self._sandbox.root}/{name}") for name in names)

    def record(self, seconds: dict[str, float]) -> None:
        named = {self._name_of(source): taken for source, taken in seconds.items()}
        if not named.items() <= self._recorded.items():
            with suppress(OSError):  # only speed is lost, as in a read-only cache
                write_state(self._path, read_state(self._path) | named)

    def _name_of(self, source: str) -> str:
        if source.startswith(self._root):
            return os.path.normpath(source.removeprefix(self._root))
        return os.path.relpath(source, self._root)


def recorded_for(files: RecipeFiles) -> dict[str, float]:
    known = read_state(_recorded_in(files, files.times[-1]))
    return {name: seconds for name, seconds in known.items() if isinstance(seconds, float)}


def _recorded_in(files: RecipeFiles, carried: Path) -> Path:
    variant = carried.stem.removeprefix("times").replace("-", "@", 1)
    return settings.cache_folder() / "times" / f"{files.library}{variant}.json"
