"""`depbuild nightly`, which is also `doit nightly`."""

import argparse
import sys
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from depbuild.base import console, process
from depbuild.base.errors import BuildError, DepbuildError, InputError, explained
from depbuild.base.files import write_users_file
from depbuild.base.settings import host_platform
from depbuild.cli import building, path_argument
from depbuild.engine.outcome import Outcome
from depbuild.plan.model import Request
from depbuild.plan.stack import stack_of
from depbuild.recipe.project import Project
from depbuild.report import page, text
from depbuild.report.merge import merge_all
from depbuild.report.night import Night
from depbuild.report.timeline import trace_name

_OFF = "nightly = false"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="a recipe, or a glob; default: all that are on")
    add_folder = partial(add, type=path_argument, metavar="DIR")
    add_folder("--report", help="where the reports go; default: build/report")
    add_folder("--merge", help="build nothing: add to dist/ what CI jobs left in DIR")
    add("--no-outdated", action="store_true", help="do not ask for newer releases")
    building.add_platform_argument(parser)
    building.add_build_arguments(parser)
    parser.set_defaults(keep_going=True)


def run(args: argparse.Namespace) -> int:
    project = Project.at(args.project)
    recipes = project.select(args.names or ["*"])
    if args.merge and not args.merge.is_dir():
        raise InputError(f"--merge: {args.merge} is not a folder", "Put the jobs' results there.")
    folder = args.report or project.root / "build/report"
    folder.mkdir(parents=True, exist_ok=True)  # a wrong path must not show only after hours

    asked = [files.name for files in recipes]
    # A merge plans only to learn what requires what, so it can take any machine's packages.
    platform = host_platform() if args.merge else args.platform
    requests = [Request(files, platform=platform) for files in recipes]
    requests, left_out = building.for_platform(requests, args.names)
    # A recipe that is asked for by its very name is on.
    stack = stack_of(requests, remember=True, if_nightly={*asked} - {*args.names})
    names = list(dict.fromkeys([*asked, *stack.requests]))
    off = [name for name in asked if name not in stack.requests]
    done = {name: Outcome(name, "skipped", note=left_out.get(name, _OFF)) for name in off}
    unfinished: DepbuildError = BuildError(
        "the run was stopped before this recipe was done", "The next run goes on from there."
    )
    try:
        if args.merge:
            done |= merge_all(stack, args.merge, asked, args.platform)
        else:
            for outcome in building.unplanned_in(stack).values():
                done[outcome.name] = outcome
                console.say(outcome.summary())
            building.run_stack(stack, args, done)
    except (DepbuildError, OSError) as error:  # such as a cluster that does not answer
        unfinished = explained(error)
        raise
    finally:
        outcomes = [done.get(name) or Outcome(name, "failed", error=unfinished) for name in names]
        night = Night.of(project.root, outcomes, datetime.now(UTC), args.platform)
        try:
            if not process.stopping.is_set():
                _write(night, folder)  # the rest may take minutes, in which the job may be killed
                night = night.with_diffs(project.root)
                on = [] if args.no_outdated else [one.files for one in stack.requests.values()]
                night = night.with_outdated(project, on, offline=args.offline)
        finally:
            _report(night, folder, args.json)
    return int(any(outcome.status == "failed" for outcome in outcomes))


def _write(night: Night, folder: Path) -> None:
    reports = {"json": night.as_json(), "md": text.markdown(night), "html": page.html(night)}
    for ending, content in reports.items():
        write_users_file(folder / f"report.{ending}", content.encode(errors="backslashreplace"))
    for row in night.rows:
        copy = folder / trace_name(row.outcome.name)
        if row.timeline:
            write_users_file(copy, row.timeline.trace.read_bytes())
        else:
            copy.unlink(missing_ok=True)  # an earlier night's


def _report(night: Night, folder: Path, as_json: bool) -> None:
    _write(night, folder)
    shown = night.as_json() if as_json else text.terminal(night)
    sys.stdout.buffer.write(shown.encode(errors="backslashreplace"))
    sys.stdout.flush()
    console.say(f"the report is in {folder / 'report.html'}")
