"""`depbuild patch`."""

import argparse

from depbuild.base.errors import InputError
from depbuild.cli import building
from depbuild.engine.edits import save_edits
from depbuild.steps.build import Build, Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--name", dest="file", metavar="FILE", help="the new patch's file name")
    building.add_trial_arguments(parser)


def run(args: argparse.Namespace) -> int:
    request, *others = building.requests_of(args, [args.name])
    if others:
        raise InputError(f"{args.name!r} matches several recipes", "Name the one that you edited.")
    build = Build(request, Options(offline=True))
    with build.exclusive():
        if saved := save_edits(build, args.file):
            print(request.files.shown(saved))
    return 0
