"""Package: the stage with its metadata, as .conda and .tar.bz2."""

from __future__ import annotations

from dataclasses import asdict, replace

from depbuild.files import digest_of, remove
from depbuild.recipe.model import Recipe, Source
from depbuild.steps.build import Build, Inputs, Result
from depbuild.tree import Tree, scan

NAME = "package"
# Raise this when the same stage would be packed with other metadata.
PACKAGE_FORMAT = 1
TEST_FOLDER = "test"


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
    from depbuild.package.archive import pack
    from depbuild.steps.metadata import write_info

    index = write_info(build)
    remove(build.work.packages)
    stem = f"{index['name']}-{index['version']}-{index['build']}"
    names = [f"{stem}.{ending}" for ending in build.plan.recipe.formats]
    pack(build.work, names, build.plan.epoch)
    return {"index": index, "files": build.work.scan(build.work.packages)}


def recorded_recipe(build: Build) -> Recipe:
    """The recipe as a package records it: nothing left to look up, and no credentials."""
    from depbuild.sources.urls import without_credentials

    plan = build.plan
    source = plan.recipe.source
    if build.request.source:
        source = Source(path=".")  # the folder's name is no part of the result
    source = replace(
        source,
        url=source.url and without_credentials(source.url),
        mirrors=tuple(map(without_credentials, source.mirrors)),
        git=source.git and without_credentials(source.git),
        rev=build.result("fetch").get("commit"),
    )
    return replace(
        plan.recipe,
        source=source,
        archs=plan.targets.spec,
        patches=tuple(patch.name for patch in plan.patches),
        test=plan.recipe.test and TEST_FOLDER,
        nightly=Recipe.nightly,
        memory_per_job=Recipe.memory_per_job,
    )


def test_files(build: Build) -> Tree:
    folder = build.plan.test_folder
    if not folder:
        return {}
    return scan(folder, build.work.state("test.hashes"), skip=["__pycache__"], follow_outside=True)
