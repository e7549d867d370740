"""The CUDA toolkits that `depbuild new` could add to each library."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.version import Version

from depbuild.arch.vendor import CUDA
from depbuild.base import settings
from depbuild.base.errors import BuildError, DepbuildError, InputError, explained
from depbuild.conda import installer
from depbuild.plan.catalog import Catalog
from depbuild.recipe.load import load_recipe
from depbuild.recipe.lock import Needs
from depbuild.recipe.project import Project, RecipeFiles
from depbuild.recipe.write import edited
from depbuild.scaffold.draft import drafted
from depbuild.scaffold.new_version import checked, distance, files_for, libraries_in_order
from depbuild.scaffold.outdated.finding import Finding
from depbuild.scaffold.outdated.listings import on_index, parsed
from depbuild.scaffold.outdated.questions import Inquirer, Question, Reply
from depbuild.toolchain.locking import solve_section

CHANNEL = "the conda channel"
FIRST_ON_PYPI = Version("13.0")  # before it, the wheel of nvcc holds only ptxas


@dataclass(frozen=True)
class Trial:
    """`depbuild new`, as far as it goes without a network."""

    toolchain: str = ""  # which the new recipe has unless the command names one
    solving: Question | None = None  # whether conda has all that the recipe needs
    options: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # if it has no `solving`, why the command would fail


class NewerToolkits:
    def __init__(self, project: Project, recipes: Sequence[RecipeFiles], asker: Inquirer) -> None:
        self._project, self._asker = project, asker
        self._recipes = [files for files in recipes if _cuda_of(files)]
        # By the files' names, so that a recipe with a mistake is not offered a second time.
        self._newest = {files.library: Version("0") for files in self._recipes}
        for files in project.toolkit_files():
            if files.library in self._newest and (cuda := _cuda_of(files)):
                self._newest[files.library] = max(cuda, self._newest[files.library])
        self._lists: dict[str, Question] = {}
        if self._recipes:
            self._lists["conda"] = Question(CHANNEL, _in_conda, (min(self._newest.values()),))
            self._lists["pypi"] = on_index("cuda-toolkit", "wheel")
        for question in self._lists.values():
            asker.start(question)
        self._offered: dict[str, set[Version]] = {}
        self._trials: dict[str, dict[Version, Trial]] = {}

    def start_checks(self) -> None:
        for toolchain, question in self._lists.items():
            self._offered[toolchain] = _toolkits(self._asker.answer(question), toolchain)
        offered = sorted(set[Version]().union(*self._offered.values()))
        for library in filter(self._newest.__contains__, libraries_in_order(self._project)):
            newer = (cuda for cuda in offered if cuda > self._newest[library])
            self._trials[library] = {cuda: _tried(self._project, library, cuda) for cuda in newer}
            for cuda, trial in self._trials[library].items():
                if trial.solving and cuda in self._offered["conda"]:
                    self._asker.start(trial.solving)

    def findings(self) -> Iterator[Finding]:
        faults = {}
        for toolchain, question in self._lists.items():
            if (fault := self._asker.answer(question).fault) or not self._offered[toolchain]:
                faults[toolchain] = fault or f"{question.place} lists no toolkit"
        for library, trials in self._trials.items():
            own = Finding(
                kind="toolkit",
                name=library,
                status="current",
                recipes=[files.name for files in self._recipes if files.library == library],
                version=str(self._newest[library]),
            )
            yield from (self._offer(own, cuda, trial) for cuda, trial in trials.items())
            if not (trials or faults):
                yield own
        for toolchain, fault in faults.items():
            names = [files.name for files in self._recipes]
            name = "cuda-nvcc" if toolchain == "conda" else "cuda-toolkit"
            yield Finding(kind="toolkit", name=name, status="unknown", recipes=names, reason=fault)

    def _offer(self, own: Finding, cuda: Version, trial: Trial) -> Finding:
        ways = [name for name in self._offered if trial.solving and cuda in self._offered[name]]
        ways.sort(key=lambda name: name != trial.toolchain)
        notes, command = [*trial.notes], None
        solving = trial.solving if ways[:1] == ["conda"] else None
        if solving and (fault := self._asker.answer(solving).fault):
            ways.remove("conda")
            notes.append(fault)
        if ways:
            words = ["depbuild", "new", own.name, "--cuda", str(cuda), *trial.options]
            words += [] if ways[0] == trial.toolchain == "conda" else ["--toolchain", ways[0]]
            command = shlex.join(words)
        reason = "; ".join(notes)
        return replace(own, status="newer", newer=str(cuda), command=command, reason=reason)


def _tried(project: Project, library: str, cuda: Version) -> Trial:
    try:
        try:
            return _trial(project, library, {"cuda": str(cuda)})
        except InputError as error:
            if "skip_unsupported" not in error.fix:
                raise
            trial = _trial(project, library, {"cuda": str(cuda), "skip_unsupported": True})
            lost = error.cause.partition(": ")[2]
            return replace(trial, options=("--skip-unsupported",), notes=(lost, *trial.notes))
    except (DepbuildError, OSError) as error:
        return Trial(notes=(f"first mend {explained(error).cause}",))


def _trial(project: Project, library: str, keys: dict[str, object]) -> Trial:
    release = CUDA.release(str(keys["cuda"]))
    files = files_for(project, library, release)
    siblings = [one for one in project.recipes() if one.library == library and _cuda_of(one)]
    if not siblings:
        raise InputError(f"{files.shown(files.shared)}: only_variants: no variant is for CUDA")
    nearest = min(siblings, key=lambda other: distance(other, release))
    contents = {files.own: edited(nearest.own, keys)}
    below = Catalog(project).dependencies_of(nearest, load_recipe(nearest).recipe)
    present = {one.library for one in project.toolkit_files() if one.toolkit == files.toolkit}
    waits_for = sorted(
        {one.library for name, one in below.below.items() if nearest.toolkit in name} - present
    )
    if waits_for:  # it cannot be planned yet
        with drafted(replace(files, variant=nearest.variant), contents) as draft:
            recipe = load_recipe(draft).recipe
    else:
        recipe = checked(files, contents)[0].recipe
    ours = [name.replace(nearest.toolkit, files.toolkit) for name in below.required]
    needs = Needs.of(replace(recipe, toolchain="conda"), ours)
    solving = Question(CHANNEL, _solves, (needs, tuple(recipe.channels), below.asked_below))
    notes = (f"first add {release} to {', '.join(waits_for)}",) if waits_for else ()
    return Trial(recipe.toolchain, solving, notes=notes)


def _in_conda(above: Version) -> Reply:
    """The newest nvcc of each major.minor, down to `above`."""
    versions: list[str] = []
    limit = ""
    while True:
        try:
            solved = installer.solve([f"cuda-nvcc {limit}".strip()], settings.host_platform())
        except BuildError as error:
            if versions and "Cannot solve the request" in error.fix:
                return Reply(versions)
            return Reply(versions, fault=f"{CHANNEL}: {error.fix or error.cause}")
        versions.append(next(one.version for one in solved if one.name == "cuda-nvcc"))
        cuda = ".".join(re.findall(r"\d+", versions[-1])[:2])
        if Version(cuda) <= above:
            return Reply(versions)
        limit = f"<{cuda}.0a0"


def _solves(needs: Needs, channels: Sequence[str], asked_below: Sequence[str]) -> Reply:
    """A channel may get a toolkit's nvcc before it gets its libraries."""
    try:
        solve_section(needs, settings.host_platform(), channels, asked_below)
    except BuildError as error:
        return Reply(fault=f"{CHANNEL}: {error.fix or error.cause}")
    return Reply()


def _cuda_of(files: RecipeFiles) -> Version | None:
    found = re.fullmatch(rf"{CUDA.key}(\d\d)(\d\d?)", files.toolkit, re.ASCII)
    return Version(f"{found[1]}.{found[2]}") if found else None


def _toolkits(answer: Reply, toolchain: str) -> set[Version]:
    """As major.minor, and only those that a recipe may name."""
    found = set()
    for text, version in parsed(answer.names).items():
        is_whole = toolchain == "conda" or version >= FIRST_ON_PYPI
        if is_whole and not version.is_prerelease and text not in answer.yanked:
            with suppress(InputError):
                found.add(Version(CUDA.release(f"{version.major}.{version.minor}").version))
    return found
