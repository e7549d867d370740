"""What became of one recipe in a run."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from depbuild.arch.vendor import VENDORS
from depbuild.base import console
from depbuild.base.errors import DepbuildError
from depbuild.compiler.counts import Counts

Status = Literal["built", "up-to-date", "failed", "skipped"]
SLOWEST_SHOWN = 5


@dataclass(frozen=True)
class StepRun:
    name: str
    reasons: tuple[str, ...]
    seconds: float = 0.0
    changes: tuple[str, ...] = ()  # those reasons that are its own, and not an earlier step's


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    version: str | None = None
    toolkit: Mapping[str, str | None] = field(default_factory=dict)  # its version, by vendor
    commit: str | None = None
    artifacts: tuple[str, ...] = ()  # relative to the project
    published: bool = False  # the channel changed
    compiled: Counts = field(default_factory=Counts)
    steps: tuple[StepRun, ...] = ()  # those that ran
    seconds: float = 0.0
    runs_on: Mapping[str, str] = field(default_factory=dict)  # as found in the binaries
    error: DepbuildError | None = None
    note: str = ""  # why it, or only its test, was skipped
    trace: str | None = None  # the file with its time line, relative to the project

    @classmethod
    def blocked(cls, name: str, failed: str) -> "Outcome":
        return cls(name, "skipped", note=f"it requires {failed}, which failed")

    @property
    def files(self) -> str:
        counts = self.compiled
        remote = f" ({counts.remote} on the cluster)" if counts.remote else ""
        return f"{counts.local + counts.remote} compiled{remote}, {counts.cached} reused"

    @property
    def cause(self) -> str:
        """The commonest one for compiling a file."""
        counts = self.compiled
        if not counts.with_that_cause:
            return ""
        is_only = counts.with_that_cause == counts.local + counts.remote
        which = "compiled" if is_only else f"{counts.with_that_cause} of them compiled"
        return f"{which} because {console.printable(counts.commonest_cause)}"

    @property
    def slowest(self) -> list[tuple[str, float]]:
        return sorted(self.compiled.seconds.items(), key=lambda item: -item[1])[:SLOWEST_SHOWN]

    def summary(self) -> str:
        if self.error:
            return f"{self.name}: failed\nerror: {self.error}"
        note = self.note and f"\n  {self.note}"
        if self.status == "up-to-date":
            return f"{self.name}: up to date{note}"
        if self.status == "skipped":
            return f"{self.name}: skipped: {self.note}"
        line = f"{self.name}: built in {self.seconds:.1f} s; files: {self.files}"
        if reused := self.compiled.target_steps_reused:
            line += f"; {reused} steps of single GPU targets reused"
        line += f"\n  {self.cause}" if self.cause else ""
        slowest = ", ".join(f"{file} {seconds:.1f} s" for file, seconds in self.slowest[:3])
        return line + (f"\n  slowest: {slowest}" if slowest else "") + note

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
            "commonest_cause": {
                "cause": compiled.commonest_cause,
                "files": compiled.with_that_cause,
            }
            if compiled.with_that_cause
            else None,
            "trace": self.trace,
            "published": self.published,
            "version": self.version,
            **{key: self.toolkit.get(key) for key in VENDORS},
            "commit": self.commit,
            "seconds": round(self.seconds, 2),
            "steps": [asdict(step) | {"seconds": round(step.seconds, 2)} for step in self.steps],
            "slowest": [{"file": file, "seconds": seconds} for file, seconds in self.slowest],
            "runs_on": self.runs_on,
            "error": str(self.error) if self.error else None,
            "note": self.note,
        }
