"""Where and how doit keeps its state."""

import errno
import sqlite3
from pathlib import Path
from typing import Any

from doit.dependency import FileChangedChecker

from depbuild.base.files import sha256_of

STATE_FILE = "build/doit.db"


class ContentChecker(FileChangedChecker):  # type: ignore[misc]
    """For the file_dep of a user's own tasks. doit's takes an equal time for an unchanged file."""

    def check_modified(self, file_path: str, file_stat: object, state: object) -> bool:
        return sha256_of(file_path) != state

    def get_state(self, dep: str, current_state: object) -> str:
        return sha256_of(dep)


class State:
    """A doit backend with the table of doit's own SQLite one, in which each change holds at once.

    doit's backends write at exit, so they lose all to a kill or to another build's exit.
    """

    def __init__(self, name: str, codec: Any, *, module_name: str | None = None) -> None:
        self.name = name
        self._codec = codec
        Path(name).parent.mkdir(exist_ok=True)
        try:
            self._open()
        except (sqlite3.DatabaseError, ValueError):  # damaged; every task runs again
            Path(name).unlink()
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

    def _open(self) -> None:
        self._connection = sqlite3.connect(self.name, timeout=60, isolation_level=None)
        self._execute("pragma synchronous = off")  # outputs are checked by content in any case
        self._execute("create table if not exists doit (task_id text primary key, task_data json)")
        for (row,) in self._execute("select task_data from doit"):
            self._codec.decode(row)

    def _row(self, task_id: str) -> dict[str, Any]:
        rows = self._execute("select task_data from doit where task_id = ?", task_id)
        return dict(self._codec.decode(rows[0][0])) if rows else {}

    def _execute(self, statement: str, *values: str) -> list[Any]:
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            is_full = error.sqlite_errorcode == sqlite3.SQLITE_FULL
            raise OSError(errno.ENOSPC if is_full else errno.EIO, str(error), self.name) from None
