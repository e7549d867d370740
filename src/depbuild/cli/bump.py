"""`depbuild bump`."""

import argparse

from depbuild.base import console
from depbuild.base.settings import host_platform
from depbuild.cli import library_argument
from depbuild.plan.catalog import Catalog
from depbuild.recipe.project import Project
from depbuild.scaffold.bump import prepare_bump
from depbuild.scaffold.bump_record import note_bump
from depbuild.scaffold.draft import replace_all
from depbuild.scaffold.patch_check import Verdict, verdicts_on
from depbuild.scaffold.relocking import with_new_locks
from depbuild.scaffold.upstream import plain_version
from depbuild.steps.stale_patch import refresh_advice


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
    failed = [one for one in verdicts if one.failure]
    misplaced = {one.patch.digest for one in failed if one.is_misplaced}
    stale = {one.member.files: one.member.recipe for one in failed}
    moved = {files: old for files, old in stale.items() if old.version != version or args.rev}
    records = {note_bump(files, old, version, misplaced) for files, old in moved.items()}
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
    _print_verdicts(verdicts)
    if failed:
        patches, first = console.some(sorted({one.patch.origin for one in failed})), failed[0]
        advice = refresh_advice(first.member.files.name, first.member.recipe, first.platform)
        console.warn(f"before building {version}, carry {patches} over: {advice}")
    for name, error in unlocked.items():
        console.warn(f"before building, mend this and run `depbuild lock {name}`: {error}")


def _print_verdicts(verdicts: list[Verdict]) -> None:
    builds: dict[tuple[str, str], list[str]] = {}
    for one in verdicts:
        name = one.member.files.name + f" on {one.platform}" * (one.platform != host_platform())
        builds.setdefault((one.patch.origin, one.failure), []).append(name)
    everyone = {name for names in builds.values() for name in names}
    for (patch, failure), names in builds.items():
        scope = f" for {', '.join(names)}" if len(names) < len(everyone) else ""
        print(f"{patch}: FAILS{scope}\n  {failure}" if failure else f"{patch}: applies{scope}")
