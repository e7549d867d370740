"""Naming a sandbox's files so that the names are the same in every sandbox."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from depbuild.sandbox import layout
from depbuild.sandbox.access import is_within
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.observation import RealPaths


class Names:
    def __init__(self, sandbox: Sandbox) -> None:
        self.root = str(sandbox.root)
        self.locked = os.path.realpath(sandbox.toolchain.environment.prefix)
        self.real = RealPaths()  # never ask it about a path that is the build's
        tops = map(Path, (self.root, self.locked))
        self.above = {str(folder) for top in tops for folder in (top, *top.parents[:-1])}
        self.name_of, self.in_lock = cache(self._name_of), cache(self._stays_in_lock)
        self._roots = self.root, os.path.realpath(self.root)
        ours = (sandbox.prefix.name, sandbox.toolkit.name, sandbox.bin.name, layout.LOCKED)
        self._ours = tuple(f"{top}/{name}" for top in self._roots for name in ours)

    def path_of(self, name: str) -> str:
        return name if name.startswith("/") else f"{self.root}/{name}"

    def neutral(self, text: str) -> str:
        return text.replace(self.locked, "\1").replace(self.root, "\2")

    def are_inside(self, names: Iterable[str]) -> bool:
        """Whether we may write these for a compile. This process is not sealed."""
        folders = (os.path.realpath(os.path.dirname(self.path_of(name))) for name in names)
        return all(f"{folder}/".startswith(f"{self.root}/") for folder in folders)

    def is_shared(self, name: str) -> bool:
        """Whether a compile that reads it by its absolute path would do so in any sandbox."""
        return name.startswith("/") or self.in_lock(name)

    def is_the_builds(self, path: str) -> bool:
        """Whether the build may make it lead elsewhere at any time."""
        plain = os.path.normpath(path)
        return is_within(plain, self._roots) and not is_within(plain, self._ours)

    def _name_of(self, path: str) -> str:
        """From the sandbox, if it is in there or in the lock."""
        if path.startswith(f"{self.locked}/"):
            return layout.LOCKED + path.removeprefix(self.locked)
        return path.removeprefix(f"{self.root}/")

    def _stays_in_lock(self, name: str) -> bool:
        path = self.path_of(name)
        return not self.is_the_builds(path) and self.real[path].startswith(f"{self.locked}/")
