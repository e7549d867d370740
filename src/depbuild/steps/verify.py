"""Verify: every object with GPU code holds exactly the targets of the plan."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from depbuild.steps.build import Build, Inputs, Result

if TYPE_CHECKING:
    from depbuild.gpucode import Expectation

NAME = "verify"


def uses(build: Build) -> tuple[str, ...]:
    return ("compile",)


def inputs(build: Build) -> Inputs:
    return {
        "archs": build.plan.targets.spec,
        "verify.exceptions": [(files, targets.spec) for files, targets in build.plan.exceptions],
    }


def faults(build: Build, result: Result) -> list[str]:
    return []


def run(build: Build) -> Result:
    from depbuild import gpucode

    found = gpucode.read_tree(build.work.stage, _cuobjdump(build))
    gpucode.check_code(found, _expected(build))
    summary = gpucode.summary(found, _expected(build))
    return {key: summary[key] for key in ("cubins", "ptx", "runs_on")}


def check_commands(build: Build, commands: Iterable[tuple[str, Sequence[str]]]) -> None:
    """The same check on the compile commands: a patch that did not take then costs seconds."""
    from depbuild import gpucode

    src = f"{build.work.src}/"
    named = ((source.removeprefix(src), words) for source, words in commands)
    gpucode.check_commands(named, _expected(build))


def _expected(build: Build) -> Expectation:
    from depbuild import gpucode

    return gpucode.expectation(build.plan.targets, build.plan.exceptions, build.plan.cuda)


def _cuobjdump(build: Build) -> Path:
    from depbuild.steps import toolchain
    from depbuild.toolchain.cuobjdump import cuobjdump

    own = toolchain.tools(build).nvcc.with_name("cuobjdump")
    return own if own.exists() else cuobjdump(offline=build.options.offline)
