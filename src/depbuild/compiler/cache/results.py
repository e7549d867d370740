"""Cached results: of whole compiles, and of single steps of nvcc.

A result lies under its command and its manifest's answer.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any

from depbuild.compiler import protocol
from depbuild.compiler.cache.manifest import THIS_SANDBOX, Files, Manifest
from depbuild.compiler.cache.settings import OBJECTS, TARGETS
from depbuild.compiler.cache.shared_store import AnyStore
from depbuild.compiler.cache.store import Found
from depbuild.compiler.command import Command
from depbuild.compiler.spawn import Ran, content_of, write_file
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.observation import UNSEEN, VARIABLE, WROTE, Note, is_virtual, names_of

Env = Mapping[str, str]


class Results:
    def __init__(self, sandbox: Sandbox, store: AnyStore) -> None:
        self.files = Files(sandbox)
        self._sandbox = sandbox
        self._store = store

    def restore(self, command: Command, env: Env) -> tuple[Manifest, bytes, float] | None:
        """Write the command's files if they are cached. Also returns its warnings and its time."""
        if not (found := self._get(OBJECTS, self._key_of(command, env), env)):
            return None
        manifest, _, (outputs, messages, seconds) = found
        if not self.files.are_inside(outputs):
            return None
        for name, content in outputs.items():
            with suppress(FileNotFoundError):
                os.unlink(self.files.path_of(name))  # it may be a link
            write_file(self.files.path_of(name), content)
        return manifest, messages, seconds

    def keep(self, command: Command, env: Env, ran: Ran) -> tuple[Manifest | None, str]:
        """Returns the manifest, if the compile can be cached at all, and why it was not, if so."""
        if ran.output:
            return None, "it prints to standard output"
        if not (manifest := self.files.manifest_of(ran.notes)):
            if unseen := names_of(ran.notes, UNSEEN):
                return None, f"it runs a program that cannot be observed: {unseen[0]}"
            return None, "it reads a pipe, or a file that it also writes"
        if not (outputs := outputs_of(command, ran.notes, self.files)):
            return None, "it writes a link, or a file outside the sandbox"
        if any(os.fsencode(self._sandbox.root) in content for content in outputs.values()):
            manifest[VARIABLE].append(THIS_SANDBOX)
        if not (answer := self.files.answer_after(manifest, env, ran.notes, ran.started_ns)):
            return manifest, "one of its files changed while it ran"
        value = outputs, ran.errors, ran.seconds
        self._put(OBJECTS, self._key_of(command, env), manifest, answer, value)
        return manifest, "the cache was read-only" * self._store.is_read_only

    def get_step(self, key: str, env: Env) -> tuple[Any, list[Note]] | None:
        found = self._get(TARGETS, self._key(key), env)
        return found and (found[2], self.files.notes_of(found[0]))

    def put_step(self, key: str, env: Env, notes: list[Note], started_ns: int, value: Any) -> None:
        manifest = self.files.manifest_of(notes)
        if manifest and (answer := self.files.answer_after(manifest, env, notes, started_ns)):
            self._put(TARGETS, self._key(key), manifest, answer, value)

    def _get(self, part: str, key: str, env: Env) -> Found | None:
        return self._store.find(part, key, lambda one: self._key(key, self.files.answer(one, env)))

    def _put(self, part: str, key: str, manifest: Manifest, answer: str, value: Any) -> None:
        self._store.add(part, key, manifest, self._key(key, answer), value)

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
