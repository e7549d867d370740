"""Plans as doit tasks: one task a recipe, and one sub-task a step.

A step's task saves its inputs and its result as doit's values. doit hands those of earlier steps
to its action, and asks its `uptodate` check whether the saved ones still hold.
"""

import json
import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, TypedDict

from doit import Globals
from doit.exceptions import TaskFailed

from depbuild.base.errors import DepbuildError, explained
from depbuild.base.files import digest_of
from depbuild.base.process import end_if_stopping
from depbuild.engine.flow import Step, steps_of
from depbuild.engine.state import from_json
from depbuild.plan.model import Plan, Request
from depbuild.steps.options import Options
from depbuild.toolchain.model import Toolchain
from depbuild.workspace.lock import busy

Task = dict[str, Any]
_NO_CAPTURE = {"capture": False}  # doit would swap sys.stderr, for all threads
_SHORT_ENOUGH_TO_SHOW = 60


class Saved(TypedDict):
    inputs: dict[str, object]
    used: dict[str, str]  # the digest of each result that it was given
    result: object
    digest: str


@dataclass(frozen=True)
class Staleness:
    """Why a step must run."""

    is_new: bool = False
    changes: tuple[str, ...] = ()  # to its own inputs or outputs
    results_changed: tuple[str, ...] = ()  # the names of earlier steps

    def reasons(self) -> list[str]:
        if self.is_new:
            return ["not done yet"]
        return [*self.changes, *(f"the result of {name} changed" for name in self.results_changed)]


class StepFailed(TaskFailed):  # type: ignore[misc]
    def __init__(self, error: DepbuildError) -> None:
        super().__init__(str(error))
        self.error = error


class StepTask:
    """One step of one plan. Called, it is the `uptodate` check; `doit info` prints its repr."""

    def __init__(self, plan: Plan, options: Options, step: Step) -> None:
        self.plan = plan
        self.options = options
        self.step = step
        recipe = task_name(plan.request)
        self.name = f"{recipe}:{step.name}"
        self.staleness = Staleness()
        # The project's packages that a recipe requires become a part of its toolchain.
        self._used_recipes = _last_tasks_below(plan) if step.result is Toolchain else {}
        # The tasks whose results it is given, by the name of their step or recipe.
        self.used = {one.name: f"{recipe}:{one.name}" for one in step.uses} | self._used_recipes

    def __call__(self) -> bool:
        self.staleness = self.staleness_in(Globals.dep_manager.get_values)
        return not self.staleness.reasons()

    def __repr__(self) -> str:
        return "; ".join(self.staleness.reasons())

    def staleness_in(self, values_of: Callable[[str], Any]) -> Staleness:
        saved: Saved = values_of(self.name)
        if not saved or not self.plan.work.done(self.step.name).exists():
            return Staleness(is_new=True)
        try:
            changes = _changes(saved["inputs"], self._inputs())
            differing = [
                name
                for name, task in self.used.items()
                if values_of(task).get("digest") != saved["used"].get(name)
            ]
            changes += [f"{name} changed" for name in differing if name in self._used_recipes]
            moved = tuple(name for name in differing if name not in self._used_recipes)
            if not changes and not moved:
                result = from_json(self.step.result, saved["result"])
                changes = self.step.module.faults(self.plan, self.options, result)
        except Exception as error:  # the step meets it again, and reports it
            return Staleness(changes=(explained(error).cause,))
        return Staleness(changes=tuple(changes), results_changed=moved)

    def run(self, **earlier: Saved) -> Saved | StepFailed:
        work, step = self.plan.work, self.step
        try:
            with busy(work):
                inputs = self._inputs()
                results = [from_json(one.result, earlier[one.name]["result"]) for one in step.uses]
                work.done(step.name).unlink(missing_ok=True)
                work.log(step.name).unlink(missing_ok=True)
                end_if_stopping()
                result = step.module.run(self.plan, self.options, *results)
                end_if_stopping()
                work.done(step.name).touch()
        except Exception as error:  # one recipe's surprise must not end the night for the others
            failure = explained(error)
            if os.path.isdir(work.sandbox(step.name)):
                shell = ["depbuild", "shell", self.plan.name, *self.plan.request.options]
                advice = f"`{shlex.join(shell)}` opens a shell where it failed."
                failure.fix = f"{failure.fix}\n{advice}".lstrip("\n")
            return StepFailed(failure)
        used = {name: saved["digest"] for name, saved in earlier.items()}
        return Saved(inputs=inputs, used=used, result=asdict(result), digest=_digest(result))

    def as_task(self, after: "StepTask | None") -> Task:
        return {
            "basename": task_name(self.plan.request),
            "name": self.step.name,
            "doc": self.step.doc,
            "actions": [self.run],
            "task_dep": [after.name] if after else list(_last_tasks_below(self.plan).values()),
            "getargs": {name: (task, None) for name, task in self.used.items()},
            # Or getargs would run this whenever any of their values changed, even a count.
            "setup": list(self.used.values()),
            "uptodate": [self],
            "io": _NO_CAPTURE,
        }

    def _inputs(self) -> dict[str, object]:
        return dict(json.loads(json.dumps(self.step.module.inputs(self.plan))))  # as it reads back


class _EveryStep:
    """The `uptodate` check of a whole recipe, for `doit info`."""

    def __init__(self, steps: list[StepTask]) -> None:
        self._steps = steps
        self._first_stale: StepTask | None = None

    def __call__(self) -> bool:
        self._first_stale = next((step for step in self._steps if not step()), None)
        return self._first_stale is None

    def __repr__(self) -> str:
        return repr(self._first_stale)


def task_name(request: Request) -> str:
    marks = ["trial"] * request.is_trial + [request.platform] * request.is_cross
    return "@".join([request.files.name, *marks])


def _last_tasks_below(plan: Plan) -> dict[str, str]:
    """By the name of each recipe that this one requires. Trials use trials."""
    return {
        files.name: f"{task_name(replace(plan.request, files=files))}:channel"
        for files in plan.dependencies.recipes
    }


def step_tasks(plan: Plan, options: Options) -> list[StepTask]:
    return [StepTask(plan, options, step) for step in steps_of(plan)]


def tasks_of(plan: Plan, steps: list[StepTask]) -> Iterator[Task]:
    doc = f"{plan.files.library} {plan.recipe.version} for {plan.toolkit}: {plan.targets.spec}"
    yield _recipe_task(plan.request, doc) | {"uptodate": [_EveryStep(steps)]}
    for before, step in zip([None, *steps], steps, strict=False):
        yield step.as_task(after=before)


def failing_tasks(request: Request, error: DepbuildError) -> Iterator[Task]:
    """For a recipe with no plan, so that it can still be listed and cleaned."""
    yield _recipe_task(request, f"cannot be built: {error.cause}")
    for step in steps_of(None):
        actions = [lambda: TaskFailed(str(error))]
        yield {"basename": task_name(request), "name": step.name, "actions": actions}


def _recipe_task(request: Request, doc: str) -> Task:
    return {"basename": task_name(request), "name": None, "doc": doc, "io": _NO_CAPTURE}


def _digest(result: Any) -> str:
    """Of all that later steps can depend on."""
    values = asdict(result)
    return digest_of({field.name: values[field.name] for field in fields(result) if field.compare})


def _changes(before: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    return [
        _change(label, before.get(label), now.get(label))
        for label in {**now, **before}
        if digest_of(before.get(label)) != digest_of(now.get(label))  # in Python, True == 1
    ]


def _change(label: str, before: object, now: object) -> str:
    if before is None or now is None:
        return f"{label} was {'added' if before is None else 'removed'}"
    if all(isinstance(v, str | int) and len(str(v)) < _SHORT_ENOUGH_TO_SHOW for v in (before, now)):
        return f"{label} changed from {before} to {now}"
    return f"{label} changed"
