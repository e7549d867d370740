"""`depbuild plan`."""

import argparse
import json
from dataclasses import asdict
from typing import Any

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.cli import building
from depbuild.engine.forecast import forecast
from depbuild.plan.memo import plan_for
from depbuild.plan.model import Request
from depbuild.plan.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every recipe")
    building.add_trial_arguments(parser)
    parser.add_argument("--offline", action="store_true", help="do not ask if a git branch moved")
    parser.add_argument("--json", action="store_true", help="print JSON, with a CI matrix")


def run(args: argparse.Namespace) -> int:
    requests = building.requests_of(args, args.names or ["*"])
    recipes = [_row(request, Options(offline=args.offline)) for request in requests]
    if args.json:
        # A broken recipe is in the matrix too, so that its job fails where people will see it.
        due = [r for r in recipes if r["status"] != "up-to-date" and (args.names or r["nightly"])]
        matrix = {"include": [{"name": recipe["name"]} for recipe in due]}
        print(json.dumps({"recipes": recipes, "matrix": matrix}, indent=2))
    else:
        print("\n".join(map(_described, recipes)))
    return InputError.exit_status if any(recipe["error"] for recipe in recipes) else 0


def _row(request: Request, options: Options) -> dict[str, Any]:
    try:
        plan = plan_for(request)
    except InputError as error:
        console.say(f"error: {error}")
        return {
            "name": request.files.name,
            "status": "broken",
            "nightly": True,
            "error": str(error),
        }
    for warning in plan.targets.warnings:
        console.warn(f"{plan.name}: {warning}")

    steps = forecast(plan, options)
    return {
        "name": plan.name,
        "status": "stale" if any(step.reasons for step in steps) else "up-to-date",
        "nightly": plan.recipe.nightly,
        "error": None,
        "version": plan.recipe.version,
        "cuda": plan.cuda,
        "platform": plan.platform,
        "toolchain": plan.recipe.toolchain,
        "archs": plan.targets.spec,
        "cubins": list(map(str, plan.targets.cubins)),
        "ptx": list(map(str, plan.targets.ptx)),
        "steps": list(map(asdict, steps)),
    }


def _described(recipe: dict[str, Any]) -> str:
    if recipe["error"]:
        return f"{recipe['name']}: cannot be built"
    head = f"{recipe['name']} {recipe['version']} for {recipe['archs']}"
    if recipe["status"] == "up-to-date":
        return f"{head}: up to date"
    rows = [("", s["name"], s["status"], "; ".join(s["reasons"])) for s in recipe["steps"]]
    return f"{head}\n{console.table(rows)}"
