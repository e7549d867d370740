"""Channel: the tested package becomes the current build in dist/."""

from dataclasses import dataclass, field

from depbuild.base.tree import Hashes
from depbuild.channel.builds import add_build, place_of
from depbuild.channel.index import Index, Record, recipe_of
from depbuild.channel.wheels.index import key_of
from depbuild.plan.model import Plan
from depbuild.recipe.project import Project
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
    with Hashes(plan.work.state("channel.hashes")) as hashes:
        for artifact in result.artifacts:
            dist, name = place_of(path := plan.files.root / artifact)
            index = dist.index()
            if not ((row := index.records.get(name)) and path.is_file() and dist.serves(name)):
                return [f"{artifact} is not in the channel"]
            if hashes.of(path) != row["sha256"]:
                return [f"{artifact} is damaged"]
            if name not in index.current(recipe_of(row)):
                return [f"{artifact} is not the channel's current build"]
            if not index.shows(name) and _is_hidden_by_former_recipe(plan, index, row):
                return [f"{artifact} is hidden by the wheel of a recipe that is gone"]
    return []


def _is_hidden_by_former_recipe(plan: Plan, index: Index, row: Record) -> bool:
    """Two recipes of a matrix may give one wheel, and must not take turns to list it."""
    present = {key_of(plan.platform, one.name) for one in Project(plan.files.root).recipes()}
    return any(
        index.shows(name) and recipe_of(other) not in present
        for name, other in index.records.items()
        if (other["name"], other["version"]) == (row["name"], row["version"])
        if other["timestamp"] > row["timestamp"]
    )


def run(plan: Plan, options: Options, packed: Packed, tested: Tested) -> Listed:
    files = [plan.work.packages / name for name in tested.files]
    places, changed = add_build(plan.request.channel, plan.platform, files)
    return Listed(
        packed.content, tuple(sorted(map(plan.files.shown, places), key=plan.rank_of)), changed
    )
