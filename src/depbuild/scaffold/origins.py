"""Where a new library comes from: an archive's URL, PyPI, git or a folder."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from depbuild.base.errors import InputError
from depbuild.base.urls import file_name, without_credentials
from depbuild.recipe.template import fill
from depbuild.scaffold import upstream
from depbuild.sources import git, pypi
from depbuild.sources.archive import unpack
from depbuild.sources.download import download_unpinned, in_use

NO_HASH = "0" * 64


@dataclass(frozen=True)
class Obtained:
    folder: Path
    version: str | None
    keys: dict[str, str] = field(default_factory=dict)  # of [source], beyond the origin's
    rev_why: str = ""


@dataclass(frozen=True)
class Origin:
    """Making one needs no network, so that mistakes show before a download."""

    option: str
    name: str  # what it calls the library; may be empty
    version: str | None
    keys: dict[str, str]  # of [source]
    obtain: Callable[[Path], Obtained]  # is given a free path to put the source at
    to_do: list[str] = field(default_factory=list)


def from_url(url: str, version: str | None) -> Origin:
    if not (known := version or upstream.version_in(url)):
        raise InputError(
            f"--url: cannot tell the version from the name {file_name(url)}",
            "Give it with --version.",
        )

    def obtain(into: Path) -> Obtained:
        archive, sha256 = download_unpinned(fill(url, known))
        with in_use(sha256):
            unpack(archive, into)
        return Obtained(into, known, {"sha256": sha256})

    template, to_do = upstream.templated(without_credentials(url), known), _secrets("url", url)
    if not upstream.follows_version(template):
        to_do.append("source.url has no {{ version }}, which `depbuild bump` needs")
    keys = {"url": template, "sha256": NO_HASH}
    return Origin("--url", upstream.name_in(url), known, keys, obtain, to_do)


def from_pypi(project: str, version: str | None) -> Origin:
    if not pypi.is_project_name(project):
        raise InputError(
            f"--pypi: {without_credentials(project)!r} is not a project's name",
            "Give the name alone, and a version with --version.",
        )

    def obtain(into: Path) -> Obtained:
        chosen = version or pypi.newest_version(project)
        archive, sha256 = pypi.sdist(project, chosen, None)
        with in_use(sha256):
            unpack(archive, into)
        return Obtained(into, chosen, {"sha256": sha256})

    return Origin("--pypi", project, version, {"pypi": project, "sha256": NO_HASH}, obtain)


def from_git(url: str, rev: str | None, version: str | None, root: Path) -> Origin:
    written = without_credentials(url)
    to_do = _secrets("git", url)
    if url and ":" not in url:  # a recipe names a folder from the top of the project
        url = str(_folder(Path(url), "--git"))
        written, to_do = os.path.relpath(url, root), []

    def obtain(into: Path) -> Obtained:
        chosen, why = (rev, "") if rev is not None else _release(url, version)
        commit = git.resolve(url, chosen)
        git.export(url, commit, into)
        tagged = upstream.version_of_tag(chosen or "")
        known = version or tagged
        pinned = upstream.templated(chosen, known) if chosen and known and tagged else chosen
        return Obtained(into, known, {"rev": pinned or commit}, why)

    name = re.split(r"[/:]", re.sub(r"/?\.git$", "", without_credentials(url).rstrip("/")))[-1]
    return Origin("--git", name, version, {"git": written}, obtain, to_do)


def from_path(path: Path, version: str | None, root: Path) -> Origin:
    folder = _folder(path, "--path")
    keys = {"path": os.path.relpath(folder, root)}
    name = upstream.name_in(folder.name) or folder.name
    return Origin("--path", name, version, keys, lambda _: Obtained(folder, version))


def _folder(path: Path, option: str) -> Path:
    if not os.path.isdir(path):
        raise InputError(
            f"{option}: {str(path)!r} is not a folder",
            "Give its path from the current folder. For an archive, use --url.",
        )
    return path.resolve()


def _release(url: str, version: str | None) -> tuple[str | None, str]:
    """The tag to build, or None for the default branch, and why."""
    releases = upstream.releases_among(git.tags(url))
    if not releases:
        return None, "the default branch's commit, as no tag is a version"
    if not version:
        return next(iter(releases)), "the newest version tag"
    if tag := next((tag for tag, its in releases.items() if its == version), None):
        return tag, ""
    raise InputError(
        f"--version: {without_credentials(url)} has no tag for {version}",
        f"Its newest is {next(iter(releases))}. To build another tag or commit, give --rev.",
    )


def _secrets(key: str, url: str) -> list[str]:
    note = (
        f"source.{key} lacks the login, query or fragment that you gave, which may be secret: "
        "put a login into ~/.netrc, and add a query by hand if the server needs it"
    )
    return [note] if without_credentials(url) != url else []
