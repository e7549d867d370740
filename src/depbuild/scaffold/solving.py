"""Solving a recipe's toolchain, with advice where the channel has none for its CUDA version."""

import os
import re
from collections.abc import Sequence

from depbuild.base.errors import BuildError
from depbuild.plan.model import Dependencies
from depbuild.recipe.lock import Needs, Section
from depbuild.recipe.model import Recipe
from depbuild.sources.pip_settings import pip_settings
from depbuild.toolchain.locking import solve_section
from depbuild.toolchain.python_locking import with_fitting_torch

_NO_NVCC = re.compile(r"No candidates were found for cuda-(nvcc|version) ")


def solved(
    recipe: Recipe, dependencies: Dependencies, platform: str, *, to_use_system: str
) -> Section:
    """`to_use_system` is how this command's user asks for the system's toolkit."""
    needs = Needs.of(recipe, dependencies.required)
    try:
        return solve_section(needs, platform, recipe.channels, dependencies.asked_below)
    except BuildError as error:
        if needs.toolchain == "conda" and _NO_NVCC.search(error.fix):
            raise BuildError(
                f"the conda channel has no nvcc {needs.cuda} for {platform}",
                f"To build with a toolkit of your own, in CUDA_HOME or on PATH, {to_use_system}.",
            ) from None
        raise


def newest_torch(specs: Sequence[str], recipe: Recipe, python: str, platform: str) -> str:
    """It fits the toolkit and `specs`, and pip's constraints let this user install it."""
    places = (one if "://" in one else os.path.abspath(one) for one in pip_settings().constraints)
    limits = [f"-c {place}" for place in places]
    wheels = with_fitting_torch(specs, Needs.of(recipe), python, platform, constraints=limits)
    return next(wheel.version for wheel in wheels if wheel.name == "torch").partition("+")[0]
