"""How to build. None of it changes the package."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from depbuild.base.machine import job_count
from depbuild.compiler.cache.settings import CompilerCache
from depbuild.plan.model import Plan
from depbuild.toolchain.model import PackageSources

if TYPE_CHECKING:
    from depbuild.compiler.cluster.client import Cluster


@dataclass(frozen=True)
class Options:
    jobs: int | None = None
    offline: bool = False
    discard_edits: bool = False
    cluster: "Cluster | None" = None
    compiler_cache: CompilerCache | None = None  # None: as the environment says

    def jobs_for(self, plan: Plan) -> int:
        return self.jobs or job_count(plan.recipe.memory_per_job)

    def sources_of(self, plan: Plan) -> PackageSources:
        below, request = plan.dependencies.below, plan.request
        own = {name: replace(request, files=files).work.packages for name, files in below.items()}
        channels = (*plan.dependencies.channels_below, *plan.recipe.channels)
        indexes = plan.recipe.python.indexes
        return PackageSources(self.offline, channels, own | dict(request.prebuilt), indexes)
