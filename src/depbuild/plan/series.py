"""A recipe's patches as each platform renders them. That needs no lock and no toolchain."""

from collections.abc import Mapping

from depbuild.arch.resolver import PLATFORMS
from depbuild.base.errors import InputError
from depbuild.patching.load import load_patch, patch_of
from depbuild.patching.model import Patch
from depbuild.recipe.model import Recipe
from depbuild.recipe.project import RecipeFiles
from depbuild.recipe.targets import resolved, spec_of, variables_of


def series_by_platform(
    files: RecipeFiles, recipe: Recipe, drafts: Mapping[str, bytes] | None = None
) -> dict[str, list[Patch]]:
    """With `drafts` in place of those files. A platform that it cannot have is left out."""
    found: dict[str, list[Patch]] = {}
    rendered: dict[str, list[Patch]] = {}
    for platform in PLATFORMS:
        try:
            variables = variables_of(recipe, resolved(recipe, spec_of(recipe, platform), platform))
            if (key := repr(variables)) not in rendered:
                rendered[key] = [_patch(files, n, variables, drafts or {}) for n in recipe.patches]
        except (InputError, StopIteration):
            continue
        found[platform] = rendered[key]
    return found


def _patch(
    files: RecipeFiles, name: str, variables: Mapping[str, object], drafts: Mapping[str, bytes]
) -> Patch:
    path, plain = files.patches / name, name.removesuffix(".j2")
    if name in drafts:
        return patch_of(drafts[name], name=plain, origin=files.shown(path), variables=variables)
    return load_patch(path, name=plain, origin=files.shown(path), variables=variables)
