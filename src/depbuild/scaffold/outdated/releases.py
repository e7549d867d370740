"""The upstream releases that `depbuild bump` could move each library to."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from packaging.version import Version

from depbuild.base.errors import DepbuildError, explained
from depbuild.recipe.project import Project, RecipeFiles
from depbuild.recipe.spelling import Respelled
from depbuild.recipe.template import fill
from depbuild.scaffold.bump import RecipeBeforeBump, before_bump, chosen_by
from depbuild.scaffold.outdated.finding import Finding
from depbuild.scaffold.outdated.listings import (
    NothingToAsk,
    Releases,
    Upstream,
    parsed,
    upstream_of,
)
from depbuild.scaffold.outdated.questions import Inquirer

MAX_CANDIDATES = 5  # how far below the newest release to look for one that `bump` can take


@dataclass(frozen=True)
class Group:
    """Recipes with one source and version, which one `depbuild bump` moves."""

    name: str  # what that command is given
    recipes: list[str]
    version: str
    source: Upstream | NothingToAsk
    held_by: str  # the file or the variant that keeps them behind the library's other recipes
    moving: dict[Upstream | NothingToAsk, str]  # each source that the command moves, and a recipe
    taken: dict[str, str]  # the versions that the command refuses, as these variants have them
    refusal: str  # why it would take no version


class NewerReleases:
    def __init__(self, project: Project, recipes: Sequence[RecipeFiles], asker: Inquirer) -> None:
        self._asker = asker
        self._told = cache(self._read_answer)
        self._broken: list[Finding] = []
        self._groups: list[Group] = []
        members = defaultdict(list)
        libraries = {files.library for files in recipes}
        for files in (files for files in project.recipes() if files.library in libraries):
            try:
                members[files.library].append(before_bump(files))
            except (DepbuildError, OSError) as error:
                own = Finding(
                    kind="release", name=files.name, status="broken", recipes=[files.name]
                )
                self._broken += [replace(own, reason=explained(error).cause)] * (files in recipes)
        for library in members.values():
            self._groups += _groups(project, library, recipes)
        for group in self._groups:
            for source in (group.source, *group.moving):
                if isinstance(source, Upstream):
                    asker.start(source.question)

    def start_checks(self) -> None:
        for group in self._groups:
            for version in self._candidates(group)[:1]:
                for source in group.moving:
                    if isinstance(source, Upstream) and (archive := source.archive(version)):
                        self._asker.start(archive)

    def findings(self) -> list[Finding]:
        found = [finding for group in self._groups for finding in self._findings(group)]
        return sorted([*found, *self._broken], key=lambda finding: finding.name)

    def _read_answer(self, source: Upstream | NothingToAsk) -> Releases | NothingToAsk:
        if isinstance(source, NothingToAsk):
            return source
        try:
            return source.releases(self._asker.answer(source.question))
        except DepbuildError as error:  # a template that suits only its own version
            return Releases(fault=error.cause)

    def _newer_at(self, source: Upstream | NothingToAsk) -> dict[str, Version]:
        return told.newer if isinstance(told := self._told(source), Releases) else {}

    def _findings(self, group: Group) -> Iterator[Finding]:
        own = Finding(
            kind="release",
            name=group.name,
            status="current",
            recipes=group.recipes,
            version=group.version,
        )
        if isinstance(releases := self._told(group.source), NothingToAsk):
            yield replace(own, status=releases.status, reason=releases.reason)
            return
        notes = [f"{group.version} was yanked"] if releases.is_yanked else []
        newer_ones = [*(one.version for one in releases.respelled), *releases.newer]
        if group.held_by and newer_ones:
            notes.append(f"{group.held_by} pins it; the newest is {newer_ones[0]}")
        respelled = next((one for one in releases.respelled if _suits(group, one.numbers)), None)
        if respelled:
            notes.append(
                f"the server has {respelled.name}, which is spelled another way: "
                "put it into the recipe's source, or give a tag to `depbuild bump --rev`"
            )
        if candidates := self._candidates(group):
            version, obstacle = (None, group.refusal) if group.refusal else self._best(group)
            if obstacle:
                notes.append(f"not {candidates[0]}: {obstacle}" if version else obstacle)
            command = None
            if version:
                rev = ["--rev", fill(releases.rev, version)] if releases.rev else []
                command = shlex.join(["depbuild", "bump", group.name, version, *rev])
            newer, reason = version or candidates[0], "; ".join(notes)
            yield replace(own, status="newer", newer=newer, command=command, reason=reason)
        elif respelled:
            yield replace(own, status="newer", newer=respelled.version, reason="; ".join(notes))
        elif not releases.fault:
            reason = "; ".join(notes)
            yield replace(own, status="held" if newer_ones else "current", reason=reason)
        if releases.fault:
            yield replace(own, status="unknown", reason=releases.fault)

    def _candidates(self, group: Group) -> list[str]:
        newer = self._newer_at(group.source)
        return [text for text in newer if _suits(group, newer[text])][:MAX_CANDIDATES]

    def _best(self, group: Group) -> tuple[str | None, str]:
        """The newest version that `bump` can take, and why it cannot take the newest of all."""
        reasons = []
        for version in self._candidates(group):
            obstacle, is_lasting = self._obstacle(group, version)
            reasons.append(obstacle)
            if not obstacle:
                return version, reasons[0]
            if is_lasting:
                break
        return None, reasons[0]

    def _obstacle(self, group: Group, version: str) -> tuple[str, bool]:
        """Why `bump` would fail, and whether it would for other versions too."""
        if version in group.taken:
            return f"the variant {group.taken[version]} is at {version} already", False
        for source, recipe in group.moving.items():
            if isinstance(source, NothingToAsk) or version not in self._newer_at(source):
                return f"{version} is not known to be at the source of {recipe}", False
            if source.is_commit and len(group.moving) > 1:  # --rev would go to each of them
                return f"{recipe} names a commit, and the other recipes have another source", True
            archive = source.archive(version)
            if archive and (answer := self._asker.answer(archive)).fault:
                return answer.fault, not answer.is_refusal
        return "", False


def _groups(
    project: Project, members: list[RecipeBeforeBump], asked: Sequence[RecipeFiles]
) -> Iterator[Group]:
    by_pin: dict[str, list[RecipeBeforeBump]] = defaultdict(list)
    is_one = len({member.recipe.version for member in members}) == 1
    for member in members:
        by_pin["" if is_one and "version" not in member.shared else _pin(member)].append(member)
    # If every recipe has a version of its own, those with the highest are not held back.
    versions = parsed(member.recipe.version for member in members)
    leading = None if "" in by_pin else max(versions, key=versions.__getitem__, default=None)

    for pin, pinned in by_pin.items():
        first = min(pinned, key=lambda member: bool(member.variant))
        name = replace(first.files, variant=first.variant).name if pin else first.files.library
        by_source: dict[tuple[str, Upstream | NothingToAsk], list[str]] = defaultdict(list)
        for member in pinned:
            if member.files in asked:
                by_source[member.recipe.version, upstream_of(member)].append(member.files.name)
        try:
            (moving, staying, _), refusal = chosen_by(project, name), ""
        except (DepbuildError, OSError) as error:
            moving, staying, refusal = [], [], f"first mend {explained(error).cause}"
        sources = {upstream_of(member): member.files.name for member in moving}
        taken = {
            one.recipe.version: one.variant for one in staying if one.variant and one.recipe.name
        }
        for (version, source), names in by_source.items():
            others = [one.files.name for one in moving if one.recipe.version != version]
            why = f"`depbuild bump {name}` would move {others[0]} too" if others else refusal
            held_by = "" if version == leading else pin
            yield Group(name, names, version, source, held_by, sources, taken, why)


def _pin(member: RecipeBeforeBump) -> str:
    """What keeps a recipe out of `depbuild bump LIB`; empty if nothing does."""
    overrides = Respelled.of(member.files.variants().overrides.get(member.variant, {})).table
    if replace(member, own=overrides).is_pinned:
        return f"[variants.{member.variant}]"
    return member.files.own.name if member.is_pinned else ""


def _suits(group: Group, version: Version) -> bool:
    """What is held back is offered only the fixes to its own major.minor."""
    return not group.held_by or _series(version) == _series(Version(group.version))


def _series(version: Version) -> tuple[int, int, int]:
    return version.epoch, version.major, version.minor
