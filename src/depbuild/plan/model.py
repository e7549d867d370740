"""The plan: all that a build will do, worked out without network or compiler."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from depbuild.recipe.project import RecipeFiles
from depbuild.recipe.work import Work

if TYPE_CHECKING:
    from depbuild.arch import Resolution
    from depbuild.patching.patch import Patch
    from depbuild.recipe.model import Recipe


@dataclass(frozen=True)
class Request:
    """A recipe, and what the command line changes about it."""

    files: RecipeFiles
    archs: str | None = None
    source: Path | None = None

    @property
    def is_trial(self) -> bool:
        return self.archs is not None or self.source is not None

    @property
    def work(self) -> Work:
        return Work.of(self.files, self.is_trial)

    @property
    def channel(self) -> Path:
        return self.files.root / "dist" / ("trial" if self.is_trial else "")


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    platform: str
    cuda: str  # without a patch level
    targets: Resolution
    exceptions: tuple[tuple[tuple[str, ...], Resolution], ...]
    patches: tuple[Patch, ...]
    source_folder: Path | None
    test_folder: Path | None
    epoch: int
    follows_machine: bool  # its targets are `native`, so it cannot be remembered
