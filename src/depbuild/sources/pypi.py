"""A project's sdist or wheel, from the indexes that pip is set to use.

`pip download` would run the sdist's build to learn its metadata, so we read the index ourselves.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import InvalidVersion, Version

from depbuild.base import console, settings
from depbuild.base.errors import BuildError, InputError
from depbuild.base.urls import without_credentials
from depbuild.sources.download import cached, download, download_unpinned
from depbuild.sources.network import TransferError, TransferOptions

if TYPE_CHECKING:
    from depbuild.sources.package_index import Sdist
    from depbuild.sources.pip_settings import PipSettings


def sdist(
    project: str, version: str, sha256: str | None, *, offline: bool = False
) -> tuple[Path, str]:
    """The sdist in the cache, and its SHA-256. Without `sha256`, the index is believed."""
    if not is_project_name(project):
        raise InputError(
            f"source.pypi: {without_credentials(project)!r} is not a project's name",
            "Give the name alone, as for `pip install`.",
        )
    if sha256 and (file := cached(sha256)):
        return file, sha256.lower()
    if offline:
        raise BuildError(
            f"--offline: the sdist of {project} {version} is not in {settings.cache_folder()}",
            "Run once without --offline.",
        )
    return _from_indexes(project, version, sha256 and sha256.lower())


def wheel(project: str, file: str, sha256: str, indexes: Sequence[str], *, offline: bool) -> Path:
    """A locked one, in the cache. `indexes` are searched before pip's."""
    if found := cached(sha256):
        return found
    if offline:
        fix = "Run once without --offline."
        raise BuildError(f"--offline: {file} is not in {settings.cache_folder()}", fix)
    from depbuild.sources.package_index import urls_on
    from depbuild.sources.pip_settings import pip_settings

    pip, notes = pip_settings(), []
    pages = [*(_project_page(one, project) for one in (*indexes, *pip.indexes)), *pip.find_links]
    # The hash decides, so a copy on this machine may go first.
    for page in sorted(pages, key=lambda page: not page.startswith("file:")):
        try:
            if urls := urls_on(page, project, file, pip.options):
                return download(urls, sha256, options=pip.options)
            notes.append(f"{without_credentials(page)}: does not list it")
        except (TransferError, BuildError) as error:
            notes.append(f"{without_credentials(page)}: {error.cause}")
    fix = "Check python.indexes, and what `pip config list` shows."
    raise BuildError(f"cannot download the locked {file}", "\n".join([*notes, fix]))


def is_project_name(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", text, re.ASCII))


def newest_version(project: str) -> str:
    """Of those with an sdist that is not yanked. As for pip, a pre-release is the last resort."""
    notes: list[str] = []
    versions = []
    for page, offered, _ in _offers(project, notes):
        notes.append(_what_it_has(page, offered))
        for link in offered:
            with suppress(InvalidVersion):
                versions += [] if link.is_yanked else [Version(link.version)]
    if not versions:
        fix = "Check the name, and what `pip config list` shows. If it has only wheels, use --git."
        raise BuildError(f"found no sdist of {project}", "\n".join([*notes, fix]))
    return str(max(versions, key=lambda version: (not version.is_prerelease, version)))


def versions_of(project: str, kind: str) -> tuple[dict[str, bool], list[str]]:
    """As `versions_on`, for all the indexes together. Also says why any could not be read."""
    from depbuild.sources.package_index import versions_on
    from depbuild.sources.pip_settings import pip_settings

    pip = pip_settings()
    versions: dict[str, bool] = {}
    unread = []
    for page in _pages(project, pip):
        try:
            for version, is_offered in versions_on(page, project, kind, pip.options).items():
                versions[version] = versions.get(version, False) or is_offered
        except TransferError as error:
            if error.status != 404:  # an index need not have every project
                unread.append(f"{without_credentials(page)}: {error.cause}")
    return versions, unread


def _pages(project: str, pip: PipSettings) -> list[str]:
    return [*(_project_page(index, project) for index in pip.indexes), *pip.find_links]


def _offers(project: str, notes: list[str]) -> Iterator[tuple[str, list[Sdist], TransferOptions]]:
    """Each page with its sdists. One that cannot be read is added to `notes`."""
    # These take long to import, and an sdist in the cache needs none of them.
    from depbuild.sources.package_index import sdists_on
    from depbuild.sources.pip_settings import pip_settings

    pip = pip_settings()
    for page in _pages(project, pip):
        try:
            yield page, sdists_on(page, project, pip.options), pip.options
        except TransferError as error:
            cause = "no such project" if error.status == 404 else f"{error.cause}. {error.fix}"
            notes.append(f"{without_credentials(page)}: {cause}")


def _from_indexes(project: str, version: str, sha256: str | None) -> tuple[Path, str]:
    wanted = canonicalize_version(version.lower())
    notes: list[str] = []
    failures = []
    for page, offered, options in _offers(project, notes):
        links = [link for link in offered if canonicalize_version(link.version) == wanted]
        # A release may have both a .tar.gz and a .zip; the hash tells which one is meant.
        links.sort(key=lambda link: (link.sha256 != sha256, link.is_yanked, link.is_zip))
        for link in links:
            if link.is_yanked:  # as for pip, it still serves whoever asks for that very version
                why = f": {link.why_yanked}" if link.why_yanked else ""
                console.warn(f"{project} {version} was yanked from its index by its authors{why}")
            try:
                if expected := sha256 or link.sha256:
                    return download([link.url], expected, options=options), expected
                return download_unpinned(link.url, options=options)
            except BuildError as error:
                failures.append(error)
        notes.append(_what_it_has(page, offered))
    if failures:
        raise failures[0]
    raise BuildError(
        f"found no sdist of {project} {version}",
        "\n".join([*notes, "Check source.pypi and version, and what `pip config list` shows."]),
    )


def _what_it_has(page: str, offered: list[Sdist]) -> str:
    versions = console.some(dict.fromkeys(link.label for link in reversed(offered)))
    return f"{without_credentials(page)}: has sdists of {versions or 'no version'}"


def _project_page(index: str, project: str) -> str:
    base, mark, query = index.partition("?")
    return f"{base.rstrip('/')}/{canonicalize_name(project)}/{mark}{query}"
