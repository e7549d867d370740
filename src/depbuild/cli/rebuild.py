"""`depbuild rebuild`."""

import argparse
import json

from depbuild.cli import path_argument
from depbuild.cli.building import job_count
from depbuild.commands.rebuild import rebuild
from depbuild.compiler.cache.settings import CompilerCache
from depbuild.steps.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("package", type=path_argument, metavar="PACKAGE", help="a .conda, .tar.bz2 or .whl")
    add("--source", type=path_argument, metavar="DIR", help="its source, if a local folder")
    add("--cached", action="store_true", help="trust the compiler cache")
    add("--keep", type=path_argument, metavar="DIR", help="build in this new folder")
    add("-j", "--jobs", type=job_count, metavar="N", help="compilers at once")
    add("--offline", action="store_true", help="use only what is in the cache")
    add("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> int:
    cache = CompilerCache.from_environment() if args.cached else CompilerCache(None)
    options = Options(jobs=args.jobs, offline=args.offline, compiler_cache=cache)
    verdict = rebuild(args.package, options, near=args.project, source=args.source, keep=args.keep)
    if args.json:
        print(json.dumps({"identical": verdict.identical, "files": verdict.files}, indent=2))
    elif verdict.identical:
        print(f"{args.package.name}: identical, byte for byte")
    elif not verdict.files:
        print(f"{args.package.name}: every file is identical; only the packing differs")
    else:
        print(f"{args.package.name}: differs in {len(verdict.files)} of its files")
        print("\n".join(f"  {state:8}{name}" for name, state in verdict.files.items()))
    return 1 if verdict.files else 0
