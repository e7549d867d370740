"""`depbuild build`, which is also `doit build`."""

import argparse
import json

from depbuild.base import console
from depbuild.base.errors import InputErrors
from depbuild.cli import building
from depbuild.engine.outcome import Outcome
from depbuild.plan.stack import stack_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME", help="a recipe, or a glob")
    building.add_trial_arguments(parser)
    building.add_build_arguments(parser)


def run(args: argparse.Namespace) -> int:
    # All are planned first: a mistake in the last recipe must not wait for hours of the first.
    stack = stack_of(building.requests_of(args, args.names), remember=True)
    errors = stack.mistakes.values()
    mistakes = [one for e in errors for one in (e.errors if isinstance(e, InputErrors) else [e])]
    for mistake in dict.fromkeys(map(str, mistakes)):  # recipes share a file, and its mistakes
        console.say(f"error: {mistake}")
    done = building.unplanned_in(stack)
    if stack.plans and (not done or args.keep_going):
        building.run_stack(stack, args, done)
    outcomes = [
        done.get(name) or Outcome(name, "skipped", note="another recipe has a mistake")
        for name in stack.requests
    ]
    if args.json:
        print(json.dumps({"recipes": [outcome.as_json() for outcome in outcomes]}, indent=2))
    else:
        print("".join(f"{path}\n" for outcome in outcomes for path in outcome.artifacts), end="")
    return max((outcome.error.exit_status for outcome in outcomes if outcome.error), default=0)
