"""`depbuild lock`."""

import argparse

from depbuild import arch, console, settings
from depbuild.conda.locking import solve_section
from depbuild.errors import InputError
from depbuild.files import write_whole
from depbuild.project import Project, RecipeFiles
from depbuild.recipe.load import load_recipe
from depbuild.recipe.lock import Lock, Needs, NewerLock, dump_lock, moves, read_lock


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME", help="a recipe, or a glob")
    parser.add_argument(
        "--platform",
        choices=["linux-64", "linux-aarch64"],
        default=settings.host_platform(),
        help="the section to solve; default: this machine's",
    )


def run(args: argparse.Namespace) -> int:
    recipes = {
        files: load_recipe(files, check_files=False).recipe
        for files in Project.at(args.project).select(args.names)
    }
    for files, recipe in recipes.items():
        lock = _readable_lock(files)
        before = lock.get(args.platform)
        after = solve_section(Needs.of(recipe, arch.toolkit(recipe.cuda).version), args.platform)
        if after != before:
            write_whole(files.lock, dump_lock(lock | {args.platform: after}))
        head = f"{files.shown(files.lock)} ({args.platform})"
        if not before:
            print(f"{head}: locked {len(after.packages)} packages")
        elif moved := moves(before.packages, after.packages):
            rows = [("", name, old, "->", new) for name, old, new in moved]
            print(f"{head}: {len(moved)} moved\n{console.table(rows)}")
        else:
            print(f"{head}: nothing moved")
    return 0


def _readable_lock(files: RecipeFiles) -> Lock:
    try:
        return read_lock(files)
    except NewerLock:
        raise
    except InputError as error:
        console.warn(f"{error.cause}; writing it anew")
        return {}
