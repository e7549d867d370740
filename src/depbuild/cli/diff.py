"""`depbuild diff`: compare two builds, and name what the newer one loses."""

import argparse
import json

from depbuild.base.errors import InputError
from depbuild.cli import path_argument
from depbuild.commands.diff.compare import compare
from depbuild.commands.diff.document import as_json
from depbuild.commands.diff.text import described


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("old", type=path_argument, metavar="OLD", help="a conda package, wheel, binary or folder")
    add("new", type=path_argument, metavar="NEW", help="the one that is to replace it")
    add("--all", action="store_true", help="cut no list, and show unchanged kernels too")
    add("--json", action="store_true", help="print the findings as JSON")


def run(args: argparse.Namespace) -> int:
    diff = compare(args.old, args.new)
    if args.json:  # not indented, which would take longer than the comparison
        print(json.dumps(as_json(diff, unchanged=args.all)), flush=True)
    else:
        print(described(diff, everything=args.all), flush=True)
    if diff.unreadable and not diff.has_losses:
        fix = "Download or build it again. docs/inspect.md lists the code that cannot be read."
        raise InputError(diff.unreadable[0], fix)
    return int(diff.has_losses)
