"""Where and how doit keeps its state, and reading a step's result back from it."""

import errno
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from doit.dependency import FileChangedChecker
from doit.exceptions import InvalidDodoFile

from depbuild.base import settings
from depbuild.base.cache_usage import SANDBOXES
from depbuild.base.errors import BuildError, InputError, explained
from depbuild.base.files import digest_of, refuse_special, sha256_of, using

STATE_FILE = "build/doit.db"
WAIT_SECONDS = 60
_LONGEST_PATH = 500  # SQLite takes 512 bytes, with the ending of its journal
# With our fixed statements, a plain SQLITE_ERROR means a wrong table or file format.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_ERRNOS = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
    sqlite3.SQLITE_READONLY: errno.EACCES,
}
_hints_of = cache(get_type_hints)


def real_place(path: Path) -> Path:
    """Where the state is kept: here, or in the cache if SQLite cannot open this path."""
    real = os.path.realpath(path)
    if len(os.fsencode(real)) <= _LONGEST_PATH:
        return path
    return settings.cache_folder() / SANDBOXES / digest_of(real)[:16] / path.name


class ContentChecker(FileChangedChecker):  # type: ignore[misc]
    """For the file_dep of a user's own tasks. doit's takes an equal time for an unchanged file."""

    def check_modified(self, file_path: str, file_stat: object, state: object) -> bool:
        return sha256_of(file_path) != state

    def get_state(self, dep: str, current_state: object) -> str:
        return sha256_of(dep)


class UnusableState(BuildError, InvalidDodoFile):  # type: ignore[misc]
    """doit's own commands, such as `list`, show a traceback for any error but their own."""


class State:
    """A doit backend with the table of doit's own SQLite one, in which each change holds at once.

    doit's backends write at exit, so they lose all to a kill or to another build's exit.
    """

    def __init__(self, name: str, codec: Any, *, module_name: str | None = None) -> None:
        place = real_place(Path(name))
        self.name = str(place)
        self._codec = codec
        self._decoded = cache(codec.decode)  # doit asks for each row many times
        self._held = ExitStack()
        if place != Path(name):
            self._held.enter_context(using(place.parent))
        with self._explaining():
            refuse_special(place, self.name)
            place.parent.mkdir(exist_ok=True)
            try:
                self._open()
            except (sqlite3.DatabaseError, ValueError, TypeError):  # damaged; every task runs again
                place.unlink(missing_ok=True)
                self._open()

    def get(self, task_id: str, dependency: str) -> Any:
        return self._row(task_id).get(dependency)

    def set(self, task_id: str, dependency: str, value: object) -> None:
        row = self._codec.encode(self._row(task_id) | {dependency: value})
        self._execute("insert or replace into doit values (?, ?)", task_id, row)

    def in_(self, task_id: str) -> bool:
        return bool(self._row(task_id))

    def remove(self, task_id: str) -> None:
        self._execute("delete from doit where task_id = ?", task_id)

    def remove_all(self) -> None:
        self._execute("delete from doit")

    def dump(self) -> None:
        self._connection.close()
        self._held.close()

    def _open(self) -> None:
        with self._as_os_errors():
            self._connection = sqlite3.connect(self.name, WAIT_SECONDS, isolation_level=None)
        self._connection.text_factory = bytes.decode  # so that bad UTF-8 is a ValueError
        self._execute("pragma synchronous = off")  # outputs are checked by content in any case
        self._execute("create table if not exists doit (task_id text primary key, task_data json)")
        for _, row in self._execute("select task_id, task_data from doit"):
            dict(self._decoded(row))

    def _row(self, task_id: str) -> dict[str, Any]:
        rows = self._execute("select task_data from doit where task_id = ?", task_id)
        return dict(self._decoded(rows[0][0])) if rows else {}

    def _execute(self, statement: str, *values: str) -> list[Any]:
        with self._explaining(), self._as_os_errors():
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (OSError, InputError) as error:
            failure = explained(error)
            fix = failure.fix or f"depbuild must be able to make and write {self.name}."
            raise UnusableState(failure.cause, fix) from None

    @contextmanager
    def _as_os_errors(self) -> Iterator[None]:
        """For every failure that says nothing about the file's content."""
        try:
            yield
        except sqlite3.Error as error:
            code = error.sqlite_errorcode & 0xFF
            if code in _DAMAGE:
                raise
            if code == sqlite3.SQLITE_BUSY:
                cause = f"{self.name}: another program has held it for {WAIT_SECONDS} s"
                raise UnusableState(cause, "End that program, then run again.") from None
            raise OSError(_ERRNOS.get(code, errno.EIO), str(error), self.name) from None


def from_json(kind: Any, value: Any) -> Any:
    """The reverse of `asdict`. Importing pydantic for it would double a build's start-up."""
    if kind is str or value is None:
        return value
    if hasattr(kind, "__dataclass_fields__"):
        hints = _hints_of(kind)
        return kind(**{name: from_json(hints[name], item) for name, item in value.items()})
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:  # a type or None
        return from_json(arguments[0], value)
    if origin is tuple:
        return tuple(from_json(arguments[0], item) for item in value)
    return dict(value) if origin is Mapping else value
