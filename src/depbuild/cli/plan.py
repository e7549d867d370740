"""`depbuild plan`."""

import argparse
import json
from typing import Any

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.cli import building
from depbuild.steps.build import Build, Options
from depbuild.tasks import UpToDate, steps_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every recipe")
    building.add_trial_arguments(parser)
    parser.add_argument("--offline", action="store_true", help="do not ask if a git branch moved")
    parser.add_argument("--json", action="store_true", help="print JSON, with a CI matrix")


def run(args: argparse.Namespace) -> int:
    requests = building.requests_of(args, args.names or ["*"])
    recipes = [_forecast(Build(request, Options(offline=args.offline))) for request in requests]
    if args.json:
        # A broken recipe is in the matrix too, so that its job fails where people will see it.
        due = [r for r in recipes if r["status"] != "up-to-date" and (args.names or r["nightly"])]
        matrix = {"include": [{"name": recipe["name"]} for recipe in due]}
        print(json.dumps({"recipes": recipes, "matrix": matrix}, indent=2))
    else:
        print("\n".join(map(_described, recipes)))
    return InputError.exit_status if any(recipe["error"] for recipe in recipes) else 0


def _forecast(build: Build) -> dict[str, Any]:
    try:
        plan = build.plan
    except InputError as error:
        console.say(f"error: {error}")
        return {"name": build.name, "status": "broken", "nightly": True, "error": str(error)}
    for warning in plan.targets.warnings:
        console.warn(f"{build.name}: {warning}")

    steps, running = [], set()
    for step in steps_of(build):
        check = UpToDate(build, [step])
        reasons = [] if check() else check.reasons
        status = "run" if reasons else "up-to-date"
        if not reasons and (earlier := [name for name in step.uses(build) if name in running]):
            status, reasons = "maybe", [f"if the result of {' or '.join(earlier)} changes"]
        if reasons:
            running.add(step.NAME)
        steps.append({"name": step.NAME, "status": status, "reasons": reasons})
    return {
        "name": build.name,
        "status": "stale" if running else "up-to-date",
        "nightly": plan.recipe.nightly,
        "error": None,
        "version": plan.recipe.version,
        "cuda": plan.cuda,
        "platform": plan.platform,
        "toolchain": plan.recipe.toolchain,
        "archs": plan.targets.spec,
        "cubins": list(map(str, plan.targets.cubins)),
        "ptx": list(map(str, plan.targets.ptx)),
        "steps": steps,
    }


def _described(recipe: dict[str, Any]) -> str:
    if recipe["error"]:
        return f"{recipe['name']}: cannot be built"
    head = f"{recipe['name']} {recipe['version']} for {recipe['archs']}"
    if recipe["status"] == "up-to-date":
        return f"{head}: up to date"
    rows = [("", s["name"], s["status"], "; ".join(s["reasons"])) for s in recipe["steps"]]
    return f"{head}\n{console.table(rows)}"
