"""Taking over what a job of a CI matrix built: its packages and its line of the report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from depbuild.base import console
from depbuild.base.errors import BuildError, DepbuildError, explained
from depbuild.base.files import read_state
from depbuild.builders.counts import Counts
from depbuild.engine.outcome import Outcome, StepRun
from depbuild.engine.records import from_json
from depbuild.package.local_channel import Channel
from depbuild.plan.model import Request
from depbuild.report.night import STATUS_MARKS


def merged(request: Request, jobs: Path) -> Outcome:
    """`jobs/NAME/` holds the `report.json` and the `dist/` of the job that built NAME."""
    name = request.files.name
    try:
        outcome = _read(jobs / name / "report.json", name)
        if outcome.artifacts:
            packages = [jobs / name / artifact for artifact in outcome.artifacts]
            theirs = Channel(jobs / name / "dist", packages[0].parent.name)
            for package in packages:
                if package.parent != theirs.folder or not theirs.holds(package.name):
                    raise BuildError(f"{package} is missing or damaged", "Run its job again.")
            changed = Channel(request.channel, theirs.platform).publish(packages)
            outcome = replace(outcome, published=changed)
    except (DepbuildError, OSError) as error:
        outcome = Outcome(name, "failed", error=explained(error))
    if outcome.error:
        console.say(outcome.summary())
    return outcome


def _read(report: Path, name: str) -> Outcome:
    try:
        (row,) = [row for row in read_state(report)["recipes"] if row["name"] == name]
        return _outcome(row)
    except (LookupError, TypeError, ValueError, AttributeError):
        raise BuildError(
            f"its job left no readable report at {report}",
            "The job was cancelled, lost its runner or failed before the build. See its log.",
        ) from None


def _outcome(row: dict[str, Any]) -> Outcome:
    if row["status"] not in STATUS_MARKS:
        raise ValueError(row["status"])
    same = (
        "name",
        "status",
        "version",
        "cuda",
        "commit",
        "seconds",
        "runs_on",
        "note",
    )
    cause, *fix = (row["error"] or "").split("\n  ")
    return Outcome(
        **{key: row[key] for key in same},
        compiled=Counts(
            **row["compiled"],
            target_steps_reused=row["target_steps_reused"],
            seconds={slow["file"]: slow["seconds"] for slow in row["slowest"]},
        ),
        artifacts=tuple(row["artifacts"]),
        steps=from_json(tuple[StepRun, ...], row["steps"]),
        error=BuildError(cause, "\n".join(fix)) if cause else None,
    )
