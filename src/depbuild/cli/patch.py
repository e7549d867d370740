"""`depbuild patch`."""

import argparse

from depbuild.cli import building
from depbuild.commands.patch import amend_patch, save_edits
from depbuild.plan.memo import plan_for
from depbuild.workspace.lock import work_lock


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--name", dest="file", metavar="FILE", help="the new patch's file name")
    add("--amend", nargs="?", const="", metavar="PATCH", help="add to this patch, or to the last")
    building.add_trial_arguments(parser)


def run(args: argparse.Namespace) -> None:
    request = building.one_request(args, "Name the one that you edited.")
    with work_lock(request.work):
        plan = plan_for(request)
        saved = save_edits(plan, args.file) if args.amend is None else amend_patch(plan, args.amend)
        if saved:
            print(request.files.shown(saved))
