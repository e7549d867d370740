"""`depbuild plan`."""

import argparse
import json
from dataclasses import asdict
from typing import Any

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.cli import building
from depbuild.engine.forecast import SavedValues, forecast, saved_in
from depbuild.plan.stack import Stack, stack_of
from depbuild.steps.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every recipe")
    building.add_trial_arguments(parser)
    parser.add_argument("--offline", action="store_true", help="do not ask if a git branch moved")
    parser.add_argument("--json", action="store_true", help="print JSON, with a CI matrix")


def run(args: argparse.Namespace) -> int:
    requests = building.requests_of(args, args.names or ["*"])
    requests, left_out = building.for_platform(requests, args.names)
    for name, why in left_out.items():
        console.say(f"{name}: left out: {why}")
    stack = stack_of(requests)
    recipes: list[dict[str, Any]] = []
    saved, stale = saved_in(args.project.resolve()), set[str]()
    for name in stack.requests:
        recipes.append(_row(name, stack, Options(offline=args.offline), saved, stale))
        if recipes[-1]["status"] == "stale":
            stale.add(name)
    if args.json:
        # A broken recipe is in the matrix too, so that its job fails where people will see it.
        on = {recipe["name"] for recipe in recipes if args.names or recipe["nightly"]}
        for recipe in reversed(recipes):
            on.update(recipe["requires"] if recipe["name"] in on else ())
        due = [r["name"] for r in recipes if r["status"] != "up-to-date" and r["name"] in on]
        matrix = {"include": [{"name": name} for name in due]}
        by_toolkit: dict[str, list[str]] = {}
        for name in due:
            by_toolkit.setdefault(stack.requests[name].files.toolkit, []).append(name)
        jobs = [{"toolkit": kit, "recipes": names} for kit, names in sorted(by_toolkit.items())]
        answer = {"recipes": recipes, "matrix": matrix, "toolkit_matrix": {"include": jobs}}
        print(json.dumps(answer, indent=2))
    else:
        print("\n".join(map(_described, recipes)))
    return InputError.exit_status if any(recipe["error"] for recipe in recipes) else 0


def _row(
    name: str, stack: Stack, options: Options, saved: SavedValues, stale: set[str]
) -> dict[str, Any]:
    if not (plan := stack.plans.get(name)):
        error = str(stack.mistakes.get(name) or f"{name}: {stack.blocked[name]}")
        console.say(f"error: {error}")
        return {"name": name, "status": "broken", "nightly": True, "error": error, "requires": []}
    for warning in plan.targets.warnings:
        console.warn(f"{plan.name}: {warning}")

    steps = forecast(plan, options, saved, stale)
    return {
        "name": plan.name,
        "status": "stale" if any(step.reasons for step in steps) else "up-to-date",
        "nightly": plan.recipe.nightly,
        "error": None,
        "package": plan.package,
        "requires": [files.name for files in plan.dependencies.recipes],
        "version": plan.recipe.version,
        **plan.toolkit.by_vendor(),
        "platform": plan.platform,
        "toolchain": plan.recipe.toolchain,
        "archs": plan.targets.spec,
        **{key: names for key, names in plan.targets.code.listed().items() if key != "lto"},
        "steps": list(map(asdict, steps)),
    }


def _described(recipe: dict[str, Any]) -> str:
    if recipe["error"]:
        return f"{recipe['name']}: cannot be built"
    head = f"{recipe['name']} {recipe['version']} for {recipe['archs']}"
    head += f", after {', '.join(recipe['requires'])}" if recipe["requires"] else ""
    if recipe["status"] == "up-to-date":
        return f"{head}: up to date"
    rows = [("", s["name"], s["status"], "; ".join(s["reasons"])) for s in recipe["steps"]]
    return f"{head}\n{console.table(rows)}"
