"""The work tree: brought up to date file by file, and never at the cost of a user's edits.

Its ledger says who wrote what. `laid` is what we put there, `pending` what we were about to when
last seen, and `products` what the library's own build wrote. Anything else is an edit.
"""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import BuildError, InputError
from depbuild.base.files import read_state, remove, write_state
from depbuild.base.tree import EMPTY_FOLDER, Tree, differences
from depbuild.recipe.work import Work

# What editors, GNU patch and git leave beside the files that a user works on.
_LITTER = re.compile(
    r"(^|/)(\.(git|idea|vscode|cache)(/|$)|__pycache__(/|$)|\.#|#[^/]*#$|\.DS_Store$)"
    r"|(~|\.sw[a-p]|\.orig|\.rej)$"
)
# Writes the content of a path of the tree into a file.
Writer = Callable[[str, Path], None]


class WorkTree:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._path = work.state("worktree.json")
        ledger = read_state(self._path) if work.src.is_dir() else {}
        self.laid: Tree = ledger.get("laid", {})
        self._pending: Tree = ledger.get("pending", {})
        self._products: Tree = ledger.get("products", {})
        # False after a kill in mid-compile: the build's files cannot be told from a user's.
        self._certain: bool = ledger.get("certain", False)

    def scan(self) -> Tree:
        return self._work.scan(self._work.src)

    def edits(self, current: Tree) -> list[str]:
        def is_edit(path: str) -> bool:
            entry = current.get(path, "")
            if entry == self._pending.get(path) or EMPTY_FOLDER in (entry, self.laid.get(path)):
                return False
            if path in self.laid:
                return entry != self._products.get(path)
            return path not in self._products and not _LITTER.search(path)

        return list(filter(is_edit, differences(self.laid, current)))

    def sync(self, wanted: Tree, write: Writer, *, discard_edits: bool, name: str) -> list[str]:
        """Make the tree `wanted`, touching only what differs, and return the paths touched."""
        current = self.scan()
        edits = [path for path in self.edits(current) if current.get(path) != wanted.get(path)]
        if edits and not discard_edits:
            if self._certain:
                raise self.refusal(edits, name)
            self.rescue(edits, "changed during or after a build that was killed")

        ours = self.laid.keys() | self._pending.keys() | wanted.keys() | {*edits}
        stale = [path for path in differences(current, wanted) if path in ours]
        # Noted first, so that after a kill both the old and the new content are known as ours.
        self.laid = {path: entry for path, entry in current.items() if path in ours}
        self._pending = {path: wanted.get(path, "") for path in stale}
        self._products = {path: entry for path, entry in self._products.items() if path not in ours}
        self._certain = True
        self._work.src.mkdir(parents=True, exist_ok=True)
        self._save()

        for path in stale:
            if path not in wanted:
                self._delete(path, current[path])
        for path in stale:
            if path in wanted:
                place(
                    self._work.src, path, wanted[path], write, scratch=self._work.state("incoming")
                )

        current = self.scan() if stale else current
        self.laid = {path: current[path] for path in wanted if path in current}
        self._pending = {}
        self._save()
        if moving := [
            p for p in stale if wanted.get(p, EMPTY_FOLDER) not in (EMPTY_FOLDER, current.get(p))
        ]:
            raise BuildError(f"{moving[0]} changed while it was being copied", "Run again.")
        return stale

    @contextmanager
    def building(self, may_rewrite: Callable[[str], bool]) -> Iterator[None]:
        """While the library's build runs: new files are its own, changed ones only if it may."""
        self._certain = False
        self._save()
        try:
            yield
        finally:
            current = self.scan()
            for path in self.edits(current):
                if path not in self.laid or may_rewrite(path):
                    self._products[path] = current.get(path, "")
            self._certain = True
            self._save()

    def accept(self, paths: list[str], current: Tree) -> None:
        """These edits are now in a patch, so they count as laid by us."""
        for path in paths:
            self.laid.pop(path, None)
        self.laid |= {path: current[path] for path in paths if path in current}
        self._save()

    def refusal(self, edits: list[str], name: str) -> InputError:
        return InputError(
            f"{self._work.src} has edits that are in no patch: {console.some(edits)}",
            f"Keep them with `depbuild patch {name}`, or drop them with --discard-edits.",
        )

    def rescue(self, paths: list[str], why: str) -> None:
        """Keep copies of files that may be the build's or the user's."""
        folder = self._work.rescued / str(time.time_ns())
        paths = [path for path in paths if os.path.lexists(self._work.src / path)]
        for path in paths:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self._work.src / path, folder / path, follow_symlinks=False)
        if paths:
            console.warn(f"{console.some(paths)}: {why}; in case that was you, see {folder}")

    def _save(self) -> None:
        ledger = {"laid": self.laid, "pending": self._pending, "products": self._products}
        write_state(self._path, {**ledger, "certain": self._certain})

    def _delete(self, path: str, entry: str) -> None:
        target = self._work.src / path
        if entry != EMPTY_FOLDER:
            target.unlink(missing_ok=True)
            target = target.parent
        with suppress(OSError):  # up to the first folder that holds something
            while target != self._work.src:
                target.rmdir()
                target = target.parent


def place(root: Path, path: str, entry: str, write: Writer, *, scratch: Path) -> None:
    """Put one entry of a tree below `root`, whole or not at all."""
    target = root / path
    kind, _, link = entry.partition(":")
    target.parent.mkdir(parents=True, exist_ok=True)
    if entry == EMPTY_FOLDER:
        if target.is_symlink() or not target.is_dir():
            target.unlink(missing_ok=True)
            target.mkdir()
        return
    scratch.unlink(missing_ok=True)
    if kind == "link":
        scratch.symlink_to(link)
    else:
        write(path, scratch)
        scratch.chmod(0o755 if kind == "program" else 0o644)
    if target.is_dir() and not target.is_symlink():
        remove(target)
    os.replace(scratch, target)
