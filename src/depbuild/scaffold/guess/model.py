"""What a build's files say, in the same terms for every build system, and what is made of it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from re import Match, Pattern

Switched = Mapping[str, bool]


@dataclass(frozen=True)
class Guess:
    table: str  # empty for the top of the file
    key: str
    value: object
    why: str = ""  # empty for a fact


@dataclass
class Findings:
    guesses: list[Guess] = field(default_factory=list)
    to_do: list[str] = field(default_factory=list)
    first: list[str] = field(default_factory=list)  # to do as well, or the build will stop
    with_torch: list[str] = field(default_factory=list)  # all that a PyTorch extension requires

    def guess(self, table: str, key: str, value: object, why: str = "") -> None:
        self.guesses.append(Guess(table, key, value, why))

    def worry(self, note: str, causes: Iterable["Line"]) -> None:
        (self.first if any(line.is_sure for line in causes) else self.to_do).append(note)


@dataclass(frozen=True)
class Line:
    file: str
    number: int
    text: str
    is_sure: bool = field(default=True, compare=False)  # false in a branch that may not be taken

    @property
    def place(self) -> str:
        return f"{self.file}:{self.number}"


@dataclass
class Reading:
    """A build with some switches set, less the branches that it surely does not take."""

    system: str  # cmake, meson, configure, make or python
    folder: str
    lines: list[Line] = field(default_factory=list)
    switches: dict[str, bool] = field(default_factory=dict)  # as they stand
    variables: dict[str, str] = field(default_factory=dict)  # those a user can set, with defaults
    libraries: list[str] = field(default_factory=list)  # file names
    goals: list[str] = field(default_factory=list)  # Make's
    unused_folders: set[str] = field(default_factory=set)
    installs: bool = False

    def search(self, pattern: Pattern[str]) -> Iterator[tuple[Line, Match[str]]]:
        return ((line, found) for line in self.lines for found in pattern.finditer(line.text))

    def first(self, pattern: Pattern[str]) -> Line | None:
        return next((line for line, _ in self.search(pattern)), None)


class Branches:
    """Nested if, else-if and else, where a condition is true, false or unknown (None)."""

    def __init__(self) -> None:
        # For each open `if`: whether we are in effect here, and whether an earlier branch was.
        self._open: list[tuple[bool | None, bool | None]] = [(True, False)]

    @property
    def in_effect(self) -> bool | None:
        return self._open[-1][0]

    def follow(self, keyword: str, holds: bool | None = True) -> None:
        """`keyword` is any language's form of if, else-if, else or endif."""
        earlier: bool | None = False
        if not keyword.startswith("if"):
            if len(self._open) == 1:  # no `if` is open
                return
            _, earlier = self._open.pop()
        if keyword != "endif":
            here = both(self.in_effect, both(negated(earlier), holds))
            self._open.append((here, either(earlier, holds)))


def negated(holds: bool | None) -> bool | None:
    return None if holds is None else not holds


def both(one: bool | None, other: bool | None) -> bool | None:
    return False if False in (one, other) else one and other


def either(one: bool | None, other: bool | None) -> bool | None:
    return negated(both(negated(one), negated(other)))
