"""How long each file of a library took, kept in the cache for its next build in any folder."""

import os
from contextlib import suppress
from pathlib import Path

from depbuild.base import settings
from depbuild.base.files import read_state, write_state

# A guess for a file that has no time yet. Only the order matters.
_SECONDS_PER_BYTE = {"cuda": 1e-3, "host": 1e-5}


class Times:
    def __init__(self, library: str, root: Path) -> None:
        self._path = settings.cache_folder() / "times" / f"{library}.json"
        self._root = root
        self._seconds = read_state(self._path)

    def expected(self, source: str) -> float:
        if isinstance(recorded := self._seconds.get(self._name_of(source)), float):
            return recorded
        size = os.path.getsize(source) if os.path.exists(source) else 0
        return (size + 1000) * _SECONDS_PER_BYTE["cuda" if source.endswith(".cu") else "host"]

    def record(self, seconds: dict[str, float]) -> None:
        named = {self._name_of(source): taken for source, taken in seconds.items()}
        if not named.items() <= self._seconds.items():
            with suppress(OSError):  # only speed is lost, as in a read-only cache
                write_state(self._path, read_state(self._path) | named)

    def _name_of(self, source: str) -> str:
        return os.path.relpath(source, self._root)
