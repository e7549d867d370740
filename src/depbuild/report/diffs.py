"""What a new build changed, set against the build before it in dist/."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from depbuild.base.errors import explained
from depbuild.channel.builds import place_of
from depbuild.channel.index import recipe_of
from depbuild.conda.keys import PACKAGES_KEY
from depbuild.engine.outcome import Outcome

_MOST_IN_JSON = 100  # of each list but the losses


@dataclass(frozen=True)
class PackageDiff:
    """The paths are relative to the project."""

    old: str | None
    new: str
    headline: str
    has_losses: bool = False
    text: str = ""
    document: dict[str, Any] = field(default_factory=dict)
    error: str | None = None

    @property
    def summary(self) -> str:
        return f"{self.headline}: {self.error}" if self.error else self.headline

    def as_json(self) -> dict[str, Any]:
        own = {"old": self.old, "new": self.new, "headline": self.headline, "error": self.error}
        return own | {"diff": self.document or None}


def package_before(package: Path) -> Path | None:
    """Its counterpart in the build of its recipe that was current before, if dist/ has one."""
    dist, name = place_of(package)
    index = dist.index()
    row = index.records[name]
    earlier = next((build for build in index.history(recipe_of(row)) if name not in build), None)
    if not earlier:
        return None
    # The recipe's own package. A .conda sorts before its .tar.bz2, and is quicker to read.
    own = index.records[earlier[0]].get(PACKAGES_KEY, [""])[0]
    return dist.folder / min(earlier, key=lambda n: (index.records[n]["name"] != own, n))


def diffs_of(outcome: Outcome, root: Path) -> tuple[PackageDiff, ...]:
    """For a new package, which brings its outputs, and for a new wheel, given a build before."""
    artifacts = outcome.artifacts if outcome.published else ()
    packages = [*artifacts[:1], *(one for one in artifacts[1:] if one.endswith(".whl"))]
    return tuple(filter(None, (_diff(package, root) for package in packages)))


def _diff(new: str, root: Path) -> PackageDiff | None:
    old = None
    try:
        if not (before := package_before(root / new)):
            return None
        old = str(before.relative_to(root))
        return _compared(old, new, root)
    except Exception as error:  # the package is good, whatever became of its diff
        failure = explained(error)
        return PackageDiff(
            old, new, "could not be compared", text=str(failure), error=failure.cause
        )


def _compared(old: str, new: str, root: Path) -> PackageDiff:
    from depbuild.commands.diff.compare import compare
    from depbuild.commands.diff.document import as_json
    from depbuild.commands.diff.text import described, headline

    diff = compare(root / old, root / new)
    diff = replace(diff, old=diff.old._replace(path=old), new=diff.new._replace(path=new))
    document = as_json(diff, most=_MOST_IN_JSON)
    return PackageDiff(old, new, headline(diff), diff.has_losses, described(diff), document)
