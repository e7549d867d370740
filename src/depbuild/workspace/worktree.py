"""The work tree: the patched source for a person to edit, never updated at the cost of edits.

Its ledger says what we put there: `laid`, and `pending` for what we were about to when last seen.
Anything else is an edit.
"""

import os
import re
import shutil
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.base.files import read_state, remove, write_state
from depbuild.base.tree import EMPTY_FOLDER, Tree, differences, is_file, place
from depbuild.patching.patched_source import changed_meanwhile
from depbuild.workspace.folder import Work

# What editors, GNU patch and git leave beside the files that a user works on.
_LITTER = re.compile(
    r"(^|/)(\.(git|idea|vscode|cache)(/|$)|__pycache__(/|$)|\.#|#[^/]*#$|\.DS_Store$)"
    r"|(~|\.sw[a-p]|\.orig|\.rej)$"
)


class WorkTree:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._path = work.state("worktree.json")
        ledger = read_state(self._path) if work.src.is_dir() else {}
        self.laid: Tree = ledger.get("laid", {})
        self._pending: Tree = ledger.get("pending", {})
        # False with a lost ledger: our files cannot be told from a user's.
        self._certain: bool = ledger.get("certain", False)
        # Set while the tree holds a patch in part: which one, and its files that need a person.
        self.stopped_at: str = ledger.get("stopped_at", "")
        self.conflicts: list[str] = ledger.get("conflicts", [])

    def scan(self) -> Tree:
        return self._work.scan(self._work.src)

    def edits(self, current: Tree) -> list[str]:
        def is_edit(path: str) -> bool:
            entry = current.get(path, "")
            if entry == self._pending.get(path) or EMPTY_FOLDER in (entry, self.laid.get(path)):
                return False
            return path in self.laid or not _LITTER.search(path)

        return list(filter(is_edit, differences(self.laid, current)))

    def sync(
        self,
        wanted: Tree,
        read: Callable[[str], bytes | Path],
        *,
        discard_edits: bool,
        command: str,
    ) -> None:
        """Make the tree `wanted`, touching only what differs. `read` gives content, or a file.

        `command` is the one that saves this tree's edits.
        """
        current = self.scan()
        edits = [path for path in self.edits(current) if current.get(path) != wanted.get(path)]
        if edits and not discard_edits:
            if self._certain:
                command += " --amend" * bool(self.stopped_at)
                raise InputError(
                    f"{self._work.src} has edits that are in no patch: {console.some(edits)}",
                    f"Keep them with `{command}`, or drop them with --discard-edits.",
                )
            self.rescue(edits)

        ours = self.laid.keys() | self._pending.keys() | wanted.keys() | {*edits}
        stale = [path for path in differences(current, wanted) if path in ours]
        # Noted first, so that after a kill both the old and the new content are known as ours.
        self.laid = {path: entry for path, entry in current.items() if path in ours}
        self._pending = {path: wanted.get(path, "") for path in stale}
        self._certain, self.stopped_at, self.conflicts = True, "", []
        self._work.src.mkdir(parents=True, exist_ok=True)
        self._save()

        for path in stale:
            if path not in wanted:
                self._delete(path, current[path])
        for path in stale:
            if path in wanted:
                self._put(path, wanted[path], read(path) if is_file(wanted[path]) else b"")

        current = self.scan() if stale else current
        self.laid = {path: current[path] for path in wanted if path in current}
        self._pending = {}
        self._save()
        for path in stale:
            if wanted.get(path, EMPTY_FOLDER) not in (EMPTY_FOLDER, current.get(path)):
                raise changed_meanwhile(Path(path))

    def accept(self, paths: Collection[str], current: Tree) -> None:
        """These edits are now in a patch, so they count as laid by us."""
        for path in paths:
            self.laid.pop(path, None)
        self.laid |= {path: current[path] for path in paths if path in current}
        self.stop_at("", [])

    def stop_at(self, key: str, conflicts: list[str]) -> None:
        self.stopped_at, self.conflicts = key, conflicts
        self._save()

    def rescue(self, paths: list[str]) -> None:
        """Keep copies of files that may be ours or the user's."""
        folder = self._work.rescued / str(time.time_ns())
        paths = [path for path in paths if os.path.lexists(self._work.src / path)]
        for path in paths:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self._work.src / path, folder / path, follow_symlinks=False)
        if paths:
            console.warn(f"{console.some(paths)}: replaced; if you had edited them, see {folder}")

    def _save(self) -> None:
        ledger = {"laid": self.laid, "pending": self._pending, "certain": self._certain}
        stop = {"stopped_at": self.stopped_at, "conflicts": self.conflicts}
        write_state(self._path, ledger | stop)

    def _put(self, path: str, entry: str, content: bytes | Path) -> None:
        """Whole or not at all."""
        target, scratch = self._work.src / path, self._work.state("incoming")
        is_folder = target.is_dir() and not target.is_symlink()
        if is_folder and entry == EMPTY_FOLDER:
            return
        remove(scratch)
        place(scratch, entry, content)
        target.parent.mkdir(parents=True, exist_ok=True)
        if is_folder or entry == EMPTY_FOLDER:
            remove(target)
        scratch.replace(target)

    def _delete(self, path: str, entry: str) -> None:
        target = self._work.src / path
        if entry != EMPTY_FOLDER:
            target.unlink(missing_ok=True)
            target = target.parent
        with suppress(OSError):  # up to the first folder that holds something
            while target != self._work.src:
                target.rmdir()
                target = target.parent
