"""Where things are in a project: any folder with `recipes/`."""

import os
import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import Self

from depbuild.arch.vendor import VENDORS
from depbuild.base import console
from depbuild.base.errors import InputError, did_you_mean
from depbuild.recipe.document import merged, parse, read_text
from depbuild.recipe.matrix import without_combination
from depbuild.recipe.variants import Variants


@dataclass(frozen=True)
class RecipeFiles:
    """The files of one recipe, such as `demo-cuda130`."""

    root: Path
    library: str
    stem: str  # of the toolkit's file: "cuda130", "cuda130-debug" or "rocm64"
    variant: str = ""

    @property
    def suffix(self) -> str:
        return f"{self.stem}-{self.variant}" if self.variant else self.stem

    @property
    def name(self) -> str:
        return f"{self.library}-{self.suffix}"

    @property
    def toolkit(self) -> str:
        return self.stem.partition("-")[0]

    @property
    def folder(self) -> Path:
        return self.root / "recipes" / self.library

    @property
    def shared(self) -> Path:
        return self.folder / "recipe.toml"

    @property
    def own(self) -> Path:
        return self.folder / f"{self.stem}.toml"

    @property
    def lock(self) -> Path:
        return self.folder / f"{self.suffix}.lock"

    @property
    def times(self) -> list[Path]:
        """The library's, and then its variant's, which override them."""
        own = without_combination(self.variant)
        return [self.folder / name for name in ["times.json", *[f"times-{own}.json"] * bool(own)]]

    @property
    def patches(self) -> Path:
        return self.root / "patches" / self.library

    @property
    def tomls(self) -> list[Path]:
        """In the order in which they override."""
        return [self.shared, self.own] if os.path.lexists(self.shared) else [self.own]

    def variants(self) -> Variants:
        texts = {self.shown(path): read_text(path, self.shown(path)) for path in self.tomls}
        if not re.search("variants|matrix", "".join(texts.values())):  # spares most of the parsing
            return Variants()
        return Variants.of(reduce(merged, (parse(text, shown) for shown, text in texts.items())))

    def with_variants(self) -> list[Self]:
        """All the recipes of this toolkit's file."""
        try:
            return [replace(self, variant=name) for name in self.variants().suffixes_for(self.stem)]
        except InputError:  # loading it tells of that
            return [replace(self, variant="")]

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
        return [recipe for plain in self.toolkit_files() for recipe in plain.with_variants()]

    def toolkit_files(self) -> list[RecipeFiles]:
        return [
            RecipeFiles(self.root, path.parent.name, path.stem)
            for path in sorted(self.root.glob("recipes/*/*.toml"))
            if path.name.startswith(tuple(VENDORS))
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
                    f"{self.why_absent(pattern) or did_you_mean(pattern, names)} This project has: "
                    f"{console.some(names, 20) or 'none'}.".lstrip(),
                )
            chosen += matches
        return list(dict.fromkeys(chosen))

    def why_absent(self, name: str) -> str:
        """For a name that looks like a variant's. A file that cannot be read raises its error."""
        for plain in reversed(self.toolkit_files()):
            if name.startswith(plain.name) and plain.variants().combinations:
                return f"Its [matrix] makes several: ask for '{plain.name}-*', or for one of them."
            if name == plain.name:
                return f"{plain.shown(plain.folder)} has only_variants = true."
            if name.startswith(f"{plain.name}-"):
                variant, variants = name.removeprefix(f"{plain.name}-"), plain.variants()
                if variant in variants.overrides:
                    return f"The variant {variant} is for {', '.join(variants.toolkits[variant])}."
                if variants.overrides:
                    return f"{plain.library} has no variant {variant}."
        return ""
