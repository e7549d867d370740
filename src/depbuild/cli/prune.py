"""`depbuild prune`."""

import argparse

from depbuild.base import console
from depbuild.channel.builds import dists_in
from depbuild.cli import building
from depbuild.recipe.project import Project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--keep", type=building.positive, required=True, metavar="N", help="builds of each recipe")
    add("--dry-run", action="store_true", help="list the files, and remove none")


def run(args: argparse.Namespace) -> None:
    root = Project.at(args.project).root
    count = 0
    for dist in [*dists_in(root / "dist"), *dists_in(root / "dist/trial")]:
        for path in dist.prune(args.keep, dry_run=args.dry_run):
            print(path.relative_to(root))
            count += 1
    console.say(f"files {'to remove' if args.dry_run else 'removed'}: {count}")
