"""`depbuild lock`."""

import argparse

from depbuild.arch.resolver import PLATFORMS
from depbuild.base import console, settings
from depbuild.base.errors import DepbuildError, InputError, explained
from depbuild.base.files import refuse_special, write_users_file
from depbuild.plan.catalog import Catalog
from depbuild.plan.make import make_plan
from depbuild.plan.model import Request
from depbuild.recipe.load import load_recipe
from depbuild.recipe.lock import (
    Lock,
    Needs,
    NewerLock,
    Package,
    Section,
    Wheel,
    dump_lock,
    platforms_in,
    read_lock,
)
from depbuild.recipe.project import Project, RecipeFiles
from depbuild.scaffold.draft import drafted
from depbuild.scaffold.solving import sections_for, solved
from depbuild.steps.toolchain import with_wheels


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="+", metavar="NAME", help="a recipe, or a glob")
    about = "the section to solve; default: this machine's"
    add("--platform", choices=PLATFORMS, default=settings.host_platform(), help=about)


def run(args: argparse.Namespace) -> int:
    # Bad input stops everything before the first write. Targets play no part in a lock.
    project, chosen = Project.at(args.project), []
    catalog = Catalog(project)
    for files in project.select(args.names):
        recipe = load_recipe(files, check_files=False, archs="portable").recipe
        chosen.append((files, recipe, catalog.dependencies_of(files, recipe), _readable(files)))
    status = 0
    for files, recipe, dependencies, lock in chosen:
        shown = files.shown(files.lock)
        advice = f'set toolchain = "{{}}" in {files.own.name}'
        for at, name in enumerate(sections_for(recipe, args.platform)):
            try:
                after = solved(recipe, dependencies, name, to_choose=advice)
                if recipe.uses_python:
                    with drafted(files, {}) as unlocked:
                        plan = make_plan(Request(unlocked), catalog)
                    after = with_wheels(after, plan, args.platform)
            except DepbuildError as error:
                if at:  # this machine can build without it
                    console.warn(f"{shown}: not solved for a {name} machine: {error.cause}")
                    continue
                console.say(f"error: {shown}: {explained(error)}")
                status = error.exit_status
                break
            before, lock[name] = lock.get(name), after
            if after != before:
                write_users_file(files.lock, dump_lock(lock))
            print(f"{shown} ({name}): {_what_moved(before, after)}", flush=True)
        else:
            _warn_of_unfitting(files, lock, Needs.of(recipe, dependencies.required))
    return status


def _warn_of_unfitting(files: RecipeFiles, lock: Lock, needs: Needs) -> None:
    for name in (name for name, section in lock.items() if section.needs != needs):
        platform, host = platforms_in(name)
        fix = f"run `depbuild lock {files.name} --platform {platform}`"
        fix = "remove it" if platform != host and needs.toolchain != "pypi" else fix
        console.warn(f"{files.shown(files.lock)}: the {name} section no longer fits; {fix}")


def _what_moved(before: Section | None, after: Section) -> str:
    if not before:
        return f"locked {len((*after.packages, *after.tools, *after.wheels))} packages"
    old, new = (
        dict[str, Package | Wheel](
            [(package.name, package) for package in (*side.packages, *side.test_packages)]
            + [(f"{package.name} (tool)", package) for package in side.tools]
            + [(f"{wheel.name} (wheel)", wheel) for wheel in side.wheels]
        )
        for side in (before, after)
    )
    rows = []
    for name in sorted(old | new):
        if old.get(name) != new.get(name):
            was, now = _build_of(old.get(name)), _build_of(new.get(name))
            now = "the same, with another sha256" if now == was else now
            rows.append(("", name, was, "->", now))
    if rows:
        return f"{len(rows)} moved\n{console.table(rows)}"
    return "nothing moved" + ("" if before.needs == after.needs else "; it fits its recipe again")


def _build_of(package: Package | Wheel | None) -> str:
    if isinstance(package, Wheel):
        return package.version
    return f"{package.version} {package.build}" if package else "-"


def _readable(files: RecipeFiles) -> Lock:
    refuse_special(files.lock, files.shown(files.lock))  # it cannot be written anew either
    try:
        return read_lock(files)
    except NewerLock:
        raise
    except InputError as error:
        console.warn(f"{error.cause}; writing it anew")
        return {}
