"""How many threads a kernel's block can have."""

from dataclasses import dataclass
from functools import cache

from depbuild.arch.known import DATA, chip_of
from depbuild.arch.target import Target, parse_target


@dataclass(frozen=True)
class BlockLimits:
    """data.toml explains them."""

    threads: int
    registers: int
    warp: int
    register_unit: int
    warp_unit: int

    def most_threads(self, registers: int) -> int:
        """For a kernel that uses this many registers in each thread."""
        units = -(-max(registers, 1) * self.warp // self.register_unit)
        warps = self.registers // (units * self.register_unit)
        return min(self.threads, warps // self.warp_unit * self.warp_unit * self.warp)


@cache
def block_limits(target: Target) -> BlockLimits:
    """They hold on every GPU that the target's cubin runs on."""
    own = DATA["gpus"].get(str(chip_of(target)), {}).get("block", {})
    return BlockLimits(**DATA["block"] | own)


@cache
def reserved_shared_memory(target: Target) -> int:
    """The bytes that a linked cubin adds to the shared memory that a kernel declares."""
    facts = DATA["reserved_shared_memory"]
    return facts["bytes"] if target >= parse_target(facts["since"]) else 0
