"""`depbuild about`: where a package came from."""

import argparse
import json
import sys

from depbuild.base.errors import InputError
from depbuild.cli import path_argument
from depbuild.commands.about import about, described, stored_bill


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "package", type=path_argument, metavar="PACKAGE", help="a .conda, .tar.bz2 or .whl"
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print the same as JSON")
    add("--sbom", action="store_true", help="print the CycloneDX file that the package holds")


def run(args: argparse.Namespace) -> None:
    if not args.sbom:
        found = about(args.package)
        print(json.dumps(found, indent=2) if args.json else described(found), flush=True)
    elif bill := stored_bill(args.package):
        sys.stdout.buffer.write(bill)
        sys.stdout.buffer.flush()
    else:
        raise InputError(
            f"{args.package}: is from a depbuild that wrote no bill of materials",
            "Build it again, or leave --sbom out to see what it did record.",
        )
