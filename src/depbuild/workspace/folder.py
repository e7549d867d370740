"""The folder in which one recipe is built."""

import os
import re
from pathlib import Path

from depbuild.base import settings
from depbuild.base.cache_usage import SANDBOXES
from depbuild.base.files import digest_of
from depbuild.base.tree import Tree, scan
from depbuild.recipe.project import RecipeFiles

# The install prefix is below a sandbox, and must be no longer than conda's placeholder.
LONGEST_SANDBOXES = 200
STEPS_WITH_SANDBOXES = ("patch", "compile", "test")


class Work:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.pristine = root / "pristine"
        self.patched = root / "patched"  # only the files that patches and `prepare` changed
        self.src = root / "src"  # the work tree, for a person to edit; no build reads it
        self.stage = root / "stage"  # the installed files, as they go into the package
        self.packing = root / "packing"  # while packages are made: a folder for each
        self.packages = root / "packages"
        self.rescued = root / "rescued"  # files that may be a user's; nothing ever cleans it
        # Beside the folder, so that cleaning the folder does not let a second build in.
        self.lock = root.with_name(f".{root.name}.lock")

    @classmethod
    def of(cls, files: RecipeFiles, trial: bool = False, platform: str = "") -> "Work":
        """Each platform but this machine's has a folder of its own."""
        other = "" if platform == settings.host_platform() else platform
        return cls((files.root / "build" / ("trial" * trial) / other / files.name).resolve())

    @property
    def sandboxes(self) -> Path:
        """This folder, or one in the cache if that has the safer path.

        Scripts and Makefiles seldom quote a path, and would then write outside it.
        """
        if is_plain(self.root):
            return self.root
        in_cache = settings.cache_folder() / SANDBOXES / digest_of(str(self.root))[:16]
        return in_cache if is_plain(in_cache) or not can_hold_sandboxes(self.root) else self.root

    def sandbox(self, step: str) -> Path:
        """Where a step runs the library's programs. It starts empty each time."""
        return self.sandboxes / step

    def parts(self) -> list[Path]:
        """Everything that a build makes."""
        own = ("pristine", "patched", "src", "stage", "packing", "packages", "logs", "state")
        return [*(self.root / part for part in own), *map(self.sandbox, STEPS_WITH_SANDBOXES)]

    def state(self, name: str) -> Path:
        return self.root / "state" / name

    def done(self, step: str) -> Path:
        """Exists while the folder holds what the step's last run made."""
        return self.state(f"{step}.done")

    def log(self, step: str) -> Path:
        return self.root / "logs" / f"{step}.log"

    def scan(self, folder: Path) -> Tree:
        """The content of one of this folder's parts."""
        return scan(folder, self.state(f"{folder.name}.hashes"))


def can_hold_sandboxes(folder: Path) -> bool:
    """CMake takes <...> for a placeholder of its own."""
    return len(os.fsencode(folder)) <= LONGEST_SANDBOXES and {*"<>"}.isdisjoint(str(folder))


def is_plain(folder: Path) -> bool:
    return can_hold_sandboxes(folder) and bool(re.fullmatch(r"[\w./+@-]*", str(folder)))
