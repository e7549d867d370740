"""Toolkits and GPUs, as data.toml describes them."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from depbuild.arch.target import ArchError, Capability, Code, Target, parse_target, quoted

_VERSION = re.compile(r"([1-9][0-9]?)\.(0|[1-9][0-9]?)(?:\.[0-9]+)?")


@dataclass(frozen=True)
class Toolkit:
    """A CUDA release. One that is not `is_known` has the facts of the newest that is."""

    version: str
    newest_gcc: int
    targets: tuple[Target, ...]
    is_known: bool = True


@dataclass(frozen=True)
class Gpu:
    capability: Capability
    architecture: str
    products: tuple[str, ...]
    embedded: bool = False
    formerly: Capability | None = None
    own_cubin_before: str | None = None
    tegra: bool = False
    links_alone: bool = False

    @property
    def label(self) -> str:
        return f"{self.capability} ({self.products[0] if self.products else self.architecture})"

    @property
    def numbers(self) -> tuple[Capability, ...]:
        """Every capability that some toolkit calls it by."""
        return (self.formerly, self.capability) if self.formerly else (self.capability,)


@cache
def data() -> dict[str, Any]:
    import tomllib
    from pathlib import Path

    return tomllib.loads(Path(__file__).with_name("data.toml").read_text("utf-8"))


@cache
def gpus() -> tuple[Gpu, ...]:
    """Every known GPU, oldest first."""
    return tuple(
        Gpu(
            parse_target(number).capability,
            facts["architecture"],
            tuple(facts["products"]),
            facts.get("embedded", False),
            parse_target(facts["formerly"]).capability if "formerly" in facts else None,
            facts.get("own_cubin_before"),
            facts.get("tegra", False),
            facts.get("links_alone", facts.get("tegra", False)),
        )
        for number, facts in data()["gpus"].items()
    )


@cache
def gpu_of(capability: Capability) -> Gpu | None:
    return next((gpu for gpu in gpus() if capability in gpu.numbers), None)


def chip_of(target: Target) -> Capability:
    """The target's capability in today's numbering."""
    gpu = gpu_of(target.capability)
    return gpu.capability if gpu else target.capability


def difference(code: Code, other: Code) -> Code:
    """What `code` has and `other` lacks, taking a renumbered GPU's two numbers as one."""

    def lacking(ours: frozenset[Target], theirs: frozenset[Target]) -> list[Target]:
        present = {(chip_of(target), target.suffix) for target in theirs}
        return [target for target in ours if (chip_of(target), target.suffix) not in present]

    nvidia = Code.of(lacking(code.cubins, other.cubins), lacking(code.ptx, other.ptx))
    return nvidia | Code(gfx=code.gfx - other.gfx)


@cache
def toolkits() -> tuple[Toolkit, ...]:
    """Every known CUDA release, oldest first."""
    found = []
    gcc = 0
    targets: set[Target] = set()
    for version, changes in data()["toolkits"].items():
        gcc = changes.get("gcc", gcc)
        targets.update(map(parse_target, changes.get("adds", "").split()))
        targets.difference_update(map(parse_target, changes.get("drops", "").split()))
        found.append(Toolkit(version, gcc, tuple(sorted(targets))))
    return tuple(found)


def release(cuda: str) -> tuple[int, int]:
    """A CUDA version as numbers that sort, without its patch level."""
    match = _VERSION.fullmatch(cuda.strip())
    if not match:
        raise ArchError(
            f"{quoted(cuda)} is not a CUDA version", "Write major.minor, such as 12.6 or 13.0."
        )
    return int(match[1]), int(match[2])


def toolkit(cuda: str) -> Toolkit:
    """The facts of a CUDA version such as "13.0" or "13.0.88"."""
    wanted = release(cuda)
    version = "{}.{}".format(*wanted)
    earlier = [known for known in toolkits() if release(known.version) <= wanted]
    later = toolkits()[len(earlier) :]
    if not earlier:
        raise ArchError(f"CUDA {version} is too old", f"Use {later[0].version} or later.")
    if earlier[-1].version == version:
        return earlier[-1]
    if later:
        raise ArchError(
            f"CUDA {version} was never released",
            f"Use {earlier[-1].version} or {later[0].version}.",
        )
    return replace(earlier[-1], version=version, is_known=False)


def as_numbered_by(kit: Toolkit, target: Target) -> Target | None:
    """This toolkit's own name for the target, or None if it cannot build for it."""
    gpu = gpu_of(target.capability)
    forms = [Target(number, target.suffix) for number in gpu.numbers] if gpu else [target]
    return next((form for form in forms if form in kit.targets), None)


def toolkits_with(target: Target) -> list[Toolkit]:
    return [kit for kit in toolkits() if as_numbered_by(kit, target)]


def supported_gpus(kit: Toolkit) -> list[Gpu]:
    return [gpu for gpu in gpus() if as_numbered_by(kit, Target(gpu.capability))]
