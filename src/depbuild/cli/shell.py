"""`depbuild shell`."""

import argparse

from depbuild.cli import building
from depbuild.commands.shell import open_shell
from depbuild.plan.stack import stack_of
from depbuild.steps.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] NAME [-- COMMAND...]"
    parser.add_argument("name", metavar="NAME")
    building.add_trial_arguments(parser)
    add = parser.add_argument
    add("--fresh", action="store_true", help="start from a new copy of the source")
    add("-j", "--jobs", type=building.job_count, metavar="N", help="compilers at once")
    add("--offline", action="store_true", help="use only what is in the cache")


def run(args: argparse.Namespace) -> int:
    stack = stack_of([building.one_request(args, "Name one.")])
    for mistake in stack.mistakes.values():
        raise mistake
    options = Options(args.jobs, args.offline)
    return open_shell(list(stack.plans.values()), options, args.to_run, fresh=args.fresh)
