"""What a compile depended on: the files that its programs opened, those that they looked for, and
the variables that they read.

A manifest only names them, the same in every sandbox. Its *answer* is a digest of how they stand
at one moment, and a cached result counts only while the answer is the same.
"""

import os
import re
import stat
import threading
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from hashlib import sha256
from itertools import filterfalse

from depbuild.base.tree import Hashes
from depbuild.compiler.cache.absences import Absences
from depbuild.compiler.cache.history import History
from depbuild.compiler.cache.names import Names
from depbuild.compiler.spawn import content_of
from depbuild.sandbox import layout, observation
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.observation import (
    FOUND,
    LISTED,
    MISSING,
    RAN,
    READ,
    RESOLVED,
    VARIABLE,
    WROTE,
    Note,
)
from depbuild.toolchain.model import COMPILER_PACKAGES

# Names by kind: READ, RAN, LISTED, FOUND (or not), RESOLVED (links) and VARIABLE.
Manifest = dict[str, list[str]]
THIS_SANDBOX = "/"  # among the variables, for a result that holds in no other folder
_ON_FILES = (READ, RAN, LISTED, FOUND, RESOLVED)
ABSENT = "-"
_CODE = (RAN, observation.LINKED, observation.LOADED)
_INCOMPLETE = (observation.UNSEEN, observation.WRITE_LOST)
_DESCRIPTORS = ("/dev/stdin", "/dev/fd/", "/proc/self/fd/")
_SYSTEM_LIBRARIES = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")
# These tell where and how a compile runs, not what it makes.
_CIRCUMSTANCES = re.compile(
    r"TMPDIR|TERM|MAKEFLAGS|MAKELEVEL|MFLAGS|SHLVL|OLDPWD|_|LD_PRELOAD|ASAN_OPTIONS|DEPBUILD_\w+"
    r"|PIP_\w+|(?i:\w+_proxy)"
)


class Files(Names):
    """The files of one sandbox. Compiles ask about the same few hundred, so it remembers them."""

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(sandbox)
        self._toolchain = sandbox.toolchain
        self._install_prefix = str(sandbox.install_prefix)
        self._absences = Absences(self.path_of)
        self._told: set[str] = set()  # names that `news_of` need not give again
        self._fixed = {kind: dict[str, str]() for kind in _ON_FILES}  # the states of the lock's
        self.history = History()
        self._hashes = Hashes()
        self._looking = threading.Lock()  # threads would swap Python's own lock at every file

    def manifest_of(self, notes: list[Note]) -> Manifest | None:
        """None if the notes may not be all that the compile depended on."""
        names: dict[str, set[str]] = {kind: set() for kind in (*self._fixed, VARIABLE)}
        written: set[str] = set()
        read: dict[str, None] = {}  # in order, so that `why` can name the first that changed
        for kind, _, _, path in notes:
            if kind in _INCOMPLETE or (kind == READ and path.startswith(_DESCRIPTORS)):
                return None
            if kind == VARIABLE:
                names[kind] |= set() if _CIRCUMSTANCES.fullmatch(path) else {path}
            elif observation.is_virtual(path) or (name := self.name_of(path)) in written:
                continue
            elif kind == WROTE:
                if name in read:
                    return None
                written.add(name)
            elif kind == RESOLVED:
                names[kind] |= set() if self.in_lock(name) else {path}
            elif kind in _CODE:
                names[RAN] |= {name} if self._counts(kind, path) else set()
            elif kind in (READ, observation.READ_DENIED, LISTED):
                if kind == LISTED:
                    names[LISTED].add(name)
                else:
                    read[name] = None
                if observation.RELATIVE not in path and not self.is_shared(name):
                    names[VARIABLE].add(THIS_SANDBOX)
            elif kind != observation.MADE_LINK and path not in self.above:
                names[FOUND].add(name)
        names[FOUND] -= written.union(read)
        names[RESOLVED] = set(map(self.name_of, observation.links_on(names[RESOLVED])))
        return {kind: sorted(found) for kind, found in names.items()} | {READ: [*read]}

    def answer(self, manifest: Manifest, env: Mapping[str, str]) -> str:
        said = [*manifest[VARIABLE], *(text for _, text in self.values(manifest[VARIABLE], env))]
        with self._looking:
            for kind, names in manifest.items():
                if kind != VARIABLE:
                    said += [kind, *names, *self._states_of(kind, names)]
        return sha256(os.fsencode("\0".join(said))).hexdigest()

    def answer_after(
        self, manifest: Manifest, env: Mapping[str, str], notes: list[Note], started_ns: int
    ) -> str | None:
        """The answer for a run that has ended; None if a file is no longer as the run found it."""
        answer = self.answer(manifest, env)  # first, so that the check covers what was hashed
        return answer if self._are_unchanged(notes, started_ns) else None

    def _are_unchanged(self, notes: list[Note], started_ns: int) -> bool:
        written = set(observation.names_of(notes, WROTE))
        resolved = filterfalse(observation.is_virtual, observation.names_of(notes, RESOLVED))
        for link in observation.links_on(p for p in resolved if not self.in_lock(self.name_of(p))):
            if os.lstat(link).st_ctime_ns >= started_ns:
                return False
        # The toolchain's files seem new whenever another toolchain gets hard links to them.
        seen = {
            (kind, stamp, path)
            for kind, stamp, _, path in notes
            if kind in (READ, LISTED, FOUND, MISSING, *_CODE) and path not in written
            if not (self.in_lock(self.name_of(path)) or observation.is_virtual(path))
        }
        missing = {self.name_of(path) for kind, _, path in seen if kind == MISSING}
        with self._looking:
            if {*self._states_of(FOUND, missing)} - {ABSENT}:
                return False
        for kind, stamp, path in (one for one in seen if one[0] != MISSING):
            try:
                status = os.stat(path)
            except OSError:
                if kind == FOUND and os.path.islink(path):
                    continue
                return False
            if kind != FOUND and status.st_ctime_ns >= started_ns:
                return False
            if kind == READ and not stat.S_ISREG(status.st_mode):
                return False
            if stamp and stamp != observation.stamp_of(status):
                return False
        return True

    def notes_of(self, manifest: Manifest) -> list[Note]:
        """What a compile with this manifest would note. It must have been answered."""
        notes = [(VARIABLE, "", "", name) for name in manifest[VARIABLE]]
        for kind in _ON_FILES:
            for name in manifest[kind]:
                is_missing = kind == FOUND and self._was_absent(name)
                notes.append((MISSING if is_missing else kind, "", "", self.path_of(name)))
        return notes

    def news_of(self, manifest: Manifest) -> list[Note]:
        """Its notes, less the lock's files and the missing ones that an earlier call gave."""
        looked_for = set(manifest[FOUND]) - self._told
        self._told |= {*filter(self._was_absent, looked_for)}
        news = {kind: looked_for if kind == FOUND else manifest[kind] for kind in _ON_FILES}
        outside = {kind: [*filterfalse(self.in_lock, names)] for kind, names in news.items()}
        return self.notes_of(outside | {VARIABLE: []})

    def _was_absent(self, name: str) -> bool:
        return self.history.latest[FOUND].get(name) == ABSENT

    def _counts(self, kind: str, path: str) -> bool:
        """The compilers are in every key. The machine's shell and libraries would keep machines
        from sharing a cache.
        """
        if self.is_the_builds(path):
            return True
        real = self.real[path]
        if kind == observation.LINKED and real.startswith(f"{self.locked}/"):
            return False
        if kind != RAN and real.startswith(_SYSTEM_LIBRARIES):
            return False
        return real not in self._compilers and real != self.real["/bin/sh"]

    @cached_property
    def _compilers(self) -> set[str]:
        """The files that the toolchain's identity stands for."""
        if self._toolchain.system:
            return set(map(os.path.realpath, self._toolchain.system_programs))
        found = self._toolchain.environment.records(lambda p: p.name.startswith(COMPILER_PACKAGES))
        tops = ((os.path.realpath(top), record.get("files", ())) for _, top, record in found)
        return {f"{top}/{file}" for top, files in tops for file in files}

    def values(self, names: Iterable[str], env: Mapping[str, str]) -> list[tuple[str, str]]:
        """Each of these variables that is set, and its part of an answer."""
        if observation.ALL_VARIABLES in names:
            names = [*names, *sorted(name for name in env if not _CIRCUMSTANCES.fullmatch(name))]
        values = [(name, self.neutral(f"{name}={env[name]}")) for name in names if name in env]
        return values + [(THIS_SANDBOX, self.root)] * (THIS_SANDBOX in names)

    def _folder(self, path: str, is_locked: bool) -> str:
        """GCC does not search a folder that it also knows by another name."""
        if is_locked or (real := os.path.realpath(path)) == os.path.normpath(path):
            return "folder"
        return f"folder {self.neutral(real.replace(self._install_prefix, layout.INSTALLED))}"

    def _states_of(self, kind: str, names: Collection[str]) -> list[str]:
        fixed, absent = self._fixed[kind], self._absences.known if kind == FOUND else {}
        self._absences.renew(names if absent else ())
        return [
            ABSENT if name in absent else fixed.get(name) or self._state(kind, name)
            for name in names
        ]

    def _state(self, kind: str, name: str) -> str:
        path, is_locked = self.path_of(name), self.in_lock(name)
        try:
            if kind == RESOLVED:
                state = self.neutral(os.readlink(path))
            elif kind == LISTED:
                state = "/".join(["", *sorted(os.listdir(path))])
            elif not stat.S_ISREG((status := os.stat(path)).st_mode) or kind == FOUND:
                state = self._folder(path, is_locked) if stat.S_ISDIR(status.st_mode) else "file"
            elif not is_locked:
                state = self._hashes.of(path, status)
            elif kind == RAN:
                state = self._toolchain.environment.key
            else:  # conda has written the environment's own path into some
                content = content_of(path).replace(os.fsencode(self.locked), b"")
                state = sha256(content).hexdigest()
        except OSError:
            state = ABSENT
        if is_locked:
            self._fixed[kind][name] = state
        elif kind == FOUND and state == ABSENT:
            self._absences.learn(name)
        self.history.add(kind, name, state)
        if kind == READ:
            self.history.add(FOUND, name, state if state.startswith((ABSENT, "folder")) else "file")
        return state
