"""Whom to ask for a source's other releases, and what the answer says."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from depbuild.base.urls import without_credentials
from depbuild.recipe.rules import CONDA_VERSION, MAX_NAME_LENGTH
from depbuild.recipe.template import fill
from depbuild.scaffold import upstream
from depbuild.scaffold.bump import RecipeBeforeBump
from depbuild.scaffold.outdated.finding import Status
from depbuild.scaffold.outdated.questions import Question, Reply
from depbuild.scaffold.outdated.spellings import Spelled, Spellings, is_date
from depbuild.sources import git, pypi
from depbuild.sources.pages import names_in
from depbuild.sources.transfer import check_is_there


@dataclass(frozen=True)
class NothingToAsk:
    status: Status
    reason: str


@dataclass(frozen=True)
class Releases:
    newer: dict[str, Version] = field(default_factory=dict)  # the newest first
    fault: str = ""  # why there may be more
    is_yanked: bool = False  # the recipe's own
    rev: str = ""  # the template of their tags, if the recipe lacks it
    respelled: Sequence[Spelled] = ()  # newer than all of those, but `bump` cannot name them


@dataclass(frozen=True)
class Upstream:
    version: str  # the recipe's own
    question: Question
    template: str = ""  # of the names in the answer, unless they are versions
    url: str = field(default="", repr=False)  # the archive's, as a template
    is_commit: bool = False  # the tag of its version gives the template

    def archive(self, version: str) -> Question | None:
        """A tag or a folder can be there before its archive is."""
        url = fill(self.url, version)
        return Question(without_credentials(url), _download, (url,)) if url else None

    def releases(self, answer: Reply) -> Releases | NothingToAsk:
        place, template = self.question.place, self.template
        if not (own := parsed([self.version]).get(self.version)):
            return Releases(fault=f"cannot tell which versions come after {self.version}")
        if self.is_commit:
            tags = upstream.releases_among(list(answer.names))
            if not (tag := next((tag for tag in tags if tags[tag] == self.version), None)):
                untagged = f"source.rev is a commit, and no tag names {self.version}"
                return (
                    Releases(fault=answer.fault)
                    if answer.fault
                    else NothingToAsk("fixed", untagged)
                )
            template = upstream.templated(tag, self.version)
        name = fill(template, self.version) or self.version
        if template and not _tells_version(template, self.version):
            return Releases(fault=f"{place}: a name such as {name} does not tell its version")
        names = upstream.versions_among(answer.names, template) if template else answer.names
        listed = parsed(names)
        project = place.rstrip("/").rpartition("/")[2].removesuffix(".git")
        spellings = Spellings(answer.names if template else (), template, project, self.version)
        newer = sorted(
            (version, text)
            for text, version in listed.items()
            if version > own
            and not (version.is_prerelease or version.local or text in answer.yanked)
            and not (template and is_date(text, own))
            and not (spellings.has_letters and text == self.version[:-1])  # 1.1.1 precedes 1.1.1b
        )
        respelled = spellings.newer_than(newer[-1][1] if newer else self.version)
        same = [text for text, version in listed.items() if version == own]
        if not (same or newer):  # such as a page that lists nothing, or asks for a login
            return Releases(fault=answer.fault or f"{place} does not list {name}")
        # Of v2 and v2.0.0, the longer is the release, and the shorter may move.
        ordered = {text: version for version, text in reversed(dict(newer).items())}
        is_yanked = bool(same) and all(text in answer.yanked for text in same)
        rev = template if self.is_commit else ""
        return Releases(ordered, answer.fault, is_yanked, rev, respelled)


def upstream_of(member: RecipeBeforeBump) -> Upstream | NothingToAsk:
    source, version = member.recipe.source, member.recipe.version
    if source.path:
        return NothingToAsk("local", "its source is a folder")
    if source.pypi:
        return Upstream(version, on_index(canonicalize_name(source.pypi), "sdist"))
    typed = member.typed(member.place_key) or ""
    template = upstream.templated(typed, version)  # as `bump` does
    if source.git:
        url = source.git if ":" in source.git else str((member.files.root / source.git).resolve())
        tags = Question(without_credentials(url), _tags, (url,))
        if upstream.follows_version(template):
            return Upstream(version, tags, template.removeprefix("refs/tags/"))
        if re.fullmatch(r"[0-9a-fA-F]{7,64}", typed):
            return Upstream(version, tags, is_commit=True)
        return NothingToAsk("fixed", f"it follows {typed or 'the default branch'}")
    if not (upstream.follows_version(template) and (listing := upstream.listing_for(template))):
        return NothingToAsk("fixed", "no folder or file in source.url is named after the version")
    kind, place, name = listing
    question = Question(without_credentials(place), _tags if kind == "git" else _files, (place,))
    return Upstream(version, question, name, template)


def on_index(project: str, kind: str) -> Question:
    """The versions that have an sdist, or that have a wheel."""
    return Question(f"pip's index for {project}", _versions, (project, kind))


def parsed(versions: Iterable[str]) -> dict[str, Version]:
    """Those that can be put in order, and that a recipe can have."""
    found = {}
    for version in versions:
        if len(version) <= MAX_NAME_LENGTH and re.fullmatch(rf"(?=\d){CONDA_VERSION}", version):
            with suppress(InvalidVersion):
                found[version] = Version(version)
    return found


def _tags(url: str) -> Reply:
    return Reply(git.tags(url))


def _files(url: str) -> Reply:
    return Reply(names_in(url))


def _download(url: str) -> Reply:
    check_is_there(url)
    return Reply()


def _versions(project: str, kind: str) -> Reply:
    versions, unread = pypi.versions_of(project, kind)
    yanked = {version for version, is_offered in versions.items() if not is_offered}
    return Reply(versions, yanked, "; ".join(unread))


def _tells_version(template: str, version: str) -> bool:
    """A folder v1.2/ that holds each 1.2.x does not tell whether there is a 1.2.1."""
    name = fill(template, version)
    is_own = name != fill(template, f"{version}.1")
    return is_own and version in upstream.versions_among([name], template)
