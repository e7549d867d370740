"""How much a compile step did."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from depbuild.base.errors import BuildError


@dataclass(frozen=True)
class Counts:
    """Source files by where their objects came from, and the seconds of each that was compiled."""

    local: int = 0
    remote: int = 0
    cached: int = 0
    target_steps_reused: int = 0
    seconds: Mapping[str, float] = field(default_factory=dict)
    commonest_cause: str = ""  # of a compile
    with_that_cause: int = 0


class CompileFailed(BuildError):
    """A failure, with what had been compiled before it."""

    def __init__(self, cause: str, fix: str, counts: Counts | None = None) -> None:
        super().__init__(cause, fix)
        self.counts = counts or Counts()  # pickle, which `doit -n` uses, sets it afterwards
