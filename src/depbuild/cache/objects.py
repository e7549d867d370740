"""Whole objects, by their command and by what the compile read and looked for.

A command's entry lists the witnesses of its last few compiles. The object has an entry of its
own, under the command and the witness's answer.
"""

import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256

from depbuild import launcher
from depbuild.cache.compiler_cache import OBJECTS
from depbuild.cache.store import Store
from depbuild.launcher.command import Command
from depbuild.launcher.receipt import Receipt
from depbuild.launcher.rewrite import OUR_DEPFILE
from depbuild.launcher.spawn import content_of, write_file
from depbuild.launcher.witness import Disk, Witness

_MOST_WITNESSES = 8  # of one command; those that differ only in their answer count once


class Objects:
    def __init__(self, site: str, store: Store) -> None:
        self._site = site
        self._store = store
        self._disks: dict[str, Disk] = {}
        self._looking = threading.Lock()  # threads would swap Python's own lock at every file

    def restore(self, command: Command, env: Mapping[str, str]) -> tuple[bytes, float] | None:
        """Write the command's files if they are cached. Returns its warnings and its time."""
        key = self._key(command, env)
        for fields in self._store.get(OBJECTS, key) or ():
            with self._looking:
                answer = Witness(*fields).answer_now(self._disk(command.cwd), env)
            if made := self._store.get(OBJECTS, _digest([key, answer])):
                contents, messages, seconds = made
                for path, content in zip(_files_of(command), contents, strict=True):
                    with suppress(FileNotFoundError):
                        os.unlink(path)  # it may be a link
                    write_file(path, content)
                return messages, seconds
        return None

    def keep(self, command: Command, env: Mapping[str, str], receipt: Receipt) -> None:
        witness, key = receipt.witness, self._key(command, env)
        assert witness
        fields = [witness.read, witness.folders, witness.names, witness.variables]
        made = list(map(content_of, _files_of(command))), receipt.messages, receipt.seconds
        self._store.put(OBJECTS, _digest([key, witness.answer]), made)
        earlier = [one for one in self._store.get(OBJECTS, key) or () if one != fields]
        self._store.put(OBJECTS, key, [fields, *earlier][:_MOST_WITNESSES])

    def _key(self, command: Command, env: Mapping[str, str]) -> str:
        names = [launcher.TOOLS, *launcher.MORE_WORDS]
        names += [launcher.SHARE_PTX] if command.is_nvcc else []
        variables = {name: env[name] for name in names if env.get(name)}
        where = command.cwd.removeprefix(self._site)
        return _digest([launcher.LAUNCHER_FORMAT, where, command.words, variables])

    def _disk(self, cwd: str) -> Disk:
        if cwd not in self._disks:
            self._disks[cwd] = Disk(self._site, cwd)
        return self._disks[cwd]


def _files_of(command: Command) -> list[str]:
    names = filter(None, (command.output, command.depfile))
    return [os.path.join(command.cwd, name) for name in names if not name.endswith(OUR_DEPFILE)]


def _digest(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()
