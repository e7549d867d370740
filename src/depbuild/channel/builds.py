"""A build's files in dist/: its conda packages in their platform's folder, its wheel in simple/."""

from collections.abc import Collection
from pathlib import Path

from depbuild.channel.dist import Dist
from depbuild.channel.wheels.dist import WheelDist
from depbuild.channel.wheels.index import key_of


def dists_in(top: Path) -> list[Dist]:
    dists = [*map(Dist, sorted(top.glob("linux-*/"))), WheelDist(top)]
    return [dist for dist in dists if dist.folder.is_dir()]


def place_of(file: Path) -> tuple[Dist, str]:
    """The part of a dist/ that has this file, and the file's name in the index there."""
    if file.suffix == ".whl":
        return WheelDist(file.parent.parent.parent.parent), "/".join(file.parts[-3:])
    return Dist(file.parent), file.name


def add_build(top: Path, platform: str, files: Collection[Path]) -> tuple[list[Path], bool]:
    """Returns where the files now are, with the wheel last, and whether anything changed."""
    places, changed = [], False
    for dist in (Dist(top / platform), WheelDist(top)):
        if own := sorted(file for file in files if file.name.endswith(tuple(dist.kind.sections))):
            changed |= dist.add(own)
            places += [dist.folder / dist.name_for(file) for file in own]
    return places, changed


def current_files(top: Path, platform: str, recipe: str) -> list[Path]:
    keys = ((Dist(top / platform), recipe), (WheelDist(top), key_of(platform, recipe)))
    return [dist.folder / name for dist, key in keys for name in dist.index().current(key)]
