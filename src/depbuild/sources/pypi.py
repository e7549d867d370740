"""A project's sdist, from the indexes that pip is set to use.

`pip download` would run the sdist's build to learn its metadata, so we read the index ourselves.
"""

from __future__ import annotations

import json
import os
import re
import tempfile
import zlib
from dataclasses import dataclass, field, replace
from html.parser import HTMLParser
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urldefrag, urljoin, urlsplit

from depbuild.base import console, settings
from depbuild.base.errors import BuildError, InputError
from depbuild.base.urls import file_name, local_path, without_credentials
from depbuild.sources.download import cached, download, download_unpinned
from depbuild.sources.pip_settings import pip_settings

if TYPE_CHECKING:
    from depbuild.sources.transfer import TransferOptions

MAX_PAGE_BYTES = 64 * 2**20
_SIMPLE_API = "application/vnd.pypi.simple.v1"
_ACCEPT = f"{_SIMPLE_API}+json, {_SIMPLE_API}+html;q=0.2, text/html;q=0.1"
_SDIST = re.compile(r"(.+)\.(?:tar\.gz|tgz|tar\.bz2|tar\.xz|zip)", re.IGNORECASE)


@dataclass(frozen=True)
class _Link:
    name: str
    url: str = field(repr=False)
    sha256: str | None = None


def sdist(
    project: str, version: str, sha256: str | None, *, offline: bool = False
) -> tuple[Path, str]:
    """The sdist in the cache, and its SHA-256. Without `sha256`, the index is believed."""
    if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", project, re.ASCII):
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


def _from_indexes(project: str, version: str, sha256: str | None) -> tuple[Path, str]:
    from depbuild.sources.transfer import TransferError, TransferOptions

    pip = pip_settings()
    options = TransferOptions(
        ca_bundle=pip.cert, client_certificate=pip.client_cert, proxy=pip.proxy
    )
    pages = [_project_page(index, project) for index in pip.indexes]
    notes, failures = [], []
    for page in [*pages, *pip.find_links]:
        try:
            offered = [(_version_of(link.name, project), link) for link in _links(page, options)]
        except TransferError as error:
            cause = "no such project" if error.status == 404 else f"{error.cause}. {error.fix}"
            notes.append(f"{without_credentials(page)}: {cause}")
            continue
        links = [link for its, link in offered if its and _canonical(its) == _canonical(version)]
        # A release may have both a .tar.gz and a .zip; the hash tells which one is meant.
        for link in sorted(links, key=lambda link: (link.sha256 != sha256, ".zip" in link.name)):
            try:
                if expected := sha256 or link.sha256:
                    return download([link.url], expected, options=options), expected
                return download_unpinned(link.url, options=options)
            except BuildError as error:
                failures.append(error)
        others = console.some(dict.fromkeys(its for its, _ in reversed(offered) if its))
        notes.append(f"{without_credentials(page)}: has sdists of {others or 'no version'}")
    if failures:
        raise failures[0]
    raise BuildError(
        f"found no sdist of {project} {version}",
        "\n".join([*notes, "Check source.pypi and version, and what `pip config list` shows."]),
    )


def _project_page(index: str, project: str) -> str:
    base, mark, query = index.partition("?")
    return f"{base.rstrip('/')}/{re.sub(r'[-_.]+', '-', project).lower()}/{mark}{query}"


def _version_of(name: str, project: str) -> str | None:
    """The version in the file name of one of the project's sdists."""
    any_spelling = "[-_.]+".join(re.split(r"[-_.]+", project))
    stem = _SDIST.fullmatch(name)
    version = stem and re.fullmatch(rf"{any_spelling}-(v?\d.*)", stem[1], re.IGNORECASE)
    return version[1] if version else None


def _canonical(version: str) -> list[int | str]:
    """Equal for 1.0, 1.0.0 and v1.00, and for 1.0rc1 and 1.0-RC.1."""
    short = re.sub(r"^v?(\d+(?:\.\d+)*?)(?:\.0+)*(?!\.?\d)", r"\1", version.lower())
    return [int(word) if word.isdecimal() else word for word in re.findall(r"\d+|[a-z!+]+", short)]


def _links(page: str, options: TransferOptions) -> list[_Link]:
    from depbuild.sources.transfer import TransferError, transfer

    if page.lower().startswith("file:") and os.path.isdir(folder := local_path(page)):
        if not (folder / "index.html").exists():
            return [_Link(file.name, file.absolute().as_uri()) for file in sorted(folder.iterdir())]
        page = (folder / "index.html").absolute().as_uri()
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "page")
        received = transfer(page, file, replace(options, accept=_ACCEPT, max_bytes=MAX_PAGE_BYTES))
        body = file.read_bytes()
    try:
        if received.gzip_encoded:
            body = zlib.decompressobj(wbits=31).decompress(body, MAX_PAGE_BYTES)
        text = body.decode("utf-8-sig", errors="replace")
        links = _json_links(text) if "json" in received.content_type else _Anchors(text).links
        return [
            replace(link, url=_with_login_of(page, urljoin(received.url, link.url)))
            for link in links
        ]
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError, zlib.error):
        raise TransferError("not a page of a package index", "Check the index's URL.") from None


def _json_links(text: str) -> list[_Link]:
    return [
        _Link(str(file["filename"]), file["url"], _digest(file["hashes"].get("sha256", "")))
        for file in json.loads(text)["files"]
    ]


class _Anchors(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.base = ""
        self.links: list[_Link] = []
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        href = dict(attrs).get("href") or ""
        if tag == "base":
            self.base = href
        elif tag == "a":
            url, fragment = urldefrag(urljoin(self.base, href))
            sha256 = _digest(fragment.removeprefix("sha256="))
            self.links.append(_Link(file_name(url.partition("?")[0]), url, sha256))


def _digest(text: str) -> str | None:
    return text.lower() if re.fullmatch(r"[0-9a-fA-F]{64}", text) else None


def _with_login_of(page: str, url: str) -> str:
    """An index's user and password hold for its own files, and for no other host's."""
    index, file = urlsplit(page), urlsplit(url)
    if (file.scheme, file.netloc) == (index.scheme, index.netloc.rpartition("@")[2]):
        return file._replace(netloc=index.netloc).geturl()
    return url
