"""What every form of the report says."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from depbuild.arch.cover import AnyGpu, all_gpus, service_of
from depbuild.engine.outcome import Outcome
from depbuild.recipe.project import Project, RecipeFiles
from depbuild.report.diffs import PackageDiff, diffs_of
from depbuild.report.reasons import why_rebuilt
from depbuild.report.timeline import Timeline, timeline_in, trace_name

# In the order that they need attention.
STATUS_MARKS = {"failed": "✗", "built": "✓", "up-to-date": "=", "skipped": "⊘"}
SERVICE_MARKS = {"cubin": "●", "jit": "○", "mode": "◐", "none": "·"}
SERVICE_WORDS = {
    "cubin": "machine code",
    "jit": "PTX, compiled on first use by a driver as new as the toolkit",
    "mode": "machine code, but only in some modes, such as xnack-",
    "none": "does not run",
}


@dataclass(frozen=True)
class Row:
    outcome: Outcome
    why: tuple[str, ...] = ()
    diffs: tuple[PackageDiff, ...] = ()
    timeline: Timeline | None = None

    @property
    def remark(self) -> str:
        """One line on why it has its status."""
        error = self.outcome.error
        parts = [error.cause] if error else [self.outcome.note, *self.why]
        remark = "; ".join(filter(None, [*parts, self.outcome.cause]))
        return " ".join(remark.split())

    def service(self, gpu: AnyGpu) -> str:
        service = service_of(gpu, self.outcome.runs_on)
        return service if service in SERVICE_MARKS else "mode"

    @property
    def files(self) -> str:
        counts = self.outcome.compiled
        return self.outcome.files if counts.local + counts.remote + counts.cached else ""

    @property
    def time(self) -> str:
        return duration(self.outcome.seconds) if self.outcome.seconds else ""


@dataclass(frozen=True)
class Night:
    rows: tuple[Row, ...]
    ended: datetime
    platform: str
    outdated: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def of(
        cls, root: Path, outcomes: Sequence[Outcome], ended: datetime, platform: str = "linux-64"
    ) -> "Night":
        rows = (
            Row(one, tuple(why_rebuilt(one, root)), (), timeline_in(root / (one.trace or "")))
            for one in outcomes
        )
        return cls(tuple(rows), ended, platform)

    def with_outdated(
        self, project: Project, recipes: Sequence[RecipeFiles], *, offline: bool
    ) -> "Night":
        if not recipes:
            return self
        from depbuild.scaffold.outdated import findings_for

        return replace(self, outdated=findings_for(project, recipes, offline=offline))

    @property
    def releases(self) -> list[tuple[str, ...]]:
        """The lines of `depbuild outdated` that may call for something."""
        if not self.outdated:
            return []
        from depbuild.scaffold.outdated import rows_of

        found = (one for one in self.outdated if one["status"] in ("newer", "held", "unknown"))
        return [row for finding in found for row in rows_of(finding)]

    def with_diffs(self, root: Path) -> "Night":
        rows = (replace(row, diffs=diffs_of(row.outcome, root)) for row in self.rows)
        return replace(self, rows=tuple(rows))

    @property
    def diffs(self) -> list[tuple[str, PackageDiff]]:
        """Each with its recipe's name. Those with losses come first."""
        found = ((row.outcome.name, diff) for row in self.rows for diff in row.diffs)
        return sorted(found, key=lambda one: not one[1].has_losses)

    @property
    def headline(self) -> str:
        counts = [
            f"{len(rows)} {status}" for status in STATUS_MARKS if (rows := self.having(status))
        ]
        published = sum(row.outcome.published for row in self.rows)
        losing = sum(any(diff.has_losses for diff in row.diffs) for row in self.rows)
        losses = f", {losing} with losses" if losing else ""
        platform = "" if self.platform == "linux-64" else f" for {self.platform}"
        return f"{', '.join(counts)}{platform}; {published or 'nothing'} new in dist/{losses}"

    @property
    def gpus(self) -> list[AnyGpu]:
        """Those that some package runs on. Embedded ones exist only on aarch64."""
        paths = (path for row in self.rows for path in row.outcome.artifacts)
        on_arm = any("/linux-aarch64/" in path or path.endswith("_aarch64.whl") for path in paths)
        covers = [row.outcome.runs_on for row in self.rows]
        return [
            gpu
            for gpu in all_gpus(*covers)
            if (on_arm or not gpu.embedded)
            and any(service_of(gpu, cover) != "none" for cover in covers)
        ]

    @property
    def legend(self) -> dict[str, str]:
        is_seen = any(row.service(gpu) == "mode" for row in self.rows for gpu in self.gpus)
        return {key: words for key, words in SERVICE_WORDS.items() if is_seen or key != "mode"}

    def having(self, status: str) -> list[Row]:
        return [row for row in self.rows if row.outcome.status == status]

    def as_json(self) -> str:
        recipes = [
            row.outcome.as_json()
            | {"why": row.why, "diffs": [diff.as_json() for diff in row.diffs]}
            | {"trace": row.timeline and trace_name(row.outcome.name)}
            for row in self.rows
        ]
        ended = self.ended.isoformat(timespec="seconds")
        report = {"recipes": recipes, "ended": ended, "platform": self.platform}
        return json.dumps(report | {"outdated": self.outdated}, indent=2) + "\n"


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
