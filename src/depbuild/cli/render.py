"""`depbuild render`."""

import argparse
import sys

from depbuild.base import console
from depbuild.cli import building
from depbuild.plan.memo import plan_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    building.add_trial_arguments(parser)


def run(args: argparse.Namespace) -> None:
    for request in building.requests_of(args, [args.name]):
        plan = plan_for(request)
        for warning in plan.targets.warnings:
            console.warn(f"{request.files.name}: {warning}")
        if not plan.patches:
            console.say(f"{request.files.name} has no patches")
        for patch in plan.patches:
            sys.stdout.buffer.write(patch.content)
    sys.stdout.buffer.flush()
