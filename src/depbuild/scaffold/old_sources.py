"""The sources that a recipe's patches may have been made for, the likeliest first."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.version import InvalidVersion, Version

from depbuild.base import console
from depbuild.base.errors import DepbuildError, InputError
from depbuild.base.files import write_whole
from depbuild.patching.parse import parse
from depbuild.plan.model import Plan
from depbuild.recipe.load import outline_of
from depbuild.recipe.model import Recipe
from depbuild.recipe.project import Project
from depbuild.recipe.template import fill
from depbuild.scaffold.bump import before_bump, hash_of
from depbuild.scaffold.bump_record import releases_left
from depbuild.scaffold.draft import drafted
from depbuild.scaffold.upstream import plain_version, releases_among, templated
from depbuild.sources import git
from depbuild.steps.fetch import git_url, lay_out

MOST_DOWNLOADS = 8
MOST_COMMITS = 50

OldSource = tuple[str, Path]  # a version, and a folder that lasts until the next is asked for


def named_source(plan: Plan, typed: str, *, offline: bool) -> Iterator[OldSource]:
    """The one after `--from`: a folder, or a version."""
    if os.path.isdir(typed):
        yield from ((version, Path(typed)) for version in _versions(plan))
        return
    old = _at(plan, plain_version(typed))
    if "/" in typed or (old.source == plan.recipe.source and not old.source.pypi):
        raise InputError(
            f"--from: {typed!r} is no folder, nor a version that the recipe's source can name",
            "Give a folder that holds the old source.",
        )
    known = (one for one in _recorded(plan) if one.version == old.version)
    if not (found := next(known, None)) and offline and old.source.sha256:
        raise InputError(f"--from: the hash of {old.version} is unknown", "Leave out --offline.")
    sha256 = None if found else hash_of(old.source, old.version)
    yield from laid_out(
        plan, found or replace(old, source=replace(old.source, sha256=sha256)), offline
    )


def old_sources(plan: Plan, *, offline: bool) -> Iterator[OldSource]:
    """Nothing is fetched until it is asked for. One that cannot be had is left out."""
    yield from _from_folders_history(plan)
    seen = [(plan.recipe.source, plan.recipe.extra_sources)]
    for recipe in chain(_recorded(plan), _earlier_tags(plan)):
        if (key := (recipe.source, recipe.extra_sources)) in seen:
            continue
        if len(seen) > MOST_DOWNLOADS:
            return
        seen.append(key)
        try:
            yield from laid_out(plan, recipe, offline)
        except DepbuildError as error:
            console.warn(f"cannot get the source of {recipe.version}: {error.cause}")


def _recorded(plan: Plan) -> Iterator[Recipe]:
    """As `bump` noted it, as the project's history has it, and as its other recipes do."""
    files = plan.files
    for release in releases_left(files):
        old = _at(plan, release["version"])
        yield replace(
            old, source=replace(old.source, sha256=release.get("sha256"), rev=release.get("rev"))
        )
    for commit in _commits(files.folder, [path.name for path in files.tomls]):
        texts = {path: _committed(files.folder, commit, path.name) for path in files.tomls}
        with drafted(files, {path: text for path, text in texts.items() if text}) as draft:
            old_recipe = outline_of(draft)
        yield from [old_recipe] if old_recipe else []
    siblings = (one for one in Project(files.root).recipes() if one.library == files.library)
    yield from filter(None, map(outline_of, siblings))


def _earlier_tags(plan: Plan) -> Iterator[Recipe]:
    source = plan.recipe.source
    if not source.git:
        return
    with suppress(DepbuildError, InvalidVersion):
        tags = git.fetched_tags(git_url(source.git, plan.source_root))
        for tag, version in releases_among(tags).items():
            if Version(version) < Version(plan.recipe.version):
                yield replace(plan.recipe, version=version, source=replace(source, rev=tag))


def _at(plan: Plan, version: str) -> Recipe:
    """The recipe with another version, but with the same hash."""
    recipe, member = plan.recipe, before_bump(plan.files)

    def moved(typed: str | None) -> str | None:
        return typed and fill(templated(typed, recipe.version), version)

    source = replace(
        recipe.source,
        url=moved(member.typed("source.url")),
        mirrors=tuple(filter(None, map(moved, member.typed("source.mirrors") or ()))),
        rev=moved(member.typed("source.rev")),
    )
    return replace(recipe, version=version, source=source)


def laid_out(plan: Plan, recipe: Recipe, offline: bool) -> Iterator[OldSource]:
    source = recipe.source
    if source.path:
        yield recipe.version, plan.source_root / source.path
    elif source.git or (source.sha256 and (source.url or source.pypi)):
        with TemporaryDirectory(prefix="depbuild-") as scratch:
            old = replace(plan, recipe=recipe, source_folder=None)
            lay_out(old, Path(scratch, "source"), offline=offline)
            yield recipe.version, Path(scratch, "source")


def _from_folders_history(plan: Plan) -> Iterator[OldSource]:
    """The patched files of a local source, at each commit that changed one."""
    if not (folder := plan.source_folder):
        return
    changes = (chain(*parse(patch.content, patch.origin).commits) for patch in plan.patches)
    names = {name for change in chain(*changes) for name in change.names}
    paths = sorted(names | {name.partition("/")[2] for name in names if "/" in name})
    commits = _commits(folder, paths)
    versions = _versions(plan) if commits else []
    for commit in commits:
        with TemporaryDirectory(prefix="depbuild-") as scratch:
            for path in paths:
                if (content := _committed(folder, commit, path)) is not None:
                    write_whole(Path(scratch, path), content)
            yield from ((version, Path(scratch)) for version in versions)


def _versions(plan: Plan) -> list[str]:
    """A folder does not say which version it is, and a template may ask."""
    known = dict.fromkeys(recipe.version for recipe in _recorded(plan))
    older = (version for version in known if version != plan.recipe.version)
    return [*islice(older, MOST_DOWNLOADS), plan.recipe.version]


def _commits(folder: Path, paths: list[str]) -> list[str]:
    listed = _git(folder, "rev-list", f"--max-count={MOST_COMMITS}", "HEAD", "--", *paths)
    return (listed or b"").decode().split()


def _committed(folder: Path, commit: str, path: str) -> bytes | None:
    return _git(folder, "cat-file", "blob", f"{commit}:./{path}")


def _git(folder: Path, *words: str) -> bytes | None:
    """None if there is no git, no repository or no such object."""
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "-C", str(folder), "--literal-pathspecs", *words]
        return subprocess.check_output(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return None
