"""A doit reporter that tells the user of each step, and makes each recipe's outcome."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from doit import Globals
from doit.reporter import ZeroReporter

from depbuild.base import console
from depbuild.base.errors import BuildError, DepbuildError
from depbuild.compiler.counts import CompileFailed
from depbuild.engine.graph import StepFailed, StepTask
from depbuild.engine.outcome import Outcome, StepRun
from depbuild.engine.state import from_json
from depbuild.plan.model import Plan
from depbuild.steps.channel import Listed
from depbuild.steps.compile import Staged
from depbuild.steps.fetch import Fetched
from depbuild.steps.test import Tested
from depbuild.steps.verify import Verified
from depbuild.toolchain.model import Toolchain


class Reporter(ZeroReporter):  # type: ignore[misc]
    def __init__(self, steps: Sequence[StepTask], on_outcome: Callable[[Outcome], None]) -> None:
        super().__init__(sys.stderr, {})
        self.outcomes: dict[str, Outcome] = {}  # of the recipes that have ended
        self._results: dict[type, object] = {}  # the last of each kind, as it is stored
        self._plans = {step.plan.name: step.plan for step in steps}
        self._steps = {step.name: step for step in steps}
        self._so_far = {
            name: Outcome(name, "up-to-date", plan.recipe.version, plan.toolkit.by_vendor())
            for name, plan in self._plans.items()
        }
        self._started: dict[str, float] = {}  # by the name of a recipe, or of a step's task
        self._times: dict[str, dict[str, tuple[float, float]]] = {name: {} for name in self._plans}
        self._on_outcome = on_outcome

    def get_status(self, task: Any) -> None:
        self._started.setdefault(self._steps[task.name].plan.name, time.monotonic())

    def execute_task(self, task: Any) -> None:
        step = self._steps[task.name]
        if not self._so_far[step.plan.name].steps:
            for warning in step.plan.targets.warnings:
                console.warn(f"{step.plan.name}: {warning}")
        self._started[step.name] = time.monotonic()
        why = "" if step.staleness.is_new else f" ({console.some(_reasons(step), 3)})"
        console.say(f"{step.plan.name}: {step.step.name}{why}")

    def add_success(self, task: Any) -> None:
        self._note_run(self._steps[task.name])
        self._take_result(self._steps[task.name], task.values, ran=True)

    def skip_uptodate(self, task: Any) -> None:
        values = Globals.dep_manager.get_values(task.name)
        self._take_result(self._steps[task.name], values, ran=False)

    def skip_ignore(self, task: Any) -> None:
        cause = f"doit was told to ignore {task.name}"
        fix = f"Undo that with `doit forget {task.name}`."
        self.fail(self._steps[task.name].plan, BuildError(cause, fix))

    def add_failure(self, task: Any, fail: Any) -> None:
        step = self._steps[task.name]
        self._note_run(step)
        is_ours = isinstance(fail, StepFailed)
        self.fail(step.plan, fail.error if is_ours else BuildError(task.name, fail.get_msg()))

    def runtime_error(self, msg: str) -> None:
        raise BuildError(f"doit: {msg}")

    def fail(self, plan: Plan, error: DepbuildError) -> None:
        if plan.name in self.outcomes:  # doit also fails each step after a failed one
            return
        outcome = self._so_far[plan.name]
        compiled = error.counts if isinstance(error, CompileFailed) else outcome.compiled
        self._end(replace(outcome, status="failed", error=error, compiled=compiled, runs_on={}))
        for other in self._plans.values():
            if plan.files in other.dependencies.below.values():
                self._end(Outcome.blocked(other.name, plan.name))

    def last(self, kind: type) -> Any:
        return from_json(kind, self._results[kind])

    def outcome_of(self, plan: Plan) -> Outcome:
        steps = self._so_far[plan.name].steps
        unfinished = Outcome(plan.name, "skipped", steps=steps, note="another recipe failed")
        return self.outcomes.get(plan.name, unfinished)

    def _note_run(self, step: StepTask) -> None:
        if started := self._started.pop(step.name, None):
            name, seconds = step.plan.name, time.monotonic() - started
            run = StepRun(step.step.name, _reasons(step), seconds, step.staleness.changes)
            self._times[name][run.name] = (now := time.time()) - seconds, now
            steps = (*self._so_far[name].steps, run)
            self._so_far[name] = replace(self._so_far[name], status="built", steps=steps)

    def _take_result(self, step: StepTask, values: Any, *, ran: bool) -> None:
        self._results[step.step.result] = values["result"]
        if step.step.result is Toolchain:  # it is large, and tells nothing of the outcome
            return
        name, outcome = step.plan.name, self._so_far[step.plan.name]
        match result := self.last(step.step.result):
            case Fetched():
                self._so_far[name] = replace(outcome, commit=result.commit)
            case Staged() if ran:
                self._so_far[name] = replace(outcome, compiled=result.counts)
            case Verified():
                self._so_far[name] = replace(outcome, runs_on=result.runs_on)
            case Tested() if result.skipped:
                note = f"the load check and the test were skipped: {result.skipped}"
                self._so_far[name] = replace(outcome, note=note)
            case Listed():
                published = ran and result.channel_changed
                self._end(replace(outcome, artifacts=result.artifacts, published=published))

    def _end(self, outcome: Outcome) -> None:
        if outcome.name in self.outcomes:
            return
        if outcome.status != "skipped" and (started := self._started.get(outcome.name)):
            outcome = replace(outcome, seconds=time.monotonic() - started)
        if times := self._times[outcome.name]:
            from depbuild.engine.trace import write_trace

            plan = self._plans[outcome.name]
            with suppress(OSError):  # the disk may be what ended the build
                outcome = replace(outcome, trace=plan.files.shown(write_trace(plan, times)))
        self.outcomes[outcome.name] = outcome
        console.say(outcome.summary())
        self._on_outcome(outcome)


def _reasons(step: StepTask) -> tuple[str, ...]:
    return tuple(step.staleness.reasons()) or ("doit was asked to run it",)
