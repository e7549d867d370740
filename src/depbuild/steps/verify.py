"""Verify: every object with GPU code holds exactly the targets of the plan."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from depbuild import __version__
from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.plan.model import Plan
from depbuild.steps.compile import Staged
from depbuild.steps.options import Options
from depbuild.toolchain.model import Toolchain


@dataclass(frozen=True)
class Verified:
    """What was found in the binaries."""

    cubins: tuple[str, ...]
    ptx: tuple[str, ...]
    runs_on: Mapping[str, str]
    gfx: tuple[str, ...] = ()


def inputs(plan: Plan) -> dict[str, object]:
    return {
        "archs": plan.targets.spec,
        "depbuild's version": __version__,  # a later one may know of more GPUs, or more faults
        "verify.gpu_code": plan.recipe.verify.gpu_code,
        "verify.exceptions": [(files, targets.spec) for files, targets in plan.exceptions],
    }


def faults(plan: Plan, options: Options, result: Verified) -> list[str]:
    return []


def run(plan: Plan, options: Options, toolchain: Toolchain, _: Staged) -> Verified:
    from depbuild.gpucode.check import check_code, expectation
    from depbuild.gpucode.read import read_tree
    from depbuild.gpucode.summary import summary_of

    found = read_tree(plan.work.stage, lambda: _cuobjdumps(plan, options, toolchain))
    expected = expectation(plan.targets, plan.exceptions)
    if plan.recipe.verify.gpu_code:
        check_code(found, expected)
    elif found:
        raise BuildError(
            f"{console.some(one.member for one in found)}: has GPU code",
            "Remove gpu_code = false from [verify].",
        )
    summary = summary_of(found, expected)
    cubins, ptx, gfx = (tuple(summary[kind]) for kind in ("cubins", "ptx", "gfx"))
    return Verified(cubins, ptx, summary["runs_on"], gfx)


def _cuobjdumps(plan: Plan, options: Options, toolchain: Toolchain) -> Iterator[Path]:
    from depbuild.toolchain.cuobjdump import cuobjdumps

    root = toolchain.system.root if toolchain.system else toolchain.ensure(options.sources_of(plan))
    own = Path(root, "bin/cuobjdump")
    yield from [own] if own.exists() else cuobjdumps(offline=options.offline)
