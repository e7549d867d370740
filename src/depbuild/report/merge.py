"""Taking over what a job of a CI matrix built: its packages and its line of the report."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from depbuild.arch.vendor import VENDORS
from depbuild.base import console, settings
from depbuild.base.errors import BuildError, DepbuildError, explained
from depbuild.base.files import read_state
from depbuild.channel.local import Channel, is_current, recipe_of
from depbuild.compiler.counts import Counts
from depbuild.engine.outcome import Outcome, StepRun
from depbuild.engine.records import from_json
from depbuild.plan.model import Request
from depbuild.plan.stack import Stack
from depbuild.report.night import STATUS_MARKS


def merge_all(stack: Stack, jobs: Path, asked: Collection[str]) -> dict[str, Outcome]:
    """A package is taken only together with those that it was built with.

    Those need no job of their own if they were not `asked` for, and the channel has them.
    """
    done: dict[str, Outcome] = {}
    for name, request in stack.requests.items():
        below = stack.plans[name].dependencies.below if name in stack.plans else {}
        if lost := next((one.name for one in below.values() if not done[one.name].artifacts), None):
            done[name] = Outcome(name, "skipped", note=f"it requires {lost}, which failed")
        elif name not in asked and not _has_job(request, jobs) and (current := _current(request)):
            done[name] = Outcome(name, "up-to-date", artifacts=current)
        else:
            root = request.files.root
            taken = {package: root / done[one.name].artifacts[0] for package, one in below.items()}
            done[name] = merged(request, jobs, taken)
    return done


def _current(request: Request) -> tuple[str, ...]:
    channel = Channel(request.channel, settings.host_platform())
    records = channel.records()
    return tuple(
        request.files.shown(channel.folder / name)
        for name, row in sorted(records.items())
        if recipe_of(row) == request.files.name and is_current(name, records)
    )


def _job_of(request: Request, jobs: Path) -> Path:
    """The folder with its `report.json` and `dist/`, named after the recipe or its toolkit."""
    own, shared = jobs / request.files.name, jobs / request.files.toolkit
    return shared if shared.exists() and not own.exists() else own


def _has_job(request: Request, jobs: Path) -> bool:
    name = request.files.name
    with suppress(BuildError):
        return bool(_read(_job_of(request, jobs) / "report.json", name))
    return (jobs / name).exists()


def merged(request: Request, jobs: Path, below: Mapping[str, Path]) -> Outcome:
    name, job = request.files.name, _job_of(request, jobs)
    try:
        outcome = _read(job / "report.json", name)
        if outcome.artifacts:
            packages = [job / artifact for artifact in outcome.artifacts]
            theirs = Channel(job / "dist", packages[0].parent.name)
            for package in packages:
                if package.parent != theirs.folder or not theirs.holds(package.name):
                    raise BuildError(f"{package} is missing or damaged", "Run its job again.")
            _check_built_with(packages[0], below)
            changed = Channel(request.channel, theirs.platform).add(packages)
            outcome = replace(outcome, published=changed)
    except (DepbuildError, OSError) as error:
        outcome = Outcome(name, "failed", error=explained(error))
    if outcome.error:
        console.say(outcome.summary())
    return outcome


def _check_built_with(package: Path, below: Mapping[str, Path]) -> None:
    from depbuild.conda.info import read_json

    built_with = read_json(package, "depbuild.json")[0].get("built_with", {}) if below else {}
    for name, other in below.items():
        used = built_with.get(name)
        if used and used != read_json(other, "depbuild.json")[0].get("content"):
            raise BuildError(
                f"its job built another {name} than {other.name}",
                "That source moved between the jobs, or is not reproducible. Run both again.",
            )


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
        "commit",
        "seconds",
        "runs_on",
        "note",
    )
    cause, *fix = (row["error"] or "").split("\n  ")
    return Outcome(
        **{key: row[key] for key in same},
        toolkit={key: row.get(key) for key in VENDORS},
        compiled=Counts(
            **row["compiled"],
            target_steps_reused=row["target_steps_reused"],
            seconds={slow["file"]: slow["seconds"] for slow in row["slowest"]},
        ),
        artifacts=tuple(row["artifacts"]),
        steps=from_json(tuple[StepRun, ...], row["steps"]),
        error=BuildError(cause, "\n".join(fix)) if cause else None,
    )
