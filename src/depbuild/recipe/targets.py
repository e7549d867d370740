"""A recipe's GPU targets, and the variables that its templates see."""

from dataclasses import replace

from depbuild import arch
from depbuild.recipe.model import Recipe


def toolkit_name(cuda: str) -> str:
    return "cuda" + arch.toolkit(cuda).version.replace(".", "")


def spec_of(recipe: Recipe, platform: str) -> str:
    if isinstance(recipe.archs, str):
        return recipe.archs
    return next(spec for name, spec in recipe.archs.items() if name == platform)


def resolved(recipe: Recipe, spec: str, platform: str) -> arch.Resolution:
    targets = arch.resolve(
        spec,
        recipe.cuda,
        platform=platform,
        skip_unsupported=recipe.skip_unsupported,
        share_ptx=recipe.share_ptx,
    )
    return replace(targets, shared=())  # the launcher shares, so nvcc's flags are the plain ones


def variables_of(recipe: Recipe, targets: arch.Resolution) -> dict[str, object]:
    return {
        "nv_sm": list(targets.nv_sm),
        "cmake_archs": targets.cmake,
        "torch_archs": targets.torch,
        "cubins": list(map(str, targets.cubins)),
        "ptx": list(map(str, targets.ptx)),
        "cuda": recipe.cuda,
        "toolkit": toolkit_name(targets.cuda),
        "version": recipe.version,
    }
