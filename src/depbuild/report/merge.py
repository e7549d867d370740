"""Taking over what a job of a CI matrix built: its packages and its line of the report."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from depbuild.arch.vendor import VENDORS
from depbuild.base import console
from depbuild.base.errors import BuildError, DepbuildError, explained
from depbuild.base.files import read_state
from depbuild.channel.builds import add_build, current_files, place_of
from depbuild.compiler.counts import Counts
from depbuild.conda.info import read_json
from depbuild.engine.outcome import Outcome, StepRun
from depbuild.engine.state import from_json
from depbuild.plan.model import Request
from depbuild.plan.stack import Stack
from depbuild.recipe.lock import name_of_file
from depbuild.report.night import STATUS_MARKS
from depbuild.report.timeline import trace_name


def merge_all(
    stack: Stack, jobs: Path, asked: Collection[str], platform: str
) -> dict[str, Outcome]:
    """A package is taken only together with those that it was built with.

    Those need no job of their own if they were not `asked` for, and the channel has them.
    """
    done: dict[str, Outcome] = {}
    for name, planned in stack.requests.items():
        request = replace(planned, platform=platform)
        below = stack.plans[name].dependencies.below if name in stack.plans else {}
        # A job's folder has its report.json and dist/, and is named after the recipe or toolkit.
        own, shared = jobs / name, jobs / request.files.toolkit
        job = shared if shared.exists() and not own.exists() else own
        reported = _read(job / "report.json", name)
        if lost := next((one.name for one in below.values() if not done[one.name].artifacts), None):
            done[name] = Outcome.blocked(name, lost)
        elif not (name in asked or reported or own.exists()) and (current := _current(request)):
            done[name] = Outcome(name, "up-to-date", artifacts=current)
        else:
            root = request.files.root
            files = [root / file for one in below.values() for file in done[one.name].artifacts]
            taken = {name_of_file(file.name): file for file in files if file.suffix != ".whl"}
            try:
                done[name] = _take(request, job, reported, taken)
            except (DepbuildError, OSError) as error:
                done[name] = Outcome(name, "failed", error=explained(error))
            if done[name].error:
                console.say(done[name].summary())
    return done


def _current(request: Request) -> tuple[str, ...]:
    files = current_files(request.channel, request.platform, request.files.name)
    return tuple(map(request.files.shown, files))


def _take(request: Request, job: Path, row: Outcome | None, below: Mapping[str, Path]) -> Outcome:
    if not row:
        raise BuildError(
            f"its job left no readable report at {job / 'report.json'}",
            "The job was cancelled, lost its runner or failed before the build. See its log.",
        )
    if not (packages := [job / artifact for artifact in row.artifacts]):
        return row
    for package in packages:
        theirs, name = place_of(package)
        if theirs.folder.parent != job / "dist" or not theirs.holds(name, theirs.index()):
            raise BuildError(f"{package} is missing or damaged", "Run its job again.")
    if (platform := read_json(packages[0], "index.json")[0]["subdir"]) != request.platform:
        fix = f"Merge that job with --platform {platform}."
        raise BuildError(f"{packages[0]} is not for {request.platform}", fix)
    _check_built_with(packages[0], below)
    _, changed = add_build(request.channel, platform, packages)
    return replace(row, published=changed)


def _check_built_with(package: Path, below: Mapping[str, Path]) -> None:
    built_with = read_json(package, "depbuild.json")[0].get("built_with", {}) if below else {}
    for name, other in below.items():
        used = built_with.get(name)
        if used and used != read_json(other, "depbuild.json")[0].get("content"):
            raise BuildError(
                f"its job built another {name} than {other.name}",
                "That source moved between the jobs, or is not reproducible. Run both again.",
            )


def _read(report: Path, name: str) -> Outcome | None:
    """The reverse of `Outcome.as_json`. None if the report has no sound line for the recipe."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        (row,) = [row for row in read_state(report)["recipes"] if row["name"] == name]
        same = ("name", "status", "version", "commit", "seconds", "runs_on", "note")
        cause, *fix = (row["error"] or "").split("\n  ")
        common = row.get("commonest_cause") or {"cause": "", "files": 0}
        trace = report.with_name(trace_name(name))
        outcome = Outcome(
            **{key: row[key] for key in same},
            toolkit={key: row[key] for key in VENDORS},
            compiled=Counts(
                **row["compiled"],
                target_steps_reused=row["target_steps_reused"],
                seconds={slow["file"]: slow["seconds"] for slow in row["slowest"]},
                commonest_cause=str(common["cause"]),
                with_that_cause=int(common["files"]),
            ),
            artifacts=tuple(row["artifacts"]),
            steps=from_json(tuple[StepRun, ...], row["steps"]),
            error=BuildError(cause, "\n".join(fix)) if cause else None,
            trace=str(trace.absolute()) if trace.is_file() else None,
        )
        return outcome if outcome.status in STATUS_MARKS else None
    return None
