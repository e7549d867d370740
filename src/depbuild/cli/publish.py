"""`depbuild publish`."""

import argparse
import json

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.channel.publish import publish, withdraw
from depbuild.channel.storage import FolderStorage
from depbuild.channel.url import storage_at
from depbuild.recipe.project import Project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("url", metavar="URL", help="the channel: file:///PATH or s3://BUCKET/FOLDER")
    add("--dry-run", action="store_true", help="say what would change, and write nothing")
    either = parser.add_mutually_exclusive_group().add_argument
    either(
        "--fixed-names",
        action="store_true",
        help="also put each .tar.bz2 at the top as NAME-VERSION-1.tar.bz2, for scripts to fetch",
    )
    either(
        "--withdraw",
        action="append",
        metavar="GLOB",
        help="only unlist files such as 'linux-64/NAME-1.0-*' or 'simple/NAME-1.0+*'",
    )
    add("--json", action="store_true", help="print what happened to each file as JSON")


def run(args: argparse.Namespace) -> None:
    dist = Project.at(args.project).root / "dist"
    with storage_at(args.url.strip()) as to:
        if isinstance(to, FolderStorage) and to.root.resolve().is_relative_to(dist.resolve()):
            fix = "Name another folder."
            raise InputError(f"publish: {to.root} is in this project's own dist/", fix)
        if args.withdraw:
            done = withdraw(dist, to, args.withdraw, dry_run=args.dry_run)
        else:
            done = publish(dist, to, fixed_names=args.fixed_names, dry_run=args.dry_run)
    rows = [(what, name) for name, what in done.items()]
    print(json.dumps({"files": done}, indent=2) if args.json else console.table(rows))
    if args.dry_run:
        console.say("nothing was written")
