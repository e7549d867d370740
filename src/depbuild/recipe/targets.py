"""A recipe's GPU targets, and the variables that its templates see."""

from depbuild import arch
from depbuild.recipe.model import Recipe


def spec_of(recipe: Recipe, platform: str) -> str:
    if isinstance(recipe.archs, str):
        return recipe.archs
    return next(spec for name, spec in recipe.archs.items() if name == platform)


def resolved(recipe: Recipe, spec: str, platform: str) -> arch.Resolution:
    return arch.resolve(
        spec,
        recipe.cuda,
        platform=platform,
        skip_unsupported=recipe.skip_unsupported,
        share_ptx=recipe.share_ptx,
    )


def variables_of(recipe: Recipe, targets: arch.Resolution) -> dict[str, object]:
    return {
        "nv_sm": list(targets.nv_sm),
        "cmake_archs": targets.cmake,
        "torch_archs": targets.torch,
        "cubins": list(map(str, targets.cubins)),
        "ptx": list(map(str, targets.ptx)),
        "cuda": recipe.cuda,
        "toolkit": f"cuda{targets.cuda.replace('.', '')}",
        "version": recipe.version,
    }
