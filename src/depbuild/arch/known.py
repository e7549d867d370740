"""Toolkits and GPUs, as data.toml describes them."""

from dataclasses import dataclass
from functools import cache

from depbuild.arch.data_file import DataFile
from depbuild.arch.target import Capability, Code, Target, parse_target

DATA = DataFile("data.toml", "toolkits", "CUDA", example_versions="12.6 or 13.0")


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
        for number, facts in DATA["gpus"].items()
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
def toolkit(cuda: str) -> Toolkit:
    """The facts of a CUDA version such as "13.0" or "13.0.88"."""
    facts = DATA.release(cuda)
    gccs = [changes["gcc"] for changes in DATA.up_to(cuda, DATA["toolkits"]) if "gcc" in changes]
    targets = tuple(sorted(map(parse_target, facts.targets)))
    return Toolkit(facts.version, gccs[-1], targets, facts.is_known)


def toolkits() -> list[Toolkit]:
    """Every known CUDA release, oldest first."""
    return list(map(toolkit, DATA.versions()))


def as_numbered_by(kit: Toolkit, target: Target) -> Target | None:
    """This toolkit's own name for the target, or None if it cannot build for it."""
    gpu = gpu_of(target.capability)
    forms = [Target(number, target.suffix) for number in gpu.numbers] if gpu else [target]
    return next((form for form in forms if form in kit.targets), None)


def toolkits_with(target: Target) -> list[Toolkit]:
    return [kit for kit in toolkits() if as_numbered_by(kit, target)]


def supported_gpus(kit: Toolkit) -> list[Gpu]:
    return [gpu for gpu in gpus() if as_numbered_by(kit, Target(gpu.capability))]
