"""What the commands that build have in common."""

import argparse
import os
from contextlib import ExitStack
from pathlib import Path

from depbuild.base.errors import InputError
from depbuild.base.platforms import MACHINES
from depbuild.base.settings import host_platform, whole_number
from depbuild.cli import path_argument
from depbuild.compiler.cache.settings import CompilerCache
from depbuild.engine.outcome import Outcome
from depbuild.engine.run import Policy, run_plans
from depbuild.plan.model import Request
from depbuild.plan.stack import Stack
from depbuild.recipe.project import Project
from depbuild.steps.options import Options

MOST_JOBS = 4096  # each is a lock file


def positive(text: str) -> int:
    if not (number := whole_number(text)):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a whole number above 0, of up to 18 digits"
        )
    return number


def job_count(text: str) -> int:
    return min(positive(text), MOST_JOBS)


def add_trial_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    where = "goes to dist/trial/"
    add("--archs", metavar="SPEC", help=f"other GPU targets; {where}")
    add("--source", metavar="DIR", type=path_argument, help=f"a local source tree; {where}")
    add("--quick", action="store_true", help=f"one GPU target, and no optimisers; {where}")
    add_platform_argument(parser)


def add_platform_argument(parser: argparse.ArgumentParser) -> None:
    about = "what the packages are for; default: this machine"
    parser.add_argument("--platform", choices=MACHINES, default=host_platform(), help=about)


def add_build_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-j", "--jobs", type=job_count, metavar="N", help="compilers at once, on this machine")
    add("-n", "--process", type=positive, metavar="N", help="recipes at once; 1, or 4 in a stack")
    add("-c", "--continue", dest="keep_going", action="store_true", help="go on after a failure")
    add("-a", "--always-execute", action="store_true", help="run up-to-date steps too")
    add("-v", "--verbosity", choices="012", help=argparse.SUPPRESS)  # doit's users type it
    add("--offline", action="store_true", help="use only what is in the cache")
    add("--cluster", metavar="ADDRESS", help="compile on the Dask cluster at tcp://HOST:PORT")
    add("--discard-edits", action="store_true", help="drop unsaved edits in the work tree")
    add("--json", action="store_true", help="print the result as JSON")


def requests_of(args: argparse.Namespace, names: list[str]) -> list[Request]:
    source = args.source and Path(os.path.realpath(args.source))
    return [
        Request(files, args.archs, source, platform=args.platform, quick=args.quick)
        for files in Project.at(args.project).select(names)
    ]


def for_platform(requests: list[Request], names: list[str]) -> tuple[list[Request], dict[str, str]]:
    """Less those that only a glob named, and that are not for the platform. Also says why."""
    left_out = {}
    for request in requests:
        if request.files.name not in names:
            from depbuild.recipe.load import outline_of

            recipe, name = outline_of(request.files), request.files.name
            if recipe and recipe.toolchain != "pypi" and request.is_cross:
                left_out[name] = 'a cross-build needs toolchain = "pypi"'
            elif recipe and not recipe.is_for(request.platform):
                left_out[name] = f"archs has no list for {request.platform}"
    return [one for one in requests if one.files.name not in left_out], left_out


def one_request(args: argparse.Namespace, fix: str) -> Request:
    request, *others = requests_of(args, [args.name])
    if others:
        raise InputError(f"{args.name!r} matches several recipes", fix)
    return request


def unplanned_in(stack: Stack) -> dict[str, Outcome]:
    failed = {name: Outcome(name, "failed", error=error) for name, error in stack.mistakes.items()}
    skipped = {name: Outcome(name, "skipped", note=why) for name, why in stack.blocked.items()}
    return failed | skipped


def run_stack(stack: Stack, args: argparse.Namespace, done: dict[str, Outcome]) -> None:
    cache = CompilerCache.from_environment()
    policy = Policy(at_once=args.process, keep_going=args.keep_going, always=args.always_execute)
    with ExitStack() as connection:
        cluster = None
        if args.cluster is not None:
            from depbuild.compiler.cluster.client import connected

            cluster = connection.enter_context(connected(args.cluster))
        options = Options(args.jobs, args.offline, args.discard_edits, cluster, cache)
        run_plans(list(stack.plans.values()), options, policy, done)
