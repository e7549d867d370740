"""What became of one recipe in a run."""

from dataclasses import dataclass, field
from typing import Any, Literal

from depbuild.base.errors import DepbuildError
from depbuild.steps.build import Compiled

Status = Literal["built", "up-to-date", "failed", "skipped"]
SLOWEST_SHOWN = 5


@dataclass
class StepRun:
    name: str
    reasons: list[str]
    seconds: float = 0.0


@dataclass
class Outcome:
    name: str
    status: Status
    version: str | None = None
    cuda: str | None = None
    commit: str | None = None
    artifacts: list[str] = field(default_factory=list)  # relative to the project
    published: bool = False  # the channel changed
    compiled: Compiled = field(default_factory=Compiled)
    steps: list[StepRun] = field(default_factory=list)  # those that ran
    seconds: float = 0.0
    runs_on: dict[str, str] = field(default_factory=dict)  # as found in the binaries
    error: DepbuildError | None = None
    note: str = ""  # why it was skipped

    @property
    def slowest(self) -> list[tuple[str, float]]:
        return sorted(self.compiled.seconds.items(), key=lambda item: -item[1])[:SLOWEST_SHOWN]

    def as_json(self) -> dict[str, Any]:
        compiled = self.compiled
        return {
            "name": self.name,
            "status": self.status,
            "artifacts": self.artifacts,
            "compiled": {
                "local": compiled.local,
                "remote": compiled.remote,
                "cached": compiled.cached,
            },
            "target_steps_reused": compiled.target_steps_reused,
            "published": self.published,
            "version": self.version,
            "cuda": self.cuda,
            "commit": self.commit,
            "seconds": round(self.seconds, 2),
            "steps": [
                {"name": step.name, "reasons": step.reasons, "seconds": round(step.seconds, 2)}
                for step in self.steps
            ],
            "slowest": [{"file": file, "seconds": seconds} for file, seconds in self.slowest],
            "runs_on": self.runs_on,
            "error": str(self.error) if self.error else None,
            "note": self.note,
        }
