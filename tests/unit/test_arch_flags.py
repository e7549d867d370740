"""Taking the GPU targets out of an nvcc command."""

import shlex

import pytest

from depbuild.arch import resolve
from depbuild.arch.flags import code_of_command, is_relocatable, without_targets
from depbuild.arch.resolution import spells_out_ptx
from depbuild.arch.target import Gfx
from depbuild.arch.vendor import CUDA, ROCM
from depbuild.compiler.targeting import with_preset_spelt_out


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


@pytest.mark.parametrize(
    ("flags", "preset"),
    [
        ("-arch=all", "all"),
        ("-arch all-major", "all-major"),
        ("-arch=sm_80 --gpu-architecture=all", "all"),
        ("--gpu-architecture all-major", "all-major"),
    ],
)
def test_a_preset_of_nvccs_is_spelt_out(flags, preset):
    words, found = with_preset_spelt_out(["nvcc", *flags.split()], CUDA.release("13.0"))
    assert (code_of_command(words), found) == (resolve(preset, "13.0").code, preset)


def test_native_names_no_target_on_a_machine_without_a_gpu(monkeypatch):
    monkeypatch.setenv("PATH", "")
    spelt = with_preset_spelt_out(["nvcc", "-arch=native", "-c"], CUDA.release("12.6"))
    assert spelt == (["nvcc", "-c"], "native")


def test_hipccs_native_is_spelt_out_too(monkeypatch):
    monkeypatch.setattr("depbuild.arch.amd_resolver.present_gpus", lambda: [Gfx("gfx90a")])
    spelt = with_preset_spelt_out(["hipcc", "--offload-arch=native"], ROCM.release("6.4"))
    assert spelt == (["hipcc", "--offload-arch=gfx90a"], "native")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-dc", True),
        ("-rdc=true -c", True),
        ("--relocatable-device-code true -c", True),
        ("-dlto -c", True),
        ("-rdc=false -c", False),
        ("-dw", False),
        ("-Xcompiler -dc -c", False),
    ],
)
def test_relocatable_code_is_recognised(flags, expected):
    assert is_relocatable(flags.split()) == expected


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("portable", False),
        ("All;9.0a", False),
        ("Ampere", False),
        ("Ampere+PTX", True),
        ("pytorch;8.0+PTX", True),
        ("80", True),
        ("-gencode arch=compute_80,code=compute_80", True),
    ],
)
def test_ptx_is_spelt_out_unless_it_comes_from_a_preset_or_a_name(spec, expected):
    assert spells_out_ptx(spec) == expected
