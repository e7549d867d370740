"""The steps of a plan: their order, and whose results each uses."""

from dataclasses import dataclass
from typing import Any, Protocol

from depbuild.plan.model import Plan
from depbuild.steps import Inputs, channel, compile, fetch, package, patch, test, toolchain, verify
from depbuild.steps.options import Options
from depbuild.toolchain.model import Toolchain


class StepModule(Protocol):
    """As `depbuild.steps` describes it."""

    __name__: str

    def inputs(self, plan: Plan) -> Inputs: ...

    def faults(self, plan: Plan, options: Options, result: Any) -> list[str]: ...

    @property
    def run(self) -> Any: ...


@dataclass(frozen=True)
class Step:
    module: StepModule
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
