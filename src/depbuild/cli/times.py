"""`depbuild times`."""

import argparse
import json

from depbuild.base.errors import InputError
from depbuild.base.files import write_users_file
from depbuild.compiler.times import recorded_for
from depbuild.recipe.project import Project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", help="a recipe whose library this machine has built"
    )


def run(args: argparse.Namespace) -> None:
    by_file = {files.times[-1]: files for files in Project.at(args.project).select([args.name])}
    built = {file: times for file, files in by_file.items() if (times := recorded_for(files))}
    if not built:
        name = next(iter(by_file.values())).name
        cause = f"this machine has no compile times for {name}"
        raise InputError(cause, f"Build it first: depbuild build {name}")
    for file, recorded in built.items():
        rounded = {name: float(f"{seconds:.2g}") for name, seconds in sorted(recorded.items())}
        write_users_file(file, json.dumps(rounded, indent=0) + "\n")
        print(by_file[file].shown(file))
