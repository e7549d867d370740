"""Where a plan's packages come from."""

from depbuild.plan.model import Plan
from depbuild.plan.options import Options
from depbuild.recipe.work import Work
from depbuild.toolchain.model import Supply


def supply_of(plan: Plan, options: Options) -> Supply:
    below, request = plan.neighbours.below, plan.request
    own = {name: Work.of(files, request.is_trial).packages for name, files in below.items()}
    channels = (*plan.neighbours.channels_below, *plan.recipe.channels)
    return Supply(options.offline, channels, own | dict(request.prebuilt))
