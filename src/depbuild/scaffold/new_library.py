"""A library's first recipe, from the URL of its archive."""

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

import tomlkit

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.base.urls import file_name, without_credentials
from depbuild.recipe.checks import CONDA_NAME
from depbuild.recipe.project import Project, RecipeFiles
from depbuild.recipe.template import fill
from depbuild.scaffold import upstream
from depbuild.scaffold.draft import Contents
from depbuild.scaffold.new_version import Added, checked, files_for, write_with_lock
from depbuild.sources.archive import unpack
from depbuild.sources.download import download_unpinned

UNKNOWN_LICENSE = "LicenseRef-unknown"


def add_library(
    project: Project,
    library: str,
    own_keys: Mapping[str, object],
    *,
    url: str,
    version: str | None,
    license: str | None,
) -> Added:
    files = _files_of_new(project, library, str(own_keys["cuda"]))
    public_url = without_credentials(url)
    version = upstream.plain_version(version) if version else upstream.version_in(url)
    if not version:
        raise InputError(
            f"--url: cannot tell the version from the name {file_name(url)}",
            "Give it with --version.",
        )
    template = upstream.templated(public_url, version)

    def contents(sha256: str, license_file: str | None = None) -> Contents:
        shared = {
            "version": version,
            "license": license or UNKNOWN_LICENSE,
            **({"license_file": license_file} if license_file else {}),
            "source": {"url": template, "sha256": sha256},
        }
        return {
            files.shared: tomlkit.dumps(shared).encode(),
            files.own: tomlkit.dumps(own_keys).encode(),
        }

    checked(files, contents("0" * 64))  # every mistake that shows without the download
    archive, sha256 = download_unpinned(fill(url, version))
    with tempfile.TemporaryDirectory() as scratch:
        unpack(archive, source := Path(scratch, "source"))
        licences = upstream.licence_files(source)
        has_cmake = (source / "CMakeLists.txt").is_file()
    final = contents(sha256, next(iter(licences), None))
    plan = checked(files, final)
    section = write_with_lock(files, final, plan)

    to_do = []
    if not license:
        read = licences[0] if licences else "the source"
        to_do.append(f"license is {UNKNOWN_LICENSE}: read {read}, and name the licence there")
    if not licences:
        to_do.append("license_file is not set: no licence file is at the top of the source")
    elif licences[1:]:
        to_do.append(f"license_file is {licences[0]}; there is also {console.some(licences[1:])}")
    if public_url != url:
        to_do.append(
            "source.url lacks the login, query or fragment that you gave, which may be secret: "
            "put a login into ~/.netrc, and add a query by hand if the server needs it"
        )
    if not upstream.follows_version(template):
        to_do.append("source.url has no {{ version }}, which `depbuild bump` needs")
    if not has_cmake:
        to_do.append("the source has no CMakeLists.txt at its top: add one with a patch")
    for note in to_do:
        console.warn(f"{files.shown(files.shared)}: {note}")
    return Added(files, plan, section)


def _files_of_new(project: Project, library: str, cuda: str) -> RecipeFiles:
    if not re.fullmatch(CONDA_NAME, library):
        raise InputError(
            f"conda does not allow {without_credentials(library)!r} as a name",
            "Use lower-case letters, digits, _ and single dashes or dots.",
        )
    folder = project.root / "recipes" / library
    if os.path.lexists(folder / "recipe.toml") or any(folder.glob("cuda*.toml")):
        raise InputError(
            f"recipes/{library} has a recipe already",
            "Leave out --url to add a CUDA version, or change its source with `depbuild bump`.",
        )
    return files_for(project, library, cuda)
