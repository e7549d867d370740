"""Which steps of a plan would run, and why."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from doit.dependency import Dependency

from depbuild.engine.graph import step_tasks
from depbuild.engine.state import STATE_FILE, State, real_place
from depbuild.plan.model import Plan
from depbuild.steps.options import Options

SavedValues = Callable[[str], Any]  # by the name of a task


@dataclass(frozen=True)
class StepForecast:
    name: str
    status: Literal["run", "maybe", "up-to-date"]
    reasons: tuple[str, ...] = ()


def saved_in(root: Path) -> SavedValues:
    """Opening the state reads all of it, so that is done once for all of a project's recipes."""
    path = root / STATE_FILE
    if not os.path.lexists(real_place(path)):
        return lambda task: None
    values_of: SavedValues = Dependency(State, str(path)).get_values
    return values_of


def forecast(
    plan: Plan, options: Options, values_of: SavedValues, stale: Collection[str]
) -> list[StepForecast]:
    """`stale` names the recipes before this one that have steps to run."""
    found: list[StepForecast] = []
    for task in step_tasks(plan, options):
        name, running = task.step.name, {one.name for one in found if one.reasons}
        if reasons := task.staleness_in(values_of).reasons():
            found.append(StepForecast(name, "run", tuple(reasons)))
        elif earlier := " or ".join(one for one in task.used if one in running or one in stale):
            found.append(StepForecast(name, "maybe", (f"if the result of {earlier} changes",)))
        else:
            found.append(StepForecast(name, "up-to-date"))
    return found
