"""`depbuild why`."""

import argparse
import json

from depbuild.base.errors import InputError
from depbuild.commands.why import described, why
from depbuild.recipe.project import Project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="a recipe")
    add("file", nargs="?", metavar="FILE", help="a source file, or the end of its path")
    add("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    files, *others = Project.at(args.project).select([args.name])
    if others:
        raise InputError(f"{args.name!r} matches several recipes", "Name one.")
    answer = why(files, args.file)
    print(json.dumps(answer, indent=2) if args.json else described(answer))
