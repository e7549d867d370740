"""The resolver's values: a capability, a target, and the targets of a piece of code."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from depbuild.base.errors import InputError

_TARGET = re.compile(r"(?:sm_|compute_)?([1-9][0-9]?)\.?([0-9])([af]?)")


class ArchError(InputError):
    """A list of GPU targets, or a CUDA version, that cannot be used."""


@dataclass(frozen=True, order=True)
class Capability:
    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


@dataclass(frozen=True, order=True)
class Target:
    """What nvcc compiles for. The suffix is "a" for one chip, "f" for a family, or nothing."""

    capability: Capability
    suffix: str = ""

    def __str__(self) -> str:
        return f"{self.capability.major}{self.capability.minor}{self.suffix}"

    @property
    def dotted(self) -> str:
        return f"{self.capability}{self.suffix}"

    @property
    def plain(self) -> "Target":
        return Target(self.capability)


@dataclass(frozen=True)
class Code:
    """Which targets have machine code, and which have PTX."""

    cubins: frozenset[Target] = frozenset()
    ptx: frozenset[Target] = frozenset()

    @classmethod
    def of(cls, cubins: Iterable[Target] = (), ptx: Iterable[Target] = ()) -> "Code":
        return cls(frozenset(cubins), frozenset(ptx))

    @property
    def targets(self) -> list[Target]:
        return sorted(self.cubins | self.ptx)

    def __bool__(self) -> bool:
        return bool(self.cubins or self.ptx)

    def __or__(self, other: "Code") -> "Code":
        return Code(self.cubins | other.cubins, self.ptx | other.ptx)

    def __and__(self, other: "Code") -> "Code":
        return Code(self.cubins & other.cubins, self.ptx & other.ptx)

    def __str__(self) -> str:
        """In nvcc's names, which say exactly what is meant."""
        names = [f"sm_{target}" for target in sorted(self.cubins)]
        return " ".join(names + [f"compute_{target}" for target in sorted(self.ptx)])


def parse_target(text: str) -> Target:
    """One target, written 90a, 9.0a, sm_90a or compute_90a. It need not exist."""
    match = _TARGET.fullmatch(text.strip().lower())
    if not match:
        raise ArchError(f"{quoted(text)} is not a GPU target", "Write one such as 8.0 or 9.0a.")
    return Target(Capability(int(match[1]), int(match[2])), match[3])


def quoted(text: str) -> str:
    """A user's word for a message: short, and with invisible characters spelt out."""
    return repr(text if len(text) <= 40 else text[:40] + "...")
