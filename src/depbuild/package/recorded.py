"""What a package records of its inputs, so that it can be built again."""

from dataclasses import replace
from pathlib import Path

from depbuild.base.tree import EMPTY_FOLDER, Tree, place, scan
from depbuild.plan.model import Plan
from depbuild.recipe.model import Recipe, Source, without_logins

# Raise this when the same stage would be packed with other metadata.
PACKAGE_FORMAT = 3
NO_VERSION = "<0.0a0"  # the usual way to say that a package must not be installed
TEST_FOLDER = "test"


def recorded_recipe(plan: Plan, commit: str | None) -> Recipe:
    """The recipe as a package records it: nothing left to look up, and no credentials."""
    recipe = without_logins(plan.recipe)
    # The name of a trial's folder is no part of the result.
    source = Source(path=".") if plan.request.source else replace(recipe.source, rev=commit)
    refusals = [f"{name} {NO_VERSION}" for name in plan.dependencies.conflicts]
    return replace(
        recipe,
        source=source,
        archs=plan.targets.spec,
        optional_ptx=plan.ptx_is_optional,  # the list above no longer shows that it was a preset
        constrains=tuple(sorted({*recipe.constrains, *refusals})),
        patches=tuple(patch.name for patch in plan.patches),
        test=plan.recipe.test and TEST_FOLDER,
        nightly=Recipe.nightly,
        memory_per_job=Recipe.memory_per_job,
    )


def test_files(plan: Plan) -> Tree:
    folder = plan.test_folder
    if not folder:
        return {}
    return scan(folder, plan.work.state("test.hashes"), skip=["__pycache__"], follow_outside=True)


def copy_test(plan: Plan, into: Path) -> None:
    for path, entry in test_files(plan).items():
        if plan.test_folder and entry != EMPTY_FOLDER:
            place(into / path, entry, plan.test_folder / path)
