"""Taking the GPU targets out of an nvcc command."""

import shlex

import pytest

from depbuild.arch.flags import without_targets


@pytest.mark.parametrize(
    "flags",
    [
        "-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=lto_90",
        "--generate-code 'arch=compute_80,code=\"sm_80,compute_80\"'",
        "--generate-code=arch=compute_80,code=[sm_80,compute_80]",
        "-arch sm_80 -arch=native --gpu-architecture all --gpu-architecture=sm_90a",
        "-code sm_80 -code=sm_86,sm_89 --gpu-code sm_90 --gpu-code=compute_80",
    ],
)
def test_every_spelling_is_removed(flags):
    argv = ["nvcc", "-O3", *shlex.split(flags), "-c", "a.cu"]
    assert without_targets(argv) == ["nvcc", "-O3", "-c", "a.cu"]


@pytest.mark.parametrize(
    "flags",
    [
        "-Xptxas -arch=sm_80 -Xcompiler -arch -Xcompiler x86_64",
        "--ptxas-options -arch=sm_80 --nvlink-options=-arch=sm_80 -Xnvlink=-arch,sm_80",
        "-dlto -march=native --archive-options -code '-DLIST=[\"a b\"]' '' -Xlinker",
    ],
)
def test_other_words_stay_as_they_are(flags):
    words = shlex.split(flags)
    assert without_targets(["nvcc", "-arch=sm_80", *words]) == ["nvcc", *words]


def test_a_last_flag_without_its_value_is_removed():
    assert without_targets(["nvcc", "-Xptxas=-v", "-arch"]) == ["nvcc", "-Xptxas=-v"]
