"""Solving a recipe's toolchain, with advice where the channel has none for its CUDA version."""

import os
import re
from collections.abc import Sequence

from depbuild.base.errors import BuildError
from depbuild.base.platforms import CROSS_HOST, CROSS_TARGET
from depbuild.base.settings import host_platform
from depbuild.plan.model import Dependencies
from depbuild.recipe.lock import Needs, Section, platforms_in, section_name
from depbuild.recipe.model import Recipe
from depbuild.sources.pip_settings import pip_settings
from depbuild.toolchain.locking import solve_section
from depbuild.toolchain.python_locking import with_fitting_torch

_NO_NVCC = re.compile(r"No candidates were found for cuda-(nvcc|version) ")


def solved(recipe: Recipe, dependencies: Dependencies, section: str, *, to_choose: str) -> Section:
    """`to_choose` is how this command's user asks for another toolchain, whose name is {}."""
    needs, (platform, host) = Needs.of(recipe, dependencies.required), platforms_in(section)
    try:
        return solve_section(needs, platform, recipe.channels, dependencies.asked_below, host)
    except BuildError as error:
        if needs.toolchain == "conda" and _NO_NVCC.search(error.fix):
            ways = {"pypi": "NVIDIA's wheels"} if recipe.has_toolkit_wheels else {}
            ways["system"] = "a toolkit of your own, in CUDA_HOME or on PATH"
            fix = (f"To build with {ways[one]}, {to_choose.replace('{}', one)}." for one in ways)
            cause = f"the conda channel has no nvcc {needs.cuda} for {platform}"
            raise BuildError(cause, "\n".join(fix)) from None
        raise


def sections_for(recipe: Recipe, platform: str) -> list[str]:
    """Those that build for the platform. The first is for this machine, if it can build at all."""
    is_cross = (host_platform(), platform) == (CROSS_HOST, CROSS_TARGET)
    across = [section_name(platform, CROSS_HOST)] if is_cross and recipe.toolchain == "pypi" else []
    return [*across, platform]


def newest_torch(specs: Sequence[str], recipe: Recipe, python: str, platform: str) -> str:
    """It fits the toolkit and `specs`, and pip's constraints let this user install it."""
    places = (one if "://" in one else os.path.abspath(one) for one in pip_settings().constraints)
    limits = [f"-c {place}" for place in places]
    wheels = with_fitting_torch(specs, Needs.of(recipe), python, platform, constraints=limits)
    return next(wheel.version for wheel in wheels if wheel.name == "torch").partition("+")[0]
