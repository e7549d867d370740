"""The project's own packages in a toolchain: what they bring, and laying them over it."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from depbuild.base.errors import BuildError
from depbuild.base.files import read_state, remove
from depbuild.base.reproducible import COMPILED
from depbuild.conda import installer
from depbuild.conda.info import read_json
from depbuild.conda.keys import LIBRARIES_KEY, PACKAGES_KEY
from depbuild.recipe.lock import Package, name_in
from depbuild.toolchain.model import OwnPackage, PackageSources, Toolchain


def with_own(toolchain: Toolchain, names: Sequence[str], sources: PackageSources) -> Toolchain:
    """The toolchain with these packages, and with all that they need to run."""
    own: dict[str, OwnPackage] = {}
    outside = {package.name: package for package in toolchain.locked.packages}
    waiting = list(names)
    for name in waiting:
        if name not in own:
            files = ("index.json", "depbuild.json", "run_exports.json")
            index, record, exports = read_json(sources.archive_of(name), *files)
            # Less the build of its outputs, which may change while their content stays.
            depends = tuple(spec.removesuffix(f" {index['build']}") for spec in index["depends"])
            exported, libraries = (*exports.get("weak", ()),), (*index.get(LIBRARIES_KEY, ()),)
            outputs = tuple(one for one in index.get(PACKAGES_KEY, ()) if one != name)
            own[name] = OwnPackage(
                name, index["version"], record["content"], depends, exported, libraries, outputs
            )
            waiting += record["runs_with"]["own"]
            for row in record["runs_with"]["locked"]:
                outside.setdefault(row["name"], Package(**row))
    borrowed = sorted({*outside.values()} - {*toolchain.locked.packages})
    return replace(toolchain, own=tuple(own[name] for name in sorted(own)), borrowed=(*borrowed,))


def check_agreement(toolchain: Toolchain, recipes: Sequence[str]) -> None:
    """Each recipe has a lock of its own, and they may have been solved at different times."""
    facts = toolchain.facts()
    offered = {p.name: (p.name, p.version, p.build) for p in toolchain.environment.packages}
    offered |= {p.name: (p.name, p.version, "") for p in toolchain.own}
    asked = [
        (name, spec)
        for name in [*(p.name for p in toolchain.own), *(p.name for p in toolchain.borrowed)]
        for spec in facts[name]["depends"]
        if name_in(spec) in offered
    ]
    met = installer.matching([spec for _, spec in asked], list(offered.values()))
    for (name, spec), packages in zip(asked, met, strict=True):
        if not packages:
            raise BuildError(
                f"{name} needs {spec}, but {recipes[0]} has {' '.join(offered[name_in(spec)][:2])}",
                f"Ask for one version in both, and run `depbuild lock {' '.join(recipes)}`.",
            )


def lay_over(archives: Sequence[Path], locked: Path, prefix: Path) -> None:
    """Make `prefix` hold the packages, and links to all else that `locked` has.

    A library's CMake files expect its dependencies in its own prefix. Installing them all again
    for each build of a package would take seconds, and fill the cache.
    """
    unpacked = prefix.with_name("unpacked")
    installer.install(archives, prefix, store=unpacked)
    for listing in unpacked.glob("*/info/paths.json"):
        for row in read_state(listing)["paths"]:
            # These go into the dependent's binaries, which must get the placeholder in turn.
            if "prefix_placeholder" in row and row["_path"].endswith((*COMPILED, ".a", ".o")):
                shutil.copyfile(listing.parents[1] / row["_path"], prefix / row["_path"])
    remove(unpacked)
    _link_the_rest(locked, prefix)


def _link_the_rest(theirs: Path, ours: Path) -> None:
    for entry in theirs.iterdir():
        if not os.path.lexists(here := ours / entry.name):
            here.symlink_to(entry)
        elif entry.is_dir() and here.is_dir() and not here.is_symlink():
            _link_the_rest(entry, here)
