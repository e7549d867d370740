"""`depbuild test`."""

import argparse
import json
from dataclasses import asdict

from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.builders.ctest import Result
from depbuild.cli import path_argument
from depbuild.commands.test import retest
from depbuild.steps.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("package", type=path_argument, metavar="PACKAGE", help="a .conda, .tar.bz2 or .whl")
    add("--require-gpu", action="store_true", help="fail if a test that needs a GPU is skipped")
    add("--keep", type=path_argument, metavar="DIR", help="work in this new folder")
    add("--offline", action="store_true", help="use only what is in the cache")
    add("--json", action="store_true", help="print the results as JSON")


def run(args: argparse.Namespace) -> None:
    results: list[Result] = []
    options = Options(offline=args.offline)
    failure = None
    try:
        retest(args.package, options, results, near=args.project, keep=args.keep)
    except BuildError as error:
        failure = error
    skipped = [one for one in results if one.needs_gpu and one.status == "skipped"]
    if args.require_gpu and skipped and not failure:
        names = console.some(one.name for one in skipped)
        failure = BuildError(f"--require-gpu: {names} did not run", skipped[0].why)
    if args.json:
        answer = {"tests": list(map(asdict, results)), "error": failure and str(failure)}
        print(json.dumps(answer, indent=2), flush=True)
    elif results:
        print(console.table([(one.status, one.name, one.why) for one in results]), flush=True)
    if failure:
        raise failure
    if not any(one.needs_gpu or one.status == "skipped" for one in results):
        console.say(f"{args.package.name} records no test that needs a GPU")
