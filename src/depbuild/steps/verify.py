"""Verify: every object with GPU code holds exactly the targets of the plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from depbuild import __version__
from depbuild.arch.cover import unserved
from depbuild.arch.target import Code
from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.base.platforms import CUDA_TARGETS
from depbuild.plan.model import Plan
from depbuild.steps.compile import Staged
from depbuild.steps.options import Options
from depbuild.toolchain.model import Toolchain

if TYPE_CHECKING:
    from depbuild.gpucode.check import Expectation
    from depbuild.gpucode.code import GpuCode

_FOUND = ("cubins", "ptx", "runs_on", "gfx")


@dataclass(frozen=True)
class Verified:
    """What was found in the binaries."""

    cubins: tuple[str, ...]
    ptx: tuple[str, ...]
    runs_on: Mapping[str, str]
    gfx: tuple[str, ...] = ()
    outputs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by package

    def as_json(self, package: str) -> Mapping[str, Any]:
        """The recipe's own package brings all its outputs, so it has the whole build's."""
        found = self.outputs.get(package) or vars(self)
        return {key: found[key] for key in _FOUND if found[key] or key != "gfx"}


def inputs(plan: Plan) -> dict[str, object]:
    return {
        "archs": plan.targets.spec,
        "depbuild's version": __version__,  # a later one may know of more GPUs, or more faults
        "exclude": plan.recipe.exclude or None,
        "outputs": {one.name: one.files for one in plan.recipe.outputs.values()} or None,
        "optional_ptx": plan.ptx_is_optional,
        "verify.gpu_code": plan.recipe.verify.gpu_code,
        "verify.exceptions": [(files, targets.spec) for files, targets in plan.exceptions],
    }


def faults(plan: Plan, options: Options, result: Verified) -> list[str]:
    return []


def run(plan: Plan, options: Options, toolchain: Toolchain, staged: Staged) -> Verified:
    from depbuild.gpucode.check import check_code, expectation
    from depbuild.gpucode.read import read_tree
    from depbuild.gpucode.summary import summary_of
    from depbuild.package.split import split

    read = partial(read_tree, plan.work.stage, lambda: _cuobjdumps(plan, options, toolchain))
    parts = {name: read(part.__contains__) for name, part in split(plan, staged.left_out).items()}
    found = [one for part in parts.values() for one in part]
    expected = expectation(plan.targets, plan.exceptions)
    lacks_ptx = any(not one.code.ptx and not expected.exception_of(one) for one in found)
    is_separable = staged.has_relocatable_code or any(one.linked_away for one in found)
    if drops_ptx := plan.ptx_is_optional and is_separable and lacks_ptx:
        parts = {name: _without_ptx(part, expected)[0] for name, part in parts.items()}
        found, expected = _without_ptx(found, expected)
    if plan.recipe.verify.gpu_code:
        check_code(found, expected)
    elif found:
        raise BuildError(
            f"{console.some(one.member for one in found)}: has GPU code",
            "Remove gpu_code = false from [verify].",
        )
    summary = summary_of(found, expected)
    if found and toolchain.own:
        _check_dependencies(plan, options, summary["runs_on"])
    if found and not staged.ran_gpu_compiler:
        _check_origin(plan, options, toolchain, found)
    if drops_ptx:
        lost = unserved(plan.targets.runs_on, summary["runs_on"], plan.platform)
        gpus = " or ".join([*(gpu.label for gpu in lost), "future GPUs"])
        console.say(
            f"note: {plan.name}: separable compilation dropped the PTX, so the package does not "
            f"run on {gpus}"
        )
    cubins, ptx, gfx = (tuple(summary[kind]) for kind in ("cubins", "ptx", "gfx"))
    own = {name: summary_of(parts[name], expected) for name in plan.packages[1:]}
    outputs = {name: {key: its[key] for key in _FOUND} for name, its in own.items()}
    return Verified(cubins, ptx, summary["runs_on"], gfx, outputs)


def _without_ptx(
    found: Sequence[GpuCode], expected: Expectation
) -> tuple[list[GpuCode], Expectation]:
    """Once one object has lost the plan's PTX, that of the others serves no GPU either."""

    def less(code: Code) -> Code:
        return replace(code, ptx=code.ptx - expected.code.ptx)

    exceptions = tuple((globs, less(code)) for globs, code in expected.exceptions)
    objects = [replace(one, code=less(one.code)) for one in found]
    return objects, replace(expected, code=less(expected.code), exceptions=exceptions)


def _check_dependencies(plan: Plan, options: Options, runs_on: Mapping[str, str]) -> None:
    """Their plans were compared with this one, but one may have lost its PTX since."""
    from depbuild.conda.info import read_json

    for name in plan.dependencies.required:
        (record,) = read_json(options.sources_of(plan).archive_of(name), "depbuild.json")
        theirs = record["gpu_targets"]
        if theirs["cubins"] and (lacking := unserved(runs_on, theirs["runs_on"], plan.platform)):
            raise BuildError(
                f"{plan.name} would serve {', '.join(gpu.label for gpu in lacking)}, "
                f"but it requires {name}, which does not",
                f"Give {plan.name} a list without PTX, or add those GPUs to the archs of {name}.",
            )


def _check_origin(
    plan: Plan, options: Options, toolchain: Toolchain, found: Sequence[GpuCode]
) -> None:
    """Code that we did not compile is of no known toolkit, unless the project's archives had it."""
    from depbuild.conda.info import read_json

    for package in toolchain.own:
        (paths,) = read_json(options.sources_of(plan).archive_of(package.name), "paths.json")
        if any(row["_path"].endswith(".a") for row in paths["paths"]):
            return
    name = plan.toolkit.vendor.compiler
    raise BuildError(
        f"{console.some(one.member for one in found)}: has GPU code, "
        f"but the build never ran depbuild's {name}",
        f"If the library names its {name} by a path, have it use plain {name}. "
        "If it comes with compiled code, have it compile that from the source.",
    )


def _cuobjdumps(plan: Plan, options: Options, toolchain: Toolchain) -> Iterator[Path]:
    from depbuild.toolchain.cuobjdump import cuobjdumps

    root = toolchain.system.root if toolchain.system else toolchain.ensure(options.sources_of(plan))
    inner = CUDA_TARGETS[plan.platform] if toolchain.is_from_pypi else ""
    own = Path(root, inner, "bin/cuobjdump")
    yield from [own] if own.exists() else cuobjdumps(offline=options.offline)
