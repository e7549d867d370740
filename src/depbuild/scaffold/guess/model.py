"""What a build's files say, in the same terms for every build system, and what is made of it."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

Switched = Mapping[str, bool | str]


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
    number: int  # 0 for a command that the build would run
    text: str
    is_sure: bool = field(default=True, compare=False)  # false in a branch that may not be taken

    @property
    def place(self) -> str:
        return f"{self.file}:{self.number}" if self.number else self.file


@dataclass(frozen=True)
class Product:
    """A library or a program."""

    path: str  # as [install] would name it; only its name unless the build system was asked
    is_aside: bool = False
    is_installed: bool = False
    target: str = ""  # CMake's

    @property
    def name(self) -> str:
        return re.sub(r"(?<=\.so)\..*", "", posixpath.basename(self.path))

    @property
    def is_program(self) -> bool:
        return not self.name.endswith((".so", ".a"))


@dataclass
class Answer:
    """What the build system itself said."""

    failure: str = ""
    commands: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    kernels: list[str] = field(default_factory=list)  # the sources that are compiled for GPUs
    outputs: list[Product] = field(default_factory=list)
    installs_files: bool = False
    has_own_targets: bool = False
    cpu: str = ""  # the level that its flags need, or "native" if none is enough
    edits: list[tuple[str, str]] = field(default_factory=list)  # that its files needed
    packages: dict[str, str] = field(default_factory=dict)  # that it took, by the word for each


@dataclass
class Reading:
    """A build with some switches set, less the branches that it surely does not take."""

    system: str  # cmake, meson, configure, make or python
    folder: str
    lines: list[Line] = field(default_factory=list)
    switches: dict[str, bool] = field(default_factory=dict)  # as they stand
    variables: dict[str, str] = field(default_factory=dict)  # those a user can set, with defaults
    help: dict[str, str] = field(default_factory=dict)  # each variable's choices and description
    outputs: list[Product] = field(default_factory=list)
    goals: list[str] = field(default_factory=list)  # Make's
    unused_folders: set[str] = field(default_factory=set)
    installs: bool = False
    last_guard: str = ""  # the conditions around the last line that ran
    answer: Answer | None = None

    @property
    def configured(self) -> Answer | None:
        return None if not self.answer or self.answer.failure else self.answer

    def search(self, pattern: re.Pattern[str]) -> Iterator[tuple[Line, re.Match[str]]]:
        return ((line, found) for line in self.lines for found in pattern.finditer(line.text))

    def first(self, pattern: re.Pattern[str]) -> Line | None:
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
