"""What a recipe's last build gave each compile, and so why this build has to compile it again.

Two runs of one command act alike until one input differs, and both ask for that input. So the
first input of the new run that stood otherwise in the last build is the cause. The record therefore
needs only each command, its moment, and one history of all files.
"""

import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from depbuild.arch.flags import code_of_command, without_targets
from depbuild.arch.hip_flags import code_of_hip_command, without_hip_targets
from depbuild.base import console
from depbuild.base.credentials import masked
from depbuild.base.files import digest_of, write_whole
from depbuild.base.process import stopping
from depbuild.compiler import protocol
from depbuild.compiler.cache.history import Rows, state_at
from depbuild.compiler.cache.manifest import ABSENT, THIS_SANDBOX, Files, Manifest
from depbuild.compiler.cache.settings import BUILDS
from depbuild.compiler.cache.shared_store import AnyStore
from depbuild.compiler.cache.store import decoded, encoded
from depbuild.compiler.command import Command
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.observation import FOUND, LISTED, RAN, READ, RESOLVED, VARIABLE, Note
from depbuild.toolchain.model import COMPILER_PACKAGES

Cause = tuple[str, str]  # its kind, and words that name no file but the one that differed
_States = Callable[[str, str], str | None]  # of a kind and a name
_FORMAT = 2
_LONGEST_FLAGS = 200  # characters


class _Compile(NamedTuple):
    words: list[str]
    ptx_groups: str
    variables: dict[str, str]  # digests, since a build may set one to a secret
    not_kept: str  # why its object did not go into the cache
    moment: int  # in the files' history


class _Record(NamedTuple):
    launcher: int
    identity: str
    compilers: dict[str, str]  # versions
    history: Rows
    compiles: dict[str, tuple[list[str], str, dict[str, str], str, int]]  # by object


class LastBuild:
    def __init__(
        self, sandbox: Sandbox, files: Files, store: AnyStore, name: str, own: Path
    ) -> None:
        """The record lies at `own`. For a fresh work folder, the store has it under `name`."""
        self._files, self._store, self._own = files, store, own
        self._key = digest_of([_FORMAT, name])
        self._root = str(sandbox.root)
        locked = (*sandbox.toolchain.locked.packages, *sandbox.toolchain.locked.tools)
        compilers = {p.name: p.version for p in locked if p.name.startswith(COMPILER_PACKAGES)}
        identity = sandbox.toolchain.identity
        self._now = _Record(protocol.LAUNCHER_FORMAT, identity, compilers, files.history.rows, {})
        self._earlier: list[_Record] | None = None
        self._loading = threading.Lock()

    def note(
        self, command: Command, env: Mapping[str, str], manifest: Manifest | None, not_kept: str
    ) -> None:
        names = manifest[VARIABLE] if manifest else ()
        variables = {name: _digest(value) for name, value in self._files.values(names, env)}
        groups = env.get(protocol.SHARE_PTX, "") if command.is_nvcc else ""
        row = command.words, groups, variables, not_kept, self._files.history.moment
        self._now.compiles[self._name_of(command)] = row

    def cause_of(self, command: Command, manifest: Manifest | None, notes: list[Note]) -> Cause:
        """For a compile that has just been noted."""
        name, earlier = self._name_of(command), self._builds_before()
        if not (build := next((one for one in earlier if name in one.compiles), None)):
            return (
                "new",
                "the last build did not compile it" if earlier else "no earlier build is on record",
            )
        was, now = _Compile(*build.compiles[name]), _Compile(*self._now.compiles[name])
        if cause := _toolchain_change(build, self._now) or _command_change(was, now):
            return cause
        if not manifest:
            return "not-cached", now.not_kept
        before = partial(state_at, build.history, was.moment)
        if cause := self._file_change(before, command, manifest, notes):
            return cause
        if was.not_kept:
            return "not-cached", f"it was not cached last time: {was.not_kept}"
        for variable in {**now.variables, **was.variables}:
            if was.variables.get(variable) != now.variables.get(variable):
                if variable == THIS_SANDBOX:
                    return "folder", "it depends on the path of the work folder, which changed"
                return "variable", f"the variable {variable} changed"
        return "evicted", "nothing changed, but the cache did not have it"

    def save(self, *, is_whole: bool) -> None:
        """A build that ended early keeps what earlier ones knew of the rest."""
        builds, known, earlier = [self._now], {*self._now.compiles}, list[_Record]()
        if stopping.is_set():  # so it waits for no server
            earlier = self._earlier or self._own_record()
        elif not is_whole:
            earlier = self._builds_before()
        for build in earlier:
            if rest := {name: one for name, one in build.compiles.items() if name not in known}:
                builds.append(build._replace(compiles=rest))
                known |= {*rest}
        record = [tuple(build) for build in builds if build.compiles]
        if record:
            self._store.put(BUILDS, self._key, record)
            with suppress(OSError):  # the disk may be what ended the build
                write_whole(self._own, encoded(self._key, record))

    def _builds_before(self) -> list[_Record]:
        with self._loading:
            if self._earlier is None:
                self._earlier = self._own_record() or _builds(self._store.get(BUILDS, self._key))
            return self._earlier

    def _own_record(self) -> list[_Record]:
        return _builds(decoded(self._key, self._own.read_bytes() if self._own.is_file() else None))

    def _name_of(self, command: Command) -> str:
        """A script may use one object's name for many sources."""
        return f"{command.cwd.removeprefix(self._root)}\0{command.output}\0{command.sources[0]}"

    def _file_change(
        self, before: _States, command: Command, manifest: Manifest, notes: list[Note]
    ) -> Cause | None:
        changes = {
            name: change
            for kind, states in list(self._files.history.latest.items())
            for name in manifest[kind]
            if name in states and (change := _change(kind, name, states[name], before))
        }
        if not changes:
            return None
        asked = (self._files.name_of(note[3]) for note in notes)
        name = next((one for one in asked if one in changes), min(changes))
        path = os.path.normpath(self._files.path_of(name))
        if path == command.subject:
            return "source", "its own text changed"
        shown = path.removeprefix(f"{self._root}/").removeprefix("src/")
        return "file", f"{shown} {changes[name]}"


def _builds(record: Any) -> list[_Record]:
    return [_Record(*build) for build in record or ()]


def _change(kind: str, name: str, now: str, before: _States) -> str:
    """A file that is read now may only have been looked for, and the other way round."""
    same_kind = before(kind, name)
    found = before(FOUND, name)
    was = (found or same_kind) if kind == READ else (same_kind or found)
    if not was:
        return ""
    if (was == ABSENT) != (now == ABSENT):
        return "is new" if was == ABSENT else "is gone"
    words = {LISTED: "has other files", RESOLVED: "leads elsewhere", RAN: "is another program"}
    return words.get(kind, "changed") if same_kind not in (None, now) else ""


def _toolchain_change(was: _Record, now: _Record) -> Cause | None:
    if was.identity != now.identity:
        moved = [
            f"{name} {was.compilers[name]} to {version}"
            for name, version in sorted(now.compilers.items())
            if was.compilers.get(name, version) != version
        ]
        return "toolchain", "the compilers changed" + f": {console.some(moved, 2)}" * bool(moved)
    if was.launcher != now.launcher:
        return "toolchain", "this version of depbuild compiles in another way"
    return None


def _command_change(was: _Compile, now: _Compile) -> Cause | None:
    old, new = (
        str(code_of_command(words) or code_of_hip_command(words) or "").split()
        for words in (was.words, now.words)
    )
    if old != new:
        gone, added = ([one for one in a if one not in b] for a, b in ((old, new), (new, old)))
        return "target", f"the GPU targets changed: {_from_to(gone, added)}"
    if was.words != now.words:
        old, new = (without_hip_targets(without_targets(one.words)) for one in (was, now))
        old, new = (was.words, now.words) if old == new else (old, new)
        if sorted(old) == sorted(new):
            return "flag", "the order of the flags changed"
        edits = SequenceMatcher(a=old, b=new, autojunk=False).get_opcodes()
        _, start, end, new_start, new_end = next(one for one in edits if one[0] != "equal")
        return "flag", f"the flags changed: {_from_to(old[start:end], new[new_start:new_end])}"
    return ("target", "share_ptx changed") if was.ptx_groups != now.ptx_groups else None


def _from_to(gone: list[str], added: list[str]) -> str:
    old, new = (" ".join(map(masked, words)) for words in (gone, added))
    if old == new != "":
        return f"the secret in {old}"
    alike = next((at for at, one in enumerate(old) if one != new[at : at + 1]), len(old))
    start = max(0, alike - _LONGEST_FLAGS // 2)
    old, new = ("..." * bool(start) + text[start:][:_LONGEST_FLAGS] for text in (old, new))
    return f"{old} became {new}" if old and new else f"{new} added" if new else f"{old} removed"


@cache
def _digest(value: str) -> str:
    return sha256(os.fsencode(value)).hexdigest()[:16]
