"""Channel: the tested package becomes the current build in dist/."""

from dataclasses import dataclass, field

from depbuild.base.tree import Hashes
from depbuild.channel.dist import Dist
from depbuild.channel.index import recipe_of
from depbuild.plan.model import Plan
from depbuild.steps.options import Options
from depbuild.steps.package import Packed
from depbuild.steps.test import Tested


@dataclass(frozen=True)
class Listed:
    content: str  # recipes that require this one run again when it changes
    artifacts: tuple[str, ...] = field(compare=False)  # relative to the project
    channel_changed: bool = field(compare=False)


def inputs(plan: Plan) -> dict[str, object]:
    return {}


def faults(plan: Plan, options: Options, result: Listed) -> list[str]:
    dist = Dist(plan.request.channel / plan.platform)
    index = dist.index()
    with Hashes(plan.work.state("channel.hashes")) as hashes:
        for artifact in result.artifacts:
            path = plan.files.root / artifact
            if not ((row := index.records.get(path.name)) and path.is_file() and dist.has_noarch()):
                return [f"{artifact} is not in the channel"]
            if hashes.of(path) != row["sha256"]:
                return [f"{artifact} is damaged"]
            if path.name not in index.current(recipe_of(row)):
                return [f"{artifact} is not the channel's current build"]
    return []


def run(plan: Plan, options: Options, packed: Packed, tested: Tested) -> Listed:
    dist, names = Dist(plan.request.channel / plan.platform), sorted(tested.files)
    changed = dist.add([plan.work.packages / name for name in names])
    artifacts = tuple(plan.files.shown(dist.folder / name) for name in names)
    return Listed(packed.content, artifacts, changed)
