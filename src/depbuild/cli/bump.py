"""`depbuild bump`."""

import argparse

from depbuild.base import console
from depbuild.cli import library_argument
from depbuild.plan.catalog import Catalog
from depbuild.recipe.project import Project
from depbuild.scaffold.bump import prepare_bump
from depbuild.scaffold.bump_record import note_bump
from depbuild.scaffold.draft import replace_all
from depbuild.scaffold.patch_check import verdicts_on
from depbuild.scaffold.relocking import with_new_locks
from depbuild.scaffold.upstream import plain_version


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("library", type=library_argument, metavar="LIB", help="a library, or one recipe of it")
    add("version", metavar="VERSION")
    add("--rev", help="for a git source: the new tag, branch or commit")


def run(args: argparse.Namespace) -> None:
    version = plain_version(args.version)
    project = Project.at(args.project)
    bump = prepare_bump(project, args.library, version, args.rev)
    verdicts = verdicts_on(bump, Catalog(project))
    bump, unlocked = with_new_locks(bump, Catalog(project))
    failing = {name for (_, failure), names in verdicts.items() if failure for name in names}
    stale = [member for member in bump.moving if member.files.name in failing]
    moved = [member for member in stale if member.recipe.version != version or args.rev]
    records = {note_bump(member.files, member.recipe, version) for member in moved}
    replace_all(bump.contents)

    for path in (*bump.contents, *records):
        print(f"changed {bump.moving[0].files.shown(path)}")
    for member in bump.moving:
        old = member.recipe.version
        move = f"already at {old}" if old == version else f"{old} -> {version}"
        print(f"{member.files.name}: {move}")
    for member in bump.staying:
        files = member.files
        pinner = f"[variants.{member.variant}]" if member.variant else files.own.name
        print(f"{files.name}: stays at {member.recipe.version}, as {pinner} pins it")
    for (patch, failure), names in verdicts.items():
        scope = f" for {', '.join(names)}" if len(names) < len(bump.moving) else ""
        result = f"FAILS{scope}\n  {failure}" if failure else f"applies{scope}"
        print(f"{patch}: {result}")
    if failed := sorted({patch for patch, failure in verdicts if failure}):
        command = f"depbuild patch {stale[0].files.name} --refresh"
        console.warn(f"before building {version}, carry {console.some(failed)} over: `{command}`")
    for name, error in unlocked.items():
        console.warn(f"before building, mend this and run `depbuild lock {name}`: {error}")
