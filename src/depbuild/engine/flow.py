"""The steps of a plan: their order, and whose results each uses."""

from dataclasses import dataclass
from types import ModuleType

from depbuild.plan.model import Plan
from depbuild.steps import channel, compile, fetch, package, patch, test, toolchain, verify
from depbuild.toolchain.model import Toolchain


@dataclass(frozen=True)
class Step:
    module: ModuleType  # with the three functions that `depbuild.steps` describes
    result: type
    uses: tuple["Step", ...] = ()  # in the order in which `run` takes their results

    @property
    def name(self) -> str:
        return self.module.__name__.rpartition(".")[2]

    @property
    def doc(self) -> str:
        return (self.module.__doc__ or "").partition(": ")[2]


def steps_of(plan: Plan | None) -> list[Step]:
    """In the order in which mistakes show soonest. With no plan, the usual one."""
    prepares = bool(plan and plan.recipe.prepare)
    fetched = Step(fetch, fetch.Fetched)
    tools = Step(toolchain, Toolchain)
    patched = Step(patch, patch.Patched, (fetched, tools) if prepares else (fetched,))
    staged = Step(compile, compile.Staged, (patched, tools))
    verified = Step(verify, verify.Verified, (tools, staged))
    packed = Step(package, package.Packed, (fetched, patched, tools, staged, verified))
    tested = Step(test, test.Tested, (tools, verified, packed))
    listed = Step(channel, channel.Listed, (packed, tested))

    early = [fetched, tools, patched] if prepares else [fetched, patched, tools]
    if plan and plan.recipe.toolchain == "system":
        early = [tools, fetched, patched]
    return [*early, staged, verified, packed, tested, listed]
