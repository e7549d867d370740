"""Unpacked packages. Every toolchain's files are hard links to these, so each is on disk once."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from depbuild.base import settings
from depbuild.base.cache_usage import UNPACKED
from depbuild.base.files import digest_of, locked, read_state, remove, replacing, write_state
from depbuild.base.tree import scan
from depbuild.recipe.lock import Package, Wheel


@contextmanager
def sound(packages: Sequence[Package | Wheel]) -> Iterator[Path]:
    """The folder, for us alone, in which these packages are either whole or absent.

    Whatever damages a file of a toolchain damages it here too, and the installer would not look.
    """
    store = (settings.cache_folder() / "toolchains").resolve() / UNPACKED
    seals_file = store / "seals.json"

    def seal(package: Package | Wheel) -> str:
        return digest_of([package.sha256, scan(store / package.stem, store / "hashes.json")])

    with locked(store.with_suffix(".lock"), "the unpacked packages"):
        seals = {stem: s for stem, s in read_state(seals_file).items() if (store / stem).is_dir()}
        absent = [package for package in packages if seals.get(package.stem) != seal(package)]
        for package in absent:
            remove(store / package.stem)
        yield store
        write_state(seals_file, seals | {package.stem: seal(package) for package in absent})


def link_cmake(packages: Sequence[Package], store: Path, prefix: Path) -> None:
    """The installer copies a file to write the prefix into it. For CMake that is 80 MB in each
    toolchain, only for the path of its manual.
    """
    for folder in (store / package.stem for package in packages if package.name == "cmake"):
        for row in read_state(folder / "info/paths.json").get("paths", ()):
            if row.get("file_mode") == "binary":
                file, placeholder = folder / row["_path"], row["prefix_placeholder"].encode()
                if not re.search(re.escape(placeholder) + rb"(?!/share/doc/)", file.read_bytes()):
                    with suppress(OSError), replacing(prefix / row["_path"]) as link:
                        link.hardlink_to(file)
