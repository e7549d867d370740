"""Where things are in a project: any folder with `recipes/`."""

import os
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import InputError, did_you_mean


@dataclass(frozen=True)
class RecipeFiles:
    """The files of one recipe, such as `demo-cuda130`."""

    root: Path
    library: str
    variant: str  # "cuda130"

    @property
    def name(self) -> str:
        return f"{self.library}-{self.variant}"

    @property
    def folder(self) -> Path:
        return self.root / "recipes" / self.library

    @property
    def shared(self) -> Path:
        return self.folder / "recipe.toml"

    @property
    def own(self) -> Path:
        return self.folder / f"{self.variant}.toml"

    @property
    def lock(self) -> Path:
        return self.folder / f"{self.variant}.lock"

    @property
    def patches(self) -> Path:
        return self.root / "patches" / self.library

    def shown(self, path: Path) -> str:
        """A path as messages give it: relative to the project."""
        return os.path.relpath(path, self.root)


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def at(cls, folder: Path) -> "Project":
        if not (folder / "recipes").is_dir():
            raise InputError(
                f"{folder.absolute()} is not a depbuild project: it has no recipes/",
                "Run this in a project, name one with -C, or start one with `depbuild init DIR`.",
            )
        return cls(folder.resolve())

    def recipes(self) -> list[RecipeFiles]:
        return [
            RecipeFiles(self.root, path.parent.name, path.stem)
            for path in sorted(self.root.glob("recipes/*/cuda*.toml"))
        ]

    def select(self, patterns: list[str]) -> list[RecipeFiles]:
        """The recipes that these names or globs match, once each, in the order asked."""
        recipes = self.recipes()
        chosen: list[RecipeFiles] = []
        for pattern in patterns:
            matches = [recipe for recipe in recipes if fnmatchcase(recipe.name, pattern)]
            if not matches:
                names = [recipe.name for recipe in recipes]
                raise InputError(
                    f"no recipe matches {pattern!r}",
                    f"{did_you_mean(pattern, names)} This project has: "
                    f"{console.some(names, 20) or 'none'}.".lstrip(),
                )
            chosen += matches
        return list(dict.fromkeys(chosen))
