"""The options --cuda and --rocm."""

import argparse

from depbuild.arch.vendor import VENDORS, Release


def add_arguments(parser: argparse.ArgumentParser, about: str, *, required: bool = True) -> None:
    group = parser.add_mutually_exclusive_group(required=required)
    for key, vendor in VENDORS.items():
        group.add_argument(f"--{key}", metavar="X.Y", help=f"the {vendor.title} {about}")


def typed(args: argparse.Namespace) -> dict[str, str]:
    """The one that was given, by its vendor's key."""
    return {key: vars(args)[key] for key in VENDORS if vars(args)[key] is not None}


def chosen(args: argparse.Namespace) -> Release | None:
    return next((VENDORS[key].release(version) for key, version in typed(args).items()), None)
