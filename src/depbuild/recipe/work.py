"""The folder in which one recipe is built."""

from dataclasses import dataclass
from pathlib import Path

from depbuild.base.tree import Tree, scan
from depbuild.recipe.project import RecipeFiles

# The toolchain is reached through this link in the CMake folder. Every path in a compile command
# is then inside the work folder and can be made relative, whatever the machine.
TOOLCHAIN_LINK = ".toolchain"
# Everything that a build makes in a work folder.
PARTS = ("pristine", "prepared", "src", "cmake", "stage", "packages", "test", "bin", "tmp", "logs")


@dataclass(frozen=True)
class Work:
    root: Path

    @classmethod
    def of(cls, files: RecipeFiles, trial: bool = False) -> "Work":
        return cls((files.root / "build" / ("trial" if trial else "") / files.name).resolve())

    @property
    def pristine(self) -> Path:
        return self.root / "pristine"

    @property
    def prepared(self) -> Path:
        return self.root / "prepared"

    @property
    def src(self) -> Path:
        """The work tree: the patched source."""
        return self.root / "src"

    @property
    def cmake(self) -> Path:
        return self.root / "cmake"

    @property
    def toolchain(self) -> Path:
        return self.cmake / TOOLCHAIN_LINK

    @property
    def stage(self) -> Path:
        """The installed files, as they go into the package."""
        return self.root / "stage"

    @property
    def packages(self) -> Path:
        return self.root / "packages"

    @property
    def test(self) -> Path:
        return self.root / "test"

    @property
    def bin(self) -> Path:
        return self.root / "bin"

    @property
    def tmp(self) -> Path:
        return self.root / "tmp"

    @property
    def rescued(self) -> Path:
        """Files taken from the work tree that may be a user's. Nothing ever cleans it."""
        return self.root / "rescued"

    @property
    def lock(self) -> Path:
        # Beside the folder, so that cleaning the folder does not let a second build in.
        return self.root.with_name(f".{self.root.name}.lock")

    def state(self, name: str) -> Path:
        return self.root / "state" / name

    def log(self, step: str) -> Path:
        return self.root / "logs" / f"{step}.log"

    def scan(self, folder: Path) -> Tree:
        """The content of one of this folder's parts."""
        skip = [str(self.stage / "info")]  # the package step adds it
        return scan(folder, self.state(f"{folder.name}.hashes"), skip=skip)
