"""One build of one recipe: what its steps share, and what each remembers of its last run."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from depbuild.base import console
from depbuild.base.files import digest_of, locked, read_state, write_state
from depbuild.base.process import end_if_stopping, stop_leftovers
from depbuild.plan.memo import plan_for
from depbuild.plan.model import Plan, Request

if TYPE_CHECKING:
    from depbuild.cluster.client import Cluster
    from depbuild.launcher.cache import CompilerCache

# Labels, as `depbuild plan` shows them, with a value that JSON can hold.
Inputs = dict[str, Any]
Result = dict[str, Any]
_SHORT_ENOUGH_TO_SHOW = 60


class Step(Protocol):
    """Each module in this package that is named after a step."""

    NAME: str

    def uses(self, build: Build) -> tuple[str, ...]:
        """The steps whose results this one reads."""

    def inputs(self, build: Build) -> Inputs:
        """All else that decides what it makes."""

    def faults(self, build: Build, result: Result) -> list[str]:
        """What is no longer as its last run left it."""

    def run(self, build: Build) -> Result: ...


@dataclass(frozen=True)
class Options:
    """How to build. None of it changes the package."""

    jobs: int | None = None
    offline: bool = False
    discard_edits: bool = False
    cluster: Cluster | None = None
    compiler_cache: CompilerCache | None = None  # None: as the environment says


@dataclass
class Compiled:
    """Counts of source files, and the seconds of each that was compiled."""

    local: int = 0
    remote: int = 0
    cached: int = 0
    target_steps_reused: int = 0
    seconds: dict[str, float] = field(default_factory=dict)


class Build:
    def __init__(self, request: Request, options: Options, plan: Plan | None = None) -> None:
        """With `plan`, the build follows that one and not what the recipe's files say."""
        self._given_plan = plan
        self.request = request
        self.options = options
        self.files = request.files
        self.name = request.files.name
        self.work = request.work
        self.source_root = request.files.root  # what a relative source is relative to
        self.compiled = Compiled()
        self.published = False
        # What steps worked out in this run, such as a scan, so that they do it once.
        self.notes: dict[str, Any] = {}
        self._is_held = False

    @cached_property
    def plan(self) -> Plan:
        # Remembered only under the lock: a command that just looks writes no plan.
        return self._given_plan or plan_for(self.request, remember=self._is_held)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Hold the work folder, and stop what a killed build left running in it."""
        if self._is_held:
            yield
            return
        with locked(self.work.lock, self.name):
            self._is_held = True
            busy = self.work.state("busy")
            try:
                if busy.exists():
                    if count := stop_leftovers(self.work.root):
                        console.say(f"{self.name}: stopped {count} processes of a killed build")
                    busy.unlink()
                yield
            finally:
                self._is_held = False

    def result_file(self, step: str) -> Path:
        return self.work.state(f"{step}.result.json")

    def result(self, step: str) -> Result:
        return read_state(self.result_file(step))

    def reasons(self, step: Step) -> list[str]:
        """Why a step must run; none if it is up to date."""
        record, result = read_state(self._record_file(step)), self.result(step.NAME)
        if not record or record.get("result") != digest_of(result):
            return ["not done yet"]
        before, now = record["inputs"], self._inputs(step)
        changed = [
            _change(label, before.get(label), now.get(label))
            for label in now | before
            if digest_of(before.get(label)) != digest_of(now.get(label))  # in Python, True == 1
        ]
        return changed or step.faults(self, result)

    def run(self, step: Step) -> None:
        with self.exclusive():
            # Inputs are kept beside the result, not only in doit's file: it is written later, and
            # a kill in between must not leave new outputs standing for old inputs.
            inputs = self._inputs(step)
            self._record_file(step).unlink(missing_ok=True)
            self.work.log(step.NAME).unlink(missing_ok=True)
            write_state(self.work.state("busy"), {})
            end_if_stopping()
            result = step.run(self)
            end_if_stopping()
            inputs |= result.pop("inputs", {})  # those that only the run could know
            write_state(self.result_file(step.NAME), result)
            write_state(self._record_file(step), {"inputs": inputs, "result": digest_of(result)})
            self.work.state("busy").unlink()

    def _record_file(self, step: Step) -> Path:
        return self.work.state(f"{step.NAME}.inputs.json")

    def _inputs(self, step: Step) -> Inputs:
        used = {f"the result of {name}": digest_of(self.result(name)) for name in step.uses(self)}
        inputs: Inputs = json.loads(json.dumps(step.inputs(self) | used))  # as it will read back
        return inputs


def _change(label: str, before: object, now: object) -> str:
    if before is None or now is None:
        return f"{label} was {'added' if before is None else 'removed'}"
    if all(isinstance(v, str | int) and len(str(v)) < _SHORT_ENOUGH_TO_SHOW for v in (before, now)):
        return f"{label} changed from {before} to {now}"
    return f"{label} changed"
