"""A doit reporter that tells the user of each step, and makes each recipe's outcome."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from doit import Globals
from doit.reporter import ZeroReporter

from depbuild.base import console
from depbuild.base.errors import BuildError, DepbuildError
from depbuild.compiler.counts import CompileFailed, Counts
from depbuild.engine.graph import StepFailed, StepTask
from depbuild.engine.outcome import Outcome, StepRun
from depbuild.engine.records import from_json
from depbuild.plan.model import Plan
from depbuild.steps.channel import Listed
from depbuild.steps.compile import Staged
from depbuild.steps.fetch import Fetched
from depbuild.steps.verify import Verified
from depbuild.toolchain.model import Toolchain


@dataclass
class _Progress:
    started: float | None = None
    step_started: float | None = None
    steps: list[StepRun] = field(default_factory=list)  # those that ran
    counts: Counts = field(default_factory=Counts)
    commit: str | None = None
    runs_on: dict[str, str] = field(default_factory=dict)


class Reporter(ZeroReporter):  # type: ignore[misc]
    def __init__(self, steps: Sequence[StepTask], on_outcome: Callable[[Outcome], None]) -> None:
        super().__init__(sys.stderr, {})
        self.outcomes: dict[str, Outcome] = {}
        self._results: dict[type, object] = {}  # the last of each kind, as it is stored
        self._plans = {step.plan.name: step.plan for step in steps}
        self._steps = {step.name: step for step in steps}
        self._progress = {step.plan.name: _Progress() for step in steps}
        self._on_outcome = on_outcome

    def get_status(self, task: Any) -> None:
        _, progress = self._of(task)
        progress.started = progress.started or time.monotonic()

    def execute_task(self, task: Any) -> None:
        step, progress = self._of(task)
        if not progress.steps:
            for warning in step.plan.targets.warnings:
                console.warn(f"{step.plan.name}: {warning}")
        progress.step_started = time.monotonic()
        why = "" if step.staleness.is_new else f" ({console.some(_reasons(step), 3)})"
        console.say(f"{step.plan.name}: {step.step.name}{why}")

    def add_success(self, task: Any) -> None:
        self._note_run(task)
        self._take_result(self._steps[task.name], task.values, ran=True)

    def skip_uptodate(self, task: Any) -> None:
        self._take_result(
            self._steps[task.name], Globals.dep_manager.get_values(task.name), ran=False
        )

    def skip_ignore(self, task: Any) -> None:
        fix = f"Undo that with `doit forget {task.name}`."
        self.end(
            self._steps[task.name].plan, BuildError(f"doit was told to ignore {task.name}", fix)
        )

    def add_failure(self, task: Any, fail: Any) -> None:
        step, progress = self._of(task)
        self._note_run(task)
        error = (
            fail.error if isinstance(fail, StepFailed) else BuildError(task.name, fail.get_msg())
        )
        if isinstance(error, CompileFailed):
            progress.counts = error.counts
        self.end(step.plan, error)

    def runtime_error(self, msg: str) -> None:
        raise BuildError(f"doit: {msg}")

    def end(self, plan: Plan, result: Listed | DepbuildError) -> None:
        if plan.name not in self.outcomes:  # doit also fails each step after a failed one
            self._tell(self._outcome(plan, result))
            for other in self._plans.values() if isinstance(result, DepbuildError) else ():
                requires_it = plan.files in other.dependencies.below.values()
                if requires_it and other.name not in self.outcomes:
                    self._tell(Outcome.blocked(other.name, plan.name))

    def _tell(self, outcome: Outcome) -> None:
        self.outcomes[outcome.name] = outcome
        console.say(outcome.summary())
        self._on_outcome(outcome)

    def last(self, kind: type) -> Any:
        return from_json(kind, self._results[kind])

    def outcome_of(self, plan: Plan) -> Outcome:
        return self.outcomes.get(plan.name) or Outcome(
            plan.name,
            "skipped",
            steps=tuple(self._progress[plan.name].steps),
            note="another recipe failed",
        )

    def _of(self, task: Any) -> tuple[StepTask, _Progress]:
        step = self._steps[task.name]
        return step, self._progress[step.plan.name]

    def _note_run(self, task: Any) -> None:
        step, progress = self._of(task)
        if progress.step_started is not None:
            seconds, progress.step_started = time.monotonic() - progress.step_started, None
            progress.steps.append(
                StepRun(step.step.name, _reasons(step), seconds, step.staleness.changes)
            )

    def _take_result(self, step: StepTask, values: Any, *, ran: bool) -> None:
        progress = self._progress[step.plan.name]
        self._results[step.step.result] = values["result"]
        if step.step.result is Toolchain:  # it is large, and tells nothing of the outcome
            return
        match result := self.last(step.step.result):
            case Fetched():
                progress.commit = result.commit
            case Staged() if ran:
                progress.counts = result.counts
            case Verified():
                progress.runs_on = dict(result.runs_on)
            case Listed():
                self.end(step.plan, replace(result, channel_changed=ran and result.channel_changed))

    def _outcome(self, plan: Plan, result: Listed | DepbuildError) -> Outcome:
        progress = self._progress[plan.name]
        listed = result if isinstance(result, Listed) else None
        return Outcome(
            plan.name,
            "failed" if not listed else "built" if progress.steps else "up-to-date",
            version=plan.recipe.version,
            toolkit=plan.toolkit.by_vendor(),
            commit=progress.commit,
            artifacts=listed.artifacts if listed else (),
            published=bool(listed and listed.channel_changed),
            compiled=progress.counts,
            steps=tuple(progress.steps),
            seconds=time.monotonic() - progress.started if progress.started else 0.0,
            runs_on=progress.runs_on if listed else {},
            error=result if isinstance(result, DepbuildError) else None,
        )


def _reasons(step: StepTask) -> tuple[str, ...]:
    return tuple(step.staleness.reasons()) or ("doit was asked to run it",)
