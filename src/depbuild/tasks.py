"""What a project's dodo.py and doit settings name."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from doit import get_initial_workdir
from doit.action import PythonAction

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.commands.clean import clean_recipe
from depbuild.engine.graph import Task, failing_tasks, step_tasks, tasks_of
from depbuild.engine.state import STATE_FILE, ContentChecker, State
from depbuild.plan.model import Request
from depbuild.plan.stack import stack_of
from depbuild.recipe.project import Project
from depbuild.steps.options import Options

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
    stack = stack_of(list(map(Request, Project.at(Path()).recipes())))
    for name, request in stack.requests.items():
        if plan := stack.plans.get(name):
            tasks = tasks_of(plan, step_tasks(plan, Options()))
        else:
            error = stack.mistakes.get(name) or InputError(stack.blocked[name])
            tasks = failing_tasks(request, error)
        yield next(tasks) | {"clean": [_Clean(clean_recipe, [request.files])]}
        yield from tasks


class _Clean(PythonAction):  # type: ignore[misc]
    def __str__(self) -> str:
        return "remove its work folders"
