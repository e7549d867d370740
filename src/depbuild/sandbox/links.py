"""Which files from outside the source went into each installed binary.

A linker tells what it took, as it runs. Whatever else moves code, such as `ar`, `cp` or an
installer, is followed by content. No link is ever cached or sent to a cluster.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from depbuild.base.files import names_below
from depbuild.base.span import Damaged
from depbuild.sandbox import observation
from depbuild.sandbox.access import is_within
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.pieces import Mark, device_modules_of, pieces_in


class Origins(NamedTuple):
    """By the name of an installed file, real paths outside the source."""

    static: dict[str, set[str]]  # archives and objects
    copied: dict[str, set[str]]  # the program or shared library that it is
    untraced: list[str]  # programs and shared libraries of which no link was seen


class Links:
    def __init__(self, sandbox: Sandbox) -> None:
        self.opened: set[str] = set()  # by programs that may copy code, unlike a compiler
        self.opened_by_nvlink: set[str] = set()
        self._root, self._prefix = (os.path.realpath(one) for one in (sandbox.root, sandbox.prefix))
        # What each linker's output was made of: outside files, and pieces that the build had.
        self._made_of: dict[Mark, set[str | Mark]] = defaultdict(set)
        self._known: dict[str, dict[str, list[Mark]]] = {}  # by a file's stamp, and then by member
        self._adding = threading.Lock()

    def add(self, outputs: list[str], taken: Mapping[str, list[str]]) -> None:
        """A link that has just ended. `taken` has the members of each file; an object's is ""."""
        parts: set[str | Mark] = set()
        with self._adding, suppress(Damaged):
            for path, members in taken.items():
                if outside := self._outside([path]):
                    parts.update(outside)
                else:
                    marks = self._marks_in(path)
                    parts.update(mark for member in members for mark in marks.get(member, ()))
            for mark in (piece.mark() for path in outputs for piece in pieces_in(path)):
                self._made_of[mark] |= parts

    def origins_in(self, stage: Path) -> Origins:
        paths = {name: str(stage / name) for name in names_below(stage)}
        paths = {name: path for name, path in paths.items() if _is_plain(path)}
        binaries, with_objects = {}, []
        for name, path in paths.items():
            with suppress(Damaged):
                for piece in pieces_in(path):
                    if piece.is_object:
                        with_objects.append(name)
                        break
                    if piece.is_for_host and piece.size:  # debug information alone has none
                        binaries[name] = piece.mark()
        copies = self._follow_copies({mark.size for mark in binaries.values()})
        static = {name: self._files_in([mark]) for name, mark in binaries.items()}
        modules = {one: device_modules_of(one) for one in self._outside(self.opened_by_nvlink)}
        sizes = {mark.size for mark in self._made_of}
        for name in with_objects:
            marks, used = [], set[bytes]()
            with suppress(Damaged):
                for piece in pieces_in(paths[name]):
                    marks += [piece.mark()] if piece.size in sizes else []
                    used |= piece.device_modules() if modules else set()
            static[name] = self._files_in(marks) | {one for one in modules if modules[one] & used}
        copied = {name: copies[mark] for name, mark in binaries.items() if mark in copies}
        unmade = [name for name, mark in binaries.items() if mark not in self._made_of]
        return Origins(static, copied, [name for name in unmade if name not in copied])

    def _follow_copies(self, sizes: set[int]) -> dict[Mark, set[str]]:
        """Learn the outside objects that were opened. Returns such binaries, if of these sizes."""
        copies = defaultdict(set)
        for path in self._outside(self.opened):
            with suppress(Damaged):
                for piece in pieces_in(path):
                    if piece.is_object:
                        self._made_of[piece.mark()].add(path)
                    elif piece.size in sizes:
                        copies[piece.mark()].add(path)
        return copies

    def _files_in(self, marks: Iterable[Mark]) -> set[str]:
        seen: set[str | Mark] = {*marks}
        waiting = list(seen)
        for part in waiting:
            if isinstance(part, Mark):
                waiting += (new := self._made_of.get(part, set()) - seen)
                seen |= new
        return {part for part in seen if isinstance(part, str)}

    def _marks_in(self, path: str) -> dict[str, list[Mark]]:
        """Remembered, since hundreds of programs may link one large archive."""
        if (stamp := observation.stamp_of(os.stat(path))) not in self._known:
            marks = self._known[stamp] = {}
            for piece in pieces_in(path):
                marks.setdefault(piece.member, []).append(piece.mark())
        return self._known[stamp]

    def _outside(self, paths: Iterable[str]) -> set[str]:
        real = observation.RealPaths()
        return {
            path
            for path in map(real.__getitem__, paths)
            if is_within(path, (self._prefix,)) or not is_within(path, (self._root,))
            if not observation.is_virtual(path) and _is_plain(path)
        }


def _is_plain(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)
