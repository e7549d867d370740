"""Fetch: the pristine source, from a URL, PyPI, git or a folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from depbuild.base import console, settings
from depbuild.base.files import digest_of, read_state, remove, write_state
from depbuild.base.tree import Tree, differences, scan
from depbuild.patching.patched_source import PatchedSource
from depbuild.plan.model import Plan
from depbuild.recipe.model import Source
from depbuild.steps.options import Options

_VERSION_CONTROL = (".git", ".hg", ".svn")


@dataclass(frozen=True)
class Fetched:
    tree: str  # the digest of its files
    commit: str | None
    folder_tree: str | None = None  # that of a local folder alone, without the extra sources


def inputs(plan: Plan) -> dict[str, object]:
    extras = [(extra.folder, extra.sha256 or extra.rev) for extra in plan.recipe.extra_sources]
    if plan.source_folder:
        return {"the source folder": str(plan.source_folder), "extra_sources": extras}
    return {"the source's sha256": plan.recipe.source.sha256, "extra_sources": extras}


def faults(plan: Plan, options: Options, result: Fetched) -> list[str]:
    commit = _commit(plan, options)
    if commit != result.commit:
        return [f"the source's commit changed from {result.commit} to {commit}"]
    if plan.source_folder and digest_of(tree := scan_folder(plan)) != result.folder_tree:
        changed = differences(read_state(plan.work.state("source.json")), tree)
        return [f"the source changed: {console.some(changed)}"]
    if plan.pristine != plan.source_folder and digest_of(scan_source(plan)) != result.tree:
        return ["the pristine source is missing or was changed"]
    return []


def run(plan: Plan, options: Options) -> Fetched:
    commit, folder = _commit(plan, options), scan_folder(plan)
    write_state(plan.work.state("source.json"), folder)
    if plan.pristine == plan.source_folder:
        return Fetched(digest_of(folder), commit, digest_of(folder))
    remove(plan.pristine)
    lay_out(plan, plan.pristine, commit=commit, offline=options.offline)
    folder_tree = digest_of(folder) if plan.source_folder else None
    return Fetched(digest_of(scan_source(plan)), commit, folder_tree)


def lay_out(plan: Plan, into: Path, *, commit: str | None = None, offline: bool = False) -> None:
    """Put the source, with its extra sources, into a new folder."""
    if plan.source_folder:
        PatchedSource(plan.source_folder, scan_folder(plan), into, {}).copy_to(into)
    else:
        _get(plan, plan.recipe.source, into, offline, commit)
    extras = {os.path.normpath(extra.folder): extra for extra in plan.recipe.extra_sources}
    for name in sorted(extras):
        remove(into / name)
        (into / name).parent.mkdir(parents=True, exist_ok=True)
        _get(plan, extras[name].source, into / name, offline)


def _get(plan: Plan, source: Source, into: Path, offline: bool, commit: str | None = None) -> None:
    """Put a source that is not a local folder into a new folder."""
    if source.git:
        from depbuild.sources import git

        url = git_url(source.git, plan.source_root)
        commit = commit or git.resolve(url, source.rev, offline=offline)
        git.export(url, commit, into, offline=offline)
        return

    from depbuild.sources import archive, download, pypi

    assert source.sha256
    with download.in_use(source.sha256):
        if source.pypi:
            path, _ = pypi.sdist(source.pypi, plan.recipe.version, source.sha256, offline=offline)
        else:
            assert source.url
            path = download.download([source.url, *source.mirrors], source.sha256, offline=offline)
        archive.unpack(path, into)


def scan_source(plan: Plan) -> Tree:
    if plan.pristine == plan.source_folder:
        return scan_folder(plan)
    return plan.work.scan(plan.pristine)


def scan_folder(plan: Plan) -> Tree:
    """The local folder that is the source; empty if there is none."""
    if not plan.source_folder:
        return {}
    # The project, and so our own output, may lie inside the source folder.
    ours = (plan.source_root / "build", plan.source_root / "dist", settings.cache_folder())
    skip = {*_VERSION_CONTROL, *(str(path.resolve()) for path in ours)}
    memo = plan.work.state("source.hashes")
    return scan(plan.source_folder, memo, skip=skip, follow_outside=True)


def _commit(plan: Plan, options: Options) -> str | None:
    source = plan.recipe.source
    if plan.source_folder or not source.git:
        return None
    from depbuild.sources import git

    return git.resolve(git_url(source.git, plan.source_root), source.rev, offline=options.offline)


def git_url(url: str, root: Path) -> str:
    """A repository on this machine may be named relative to the project."""
    return url if ":" in url else str((root / url).resolve())
