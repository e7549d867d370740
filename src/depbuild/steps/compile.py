"""Compile: configure, build and install into the stage, ready to be moved anywhere."""

from depbuild.base.files import digest_of
from depbuild.launcher import LAUNCHER_FORMAT
from depbuild.steps.build import Build, Inputs, Result

NAME = "compile"


def uses(build: Build) -> tuple[str, ...]:
    return ("patch", "toolchain")


def inputs(build: Build) -> Inputs:
    plan = build.plan
    return {
        "archs": plan.targets.spec,
        "cmake.targets": plan.recipe.cmake.targets,
        **{f"cmake.defines.{name}": value for name, value in plan.recipe.cmake.defines.items()},
        "SOURCE_DATE_EPOCH": plan.epoch,
        "depbuild's launcher": LAUNCHER_FORMAT,
    }


def faults(build: Build, result: Result) -> list[str]:
    whole = digest_of(build.work.scan(build.work.stage)) == result["stage"]
    return [] if whole else ["the installed files are missing or were changed"]


def run(build: Build) -> Result:
    from depbuild.package.relocate import relocate
    from depbuild.steps import toolchain
    from depbuild.steps.compilation import Compilation

    tools = toolchain.tools(build)
    Compilation(build, tools).run()
    placeholders = relocate(tools)
    return {"stage": digest_of(build.work.scan(build.work.stage)), "placeholders": placeholders}
