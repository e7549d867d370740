"""A patch's base: the files that it changes, as they were when it last applied."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from depbuild.base.files import read_state, write_state
from depbuild.patching.apply import applied_while_they_fit
from depbuild.patching.merge import file_diffs
from depbuild.patching.model import FileContent, Patch
from depbuild.patching.overlay import Overlay
from depbuild.patching.parse import parse

FILE = "bases.json"


@dataclass(frozen=True)
class Base:
    version: str
    files: dict[str, FileContent | None]
    patch: str = ""  # the digest of the patch, if it is known to have been used on these files

    @classmethod
    def of(cls, version: str, tree: Overlay, patch: Patch) -> "Base":
        diffs = file_diffs(tree, parse(patch.content, patch.origin))
        files = {path: tree.read(path) for one in diffs for path in (one.old, one.new)}
        return cls(version, files, patch.digest)


def remember(file: Path, version: str, source: Path, patches: Sequence[Patch]) -> None:
    """For patches that all apply to this source."""
    pairs = zip(applied_while_they_fit(source, patches), patches, strict=False)
    write_bases(file, {patch.name: Base.of(version, tree, patch) for tree, patch in pairs})


def write_bases(file: Path, bases: dict[str, Base]) -> None:
    def stored(base: Base) -> object:
        files = {p: c and (c.data.decode("latin-1"), c.executable) for p, c in base.files.items()}
        return base.version, files, base.patch

    write_state(file, {name: stored(base) for name, base in bases.items()})


def read_bases(file: Path) -> dict[str, Base]:
    """By the patch's name. They can be found again, so a damaged file holds none."""
    try:
        return {
            name: Base(
                version,
                {p: c and FileContent(c[0].encode("latin-1"), c[1]) for p, c in files.items()},
                patch,
            )
            for name, (version, files, patch) in read_state(file).items()
        }
    except (ValueError, TypeError, AttributeError, LookupError):
        return {}
