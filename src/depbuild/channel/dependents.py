"""Refusing a change to a channel after which one of its packages would install and not load."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.channel.index import Index, Record, recipe_of, stem_of
from depbuild.channel.libraries import Libraries, libraries_of
from depbuild.channel.packages import PackageFiles
from depbuild.conda import installer
from depbuild.conda.keys import LIBRARIES_KEY
from depbuild.recipe.lock import name_in

_OUR_BUILD_STRING = re.compile(r"h[0-9a-f]{10}_\d+")
_HASH_AND_NUMBER = re.compile(r"(h[0-9a-f]+)?_?\d+$")


@dataclass(frozen=True)
class _Build:
    stem: str
    rank: tuple[int, int]  # how a solver orders the builds of one version
    file: str = field(compare=False)
    row: Record = field(compare=False)

    @property
    def name(self) -> str:
        return str(self.row["name"])

    @property
    def is_depbuilds(self) -> bool:
        return LIBRARIES_KEY in self.row or bool(_OUR_BUILD_STRING.fullmatch(self.row["build"]))

    @property
    def depends(self) -> list[str]:
        return list(self.row.get("depends") or ())


class _Solver:
    """Which of a channel's builds go with which. It never goes back on a choice."""

    def __init__(self, builds: set[_Build], admitted: Mapping[str, list[_Build]]) -> None:
        self._admitted = {spec: [b for b in met if b in builds] for spec, met in admitted.items()}
        self.meeting = cache(self._meeting)

    def _meeting(self, specs: tuple[str, ...]) -> dict[_Build, None]:
        """The best is first. A spec that none could meet as well is passed over."""
        last = dict.fromkeys(self._admitted[specs[-1]])
        if len(specs) == 1:
            return last
        earlier = self.meeting(specs[:-1])
        return {build: None for build in earlier if build in last} or earlier

    def choices(self, top: _Build) -> dict[str, dict[_Build, None]]:
        """For each package that it needs, directly or not, the builds that it may get."""
        specs: dict[str, tuple[str, ...]] = {}
        queue, seen = [top], {top.name}
        for build in queue:
            for spec in filter(self._admitted.__contains__, build.depends):
                if spec not in (known := specs.get(name_in(spec), ())):
                    specs[name_in(spec)] = (*known, spec)
            for name in map(name_in, build.depends):
                if name in specs and name not in seen:
                    seen.add(name)
                    queue += _best(self.meeting(specs[name]))
        return {name: self.meeting(specs[name]) for name in specs if name != top.name}


def check(
    before: Index, after: Index, own: Collection[str], files: PackageFiles, platform: str
) -> None:
    """`own` has the files that are being published."""
    was, now = _builds(before), _builds(after)
    at_risk = _above({build.name for build in was ^ now}, now)
    names = {build.name for build in was | now}
    live, was_live = _not_superseded(now), _not_superseded(was)
    dependents = [b for b in live if b.name in at_risk and names & {*map(name_in, b.depends)}]
    if not dependents:
        return
    admitted = _admitted(was | now, {build.name for build in dependents})
    today, then = _Solver(was, admitted), _Solver(now, admitted)
    new, ours = _by_name(now - was), _by_name(build for build in now if build.file in own)
    others = _by_name(live)
    read: dict[str, Libraries] = {}

    def libraries(build: _Build) -> Libraries:
        if build.stem not in read:
            try:
                read[build.stem] = libraries_of(build.file, build.row, files)
            except BuildError:
                if not after.has_withdrawn(build.file):  # or a lost file could never be withdrawn
                    raise
                read[build.stem] = Libraries(frozenset(), frozenset())
        return read[build.stem]

    def swaps(dependent: _Build) -> Iterator[tuple[_Build, _Build]]:
        """Pairs of a build that it works with, and one that it may get in that one's place."""
        had = today.choices(dependent)
        for name, choices in then.choices(dependent).items():
            for got in _best(had.get(name, {})):
                taken = (*_best(choices), *(build for build in new[name] if build in choices))
                yield from ((got, build) for build in taken)
            if dependent not in was_live:  # it is new, or what superseded it is being withdrawn
                for meant in (ours if dependent.file in own else others)[name]:
                    yield from ((meant, best) for best in _best(choices) if meant in choices)

    def never_met(dependent: _Build) -> Iterator[str]:
        """A dependency may have been built again since its dependent was, or be withdrawn."""
        is_new, given = dependent not in was and dependent.file in own, then.choices(dependent)
        had = {} if is_new else today.choices(dependent)
        for name in (name for name in given if not given[name] and (is_new or had.get(name))):
            yield f"{dependent.file} needs a build of {name} that the channel would not have."
        best = [build for choices in given.values() for build in _best(choices)] if is_new else []
        has = {name: build for build in best for name in libraries(build).has}
        stems = {name.partition(".so")[0]: build for name, build in has.items()}
        for name in sorted(libraries(dependent).needs - has.keys()) if has else ():
            if other := stems.get(name.partition(".so")[0]):
                yield f"{dependent.file} needs {name}, which {other.file} does not have."

    broken: dict[_Build, str] = {}
    for dependent in sorted(dependents, key=lambda build: build.stem):
        for why in never_met(dependent):
            broken[dependent] = why
        for good, taken in swaps(dependent):
            # In this order, so that a dependent is read only if a library goes.
            if good.stem == taken.stem or not (lost := libraries(good).has - libraries(taken).has):
                continue
            lost &= libraries(dependent).needs
            beside = then.choices(dependent) | then.choices(taken) if lost else {}
            for name in beside.keys() - {taken.name}:  # it may have moved to another package
                lost = lost.difference(*(libraries(one).has for one in _best(beside[name]) if lost))
            if lost:
                broken[dependent] = (
                    f"{dependent.file} needs {console.some(sorted(lost))}, which {good.file} has. "
                    f"A solver could give it {taken.file}, which does not."
                )
    if broken:
        raise _refusal(broken, platform)


def _refusal(broken: Mapping[_Build, str], platform: str) -> BuildError:
    globs = {f"--withdraw '{platform}/{b.name}-{b.row['version']}-*'": None for b in broken}
    lines = [
        *list(broken.values())[:10],
        "Do one of these:",
        "- If the dependent is not published yet, build it again.",
        "- Raise the library's version beyond what the dependent allows.",
        "- Rebuild that version of the dependent with a higher build_number, and publish both.",
        f"- Withdraw the dependent: depbuild publish URL {' '.join(globs)}",
    ]
    names = console.some(dict.fromkeys(build.name for build in broken))
    return BuildError(f"this would break {names} in the channel's {platform}", "\n".join(lines))


def _builds(index: Index) -> set[_Build]:
    rows = sorted(index.records.items())  # of two formats the .conda stays, which is read sooner
    return {
        _Build(stem_of(name), (row.get("build_number") or 0, row.get("timestamp") or 0), name, row)
        for name, row in rows
        if name not in index.removed and row.get("version") and row.get("build")
    }


def _not_superseded(builds: Iterable[_Build]) -> set[_Build]:
    """Users pin a version, and a variant such as py311. Within those a solver takes the latest."""
    groups = defaultdict(list)
    for build in builds:
        variant = "" if build.is_depbuilds else _HASH_AND_NUMBER.sub("", build.row["build"])
        groups[recipe_of(build.row), build.row["version"], variant].append(build)
    found = set()
    for group in groups.values():
        last = max(group, key=lambda build: build.rank)
        # Other tools give variants one build number, and tell them apart by the hash alone.
        compared = 2 if last.is_depbuilds else 1
        found |= {build for build in group if build.rank[:compared] == last.rank[:compared]}
    return found


def _above(names: set[str], builds: Iterable[_Build]) -> set[str]:
    return _reached(names, ((name_in(s), build.name) for build in builds for s in build.depends))


def _admitted(builds: set[_Build], tops: set[str]) -> dict[str, list[_Build]]:
    """For each spec of these packages and of those below them, its builds with the best first."""
    below = _reached(tops, ((build.name, name_in(s)) for build in builds for s in build.depends))
    offered = [build for build in builds if build.name in below]
    offered.sort(key=lambda build: (build.rank, build.stem), reverse=True)
    names = {build.name for build in offered}
    specs = sorted({s for build in offered for s in build.depends if name_in(s) in names})
    met = installer.matching(specs, [(b.name, b.row["version"], b.row["build"]) for b in offered])
    return {spec: [offered[at] for at in places] for spec, places in zip(specs, met, strict=True)}


def _reached(start: set[str], edges: Iterable[tuple[str, str]]) -> set[str]:
    following = defaultdict(set)
    for name, other in edges:
        following[name].add(other)
    queue, found = list(start), set(start)
    for name in queue:
        queue += following[name] - found
        found |= following[name]
    return found


def _by_name(builds: Iterable[_Build]) -> Mapping[str, list[_Build]]:
    named = defaultdict(list)
    for build in builds:
        named[build.name].append(build)
    return named


def _best(choices: Iterable[_Build]) -> list[_Build]:
    """The first, if there is one."""
    return list(islice(choices, 1))
