"""The recipes and patches in this repository, as far as they can be tried without a compiler."""

import re
from dataclasses import replace

import pytest
from support.projects import REPOSITORY, TestProject

from depbuild import arch
from depbuild.plan.memo import plan_for
from depbuild.plan.model import Request
from depbuild.recipe.load import load_recipe
from depbuild.recipe.lock import read_lock
from depbuild.recipe.project import Project
from depbuild.toolchain.model import COMPILER_PACKAGES

PROJECT = Project.at(REPOSITORY)
SAME = (*COMPILER_PACKAGES, "cuda-cudart", "libcublas", "libcusparse", "sysroot")
EXAMPLES = ["beampower-cuda130", "cutwed-cuda130", "deepmd-kit-cuda129"]
EXAMPLES += ["causal-conv1d-cuda130-python311-torch2141"]


def resolved(name):
    [files] = PROJECT.select([name])
    recipe = load_recipe(files).recipe
    return recipe, arch.resolve(recipe.archs, recipe.cuda)


@pytest.fixture
def shipped(tmp_path):
    return TestProject(tmp_path, "off")


def rendered(project, library, *words):
    return project.add_shipped(library).run("render", *words).stdout


@pytest.mark.parametrize("library", ["demo", "lightgbm", "magma"])
def test_the_patch_follows_the_targets_asked_for(shipped, library):
    patch = rendered(shipped, library, f"{library}-cuda130", "--archs", "8.6;9.0a")
    assert re.findall(r"^\+set\(NV_SM (.*)\)$", patch, re.MULTILINE) == [
        "--generate-code=arch=compute_86,code=sm_86 --generate-code=arch=compute_90a,code=sm_90a"
    ]


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_short_locked_unpatched_and_not_nightly(name):
    [files] = PROJECT.select([name])
    plan = plan_for(Request(files))
    assert plan.locked and not plan.patches and not plan.recipe.nightly
    assert len(files.shared.read_text().splitlines()) <= 20


@pytest.mark.parametrize(
    "files",
    [one for one in PROJECT.recipes() if one.name not in EXAMPLES and "rocm" not in one.name],
    ids=lambda f: f.name,
)
def test_every_list_in_the_patch_means_the_recipes_targets(shipped, files):
    recipe, targets = resolved(files.name)
    patch = rendered(shipped, files.library, files.name)
    lists = dict(
        re.findall(r'^\+set\((NV_SM|CMAKE_CUDA_ARCHITECTURES) "?(.*?)"?\)$', patch, re.MULTILINE)
    )
    assert len(lists) == (2 if files.library == "magma" else 1)
    for written in lists.values():
        assert arch.resolve(written, recipe.cuda).spec == targets.spec


@pytest.mark.parametrize(
    ("name", "targets", "nightly"),
    [
        ("magma-cuda110", "3.7;5.0;6.0;7.0;8.0", False),
        ("magma-cuda118", "3.7;5.0;6.0;7.0;8.0;8.6;9.0", False),
        ("magma-cuda126", "5.0;6.0;7.0;7.5;8.0;8.6;9.0", True),
        ("magma-cuda128", "7.0;7.5;8.0;8.6;9.0;10.0;12.0", False),
        ("magma-cuda129", "7.0;7.5;8.0;8.6;9.0;10.0;12.0+PTX", False),
        ("magma-cuda130", "7.5;8.0;8.6;9.0;10.0;12.0+PTX", True),
        ("magma-cuda134", "7.5;8.0;8.6;9.0;10.0;12.0+PTX", True),
    ],
)
def test_magma_has_pytorchs_targets(name, targets, nightly):
    recipe, resolution = resolved(name)
    assert (resolution.torch, recipe.nightly, recipe.share_ptx) == (
        targets,
        nightly,
        ("7.5", "10.0"),
    )


@pytest.mark.parametrize(
    "files", PROJECT.select(["magma-*-shared", "magma-*-openblas"]), ids=lambda f: f.name
)
def test_shared_magma_has_the_static_ones_compilers_and_so_its_cache(files):
    def compilers(files):
        return {
            name: {one for one in (*its.packages, *its.tools) if one.name.startswith(SAME)}
            for name, its in read_lock(files).items()
        }

    assert compilers(files).items() <= compilers(replace(files, variant="")).items()


def test_magmas_patches_for_rocm_name_only_hips_files_and_calls(shipped):
    patch = rendered(shipped, "magma", "magma-rocm57")
    assert "depbuild_attempts(magmablas_hip/?getf2_kernels_var.hip.cpp hipFuncSetAttribute" in patch
    assert not re.findall(r"cuda\w+|magmablas/|\.cu\b", patch)


def test_lightgbm_asks_for_no_ptx_and_forgets_no_gpu():
    _, resolution = resolved("lightgbm-cuda130")
    assert (resolution.ptx, resolution.warnings) == ((), ())
