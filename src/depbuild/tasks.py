"""Builds as doit tasks: one task a recipe, and one sub-task a step."""

import inspect
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from doit import get_initial_workdir
from doit.action import PythonAction
from doit.dependency import DatabaseException, FileChangedChecker, SqliteDB
from doit.exceptions import TaskFailed

from depbuild.base import console
from depbuild.base.errors import DepbuildError, InputError, explained
from depbuild.base.files import sha256_of
from depbuild.plan.model import Request
from depbuild.recipe.project import Project
from depbuild.steps import channel, compile, fetch, package, patch, test, toolchain, verify
from depbuild.steps.build import Build, Options, Step

STATE_FILE = "build/doit.db"
Task = dict[str, Any]
_NO_CAPTURE = {"capture": False}  # doit would swap sys.stderr, for all threads


class ContentChecker(FileChangedChecker):  # type: ignore[misc]
    """doit's own checker takes an equal time for an unchanged file."""

    def check_modified(self, file_path: str, file_stat: object, state: object) -> bool:
        return sha256_of(file_path) != state

    def get_state(self, dep: str, current_state: object) -> str:
        return sha256_of(dep)


class State(SqliteDB):  # type: ignore[misc]
    """doit's SQLite state, committed at once: doit's own commits at exit, and locks until then."""

    def _sqlite3(self, name: str) -> sqlite3.Connection:
        Path(name).parent.mkdir(exist_ok=True)
        try:
            connection: sqlite3.Connection = super()._sqlite3(name)
            connection.execute("select * from doit").fetchall()
        except (DatabaseException, sqlite3.DatabaseError, ValueError):
            Path(name).unlink(missing_ok=True)  # damaged; the steps check themselves again
            connection = super()._sqlite3(name)
        connection.isolation_level = None
        connection.execute("pragma busy_timeout = 60000")
        return connection

    def set(self, task_id: str, dependency: str, value: object) -> None:
        super().set(task_id, dependency, value)
        if dependency == "deps:":  # the last thing that doit saves of a task
            row = (task_id, self.codec.encode(self._cache[task_id]))
            self._conn.execute("insert or replace into doit values (?,?)", row)
            self._dirty.discard(task_id)


class StepFailed(TaskFailed):  # type: ignore[misc]
    def __init__(self, error: DepbuildError) -> None:
        super().__init__(str(error))
        self.error = error


class _Clean(PythonAction):  # type: ignore[misc]
    def __str__(self) -> str:
        return "remove its work folders"


class UpToDate:
    """An `uptodate` check whose text, which `doit info` prints, says why it failed."""

    def __init__(self, build: Build, steps: list[Step]) -> None:
        self._build = build
        self._steps = steps
        self.reasons: list[str] = []

    def __call__(self) -> bool:
        try:
            self.reasons = next(filter(None, map(self._build.reasons, self._steps)), [])
        except (DepbuildError, OSError) as error:  # the step meets it again, and reports it
            self.reasons = [explained(error).cause]
        return not self.reasons

    def __repr__(self) -> str:
        return "; ".join(self.reasons)


def doit_config() -> dict[str, Any]:
    """For a project's dodo.py."""
    if not Path(get_initial_workdir() or ".").samefile("."):
        console.say(f"error: doit finds depbuild's commands only when run in {Path.cwd()}")
        console.say("  Run it there, or use `depbuild -C FOLDER`.")
        raise SystemExit(InputError.exit_status)
    return {"dep_file": STATE_FILE, "backend": "depbuild", "check_file_uptodate": ContentChecker}


def steps_of(build: Build) -> list[Step]:
    """The order in which mistakes show soonest."""
    early: list[Step] = [fetch, patch, toolchain]
    with suppress(DepbuildError):
        if build.plan.recipe.toolchain == "system":
            early = [toolchain, fetch, patch]
        elif build.plan.recipe.prepare:
            early = [fetch, toolchain, patch]
    return [*early, compile, verify, package, test, channel]


def task_name(build: Build) -> str:
    return f"{build.name}@trial" if build.request.is_trial else build.name


def tasks_of(build: Build) -> Iterator[Task]:
    steps, name = steps_of(build), task_name(build)
    try:
        plan = build.plan
        doc = (
            f"{build.files.library} {plan.recipe.version} for CUDA {plan.cuda}: {plan.targets.spec}"
        )
        used = {step.NAME: step.uses(build) for step in steps}
    except DepbuildError as error:
        doc, used = f"cannot be built: {error.cause}", {}

    def clean(dryrun: bool) -> None:
        from depbuild.engine.clean import clean_recipe

        clean_recipe(build.files, dry_run=dryrun)

    yield {
        "basename": name,
        "name": None,
        "doc": doc,
        "uptodate": [UpToDate(build, steps)],
        "clean": [_Clean(clean)],
        "io": _NO_CAPTURE,
    }
    for before, step in zip([None, *steps], steps, strict=False):
        yield {
            "basename": name,
            "name": step.NAME,
            "doc": (inspect.getdoc(step) or "").partition(": ")[2],
            "actions": [(_run_step, [build, step])],
            "task_dep": [f"{name}:{before.NAME}"] if before else [],
            "file_dep": [build.result_file(other) for other in used.get(step.NAME, ())],
            "targets": [build.result_file(step.NAME)],
            "uptodate": [UpToDate(build, [step])],
            "io": _NO_CAPTURE,
        }


def task_recipes() -> Iterator[Task]:
    """Every recipe of the project whose dodo.py imports this."""
    for files in Project.at(Path()).recipes():
        yield from tasks_of(Build(Request(files), Options()))


def _run_step(build: Build, step: Step) -> StepFailed | None:
    try:
        build.run(step)
    except (DepbuildError, OSError) as error:
        return StepFailed(explained(error))
    return None
