"""`depbuild new`."""

import argparse
import re

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.recipe.project import Project
from depbuild.scaffold.comparison import described
from depbuild.scaffold.new_library import add_library
from depbuild.scaffold.new_version import add_version


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("library", metavar="LIB", help="its folder's name in recipes/")
    parser.add_argument("--cuda", required=True, metavar="X.Y", help="the CUDA version to add")
    parser.add_argument("--archs", metavar="SPEC", help="GPU targets for this version alone")
    parser.add_argument(
        "--skip-unsupported", action="store_true", help="drop targets that this toolkit lacks"
    )
    parser.add_argument(
        "--toolchain", choices=["conda", "system"], help="system: the toolkit in CUDA_HOME or PATH"
    )
    first = parser.add_argument_group("for a new library")
    first.add_argument("--url", help="its source archive")
    first.add_argument("--version", help="default: the one in the archive's name")
    first.add_argument("--license", metavar="NAME", help="such as MIT or BSD-3-Clause")


def run(args: argparse.Namespace) -> int:
    project = Project.at(args.project)
    library = re.sub(r"^recipes/|/$", "", args.library)  # as the shell completes it
    cuda = args.cuda.strip()
    given = {
        "cuda": f"{cuda}.0" if len(cuda) == 2 and cuda.isdecimal() else cuda,
        "archs": args.archs,
        "skip_unsupported": args.skip_unsupported or None,
        "toolchain": args.toolchain,
    }
    own_keys = {key: value for key, value in given.items() if value is not None}
    if args.url is not None:
        added = add_library(
            project, library, own_keys, url=args.url, version=args.version, license=args.license
        )
    elif args.version or args.license:
        raise InputError(
            "--version and --license are for a new library, and need --url",
            "To change a library's version, use `depbuild bump`.",
        )
    else:
        added = add_version(project, library, own_keys)

    files = added.files
    for path in [*([files.shared] if args.url else []), files.own, files.lock]:
        print(f"wrote {files.shown(path)}")
    print(described(added))
    for warning in added.plan.targets.warnings:
        console.warn(warning)
    console.say(f"next: doit build {files.name}")
    return 0
