"""A fresh install of a package with what it runs with, for its test."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from depbuild.base.files import read_state
from depbuild.conda import installer
from depbuild.recipe.lock import Package
from depbuild.toolchain.model import PackageSources

_LARGE_LIBRARY = 2**24  # bytes


def install(
    archives: Sequence[Path],
    locked: Sequence[Package],
    prefix: Path,
    specs: Sequence[str],
    *,
    toolchain: Path,
    sources: PackageSources,
) -> None:
    """Unpacking cuBLAS and its like would be most of a test. So a locked package whose files are
    the same in any prefix is taken from the `toolchain`, which has been checked.
    """
    records = {package: toolchain / f"conda-meta/{package.stem}.json" for package in locked}
    taken = {package: files for package in locked if (files := _files_of(records[package]))}
    rest = [package for package in locked if package not in taken]
    rest_archives = installer.archives_of(rest, offline=sources.offline, channels=sources.channels)
    installer.install(
        [*archives, *rest_archives], prefix, specs, beside=[records[p] for p in taken]
    )
    for package, files in taken.items():
        for name in [*files, str(records[package].relative_to(toolchain))]:
            _bring(toolchain / name, prefix, name)


def _files_of(record: Path) -> list[str]:
    """None, if the installer changes or chooses any of them."""
    known = read_state(record)
    rows = known.get("paths_data", {}).get("paths", ())
    is_changed = any({"prefix_placeholder", "original_path"} & row.keys() for row in rows)
    return [] if is_changed or known.get("noarch") == "python" else [row["_path"] for row in rows]


def _bring(source: Path, prefix: Path, name: str) -> None:
    target = prefix / name
    if os.path.lexists(target) or not os.path.lexists(source):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    # A program finds its prefix by its real path, but a library by the name that it was loaded by.
    if ".so" in source.name and source.lstat().st_size > _LARGE_LIBRARY:
        target.symlink_to(source)
    else:
        shutil.copy(source, target, follow_symlinks=False)
