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
    """Which targets have machine code, which have PTX, and which have IR for a link with -dlto."""

    cubins: frozenset[Target] = frozenset()
    ptx: frozenset[Target] = frozenset()
    lto: frozenset[Target] = frozenset()

    @classmethod
    def of(
        cls, cubins: Iterable[Target] = (), ptx: Iterable[Target] = (), lto: Iterable[Target] = ()
    ) -> "Code":
        return cls(frozenset(cubins), frozenset(ptx), frozenset(lto))

    @property
    def targets(self) -> list[Target]:
        return sorted(self.cubins | self.ptx | self.lto)

    def __bool__(self) -> bool:
        return bool(self.cubins or self.ptx or self.lto)

    def __or__(self, other: "Code") -> "Code":
        return Code(self.cubins | other.cubins, self.ptx | other.ptx, self.lto | other.lto)

    def __and__(self, other: "Code") -> "Code":
        return Code(self.cubins & other.cubins, self.ptx & other.ptx, self.lto & other.lto)

    def __str__(self) -> str:
        """In nvcc's names, which say exactly what is meant."""
        kinds = {"sm": self.cubins, "compute": self.ptx, "lto": self.lto}
        return " ".join(f"{kind}_{target}" for kind in kinds for target in sorted(kinds[kind]))


def parse_target(text: str) -> Target:
    """One target, written 90a, 9.0a, sm_90a or compute_90a. It need not exist."""
    match = _TARGET.fullmatch(text.strip().lower())
    if not match:
        raise ArchError(f"{quoted(text)} is not a GPU target", "Write one such as 8.0 or 9.0a.")
    return Target(Capability(int(match[1]), int(match[2])), match[3])


def quoted(text: str) -> str:
    """A user's word for a message: short, and with invisible characters spelt out."""
    return repr(text if len(text) <= 40 else text[:40] + "...")
