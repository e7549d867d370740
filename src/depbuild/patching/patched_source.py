"""The patched source: the pristine one, under a folder of the files that differ."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from depbuild.base.errors import BuildError
from depbuild.base.tree import Tree, entry_for, is_file, place
from depbuild.launcher import FILE_TIME

REMOVED = ""
_MOST_LINKS = 40


@dataclass(frozen=True)
class PatchedSource:
    pristine: Path
    pristine_tree: Tree
    folder: Path
    changes: Mapping[str, str]  # the entry of each path that differs, or REMOVED

    def tree(self) -> Tree:
        merged = {**self.pristine_tree, **self.changes}
        return {path: entry for path, entry in merged.items() if entry != REMOVED}

    def file(self, path: str) -> Path | None:
        """Where the content of a path is, links followed; None if it is no file."""
        tree = self.tree()
        for _ in range(_MOST_LINKS):
            if tree.get(path, "").startswith("link:"):
                path = os.path.normpath(Path(path).parent / tree[path].removeprefix("link:"))
        found = self._holder(path) / path
        return found if found.is_file() else None

    def read(self, path: str) -> bytes:
        return (self._holder(path) / path).read_bytes()

    def copy_to(self, target: Path) -> None:
        """Make a new copy, in which nothing tells of the clock or of an earlier build."""
        target.mkdir()
        for path, entry in sorted(self.tree().items()):
            content = self.read(path) if is_file(entry) else b""
            if is_file(entry) and entry_for(content, entry.startswith("program:")) != entry:
                raise changed_meanwhile(self._holder(path) / path)
            place(target / path, entry, content)
            # As after `patch`, a changed file is the newer, so Make renews what is made from it.
            time = FILE_TIME + (path in self.changes)
            os.utime(target / path, (time, time), follow_symlinks=False)
        for folder, _, _ in os.walk(target):
            os.utime(folder, (FILE_TIME, FILE_TIME))

    def _holder(self, path: str) -> Path:
        return self.folder if path in self.changes else self.pristine


def changed_meanwhile(path: Path) -> BuildError:
    return BuildError(f"{path} changed during the build", "Run again.")
