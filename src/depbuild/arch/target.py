"""The resolver's values: a capability, a target, and the targets of a piece of code."""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass

from depbuild.base.errors import InputError

_TARGET = re.compile(r"(?:sm_|compute_)?([1-9][0-9]?)\.?([0-9])([af]?)")
_GFX = re.compile(
    r"(gfx[1-9][0-9]?[0-9a-f]{2}(?:-strict)?|gfx[0-9]{1,2}(?:-[0-9])?-generic)((?::\w+[+-])*)"
)
FEATURES = ("sramecc", "xnack")


class ArchError(InputError):
    """A list of GPU targets, or a toolkit's version, that cannot be used."""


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
class Gfx:
    """What hipcc compiles for: one of AMD's GPUs or a generic target, with features as xnack-."""

    processor: str
    features: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ":".join([self.processor, *self.features])

    def __lt__(self, other: "Gfx") -> bool:
        return (len(self.processor), str(self)) < (len(other.processor), str(other))


@dataclass(frozen=True)
class Code:
    """Which targets have machine code, which have PTX, and which have IR for a link with -dlto.

    `gfx` is AMD's machine code. The other three are NVIDIA's.
    """

    cubins: frozenset[Target] = frozenset()
    ptx: frozenset[Target] = frozenset()
    lto: frozenset[Target] = frozenset()
    gfx: frozenset[Gfx] = frozenset()

    @classmethod
    def of(
        cls, cubins: Iterable[Target] = (), ptx: Iterable[Target] = (), lto: Iterable[Target] = ()
    ) -> "Code":
        return cls(frozenset(cubins), frozenset(ptx), frozenset(lto))

    @property
    def targets(self) -> list[Target]:
        return sorted(self.cubins | self.ptx | self.lto)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __or__(self, other: "Code") -> "Code":
        return Code(*map(operator.or_, vars(self).values(), vars(other).values()))

    def __and__(self, other: "Code") -> "Code":
        return Code(*map(operator.and_, vars(self).values(), vars(other).values()))

    def __str__(self) -> str:
        """In the compiler's names, which say exactly what is meant."""
        kinds = {"sm": self.cubins, "compute": self.ptx, "lto": self.lto}
        names = [f"{kind}_{target}" for kind in kinds for target in sorted(kinds[kind])]
        return " ".join([*names, *map(str, sorted(self.gfx))])

    def listed(self) -> dict[str, list[str]]:
        """As JSON has it."""
        return {kind: list(map(str, sorted(targets))) for kind, targets in vars(self).items()}


def parse_target(text: str) -> Target:
    """One target, written 90a, 9.0a, sm_90a or compute_90a. It need not exist."""
    match = _TARGET.fullmatch(text.strip().lower())
    if not match:
        raise ArchError(f"{quoted(text)} is not a GPU target", "Write one such as 8.0 or 9.0a.")
    return Target(Capability(int(match[1]), int(match[2])), match[3])


def parse_gfx(text: str) -> Gfx | None:
    """One of AMD's targets, as Clang spells it. It need not exist."""
    if not (match := _GFX.fullmatch(text)):
        return None
    features = sorted(match[2].split(":")[1:])
    names = [feature[:-1] for feature in features]
    is_sound = len(names) == len({*names} & {*FEATURES})
    return Gfx(match[1], tuple(features)) if is_sound else None


def quoted(text: str) -> str:
    """A user's word for a message: short, and with invisible characters spelt out."""
    return repr(text if len(text) <= 40 else text[:40] + "...")
