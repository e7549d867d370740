"""Cached results: of whole compiles, and of single steps of nvcc.

A command's entry lists the manifests of its last few runs. Each result has an entry of its own,
under the command and the manifest's answer.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any

from depbuild.compiler import protocol
from depbuild.compiler.cache.manifest import THIS_SANDBOX, Files, Manifest
from depbuild.compiler.cache.settings import OBJECTS, TARGETS
from depbuild.compiler.cache.store import Store
from depbuild.compiler.command import Command
from depbuild.compiler.spawn import Ran, content_of, write_file
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.observation import VARIABLE, WROTE, Note, is_virtual, names_of

Env = Mapping[str, str]
_MOST_MANIFESTS = 8  # of one command; runs that differ only in their answer count once


class Results:
    def __init__(self, sandbox: Sandbox, store: Store) -> None:
        self.files = Files(sandbox)
        self._sandbox = sandbox
        self._store = store

    def restore(self, command: Command, env: Env) -> tuple[bytes, float, list[Note]] | None:
        """Write the command's files if they are cached. Returns its warnings, its time, and what
        it would have used beyond the lock.
        """
        if not (found := self._get(OBJECTS, self._key_of(command, env), env)):
            return None
        manifest, (outputs, messages, seconds) = found
        if not self.files.are_inside(outputs):
            return None
        for name, content in outputs.items():
            with suppress(FileNotFoundError):
                os.unlink(self.files.path_of(name))  # it may be a link
            write_file(self.files.path_of(name), content)
        return messages, seconds, self.files.notes_of(manifest, with_lock=False)

    def keep(self, command: Command, env: Env, ran: Ran) -> None:
        manifest = self.files.manifest_of(ran.notes)
        if manifest and (outputs := outputs_of(command, ran.notes, self.files)):
            if any(os.fsencode(self._sandbox.root) in content for content in outputs.values()):
                manifest[VARIABLE].append(THIS_SANDBOX)
            if answer := self.files.answer_after(manifest, env, ran.notes, ran.started_ns):
                value = outputs, ran.errors, ran.seconds
                self._put(OBJECTS, self._key_of(command, env), manifest, answer, value)

    def get_step(self, key: str, env: Env) -> tuple[Any, list[Note]] | None:
        found = self._get(TARGETS, self._key(key), env)
        return found and (found[1], self.files.notes_of(found[0]))

    def put_step(self, key: str, env: Env, notes: list[Note], started_ns: int, value: Any) -> None:
        manifest = self.files.manifest_of(notes)
        if manifest and (answer := self.files.answer_after(manifest, env, notes, started_ns)):
            self._put(TARGETS, self._key(key), manifest, answer, value)

    def _get(self, part: str, key: str, env: Env) -> tuple[Manifest, Any] | None:
        for manifest in self._store.get(part, key) or ():
            if value := self._store.get(part, self._key(key, self.files.answer(manifest, env))):
                return manifest, value
        return None

    def _put(self, part: str, key: str, manifest: Manifest, answer: str, value: Any) -> None:
        self._store.put(part, self._key(key, answer), value)
        earlier = [one for one in self._store.get(part, key) or () if one != manifest]
        self._store.put(part, key, [manifest, *earlier][:_MOST_MANIFESTS])

    def _key_of(self, command: Command, env: Env) -> str:
        groups = env.get(protocol.SHARE_PTX, "") if command.is_nvcc else ""
        return self._key(command.cwd.removeprefix(str(self._sandbox.root)), command.words, groups)

    def _key(self, *parts: object) -> str:
        whole = protocol.LAUNCHER_FORMAT, self._sandbox.toolchain.identity, parts
        return sha256(ascii(whole).encode()).hexdigest()


def outputs_of(command: Command, notes: list[Note], files: Files) -> dict[str, bytes] | None:
    """All that a compile left, by name. None unless those are plain files of the sandbox."""
    written = names_of(notes, WROTE)
    left = [path for path in written if os.path.lexists(path) and not is_virtual(path)]
    names = list(map(files.name_of, left))
    made = os.path.normpath(os.path.join(command.cwd, command.output or ""))
    if made not in map(os.path.normpath, left) or not files.are_inside(names):
        return None
    if any(os.path.islink(path) or not os.path.isfile(path) for path in left):
        return None
    return dict(zip(names, map(content_of, left), strict=True))
