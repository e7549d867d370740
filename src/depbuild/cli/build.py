"""`depbuild build`, which is also `doit build`."""

import argparse
import json

from depbuild.base import console
from depbuild.base.errors import InputError, InputErrors
from depbuild.cli import building
from depbuild.engine.outcome import Outcome
from depbuild.engine.run import run_plans
from depbuild.plan.memo import plan_for
from depbuild.plan.model import Plan, Request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME", help="a recipe, or a glob")
    building.add_trial_arguments(parser)
    building.add_build_arguments(parser)


def run(args: argparse.Namespace) -> int:
    requests = building.requests_of(args, args.names)
    plans, done = _plans_and_mistakes(requests)
    if plans and (not done or args.keep_going):
        with building.options_of(args) as options:
            done |= {one.name: one for one in run_plans(plans, options, building.policy_of(args))}
    outcomes = [
        done.get(name) or Outcome(name, "skipped", note="another recipe has a mistake")
        for name in (request.files.name for request in requests)
    ]
    if args.json:
        print(json.dumps({"recipes": [outcome.as_json() for outcome in outcomes]}, indent=2))
    else:
        print("".join(f"{path}\n" for outcome in outcomes for path in outcome.artifacts), end="")
    return max((outcome.error.exit_status for outcome in outcomes if outcome.error), default=0)


def _plans_and_mistakes(requests: list[Request]) -> tuple[list[Plan], dict[str, Outcome]]:
    """Plan all first: a mistake in the last recipe must not wait for hours of the first."""
    plans, failed = [], {}
    mistakes: dict[str, None] = {}
    for request in requests:
        try:
            plans.append(plan_for(request, remember=True))
        except InputError as error:
            failed[request.files.name] = Outcome(request.files.name, "failed", error=error)
            each = error.errors if isinstance(error, InputErrors) else [error]
            mistakes |= dict.fromkeys(map(str, each))  # recipes share a file, and its mistakes
    for mistake in mistakes:
        console.say(f"error: {mistake}")
    return plans, failed
