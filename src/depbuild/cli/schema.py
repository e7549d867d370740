"""`depbuild schema`."""

import argparse

from depbuild.recipe.schema import schema_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "After an upgrade, run `depbuild schema > recipe.schema.json` in your project."


def run(args: argparse.Namespace) -> None:
    print(schema_text(), end="")
