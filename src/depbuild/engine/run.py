"""Running the plans of one recipe or many, as one doit graph."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from doit.cmd_base import ModuleTaskLoader
from doit.cmd_run import Run
from doit.loader import generate_tasks

from depbuild.base.errors import DepbuildError, explained
from depbuild.engine.graph import Task, step_tasks, task_name, tasks_of
from depbuild.engine.outcome import Outcome
from depbuild.engine.reporter import Reporter
from depbuild.engine.state import STATE_FILE, ContentChecker, State
from depbuild.plan.model import Plan
from depbuild.steps.options import Options
from depbuild.steps.patch import Patched
from depbuild.toolchain.model import Toolchain
from depbuild.workspace.lock import work_lock

AT_ONCE_IN_A_STACK = 4


@dataclass(frozen=True)
class Policy:
    at_once: int | None = None  # None: one, or in a stack a few, which share the job slots
    keep_going: bool = False
    always: bool = False  # run steps that are up to date too


class QuickRun(Run):  # type: ignore[misc]
    """doit's `run`, without its search of every installed package for plugins."""

    def get_backends(self) -> dict[str, type]:
        return {"depbuild": State}

    def get_reporters(self) -> dict[str, type]:
        return {}


class _Loader(ModuleTaskLoader):  # type: ignore[misc]
    """Takes ready tasks. Given a function that makes them, doit would first parse its source."""

    def load_tasks(self, cmd: object, pos_args: object) -> Any:
        return generate_tasks("recipes", (task for task in self.namespace["tasks"]))


def run_plans(
    plans: Sequence[Plan], options: Options, policy: Policy, done: dict[str, Outcome]
) -> None:
    """The plans are those of a `Stack`. Each recipe's outcome goes into `done` as soon as it ends,
    so that a run that is stopped can still report it.
    """
    locks = {plan.name: ExitStack() for plan in plans}
    required = {files.name for plan in plans for files in plan.dependencies.recipes}

    def ended(outcome: Outcome) -> None:
        if outcome.name not in required:  # or others are yet to read its package
            locks[outcome.name].close()
        done[outcome.name] = outcome

    steps = {plan.name: step_tasks(plan, options) for plan in plans}
    reporter = Reporter([step for some in steps.values() for step in some], ended)
    with ExitStack() as stack:
        # All at the start and in one order, so that two runs never wait for each other.
        for plan in sorted(plans, key=lambda plan: plan.name):
            try:
                stack.enter_context(locks[plan.name]).enter_context(work_lock(plan.work))
            except OSError as error:
                reporter.fail(plan, explained(error))
        if ready := [plan for plan in plans if plan.name not in reporter.outcomes]:
            tasks = [task for plan in ready for task in tasks_of(plan, steps[plan.name])]
            goals = [f"{task_name(plan.request)}:channel" for plan in ready]
            _run_graph(ready, tasks, goals, policy, reporter)
    done |= {plan.name: reporter.outcome_of(plan) for plan in plans}


def run_before_compile(
    plans: Sequence[Plan], options: Options
) -> tuple[Patched, Toolchain] | DepbuildError:
    """What the last plan's compile step would be given; or the error, which has been shown."""
    steps = [step_tasks(plan, options) for plan in plans]
    reporter = Reporter([step for some in steps for step in some], lambda outcome: None)
    goals = [step.name for step in steps[-1] if step.step.result in (Patched, Toolchain)]
    tasks = [task for plan, some in zip(plans, steps, strict=True) for task in tasks_of(plan, some)]
    _run_graph(plans, tasks, goals, Policy(at_once=1), reporter)
    failure = next((one.error for one in reporter.outcomes.values() if one.error), None)
    return failure or (reporter.last(Patched), reporter.last(Toolchain))


def _run_graph(
    plans: Sequence[Plan], tasks: list[Task], goals: list[str], policy: Policy, reporter: Reporter
) -> None:
    is_stack = any(plan.dependencies.recipes for plan in plans)
    at_once = min(policy.at_once or (AT_ONCE_IN_A_STACK if is_stack else 1), len(plans))
    config = {
        "dep_file": str(plans[0].files.root / STATE_FILE),
        "backend": "depbuild",
        "check_file_uptodate": ContentChecker,
        "reporter": reporter,
        "verbosity": 0,
        "continue": policy.keep_going,
        "always": policy.always,
        "num_process": at_once if at_once > 1 else 0,
        "par_type": "thread",  # with processes, doit hangs when one is killed
    }
    QuickRun(task_loader=_Loader({"DOIT_CONFIG": config, "tasks": tasks})).parse_execute(goals)
