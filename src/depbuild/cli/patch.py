"""`depbuild patch`."""

import argparse

from depbuild.base.errors import InputError
from depbuild.cli import building
from depbuild.engine.edits import save_edits
from depbuild.engine.holding import holding
from depbuild.plan.memo import plan_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--name", dest="file", metavar="FILE", help="the new patch's file name")
    building.add_trial_arguments(parser)


def run(args: argparse.Namespace) -> int:
    request, *others = building.requests_of(args, [args.name])
    if others:
        raise InputError(f"{args.name!r} matches several recipes", "Name the one that you edited.")
    with holding(request.work):
        if saved := save_edits(plan_for(request), args.file):
            print(request.files.shown(saved))
    return 0
