"""A recipe's GPU targets, and the variables that its templates see."""

from dataclasses import replace

from depbuild.arch import Resolution
from depbuild.arch.vendor import Targets
from depbuild.recipe.matrix import AXES
from depbuild.recipe.model import Recipe


def spec_of(recipe: Recipe, platform: str) -> str:
    if isinstance(recipe.archs, str):
        return recipe.archs
    return next(spec for name, spec in recipe.archs.items() if name == platform)


def resolved(recipe: Recipe, spec: str, platform: str) -> Targets:
    targets = recipe.release.resolve(
        spec,
        platform=platform,
        skip_unsupported=recipe.skip_unsupported,
        share_ptx=recipe.share_ptx,
    )
    # The launcher shares, so nvcc's flags are the plain ones.
    return replace(targets, shared=()) if isinstance(targets, Resolution) else targets


def variables_of(recipe: Recipe, targets: Targets) -> dict[str, object]:
    lists = targets.as_json()
    return {
        **{name: lists[name] for name in ("nv_sm", "cubins", "ptx", "gfx") if name in lists},
        "cmake_archs": targets.cmake,
        "torch_archs": targets.torch,
        **names_of(recipe, recipe.release.name),
    }


def names_of(recipe: Recipe, toolkit: str) -> dict[str, object]:
    """Those that need no targets."""
    own = {"rocm": recipe.rocm} if recipe.rocm else {"cuda": recipe.cuda}
    names: dict[str, object] = {**own, "toolkit": toolkit, "version": recipe.version}
    matrix = {axis: values[0] for axis in AXES if (values := getattr(recipe.matrix, axis))}
    return names | ({"matrix": matrix} if matrix else {})
