"""Running the tasks of one recipe or many through doit."""

import queue
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from doit.control import TaskControl
from doit.dependency import Dependency
from doit.loader import generate_tasks
from doit.reporter import ZeroReporter
from doit.runner import Runner

from depbuild.base import console
from depbuild.base.errors import BuildError, DepbuildError, explained
from depbuild.engine.outcome import Outcome, StepRun
from depbuild.steps.build import Build
from depbuild.tasks import STATE_FILE, ContentChecker, State, StepFailed, task_name, tasks_of


@dataclass(frozen=True)
class Policy:
    at_once: int = 1
    keep_going: bool = False
    always: bool = False  # run steps that are up to date too
    until: str = "channel"


def run_builds(builds: Sequence[Build], policy: Policy) -> list[Outcome]:
    """Several recipes run in threads: doit's own workers hang the run when one is killed."""
    outcomes = [Outcome(build.name, "skipped", note="another recipe failed") for build in builds]
    waiting = queue.SimpleQueue[int]()
    for index in range(len(builds)):
        waiting.put(index)

    def work() -> None:
        while policy.keep_going or all(outcome.status != "failed" for outcome in outcomes):
            try:
                index = waiting.get_nowait()
            except queue.Empty:
                return
            outcomes[index] = run_build(builds[index], policy)

    helpers = [threading.Thread(target=work, daemon=True) for _ in builds[1 : policy.at_once]]
    for thread in helpers:
        thread.start()
    work()
    for thread in helpers:
        thread.join()
    return outcomes


def run_build(build: Build, policy: Policy) -> Outcome:
    outcome, started = Outcome(build.name, "failed", compiled=build.compiled), time.monotonic()
    try:
        with build.exclusive():
            outcome.version, outcome.cuda = build.plan.recipe.version, build.plan.cuda
            _run_tasks(build, policy, outcome)
            if not outcome.error:
                _fill_in(build, policy, outcome)
    except (DepbuildError, OSError) as error:
        outcome.error = explained(error)
    except Exception as error:  # one recipe's surprise must not end the night for the others
        import traceback

        outcome.error = BuildError(f"unexpected {error!r}", traceback.format_exc())
    outcome.seconds = time.monotonic() - started
    console.say(_summary(outcome))
    return outcome


def _run_tasks(build: Build, policy: Policy, outcome: Outcome) -> None:
    control = TaskControl(list(generate_tasks("recipes", tasks_of(build))))
    control.process([f"{task_name(build)}:{policy.until}"])
    state = Dependency(State, str(build.files.root / STATE_FILE), checker_cls=ContentChecker)
    runner = Runner(state, _Reporter(build, outcome), always_execute=policy.always)
    runner.run_all(control.task_dispatcher())


def _fill_in(build: Build, policy: Policy, outcome: Outcome) -> None:
    outcome.status = "built" if outcome.steps else "up-to-date"
    outcome.commit = build.result("fetch").get("commit")
    if policy.until == "channel":
        outcome.artifacts = build.result("channel").get("artifacts", [])
        outcome.runs_on = build.result("verify").get("runs_on", {})
        outcome.published = build.published


class _Reporter(ZeroReporter):  # type: ignore[misc]
    def __init__(self, build: Build, outcome: Outcome) -> None:
        super().__init__(sys.stderr, {})
        self._build = build
        self._outcome = outcome
        self._started = 0.0

    def execute_task(self, task: Any) -> None:
        if not self._outcome.steps:
            for warning in self._build.plan.targets.warnings:
                console.warn(f"{self._build.name}: {warning}")
        check, _, _ = task.uptodate[0]
        step = StepRun(task.name.partition(":")[2], check.reasons or ["doit was asked to run it"])
        self._outcome.steps.append(step)
        self._started = time.monotonic()
        why = "" if step.reasons == ["not done yet"] else f" ({console.some(step.reasons, 3)})"
        console.say(f"{self._build.name}: {step.name}{why}")

    def add_success(self, task: Any) -> None:
        self._outcome.steps[-1].seconds = time.monotonic() - self._started

    def skip_ignore(self, task: Any) -> None:
        self._outcome.error = self._outcome.error or BuildError(
            f"doit was told to ignore {task.name}", f"Undo that with `doit forget {task.name}`."
        )

    def add_failure(self, task: Any, failure: Any) -> None:
        if self._outcome.steps:
            self.add_success(task)
        expected = isinstance(failure, StepFailed)
        self._outcome.error = (
            failure.error if expected else BuildError(task.name, failure.get_msg())
        )


def _summary(outcome: Outcome) -> str:
    if outcome.error:
        return f"{outcome.name}: failed\nerror: {outcome.error}"
    if outcome.status == "up-to-date":
        return f"{outcome.name}: up to date"
    compiled = outcome.compiled
    line = f"{outcome.name}: built in {outcome.seconds:.1f} s"
    line += f"; files: {compiled.local + compiled.remote} compiled"
    line += f" ({compiled.remote} on the cluster)" if compiled.remote else ""
    line += f", {compiled.cached} reused"
    if compiled.target_steps_reused:
        line += f"; {compiled.target_steps_reused} steps of single GPU targets reused"
    slowest = ", ".join(f"{file} {seconds:.1f} s" for file, seconds in outcome.slowest[:3])
    return line + (f"\n  slowest: {slowest}" if slowest else "")
