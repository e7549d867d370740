"""`depbuild prune`."""

import argparse

from depbuild.base import console
from depbuild.channel.dist import Dist
from depbuild.cli import building
from depbuild.recipe.project import Project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--keep", type=building.positive, required=True, metavar="N", help="builds of each recipe")
    add("--dry-run", action="store_true", help="list the files, and remove none")


def run(args: argparse.Namespace) -> None:
    root = Project.at(args.project).root
    count = 0
    for folder in [*sorted(root.glob("dist/linux-*/")), *sorted(root.glob("dist/trial/linux-*/"))]:
        for path in Dist(folder).prune(args.keep, dry_run=args.dry_run):
            print(path.relative_to(root))
            count += 1
    console.say(f"files {'to remove' if args.dry_run else 'removed'}: {count}")
