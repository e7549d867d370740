"""Package: the stage with its metadata, as .conda and .tar.bz2."""

from __future__ import annotations

from dataclasses import asdict

from depbuild.base.files import digest_of, remove
from depbuild.package.recorded import PACKAGE_FORMAT, recorded_recipe, test_files
from depbuild.steps.build import Build, Inputs, Result

NAME = "package"


def uses(build: Build) -> tuple[str, ...]:
    return ("fetch", "patch", "toolchain", "compile", "verify")


def inputs(build: Build) -> Inputs:
    recipe = asdict(recorded_recipe(build))
    return {
        **{f"the recipe's {key}": value for key, value in recipe.items()},
        "the text of the patches": digest_of([patch.content.hex() for patch in build.plan.patches]),
        "the test's files": digest_of(test_files(build)),
        "SOURCE_DATE_EPOCH": build.plan.epoch,
        "depbuild's package format": PACKAGE_FORMAT,
    }


def faults(build: Build, result: Result) -> list[str]:
    whole = build.work.scan(build.work.packages) == result["files"]
    return [] if whole else ["the packed files are missing or were changed"]


def run(build: Build) -> Result:
    from depbuild.package.metadata import write_info
    from depbuild.package.pack import pack

    index = write_info(build)
    remove(build.work.packages)
    stem = f"{index['name']}-{index['version']}-{index['build']}"
    names = [f"{stem}.{ending}" for ending in build.plan.recipe.formats]
    pack(build.work, names, build.plan.epoch)
    return {"index": index, "files": build.work.scan(build.work.packages)}
