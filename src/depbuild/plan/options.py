"""How to build. None of it changes the package."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from depbuild.cache.compiler_cache import CompilerCache
    from depbuild.cluster.client import Cluster


@dataclass(frozen=True)
class Options:
    jobs: int | None = None
    offline: bool = False
    discard_edits: bool = False
    cluster: Cluster | None = None
    compiler_cache: CompilerCache | None = None  # None: as the environment says
