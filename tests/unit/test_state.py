"""build/doit.db is made anew when it is damaged, and only then."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from doit.dependency import JSONCodec
from support.projects import TestProject

from depbuild.engine import state

HOLD = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1])
connection.execute("begin exclusive")
print(flush=True)
input()
"""
OPEN_WITH_NO_HANDLE_LEFT = """
import resource, sys
from doit.dependency import JSONCodec
from depbuild.engine.state import State, UnusableState
resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
try:
    State(sys.argv[1], JSONCodec())
except UnusableState as error:
    print(error)
"""


def opened(path):
    return state.State(str(path), JSONCodec())


@pytest.fixture
def path(tmp_path):
    first = opened(tmp_path / "doit.db")
    first.set("task", "key", 7)
    first.dump()
    return tmp_path / "doit.db"


def test_it_stays_while_another_process_holds_it(path, monkeypatch):
    monkeypatch.setattr(state, "WAIT_SECONDS", 0.1)
    command, pipe = [sys.executable, "-c", HOLD, path], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as holder:
        holder.stdout.readline()
        with pytest.raises(state.UnusableState, match="another program has held it"):
            opened(path)
        holder.kill()
    assert opened(path).get("task", "key") == 7


def test_it_stays_when_it_cannot_be_opened(path):
    told = subprocess.check_output([sys.executable, "-c", OPEN_WITH_NO_HANDLE_LEFT, path])
    assert b"unable to open" in told
    assert opened(path).get("task", "key") == 7


@pytest.mark.parametrize(
    "damage",
    [
        "update doit set task_data = '{'",
        "update doit set task_data = null",
        "update doit set task_data = '[1]'",
        "update doit set task_data = cast(x'ff' as text)",
        "alter table doit rename task_data to other",
    ],
)
def test_it_is_made_anew_when_damaged(path, damage):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(damage)
    assert not opened(path).in_("task")


def test_a_path_may_be_too_long_for_sqlite(tmp_path):
    path = tmp_path.joinpath(*["d" * 200] * 3, "doit.db")
    opened(path).set("task", "key", 7)
    assert opened(path).get("task", "key") == 7


@pytest.mark.parametrize(("make", "kind"), [(os.mkdir, "a folder"), (os.mkfifo, "a pipe")])
def test_something_else_in_its_place_is_named(tmp_path, make, kind):
    make(tmp_path / "doit.db")
    with pytest.raises(state.UnusableState, match=f"doit.db: is {kind}"):
        opened(tmp_path / "doit.db")


def test_doits_own_commands_explain_one_that_cannot_be_made(tmp_path):
    project = TestProject(tmp_path, "off").add_tiny().add_doit()
    project.write("build", "a file")
    assert "must be able to make and write build/doit.db" in project.doit("list", status=3).stderr
