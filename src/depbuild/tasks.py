"""What a project's dodo.py and doit settings name."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from doit import get_initial_workdir

from depbuild.base import console
from depbuild.base.errors import DepbuildError, InputError
from depbuild.engine.graph import Task, failing_tasks, step_tasks, tasks_of
from depbuild.engine.state import STATE_FILE, ContentChecker, State
from depbuild.plan.memo import plan_for
from depbuild.plan.model import Request
from depbuild.plan.options import Options
from depbuild.recipe.project import Project

__all__ = ["State", "doit_config", "task_recipes"]


def doit_config() -> dict[str, Any]:
    """For a project's dodo.py."""
    if not Path(get_initial_workdir() or ".").samefile("."):
        console.say(f"error: doit finds depbuild's commands only when run in {Path.cwd()}")
        console.say("  Run it there, or use `depbuild -C FOLDER`.")
        raise SystemExit(InputError.exit_status)
    return {"dep_file": STATE_FILE, "backend": "depbuild", "check_file_uptodate": ContentChecker}


def task_recipes() -> Iterator[Task]:
    """Every recipe of the project whose dodo.py imports this."""
    for request in map(Request, Project.at(Path()).recipes()):
        try:
            plan = plan_for(request)
        except DepbuildError as error:
            yield from failing_tasks(request, error)
        else:
            yield from tasks_of(plan, step_tasks(plan, Options()))
