"""`depbuild patch`."""

import argparse
import json
from dataclasses import asdict

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.cli import building
from depbuild.commands.patch import amend_patch, save_edits
from depbuild.commands.patch_refresh import Refresh, Refreshed, is_stale
from depbuild.plan.memo import plan_for
from depbuild.plan.model import Plan
from depbuild.recipe.load import outline_of
from depbuild.recipe.project import Project
from depbuild.scaffold.bump_record import forget_bump, misplaced_in
from depbuild.scaffold.old_sources import named_source, old_sources
from depbuild.steps.options import Options
from depbuild.steps.stale_patch import patch_command, refresh_advice
from depbuild.workspace.lock import work_lock


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--name", dest="file", metavar="FILE", help="the new patch's file name")
    add("--amend", nargs="?", const="", metavar="PATCH", help="add to this patch, or to the last")
    add("--refresh", action="store_true", help="carry the patches over to the recipe's version")
    add = parser.add_argument
    add("--from", dest="old", metavar="OLD", help="with --refresh: the old version, or its folder")
    add("--discard-edits", action="store_true", help="with --refresh: set unsaved edits aside")
    add("--offline", action="store_true", help="use only what is in the cache")
    add("--json", action="store_true", help="print the result as JSON")
    building.add_trial_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if (args.old is not None or args.discard_edits) and not args.refresh:
        raise InputError("--from and --discard-edits go with --refresh", "Add it, or remove them.")
    request = building.one_request(args, "Name one of them.")
    with work_lock(request.work):
        plan = plan_for(request)
        if args.refresh or (args.amend is not None and is_stale(plan)):
            return _refresh(plan, args)
        saved = save_edits(plan, args.file) if args.amend is None else amend_patch(plan, args.amend)
        shown = saved and request.files.shown(saved)
        if args.json:
            print(json.dumps({"recipe": plan.name, "saved": shown}, indent=2))
        elif shown:
            print(shown)
        return 0


def _refresh(plan: Plan, args: argparse.Namespace) -> int:
    if args.old is None:
        sources = old_sources(plan, offline=args.offline)
    else:
        sources = named_source(plan, args.old, offline=args.offline)
    refresh = Refresh(plan, sources, misplaced_in(plan.files, plan.recipe.version))
    if args.refresh:
        options = Options(offline=args.offline, discard_edits=args.discard_edits)
        result = refresh.start(options, has_named_base=args.old is not None)
    else:
        result = refresh.amend(args.amend)
    if not (
        result.conflict or result.other_recipes_to_refresh or result.other_platforms_to_refresh
    ):
        forget_bump(plan.files, plan.recipe.version)
    if args.json:
        print(json.dumps(asdict(result), indent=2))
    else:
        _print(result)
    _advise(plan, result)
    return 1 if result.conflict else 0


def _print(result: Refreshed) -> None:
    for one in result.patches:
        told = {
            "refreshed": "refreshed" + (f" as {one.saved_as}" * (one.saved_as != one.patch)),
            "not-needed": f"no longer needed, since {result.version} has its changes",
            "conflict": f"CONFLICT in {', '.join(one.conflicts)}",
            "waiting": "waits for the conflict",
        }
        print(f"{one.patch}: {told.get(one.status, one.status)}")
    for path in result.changed:
        if all(path != one.saved_as for one in result.patches):
            print(f"changed {path}")


def _advise(plan: Plan, result: Refreshed) -> None:
    if not result.patches:
        console.say(f"{plan.name} has no patches")
    if conflict := result.conflict:
        if not conflict.base:
            console.warn(
                f"found no source that {conflict.patch} applies to, so every hunk that does not "
                f"fit is a conflict. Name one: `{patch_command(plan, '--refresh')} --from OLD`."
            )
        amend = patch_command(plan, "--amend")
        console.say(f"Resolve the marked conflicts in {result.work_tree}, then run `{amend}`.")
    failing = {plan.platform: result.other_recipes_to_refresh} | result.other_platforms_to_refresh
    for files in Project(plan.files.root).recipes():
        for platform in (platform for platform in failing if files.name in failing[platform]):
            advice = refresh_advice(files.name, outline_of(files) or plan.recipe, platform)
            console.warn(f"a patch still does not fit {files.name} for {platform}: run {advice}")
