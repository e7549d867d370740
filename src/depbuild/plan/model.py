"""The plan: all that a build will do, worked out without network or compiler."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from depbuild.arch.vendor import Release, Targets
from depbuild.base.settings import host_platform
from depbuild.patching.model import Patch
from depbuild.plan.values import Values
from depbuild.recipe.lock import Section, name_of_file, section_name
from depbuild.recipe.model import CPU_PACKAGE, Recipe
from depbuild.recipe.project import RecipeFiles
from depbuild.workspace.folder import Work


@dataclass(frozen=True)
class Request:
    """A recipe, and what the command line changes about it."""

    files: RecipeFiles
    archs: str | None = None
    source: Path | None = None
    for_trial: bool = False  # it is required by a trial
    # By name, packages that stand in for the recipes that it requires.
    prebuilt: tuple[tuple[str, Path], ...] = ()
    platform: str = field(default_factory=host_platform)
    quick: bool = False

    @property
    def is_trial(self) -> bool:
        return self.archs is not None or self.source is not None or self.for_trial or self.quick

    @property
    def is_cross(self) -> bool:
        return self.platform != host_platform()

    @property
    def options(self) -> list[str]:
        """The words that ask for it."""
        words = ["--archs", self.archs] if self.archs is not None else []
        words += ["--source", str(self.source)] * bool(self.source) + ["--quick"] * self.quick
        return words + ["--platform", self.platform] * self.is_cross

    @cached_property
    def work(self) -> Work:
        return Work.of(self.files, self.is_trial, self.platform)

    @property
    def channel(self) -> Path:
        return self.files.root / "dist" / ("trial" if self.is_trial else "")


@dataclass(frozen=True)
class Dependencies:
    """What the project's other recipes mean for one."""

    required: tuple[str, ...] = ()  # the names of the project's packages that it asks for
    below: Mapping[str, RecipeFiles] = field(default_factory=dict)  # those and theirs, by name
    asked_below: tuple[str, ...] = ()  # what those recipes ask of packages from outside
    channels_below: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()  # the other packages that its library has or may have

    @property
    def recipes(self) -> list[RecipeFiles]:
        """Those that must be built just before it."""
        return [*{self.below[name]: None for name in self.required if name in self.below}]


@dataclass(frozen=True)
class Plan:
    request: Request
    recipe: Recipe
    dependencies: Dependencies
    locked: Section | None  # None until the toolchain has been solved
    toolkit: Release
    targets: Targets
    ptx_is_optional: bool  # the targets have PTX, which a device link may drop
    exceptions: tuple[tuple[tuple[str, ...], Targets], ...]
    patches: tuple[Patch, ...]
    values: Values
    source_folder: Path | None
    source_root: Path  # what a relative source is relative to
    test_folder: Path | None
    epoch: int
    follows_machine: bool  # its targets are `native`, so it cannot be remembered
    made_by: str | None = None  # for a rebuild, the version of depbuild that the package names

    @property
    def files(self) -> RecipeFiles:
        return self.request.files

    @property
    def name(self) -> str:
        return self.request.files.name

    @property
    def package(self) -> str:
        return self.recipe.name or self.name

    @property
    def packages(self) -> tuple[str, ...]:
        """The recipe's own, and then its outputs."""
        return (self.package, *(output.name for output in self.recipe.outputs.values()))

    def rank_of(self, file: str) -> tuple[bool, bool, str]:
        """The order of a build's files: the recipe's own package first, and the wheel last."""
        name = os.path.basename(file)
        return name.endswith(".whl"), name_of_file(name) != self.package, name

    @property
    def work(self) -> Work:
        return self.request.work

    @property
    def platform(self) -> str:
        return self.request.platform

    @property
    def section(self) -> str:
        """The name of its part of the lock."""
        return section_name(self.platform, host_platform())

    @property
    def target_defines(self) -> dict[str, str]:
        """The variables in which CMake, and libraries that use it, look for the targets."""
        vendor = self.toolkit.vendor
        names = [f"CMAKE_{vendor.language}_ARCHITECTURES", *vendor.other_target_lists]
        return dict.fromkeys(names, self.targets.cmake)

    def requires_for(self, cpu: str) -> tuple[str, ...]:
        """The run dependencies by which a solver refuses a processor below that level."""
        level = cpu.partition("-v")[2]
        return (f"{CPU_PACKAGE} >={level}",) if level and self.platform == "linux-64" else ()

    @property
    def pristine(self) -> Path:
        """Where the source is before it is patched. Only the fetch step ever writes there."""
        in_place = None if self.recipe.extra_sources else self.source_folder
        return in_place or self.work.pristine
