"""One line of `depbuild outdated`."""

from dataclasses import dataclass
from typing import Literal

MAX_REASON = 400

Status = Literal["newer", "current", "held", "fixed", "local", "unknown", "broken"]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """docs/outdated.md explains the keys."""

    kind: Literal["release", "toolkit"]
    name: str
    status: Status
    recipes: list[str]
    version: str | None = None
    newer: str | None = None
    command: str | None = None
    reason: str = ""

    def __post_init__(self) -> None:
        # A server may have written some of it.
        line = "".join(filter(str.isprintable, " ".join(self.reason.split())))
        object.__setattr__(self, "reason", line[:MAX_REASON] + "..." * (len(line) > MAX_REASON))
