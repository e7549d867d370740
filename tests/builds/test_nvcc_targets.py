"""What the resolver says of nvcc, against real nvcc."""

import re
import shlex
import subprocess

import pytest
from support.binaries import read_file

from depbuild import arch
from depbuild.arch.cover import linkable
from depbuild.arch.flags import code_of_command
from depbuild.arch.target import Code

TOOLKITS = ["12.6", pytest.param("12.8", marks=pytest.mark.slow), "13.0"]
KINDS = ("elf", "ptx", "nvvm")


def nvcc(prefix, folder, *flags):
    (folder / "k.cu").write_text("__global__ void k(float *x) { *x = 1; }\n")
    host = next(prefix.glob("bin/*-conda-linux-gnu-g++"))
    command = [prefix / "bin/nvcc", "-ccbin", host, "k.cu", *flags]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def planned_by_nvcc(prefix, folder, flags):
    images = re.findall(
        r"kind=(elf|ptx|nvvm),sm=(\w+)", nvcc(prefix, folder, "-c", "--dryrun", *flags)
    )
    return Code.of(
        *([arch.parse_target(sm) for its, sm in images if its == kind] for kind in KINDS)
    )


@pytest.mark.parametrize("cuda", TOOLKITS)
@pytest.mark.parametrize("share", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_nvcc_compiles_every_target_and_offers_no_other(cuda, share, toolchain, tmp_path):
    prefix, targets = toolchain(cuda), arch.toolkit(cuda).targets
    offered = re.findall(r"'sm_(\w+)'", nvcc(prefix, tmp_path, "--help"))
    assert set(offered) == set(map(str, targets))
    families = [target for target in targets if target.suffix == "f"]
    thresholds = [targets[0].dotted] if share else []
    # Two groups, as nvcc cannot hold 100 beside 100f.
    for group in filter(None, [set(targets) - set(families), families]):
        answer = arch.resolve([t.dotted for t in group], cuda, share_ptx=thresholds)
        nvcc(prefix, tmp_path, "-fatbin", *answer.nv_sm)
        [found] = read_file(tmp_path / "k.fatbin", prefix / "bin/cuobjdump")
        assert found.code == Code.of(group)


@pytest.mark.parametrize("cuda", TOOLKITS)
@pytest.mark.parametrize("preset", ["all", "all-major"])
def test_preset_means_what_it_means_to_nvcc(cuda, preset, toolchain, tmp_path):
    planned = planned_by_nvcc(toolchain(cuda), tmp_path, [f"-arch={preset}"])
    assert arch.resolve(preset, cuda).code == planned


@pytest.mark.parametrize(
    "flags",
    [
        "-arch=sm_80",
        "-arch sm_90a",
        "--gpu-architecture=compute_100f",
        "-arch=sm_80 -arch=sm_90",
        "-arch compute_80 -code sm_80 --gpu-code=sm_86,compute_80",
        "-arch=sm_80 -gencode arch=compute_90,code=sm_90",
        "--generate-code 'arch=compute_80,code=\"sm_80,compute_80\"'",
        "-gencode=code=[sm_80,sm_86],arch=compute_80",
        "-gencode=arch=compute_100f,code=sm_103 -gencode=arch=compute_100f,code=sm_100a",
        "-dlto -arch=sm_90a",
        "-rdc=true --lto -arch=compute_100f",
        "-rdc=true -arch=lto_80",
        "-rdc=true -arch=compute_80 -code=lto_86",
        "-rdc=true -gencode=arch=compute_80,code=[sm_80,lto_80,compute_80]",
        "-rdc=true -gencode=arch=compute_100f,code=lto_100f",
        "-arch=sm_80 -Xnvlink -dlto",
    ],
)
def test_flags_are_read_as_nvcc_reads_them(flags, toolchain, tmp_path):
    words = shlex.split(flags)
    assert code_of_command(words) == planned_by_nvcc(toolchain("13.0"), tmp_path, words)


@pytest.mark.parametrize(
    ("cuda", "held", "targets"),
    [
        ("12.6", "sm_50 sm_60 sm_72", "52 53 61 62 72 75"),
        ("13.0", "sm_80 sm_90a sm_100f", "86 87 88 89 90 103 110"),
        ("13.0", "sm_87 sm_88 compute_90a", "87 88 89 90 90a 100"),
    ],
)
def test_linkable_is_what_nvlink_links(cuda, held, targets, toolchain, tmp_path):
    flags = [f"-gencode=arch=compute_{name.split('_')[1]},code={name}" for name in held.split()]
    nvcc(toolchain(cuda), tmp_path, "-dc", *flags)
    for target in map(arch.parse_target, targets.split()):
        nvlink = [toolchain(cuda) / "bin/nvlink", f"-arch=sm_{target}", "k.o", "-o", "x"]
        subprocess.run(nvlink, cwd=tmp_path, check=True)
        has_kernel = b"_Z1kPf" in (tmp_path / "x").read_bytes()
        assert linkable(code_of_command(flags), target) == has_kernel, target
