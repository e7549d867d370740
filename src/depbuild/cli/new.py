"""`depbuild new`."""

import argparse
import os

from depbuild.base import console
from depbuild.base.errors import DepbuildError, InputError, explained
from depbuild.cli import library_argument, path_argument, toolkits
from depbuild.recipe.project import Project
from depbuild.recipe.rules import with_minor
from depbuild.scaffold import origins
from depbuild.scaffold.comparison import described
from depbuild.scaffold.new_library import add_library
from depbuild.scaffold.new_version import Added, add_version, libraries_in_order, release_in
from depbuild.scaffold.upstream import plain_version

_SOURCES = "--url, --pypi, --git or --path"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "library",
        nargs="?",
        type=library_argument,
        metavar="LIB",
        help="its folder's name in recipes/; default for a new library: the source's name",
    )
    toolkits.add_arguments(parser, "version to add")
    add("--all", action="store_true", help="add it to every library")
    add("--archs", metavar="SPEC", help="GPU targets for this version alone")
    add("--skip-unsupported", action="store_true", help="drop targets that this toolkit lacks")
    add("--toolchain", choices=["conda", "pypi", "system"], help="where the toolkit comes from")
    first = parser.add_argument_group("for a new library")
    first.add_argument("--url", help="its source archive")
    first.add_argument("--pypi", metavar="NAME", help="its project on PyPI, which has an sdist")
    first.add_argument("--git", metavar="URL", help="its repository")
    first.add_argument("--path", type=path_argument, metavar="DIR", help="its folder")
    first.add_argument("--rev", help="a tag, branch or commit; default: the newest version tag")
    first.add_argument("--version", help="default: the newest, or the one that the source names")
    first.add_argument("--license", metavar="NAME", help="such as MIT; default: a guess")
    first.add_argument(
        "--wheel",
        action=argparse.BooleanOptionalAction,
        help="draft its Python package, or else its C or C++ library; default: a guess",
    )


def run(args: argparse.Namespace) -> int:
    project = Project.at(args.project)
    ((vendor, version),) = toolkits.typed(args).items()
    given = {
        vendor: with_minor(version.strip()),
        "archs": args.archs,
        "skip_unsupported": args.skip_unsupported or None,
        "toolchain": args.toolchain,
    }
    own_keys = {key: value for key, value in given.items() if value is not None}
    origin = _origin(args, project)
    if args.all:
        if args.library is not None:
            raise InputError("--all does not go with a library's name", "Give one of the two.")
        return _add_to_all(project, own_keys)
    if origin:
        added = add_library(project, args.library, own_keys, origin, args.license, args.wheel)
        print(f"wrote {added.files.shown(added.files.shared)}")
    elif args.library is not None:
        added = add_version(project, args.library, own_keys)
    else:
        fix = f"Give its name, or --all, or start one with {_SOURCES}."
        raise InputError("no library is named", fix)
    _report(added)
    if origin and b"  # guess: " in added.files.shared.read_bytes():
        console.say(f"check the lines marked `# guess` in {added.files.shown(added.files.shared)}")
    _say_what_is_next([added], added.to_build)
    return int(bool(added.unlocked))


def _origin(args: argparse.Namespace, project: Project) -> origins.Origin | None:
    given = [f"--{key}" for key in ("url", "pypi", "git", "path") if vars(args)[key] is not None]
    if len(clashing := ["--all"] * args.all + given) > 1:
        raise InputError(f"{' and '.join(clashing)} do not go together", "Give one of them.")
    if args.rev is not None and args.git is None:
        raise InputError("--rev needs --git", "To choose another source's release, use --version.")
    version = plain_version(args.version) if args.version else None
    if args.url is not None:
        return origins.from_url(args.url, version)
    if args.pypi is not None:
        return origins.from_pypi(args.pypi, version)
    if args.git is not None:
        return origins.from_git(args.git, args.rev, version, project.root)
    if args.path is not None:
        return origins.from_path(args.path, version, project.root)
    if args.wheel is not None:
        fix = "For a library that has a recipe, set formats and build.system there."
        raise InputError(f"--wheel and --no-wheel are for a new library, and need {_SOURCES}", fix)
    if args.version or args.license:
        raise InputError(
            f"--version and --license are for a new library, and need {_SOURCES}",
            "To change a library's version, use `depbuild bump`.",
        )
    return None


def _add_to_all(project: Project, own_keys: dict[str, object]) -> int:
    release = release_in(own_keys)
    if not (libraries := libraries_in_order(project)):
        raise InputError("--all: recipes/ has no library", f"Start one with {_SOURCES}.")
    failed, done = {}, []
    for library in libraries:
        if os.path.lexists(project.root / "recipes" / library / f"{release.name}.toml"):
            print(f"skipped {library}: it has {release.name}.toml already", flush=True)
            continue
        try:
            added = add_version(project, library, own_keys)
        except (DepbuildError, OSError) as error:
            console.say(f"error: {library}: {explained(error)}")
            failed[library] = explained(error).exit_status
        else:
            _report(added)
            done.append(added)
    if failed:
        console.say(f"error: {release} was not added to {', '.join(failed)}")
    if done:
        variants = "*" if any(added.files.variant for added in done) else ""
        _say_what_is_next(done, f"'*-{release.name}{variants}'")
    return max(failed.values(), default=int(any(added.unlocked for added in done)))


def _say_what_is_next(done: list[Added], names: str) -> None:
    first = [note for added in done for note in added.first]
    first += [
        f"mend this, and run `depbuild lock {added.to_build}`: {added.unlocked}"
        for added in done
        if added.unlocked
    ]
    for note in first:
        console.say(f"first: {note}")
    console.say(f"{'then' if first else 'next'}: doit build {names}")


def _report(added: Added) -> None:
    for path in (added.files.own, *(one.lock for one in added.recipes if not added.unlocked)):
        print(f"wrote {added.files.shown(path)}")
    print(described(added), flush=True)
    for warning in added.plan.targets.warnings:
        console.warn(warning)
