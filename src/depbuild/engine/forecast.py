"""Which steps of a plan would run, and why."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from doit.dependency import Dependency

from depbuild.engine.graph import step_tasks
from depbuild.engine.state import STATE_FILE, State, real_place
from depbuild.plan.model import Plan
from depbuild.steps.options import Options


@dataclass(frozen=True)
class StepForecast:
    name: str
    status: Literal["run", "maybe", "up-to-date"]
    reasons: tuple[str, ...] = ()


def forecast(plan: Plan, options: Options, stale: Collection[str] = ()) -> list[StepForecast]:
    """`stale` names the recipes before this one that have steps to run."""
    path = plan.files.root / STATE_FILE
    exists = real_place(path).exists()
    values_of = Dependency(State, str(path)).get_values if exists else lambda task: None
    found: list[StepForecast] = []
    for task in step_tasks(plan, options):
        name, running = task.step.name, {*stale, *(one.name for one in found if one.reasons)}
        if reasons := task.staleness_in(values_of).reasons():
            found.append(StepForecast(name, "run", tuple(reasons)))
        elif earlier := " or ".join(one for one in task.used if one in running):
            found.append(StepForecast(name, "maybe", (f"if the result of {earlier} changes",)))
        else:
            found.append(StepForecast(name, "up-to-date"))
    return found
