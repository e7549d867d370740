"""Fetch: the pristine source, from a URL, PyPI, git or a folder."""

from dataclasses import dataclass
from pathlib import Path

from depbuild.base import console, settings
from depbuild.base.files import digest_of, read_state, remove, write_state
from depbuild.base.tree import Tree, differences, scan
from depbuild.plan.model import Plan
from depbuild.plan.options import Options
from depbuild.recipe.model import Source
from depbuild.steps import Inputs

_VERSION_CONTROL = (".git", ".hg", ".svn")


@dataclass(frozen=True)
class Fetched:
    tree: str  # the digest of its files
    commit: str | None


def inputs(plan: Plan) -> Inputs:
    if plan.source_folder:
        return {"the source folder": str(plan.source_folder)}
    return {"the source's sha256": plan.recipe.source.sha256}


def faults(plan: Plan, options: Options, result: Fetched) -> list[str]:
    commit = _commit(plan, options)
    if commit != result.commit:
        return [f"the source's commit changed from {result.commit} to {commit}"]
    tree = scan_source(plan)
    if digest_of(tree) == result.tree:
        return []
    if not plan.source_folder:
        return ["the pristine source is missing or was changed"]
    changed = differences(read_state(plan.work.state("source.json")), tree)
    return [f"the source changed: {console.some(changed)}"]


def run(plan: Plan, options: Options) -> Fetched:
    commit = _commit(plan, options)
    if not plan.source_folder:
        remove(plan.pristine)
        fetch_into(
            plan.pristine,
            plan.recipe.source,
            plan.recipe.version,
            root=plan.source_root,
            commit=commit,
            offline=options.offline,
        )
    tree = scan_source(plan)
    write_state(plan.work.state("source.json"), tree)
    return Fetched(digest_of(tree), commit)


def fetch_into(
    into: Path,
    source: Source,
    version: str,
    *,
    root: Path,
    commit: str | None = None,
    offline: bool = False,
) -> None:
    """Put a source that is not a local folder into a new folder."""
    if source.git:
        from depbuild.sources import git

        url = _git_url(source.git, root)
        commit = commit or git.resolve(url, source.rev, offline=offline)
        git.export(url, commit, into, offline=offline)
        return

    from depbuild.sources import archive, download, pypi

    assert source.sha256
    if source.pypi:
        path, _ = pypi.sdist(source.pypi, version, source.sha256, offline=offline)
    else:
        assert source.url
        path = download.download([source.url, *source.mirrors], source.sha256, offline=offline)
    archive.unpack(path, into)


def scan_source(plan: Plan) -> Tree:
    # The project, and so our own output, may lie inside the source folder.
    ours = (plan.source_root / "build", plan.source_root / "dist", settings.cache_folder())
    local = plan.source_folder is not None
    return scan(
        plan.pristine,
        plan.work.state("source.hashes"),
        skip={*_VERSION_CONTROL, *(str(path.resolve()) for path in ours)} if local else (),
        follow_outside=local,
    )


def _commit(plan: Plan, options: Options) -> str | None:
    source = plan.recipe.source
    if plan.source_folder or not source.git:
        return None
    from depbuild.sources import git

    return git.resolve(_git_url(source.git, plan.source_root), source.rev, offline=options.offline)


def _git_url(url: str, root: Path) -> str:
    """A repository on this machine may be named relative to the project."""
    return url if ":" in url else str((root / url).resolve())
