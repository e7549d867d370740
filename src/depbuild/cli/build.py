"""`depbuild build`, which is also `doit build`."""

import argparse
import json

from depbuild.base import console
from depbuild.base.errors import InputError, InputErrors
from depbuild.cli import building
from depbuild.engine.outcome import Outcome
from depbuild.engine.run import run_builds
from depbuild.plan.memo import plan_for
from depbuild.plan.model import Request
from depbuild.steps.build import Build


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME", help="a recipe, or a glob")
    building.add_trial_arguments(parser)
    building.add_build_arguments(parser)


def run(args: argparse.Namespace) -> int:
    requests = building.requests_of(args, args.names)
    outcomes = _mistakes_in(requests)
    if not outcomes or args.keep_going:
        with building.options_of(args) as options:
            builds = [Build(request, options) for request in requests]
            outcomes = run_builds(builds, building.policy_of(args))
    if args.json:
        print(json.dumps({"recipes": [outcome.as_json() for outcome in outcomes]}, indent=2))
    else:
        print("".join(f"{path}\n" for outcome in outcomes for path in outcome.artifacts), end="")
    return max((outcome.error.exit_status for outcome in outcomes if outcome.error), default=0)


def _mistakes_in(requests: list[Request]) -> list[Outcome]:
    """Plan all first: a mistake in the last recipe must not wait for hours of the first."""
    outcomes = []
    mistakes: dict[str, None] = {}
    for request in requests:
        outcome = Outcome(request.files.name, "skipped", note="another recipe has a mistake")
        try:
            plan_for(request, remember=True)
        except InputError as error:
            outcome = Outcome(request.files.name, "failed", error=error)
            each = error.errors if isinstance(error, InputErrors) else [error]
            mistakes |= dict.fromkeys(map(str, each))  # recipes share a file, and its mistakes
        outcomes.append(outcome)
    for mistake in mistakes:
        console.say(f"error: {mistake}")
    return outcomes if mistakes else []
