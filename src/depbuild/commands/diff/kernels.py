"""Comparing kernels, by the machine code that each GPU gets for them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from depbuild.arch.cover import coverage_of, cubin_for, unserved
from depbuild.arch.known import gpus
from depbuild.arch.target import Code, Target
from depbuild.commands.diff.pairing import paired
from depbuild.commands.diff.snapshot import BinaryFacts
from depbuild.gpucode.cubin import Resources
from depbuild.gpucode.kernels import Kernel
from depbuild.gpucode.names import without_parameters

FIGURES = ("largest_block", "registers", "spills", "stack", "shared", "launch_bound")


class Placed(NamedTuple):
    binary: str  # its path in the new build, if it is there
    kernel: Kernel


class Route(NamedTuple):
    """Two cubins, and the GPUs that took the one and now take the other."""

    old: Target
    new: Target
    gpus: tuple[str, ...]


class TargetChange(NamedTuple):
    route: Route
    old: Resources
    new: Resources

    @property
    def is_loss(self) -> bool:
        return self.new.largest_block < self.old.largest_block

    @property
    def figures(self) -> dict[str, tuple[int | None, int | None]]:
        """Those that differ. Spills that only one build records say nothing by themselves."""
        if self.old == self.new:
            return {}
        both = {key: (getattr(self.old, key), getattr(self.new, key)) for key in FIGURES}
        if None in both["spills"] and self.old.stack == self.new.stack:
            del both["spills"]
        return {key: (old, new) for key, (old, new) in both.items() if old != new}


class KernelChange(NamedTuple):
    binary: str
    kernel: Kernel  # the new one
    targets: list[TargetChange]


@dataclass
class KernelDiff:
    compared: list[KernelChange] = field(default_factory=list)
    removed: list[Placed] = field(default_factory=list)
    added: list[Placed] = field(default_factory=list)
    # For each binary, the GPUs on which one of its kernels no longer runs.
    stranded: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


def compare_kernels(
    successors: Mapping[BinaryFacts, BinaryFacts | None], new: Sequence[BinaryFacts], platform: str
) -> KernelDiff:
    olds = [Placed((to or one).path, k) for one, to in successors.items() for k in one.kernels]
    news = [Placed(one.path, kernel) for one in new for kernel in one.kernels]
    # Where only their figures tell namesakes apart, like is set against like.
    pairs, removed, added = paired(
        sorted(olds, key=_figures),
        sorted(news, key=_figures),
        lambda one: (one.binary, one.kernel.symbol, _stem(one), one.kernel.siblings),
        lambda one: (one.binary, one.kernel.name, _stem(one), one.kernel.siblings),
        lambda one: (one.binary, one.kernel.name, _stem(one), _figures(one)),
        lambda one: (one.binary, one.kernel.name, _stem(one)),
        lambda one: (one.binary, one.kernel.name),
        lambda one: one.kernel.name,
        lambda one: (one.binary, without_parameters(one.kernel.name), _stem(one)),
    )
    diff = KernelDiff(removed=_lacking(removed, news), added=_lacking(added, olds))
    for (_, old), (binary, kernel) in sorted(pairs, key=lambda p: _order(p[1])):
        routes, lost = _routes(_code(old), _code(kernel), platform)
        targets = [TargetChange(r, old.resources[r.old], kernel.resources[r.new]) for r in routes]
        diff.compared.append(KernelChange(binary, kernel, targets))
        diff.stranded[binary].update(lost)
    return diff


def _stem(one: Placed) -> str:
    return one.kernel.source.partition(".")[0]


def _figures(one: Placed) -> tuple[tuple[int, int], ...]:
    return tuple(sorted((r.largest_block, r.registers) for r in one.kernel.resources.values()))


def _order(one: Placed) -> tuple[str, str, str]:
    return one.binary, one.kernel.name, one.kernel.source


def _lacking(unpaired: list[Placed], others: list[Placed]) -> list[Placed]:
    """One copy more or less of a kernel is no news."""
    present = {one.kernel.name for one in others}
    found = {(one.binary, one.kernel.name): one for one in unpaired}
    return sorted((one for one in found.values() if one.kernel.name not in present), key=_order)


def _code(kernel: Kernel) -> Code:
    return Code(frozenset(kernel.resources), kernel.portable.ptx, kernel.portable.lto)


@cache
def _routes(old: Code, new: Code, platform: str) -> tuple[list[Route], list[str]]:
    """And the GPUs that the new code does not serve."""
    taken: dict[tuple[Target, Target], list[str]] = {(t, t): [] for t in old.cubins & new.cubins}
    for gpu in gpus():
        before, after = cubin_for(gpu, old.cubins), cubin_for(gpu, new.cubins)
        if before and after and (platform == "linux-aarch64" or not gpu.embedded):
            taken.setdefault((before, after), []).append(str(gpu.capability))
    lost = unserved(coverage_of(old), coverage_of(new), platform)
    routes = [Route(*targets, tuple(served)) for targets, served in sorted(taken.items())]
    return routes, [str(gpu.capability) for gpu in lost]
