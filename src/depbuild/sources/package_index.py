"""The files that a page of a package index offers, as pypi-simple reads them.

We fetch the page ourselves: pypi-simple's client sets no limit on its size, and reads no folders.
"""

import json
import os
import re
import warnings
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name
from pypi_simple import ACCEPT_JSON_PREFERRED, DistributionPackage, Link, RepositoryPage

from depbuild.base.urls import file_name, local_path
from depbuild.sources.network import TransferError, TransferOptions
from depbuild.sources.pages import page_at


@dataclass(frozen=True)
class Sdist:
    version: str
    url: str = field(repr=False)
    sha256: str | None
    is_zip: bool
    is_yanked: bool
    why_yanked: str

    @property
    def label(self) -> str:
        return f"{self.version} (yanked)" if self.is_yanked else self.version


def sdists_on(page: str, project: str, options: TransferOptions) -> list[Sdist]:
    sdists = []
    for file in _files_on(page, project, options):
        if file.version and _is_of(file, project, "sdist"):
            url, is_zip = _with_login_of(page, file.url), ".zip" in file.filename
            why = "".join(filter(str.isprintable, file.yanked_reason or ""))[:200]
            sdists.append(Sdist(file.version, url, _sha256(file), is_zip, file.is_yanked, why))
    return sdists


def versions_on(page: str, project: str, kind: str, options: TransferOptions) -> dict[str, bool]:
    """Each version that has a file of this kind, sdist or wheel, and whether one is not yanked."""
    versions: dict[str, bool] = {}
    for file in _files_on(page, project, options):
        if file.version and _is_of(file, project, kind):
            versions[file.version] = versions.get(file.version, False) or not file.is_yanked
    return versions


def _is_of(file: DistributionPackage, project: str, kind: str) -> bool:
    is_its = canonicalize_name(file.project or "") == canonicalize_name(project)
    return is_its and file.package_type == kind


def urls_on(page: str, project: str, file: str, options: TransferOptions) -> list[str]:
    listed = _files_on(page, project, options)
    return [_with_login_of(page, one.url) for one in listed if one.filename == file.lower()]


def _files_on(page: str, project: str, options: TransferOptions) -> list[DistributionPackage]:
    if page.lower().startswith("file:") and os.path.isdir(folder := local_path(page).absolute()):
        if not (folder / "index.html").exists():
            return [_linked(file.as_uri(), project) for file in sorted(folder.iterdir())]
        page = (folder / "index.html").as_uri()
    text, received = page_at(page, replace(options, accept=ACCEPT_JSON_PREFERRED))
    try:
        if "json" in received.content_type:
            return [_listed(file, project, received.url) for file in json.loads(text)["files"]]
        with warnings.catch_warnings(action="ignore"):  # they are meant for programmers
            links = RepositoryPage.from_html(text, received.url).links
        return [_linked(link.url, project, link.get_str_attrib("data-yanked")) for link in links]
    except Exception:  # json, pydantic and the HTML parser have no error in common
        raise TransferError("not a page of a package index", "Check the index's URL.") from None


def _listed(file: dict[str, Any], project: str, page: str) -> DistributionPackage:
    """Only what we need is passed on, so that a flaw in the rest does not cost the whole page."""
    needed = {"filename": file["filename"].lower(), "url": file["url"], "hashes": file["hashes"]}
    yanked = told if (told := file.get("yanked")) and isinstance(told, str) else bool(told)
    return DistributionPackage.from_json_data(needed | {"yanked": yanked}, project, page)


def _linked(url: str, project: str, yanked: str | None = None) -> DistributionPackage:
    """The name comes from the URL, because a link on a find-links page may have any text."""
    link = Link(file_name(url).lower(), url, {} if yanked is None else {"data-yanked": yanked})
    return DistributionPackage.from_link(link, project)


def _sha256(file: DistributionPackage) -> str | None:
    digest = file.digests.get("sha256", "").lower()
    return digest if re.fullmatch(r"[0-9a-f]{64}", digest) else None


def _with_login_of(page: str, url: str) -> str:
    """An index's user and password hold for its own files, and for no other host's."""
    index, file = urlsplit(page), urlsplit(url)
    if (file.scheme, file.netloc) == (index.scheme, index.netloc.rpartition("@")[2]):
        return file._replace(netloc=index.netloc).geturl()
    return url
