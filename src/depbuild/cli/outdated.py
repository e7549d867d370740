"""`depbuild outdated`."""

import argparse
import json

from depbuild.base import console
from depbuild.base.errors import BuildError, InputError
from depbuild.cli import library_argument
from depbuild.recipe.project import Project
from depbuild.scaffold.outdated import findings_for, rows_of

_EXIT_STATUSES = {"unknown": BuildError.exit_status, "broken": InputError.exit_status}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = "a recipe, a glob or a library; default: every recipe"
    add("names", nargs="*", type=library_argument, metavar="NAME", help=about)
    add("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    project = Project.at(args.project)
    everything, recipes = project.recipes(), []
    for name in args.names or ["*"]:
        recipes += [one for one in everything if one.library == name] or project.select([name])
    findings = findings_for(project, list(dict.fromkeys(recipes)))
    if args.json:
        print(json.dumps({"findings": findings}, indent=2))
    else:
        print(console.table([row for finding in findings for row in rows_of(finding)]))
    return max((_EXIT_STATUSES.get(finding["status"], 0) for finding in findings), default=0)
