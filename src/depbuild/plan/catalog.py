"""All the packages that a project builds: which recipe meets a `requires`, and which clash."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from depbuild.arch.vendor import VENDORS
from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.plan.model import Dependencies
from depbuild.recipe.load import load_recipe, outline_of
from depbuild.recipe.lock import name_in
from depbuild.recipe.model import Recipe
from depbuild.recipe.project import Project, RecipeFiles
from depbuild.recipe.rules import CONDA_VERSION
from depbuild.recipe.shape import REQUIRED

LONGEST_CHAIN = 100  # recipes; `doit clean` recurses through each of their steps
_TOOLKIT = re.compile(r"(?<![a-z0-9])(cuda(?=\d{3})|rocm)([5-9]|\d\d)(\d\d?)(?![a-z0-9])")


@dataclass(frozen=True, eq=False)
class Listing:
    files: RecipeFiles
    recipe: Recipe | None  # None if it cannot be read; its own plan then says why

    @property
    def package(self) -> str:
        return (self.recipe and self.recipe.name) or self.files.name

    @property
    def packages(self) -> list[str]:
        outputs = self.recipe.outputs.values() if self.recipe else ()
        return [self.package, *(output.name for output in outputs)]

    @property
    def version(self) -> str:
        return self.recipe.version if self.recipe else ""

    @property
    def build_number(self) -> int:
        return self.recipe.build_number if self.recipe else 0

    @property
    def has_version(self) -> bool:
        is_stand_in = self.version == REQUIRED["version"]
        return not is_stand_in and bool(re.fullmatch(CONDA_VERSION, self.version))

    @property
    def specs(self) -> tuple[str, ...]:
        return (*self.recipe.requires, *self.recipe.all_run_requires) if self.recipe else ()

    def mistake(self, key: str, cause: str, fix: str) -> InputError:
        return InputError(f"{self.files.shown(self.files.tomls[0])}: {key}: {cause}", fix)


class Catalog:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._listings = [Listing(files, outline_of(files)) for files in project.recipes()]
        self._providers: dict[tuple[str, tuple[str, ...]], Listing | None] = {}
        self._chains: dict[str, int] = {}  # the length of the longest that starts at a recipe

    def dependencies_of(self, files: RecipeFiles, recipe: Recipe) -> Dependencies:
        own = Listing(files, recipe)
        self._check_unique(own)
        below: dict[str, Listing] = {}
        self._descend([own], below)
        _check_one_of_each_library(own, below.values())
        outside = {spec for one in below.values() for spec in one.specs}
        channels = [c for one in below.values() if one.recipe for c in one.recipe.channels]
        return Dependencies(
            required=tuple(sorted({*map(name_in, own.specs)} & below.keys())),
            below={name: one.files for name, one in below.items()},
            asked_below=tuple(sorted(spec for spec in outside if name_in(spec) not in below)),
            channels_below=tuple(dict.fromkeys(channels)),
            conflicts=self._conflicts(own),
        )

    def _descend(self, path: list[Listing], below: dict[str, Listing]) -> None:
        names, chain = [one.files.name for one in path], 1
        for provider in self._required_by(path[-1]):
            if (name := provider.files.name) in names:
                cycle = " -> ".join([*names[names.index(name) :], name])
                cause = f"these recipes require each other: {cycle}"
                raise path[-1].mistake("requires", cause, "Remove one of those requirements.")
            if len(path) + self._chains.get(name, 1) > LONGEST_CHAIN:
                cause = f"starts a chain of more than {LONGEST_CHAIN} recipes, which is the limit"
                fix = "Publish its lower part from another project, and list that in channels."
                raise path[0].mistake("requires", cause, fix)
            is_new = provider.package not in below
            having = [below.setdefault(package, provider) for package in provider.packages]
            if is_new:
                self._descend([*path, provider], below)
            _check_one_of_each_library(path[0], [*having, provider])
            chain = max(chain, 1 + self._chains[name])
        self._chains[names[-1]] = chain

    def _required_by(self, asker: Listing) -> list[Listing]:
        found = []
        for name in dict.fromkeys(map(name_in, asker.specs)):
            specs = tuple(spec for spec in asker.specs if name_in(spec) == name)
            if (key := (asker.files.toolkit, specs)) not in self._providers:
                self._providers[key] = self._provider(asker, name, specs)
            if provider := self._providers[key]:
                _check_is_published(asker, provider)
                found.append(provider)
            else:
                self._check_not_ours(asker, name)
        return found

    def _provider(self, asker: Listing, name: str, specs: tuple[str, ...]) -> Listing | None:
        """None for a package from outside."""
        toolkit = asker.files.toolkit
        if not (named := [one for one in self._listings if name in one.packages]):
            return None
        fitting = [one for one in named if one.files.toolkit == toolkit] or [
            one for one in named if _can_use(toolkit, one.files.toolkit)
        ]
        if not fitting:
            raise asker.mistake(
                "requires",
                f"{name} is built for {named[0].files.toolkit}, which {toolkit} cannot use",
                "Write {{ toolkit }} in its name, or add this toolkit to it with `depbuild new`.",
            )
        for spec in specs:
            if re.search(r"[\d*][ =]+[\w*]", spec[len(name) :]):
                cause = f"{spec!r} names a build, but the current one is always used"
                raise asker.mistake("requires", cause, "Give only the name and a version.")
        broken = next((one for one in fitting if not one.has_version), None)
        if broken or (len(fitting) == 1 and {*specs} == {name}):
            return broken or fitting[0]

        from depbuild.conda.installer import matching

        fitting.sort(key=lambda one: one.build_number, reverse=True)
        first, *others = matching(specs, [(name, one.version, "") for one in fitting])
        if meeting := [at for at in first if all(at in places for places in others)]:
            return fitting[meeting[0]]
        raise asker.mistake(
            "requires",
            f"no recipe meets {' and '.join(specs)}",
            f"This project builds it at {console.some(one.version for one in fitting)}.",
        )

    def _check_not_ours(self, asker: Listing, name: str) -> None:
        """Or the solver would be asked for it, and its answer would not help."""
        if not (toolkit := _TOOLKIT.search(name)):
            return
        for one in self._listings:
            if not one.recipe:  # it may be the one
                load_recipe(one.files)
            if one.files.name == name:
                fix = f'Ask for its package: "{one.package} =={one.version}".'
                raise asker.mistake("requires", f"{name} is the name of a recipe", fix)
        for one in self._listings:
            is_alike = _TOOLKIT.sub("", name) in (_TOOLKIT.sub("", its) for its in one.packages)
            if is_alike or name.startswith(f"{one.files.library}-{toolkit[0]}"):
                add = f"depbuild new {one.files.library} --{toolkit[1]} {toolkit[2]}.{toolkit[3]}"
                cause = f"{asker.files.name} needs {name}, which no recipe builds"
                why = self._project.why_absent(name)
                raise asker.mistake("requires", cause, why or f"Add it with `{add}`.")

    def _check_unique(self, own: Listing) -> None:
        place = (own.files.library, own.files.stem, own.files.variant)
        for other in self._listings:
            if (other.files.library, other.files.stem, other.files.variant) == place:
                continue
            if other.files.name == own.files.name:
                cause = f"a variant and a file both make the recipe {own.files.name}"
                raise own.mistake("variants", cause, "Rename one of them.")
            is_same = (other.version, other.build_number) == (own.version, own.build_number)
            both = [name for name in own.packages if name in other.packages]
            if other.recipe and both and is_same:
                first, second = sorted([own.files.name, other.files.name])
                raise own.mistake(
                    "name" if both[0] == own.package else "outputs",
                    f"{first} and {second} would both write {both[0]} {own.version}",
                    "Give each its own name or version. {{ toolkit }} may be a part of the name.",
                )

    def _conflicts(self, own: Listing) -> tuple[str, ...]:
        """For every known toolkit, so that adding one changes no other package.

        It is enough that one of two packages refuses the other, so the later one does: adding a
        variant then leaves the plain recipe's package as it is. ROCm counts as later than CUDA.
        """

        def rank(one: Listing) -> str:
            return one.files.suffix.removeprefix(one.files.toolkit)

        siblings = [one for one in self._listings if one.files.library == own.files.library]
        names = {name for one in siblings if rank(one) <= rank(own) for name in one.packages}
        names |= {*own.packages, f"{own.files.library}-{own.files.toolkit}"}
        vendors = [vendor for key, vendor in VENDORS.items() if key <= own.files.toolkit]
        known = [vendor.release(one).name for vendor in vendors for one in vendor.versions()]
        conflicts = {_TOOLKIT.sub(toolkit, name) for name in names for toolkit in known}
        return tuple(sorted(conflicts - {*own.packages}))


def _can_use(toolkit: str, other: str) -> bool:
    """Whether `other` is an earlier release of the same major version. rocm72 is before rocm714."""
    ours, theirs = _TOOLKIT.fullmatch(toolkit), _TOOLKIT.fullmatch(other)
    if not (ours and theirs):
        return False
    return ours.group(1, 2) == theirs.group(1, 2) and int(theirs[3]) < int(ours[3])


def _check_is_published(asker: Listing, provider: Listing) -> None:
    is_wanted = asker.recipe and asker.recipe.conda_formats
    if is_wanted and provider.recipe and provider.recipe.formats == ("wheel",):
        cause = f"{provider.files.name} is only a wheel, which a conda package cannot depend on"
        raise asker.mistake("requires", cause, 'Add "conda" to its formats.')


def _check_one_of_each_library(own: Listing, below: Iterable[Listing]) -> None:
    seen = {own.files.library: own}
    for one in below:
        if (other := seen.setdefault(one.files.library, one)) is not one:
            raise own.mistake(
                "requires",
                f"{own.files.name} would bring {other.files.name} and {one.files.name} together",
                "Two packages of one library cannot be installed together. Ask for one throughout.",
            )
