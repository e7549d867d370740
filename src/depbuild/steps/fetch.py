"""Fetch: the pristine source, from a URL, PyPI, git or a folder."""

from pathlib import Path

from depbuild.base import console, settings
from depbuild.base.files import digest_of, read_state, remove, write_state
from depbuild.base.tree import Tree, differences, scan
from depbuild.recipe.model import Source
from depbuild.steps.build import Build, Inputs, Result

NAME = "fetch"
_VERSION_CONTROL = (".git", ".hg", ".svn")


def uses(build: Build) -> tuple[str, ...]:
    return ()


def inputs(build: Build) -> Inputs:
    source = build.plan.recipe.source
    if build.plan.source_folder:
        return {"the source folder": str(build.plan.source_folder)}
    if source.git:
        return {"the source's commit": _commit(build)}
    return {"the source's sha256": source.sha256}


def faults(build: Build, result: Result) -> list[str]:
    if digest(build) == result["tree"]:
        return []
    if not build.plan.source_folder:
        return ["the pristine source is missing or was changed"]
    changed = differences(read_state(build.work.state("source.json")), tree(build))
    return [f"the source changed: {console.some(changed)}"]


def run(build: Build) -> Result:
    result = {}
    if not build.plan.source_folder:
        commit = _commit(build) if build.plan.recipe.source.git else None
        remove(build.work.pristine)
        fetch_into(
            build.work.pristine,
            build.plan.recipe.source,
            build.plan.recipe.version,
            root=build.source_root,
            commit=commit,
            offline=build.options.offline,
        )
        build.notes.pop("source", None)
        result = {"commit": commit} if commit else {}
    write_state(build.work.state("source.json"), tree(build))
    return {**result, "tree": digest(build)}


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


def folder(build: Build) -> Path:
    """Where the pristine source is. Nothing ever writes there."""
    return build.plan.source_folder or build.work.pristine


def tree(build: Build) -> Tree:
    if "source" not in build.notes:
        # The project, and so our own output, may lie inside the source folder.
        ours = (build.source_root / "build", build.source_root / "dist", settings.cache_folder())
        local = build.plan.source_folder is not None
        build.notes["source"] = scan(
            folder(build),
            build.work.state("source.hashes"),
            skip={*_VERSION_CONTROL, *(str(path.resolve()) for path in ours)} if local else (),
            follow_outside=local,
        )
    found: Tree = build.notes["source"]
    return found


def digest(build: Build) -> str:
    return digest_of(tree(build))


def _commit(build: Build) -> str:
    if "commit" not in build.notes:
        from depbuild.sources import git

        source = build.plan.recipe.source
        url = _git_url(source.git or "", build.source_root)
        build.notes["commit"] = git.resolve(url, source.rev, offline=build.options.offline)
    return str(build.notes["commit"])


def _git_url(url: str, root: Path) -> str:
    """A repository on this machine may be named relative to the project."""
    return url if ":" in url else str((root / url).resolve())
