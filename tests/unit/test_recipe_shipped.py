"""The recipes and patches in this repository, as far as they can be tried without a compiler."""

from pathlib import Path

import pytest

from depbuild import arch
from depbuild.patching.apply import apply_patches
from depbuild.patching.load import load_patch
from depbuild.recipe.load import load_recipe
from depbuild.recipe.project import Project

ROOT = Path(__file__).parents[2]
PROJECT = Project.at(ROOT)
SOURCES = {"demo": ROOT / "examples/demo", "magma": ROOT / "tests/data/magma-stand-in"}


def resolved(name):
    [files] = PROJECT.select([name])
    recipe = load_recipe(files).recipe
    return files, recipe, arch.resolve(recipe.archs, recipe.cuda)


@pytest.mark.parametrize("name", [files.name for files in PROJECT.recipes()])
def test_the_patch_puts_the_resolvers_flags_in_nv_sm(tmp_path, name):
    files, recipe, targets = resolved(name)
    variables = {"nv_sm": targets.nv_sm, "cmake_archs": targets.cmake, "torch_archs": targets.torch}
    patches = [
        load_patch(files.patches / patch, name=patch, origin=patch, variables=variables)
        for patch in recipe.patches
    ]
    (tmp_path / "CMakeLists.txt").write_text("project(any)\n")  # enough for a patch that inserts
    changed = apply_patches(SOURCES.get(files.library, tmp_path), patches)
    lines = changed["CMakeLists.txt"].data.decode().splitlines()
    assert [line for line in lines if line.startswith("set(NV_SM")] == [
        f"set(NV_SM {' '.join(targets.nv_sm)})"
    ]


@pytest.mark.parametrize(
    ("name", "targets", "nightly"),
    [
        ("magma-cuda110", "3.7;5.0;6.0;7.0;8.0", False),
        ("magma-cuda118", "3.7;5.0;6.0;7.0;8.0;8.6;9.0", False),
        ("magma-cuda126", "5.0;6.0;7.0;7.5;8.0;8.6;9.0", True),
        ("magma-cuda128", "7.0;7.5;8.0;8.6;9.0;10.0;12.0", True),
        ("magma-cuda129", "7.0;7.5;8.0;8.6;9.0;10.0;12.0+PTX", True),
        ("magma-cuda130", "7.5;8.0;8.6;9.0;10.0;12.0+PTX", True),
    ],
)
def test_magma_has_pytorchs_targets(name, targets, nightly):
    _, recipe, resolution = resolved(name)
    assert (resolution.torch, recipe.nightly, recipe.share_ptx) == (targets, nightly, False)


def test_lightgbm_asks_for_no_ptx_and_forgets_no_gpu():
    _, _, resolution = resolved("lightgbm-cuda130")
    assert (resolution.ptx, resolution.warnings) == ((), ())
