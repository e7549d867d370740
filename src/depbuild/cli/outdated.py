"""`depbuild outdated`."""

import argparse
import json
from typing import Any

from depbuild.base import console
from depbuild.base.errors import BuildError, InputError
from depbuild.cli import library_argument
from depbuild.recipe.project import Project
from depbuild.scaffold.outdated import findings_for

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
        print(console.table([row for finding in findings for row in _rows(finding)]))
    return max((_EXIT_STATUSES.get(finding["status"], 0) for finding in findings), default=0)


def _rows(finding: dict[str, Any]) -> list[tuple[str, ...]]:
    versions = " -> ".join(filter(None, (finding["version"], finding["newer"])))
    if finding["kind"] == "toolkit" and versions:
        versions = f"CUDA {versions}"
    # A command has its line to itself, since a reason may quote a server.
    first, *rest = [text for text in (finding["command"], finding["reason"]) if text] or [""]
    head = finding["name"], versions, finding["status"]
    return [(*head, first), *(("", "", "", text) for text in rest)]
