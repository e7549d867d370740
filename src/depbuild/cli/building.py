"""What the commands that build have in common."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from depbuild.base.settings import whole_number
from depbuild.cli import path_argument
from depbuild.compiler.cache.settings import CompilerCache
from depbuild.engine.outcome import Outcome
from depbuild.engine.run import Policy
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
    parser.add_argument("--archs", metavar="SPEC", help="other GPU targets; goes to dist/trial/")
    parser.add_argument(
        "--source",
        metavar="DIR",
        type=path_argument,
        help="a local source tree; goes to dist/trial/",
    )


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
    return [Request(files, args.archs, source) for files in Project.at(args.project).select(names)]


def unplanned_in(stack: Stack) -> dict[str, Outcome]:
    failed = {name: Outcome(name, "failed", error=error) for name, error in stack.mistakes.items()}
    return failed | {n: Outcome(n, "skipped", note=stack.why_blocked(n)) for n in stack.blocked}


def policy_of(args: argparse.Namespace) -> Policy:
    return Policy(at_once=args.process, keep_going=args.keep_going, always=args.always_execute)


@contextmanager
def options_of(args: argparse.Namespace) -> Iterator[Options]:
    cache = CompilerCache.from_environment()
    options = Options(args.jobs, args.offline, args.discard_edits, compiler_cache=cache)
    if args.cluster is None:
        yield options
        return

    from depbuild.compiler.cluster.client import connected

    with connected(args.cluster) as cluster:
        yield replace(options, cluster=cluster)
