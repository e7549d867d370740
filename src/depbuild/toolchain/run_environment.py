"""A fresh install of a package with what it runs with, for its test."""

import os
import shutil
from pathlib import Path

from depbuild.base.files import read_state
from depbuild.conda import installer
from depbuild.recipe.lock import name_in, name_of_file
from depbuild.recipe.model import CPU_PACKAGE
from depbuild.sources import download
from depbuild.toolchain.cuda_parts import PARTS
from depbuild.toolchain.model import PackageSources, Toolchain

_LARGE_LIBRARY = 2**24  # bytes


def install(
    packages: list[Path],
    depends: list[str],
    toolchain: Toolchain,
    sources: PackageSources,
    prefix: Path,
) -> None:
    """Unpacking cuBLAS and its like would be most of a test. So a locked package whose files are
    the same in any prefix is taken from the toolchain, which has been checked.
    """
    specs = _installable(depends, toolchain)
    own, locked = toolchain.needed_for(specs)
    installed = toolchain.ensure(sources)
    records = {one: installed / f"conda-meta/{one.stem}.json" for one in locked}
    taken = {one: files for one in locked if (files := _files_of(records[one]))}
    rest = [one for one in locked if one not in taken]
    archives = [*packages, *(sources.archive_of(one.name) for one in own)]
    with download.in_use(*(one.sha256 for one in rest)):
        archives += installer.archives_of(rest, offline=sources.offline, channels=sources.channels)
        # NVIDIA's wheels have the headers too, so no package of those names is installed.
        stood_in = {part.to_build for part in PARTS if toolchain.is_from_pypi}
        specs = [spec for spec in specs if name_in(spec) not in stood_in]
        installer.install(archives, prefix, specs, beside=[records[one] for one in taken])
    for one, files in taken.items():
        for name in [*files, str(records[one].relative_to(installed))]:
            _bring(installed / name, prefix / name)


def files_beside(depends: list[str], toolchain: Toolchain, prefix: Path) -> dict[str, list[str]]:
    """The files of each package that these bring in. `prefix` has the whole toolchain."""
    own, locked = toolchain.needed_for(_installable(depends, toolchain))
    names = {one.name for one in own} | {one.name for one in locked}
    records = {name_of_file(path.name): path for path in prefix.glob("conda-meta/*.json")}
    return {name: read_state(records[name])["files"] for name in sorted(names)}


def _installable(depends: list[str], toolchain: Toolchain) -> list[str]:
    # Unless the toolkit is conda's, nothing in the lock can meet its pin.
    is_condas = not (toolchain.system or toolchain.is_from_pypi)
    unlocked = ("__", CPU_PACKAGE, *([] if is_condas else ["cuda-version"]))
    return [spec for spec in depends if not name_in(spec).startswith(unlocked)]


def _files_of(record: Path) -> list[str]:
    """None, if the installer changes or chooses any of them."""
    known = read_state(record)
    rows = known.get("paths_data", {}).get("paths", ())
    is_changed = any({"prefix_placeholder", "original_path"} & row.keys() for row in rows)
    return [] if is_changed or known.get("noarch") == "python" else [row["_path"] for row in rows]


def _bring(source: Path, target: Path) -> None:
    if os.path.lexists(target) or not os.path.lexists(source):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    # A program finds its prefix by its real path, but a library by the name that it was loaded by.
    if ".so" in source.name and source.lstat().st_size > _LARGE_LIBRARY:
        target.symlink_to(source)
    else:
        shutil.copy(source, target, follow_symlinks=False)
