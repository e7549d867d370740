"""AMD's GPUs and ROCm's releases, as amd.toml describes them, and which GPUs a list serves.

There is nothing like PTX. Code runs on its own GPU or on the members of a generic target, and a
feature narrows it to those that are in that mode.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import product

from depbuild.arch.data_file import DataFile
from depbuild.arch.target import FEATURES, Gfx

AMD_DATA = DataFile("amd.toml", "releases", "ROCm", example_versions="6.4")
Modes = frozenset[tuple[str, ...]]  # each a setting of all features: ("sramecc+", "xnack-")
EVERY_MODE: Modes = frozenset(product(*((f"{name}+", f"{name}-") for name in FEATURES)))


@dataclass(frozen=True)
class AmdGpu:
    capability: str  # such as gfx90a
    architecture: str
    products: tuple[str, ...]
    features: tuple[str, ...]
    is_portable: bool
    embedded: bool = False  # as Gpu has it: none needs aarch64

    @property
    def label(self) -> str:
        return f"{self.capability} ({self.products[0] if self.products else self.architecture})"


@cache
def amd_gpus() -> tuple[AmdGpu, ...]:
    return tuple(
        AmdGpu(
            name,
            facts["architecture"],
            tuple(facts["products"]),
            tuple(facts.get("features", ())),
            facts.get("portable", False),
        )
        for name, facts in AMD_DATA["gpus"].items()
    )


def members_of(processor: str) -> list[AmdGpu]:
    names = AMD_DATA["generic"].get(processor, processor).split()
    return [gpu for gpu in amd_gpus() if gpu.capability in names]


def amd_coverage(targets: Iterable[Gfx]) -> dict[str, str]:
    """For every known GPU, and any other that is named: "cubin" (machine code), "none", or the
    modes in which it is served.
    """
    served: dict[str, Modes] = dict.fromkeys((gpu.capability for gpu in amd_gpus()), frozenset())
    for target in targets:
        known = [gpu.capability for gpu in members_of(target.processor)]
        for name in known or [target.processor]:
            served[name] = served.get(name, frozenset()) | _modes_with(target.features)
    return {name: service_in(modes) for name, modes in served.items()}


def service_in(modes: Modes) -> str:
    if modes in (EVERY_MODE, frozenset()):
        return "cubin" if modes else "none"
    common = set.intersection(*map(set, modes))
    named = [sorted(common)] if _modes_with(common) == modes else sorted(modes)
    return ",".join(map(":".join, named))


def modes_of(service: str) -> Modes:
    """The reverse of `service_in`. NVIDIA's GPUs are served in every mode or in none."""
    if not service.endswith(("+", "-")):
        return frozenset() if service == "none" else EVERY_MODE
    return frozenset().union(*(_modes_with(one.split(":")) for one in service.split(",")))


def _modes_with(features: Iterable[str]) -> Modes:
    return frozenset(filter(set(features).issubset, EVERY_MODE))
