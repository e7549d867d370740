"""LightGBM's patch, on a tiny library with the habits that the patch must overrule."""

import json

import pytest
from support.projects import REPOSITORY

STAND_IN = """\
cmake_minimum_required(VERSION 3.24)
project(stand_in CXX CUDA)
set(LIBRARY_OUTPUT_PATH "${PROJECT_SOURCE_DIR}")
add_library(lightgbm_objs OBJECT src/shift.cu)
add_library(_lightgbm SHARED)
target_link_libraries(_lightgbm PRIVATE lightgbm_objs)
set_target_properties(lightgbm_objs _lightgbm PROPERTIES
  CUDA_ARCHITECTURES 75 CUDA_SEPARABLE_COMPILATION ON POSITION_INDEPENDENT_CODE ON)
set_target_properties(_lightgbm PROPERTIES CUDA_RESOLVE_DEVICE_SYMBOLS ON)
install(TARGETS _lightgbm)
"""


@pytest.fixture
def patched(project):
    name = "cmakelists.patch.j2"
    project.write("tiny/CMakeLists.txt", STAND_IN)
    project.write(f"patches/tiny/{name}", (REPOSITORY / "patches/lightgbm" / name).read_text())
    project.set({"patches": [name]})
    return project


@pytest.mark.slow
def test_the_linked_library_has_the_recipes_targets(patched):
    patched.set({"archs": "8.0;9.0"})
    (package,) = patched.build()["artifacts"]
    found = json.loads(patched.run("inspect", package, "--json").stdout)
    assert (found["cubins"], found["ptx"]) == (["80", "90"], [])


def test_ptx_is_refused(patched):
    patched.set({"archs": "8.0+PTX"})
    assert "cannot ship PTX" in patched.build(status=1)["error"]
