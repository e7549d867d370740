"""Remembering which names lead nowhere.

A compiler looks for each header in every include folder, so one compile has thousands. A name
cannot appear without changing the nearest folder that exists, and those are few.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from depbuild.base.tree import seconds_until_settled, stamp_of


class Absences:
    """For one thread at a time."""

    def __init__(self, path_of: Callable[[str], str]) -> None:
        self._path_of = path_of
        self.known: dict[str, str] = {}  # the folder of each name
        self._folders: dict[str, tuple[str, list[str]]] = {}  # a stamp, and the names that it holds

    def renew(self, names: Iterable[str]) -> None:
        """Leave only those of them in `known` that still lead nowhere."""
        for folder in filter(None, set(map(self.known.get, names))):
            self._look_at(folder)

    def learn(self, name: str) -> None:
        """Take in one that has just led nowhere, if a change of that will show."""
        missing = self._path_of(name)
        while not os.path.lexists(folder := missing.rpartition("/")[0] or "/"):
            missing = folder
        # In this order, so that the stamp is from before the name was last seen to be missing.
        if self._look_at(folder) and not os.path.lexists(missing):
            self.known[name] = folder
            self._folders[folder][1].append(name)

    def _look_at(self, folder: str) -> bool:
        """Forget its names if it has changed. Returns whether its next change will show."""
        stamp = ""
        with suppress(OSError):  # it is gone, or is a link that leads nowhere
            status = os.stat(folder)
            stamp = "" if seconds_until_settled(status) else stamp_of(status)
        before, names = self._folders.setdefault(folder, (stamp, []))
        if before != stamp:
            for name in names:
                self.known.pop(name, None)
            self._folders[folder] = stamp, []
        return bool(stamp)
