"""Building for AMD's GPUs with the machine's hipcc."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.binaries import read_file
from support.projects import TestProject

HEADER = Path("/usr/include/hip/hip_version.h")
IS_THERE = shutil.which("hipcc") and HEADER.exists() and "MINOR 2" in HEADER.read_text()
needs_hipcc = pytest.mark.skipif(
    not IS_THERE, reason="needs Debian 12's ROCm 5.2: apt install hipcc libamdhip64-dev"
)
NAME = "tiny-rocm52"
KERNEL = """\
#include <hip/hip_runtime.h>
#if __HIP_DEVICE_COMPILE__
#include "factor.h"
#else
#define FACTOR 0
#endif
__device__ float offset;
__global__ void scale(float *x) { *x = *x * FACTOR + offset; }
extern "C" int tiny(float *x) {
  if (x) scale<<<1, 1>>>(x);
  return x ? hipMemcpyToSymbol(HIP_SYMBOL(offset), x, 4) : 7;
}
"""
MAKEFILE = """\
HIPCC = $(ROCM_PATH)/bin/hipcc
install: k.o
\tmkdir -p $(PREFIX)/lib
\t$(HIPCC) -shared $(FLAGS) k.o -o $(PREFIX)/lib/libtiny.so
\tar rc $(PREFIX)/lib/libtiny.a k.o
k.o: k.cpp
\t$(HIPCC) -O2 -Wall -Werror $(FLAGS) -c k.cpp -o k.o
"""
TWICE = """\
install:
\tfor n in 1 2; do \\
\t  hipcc -fgpu-rdc -Dtiny=tiny$$n -Doffset=offset$$n -c k.cpp -o k.o && mv k.o $$n.o; done
\tmkdir -p $(PREFIX)/lib
\thipcc -fgpu-rdc -Wl,-z,noexecstack -shared 1.o 2.o -o $(PREFIX)/lib/libtiny.so
"""


def with_makefile(folder, cache, flags=""):
    project = TestProject(folder, cache).add_tiny()
    files = {"k.cpp": KERNEL, "factor.h": "#define FACTOR 2\n", "Makefile": MAKEFILE}
    project.add_small(files=files)
    (project.root / "recipes/tiny/cuda130.toml").unlink()
    command = ["make", "PREFIX={{ prefix }}", f"FLAGS={flags}"]
    project.set(
        {"archs": "gfx90a:xnack-;gfx1030", "build": {"system": "script", "commands": [command]}}
    )
    project.write("recipes/tiny/rocm52.toml", 'rocm = "5.2"\n')
    return project


def targets_in(project, built):
    found = read_file(project.root / built["artifacts"][0])
    return [(one.member, str(one.code)) for one in found]


@needs_hipcc
def test_the_demo_builds_for_two_targets_and_another_folder_reuses_it(tmp_path):
    first = TestProject(tmp_path / "first", tmp_path / "cache").add_shipped("demo")
    first.replace("recipes/demo/rocm52.toml", "nightly = false", "")
    (built,) = json.loads(first.run("nightly", "--no-outdated", "demo-rocm*", "--json").stdout)[
        "recipes"
    ]
    assert (built["rocm"], built["cuda"], built["compiled"]["local"]) == ("5.2", None, 4)
    assert [code for _, code in targets_in(first, built)] == ["gfx90a gfx1030"] * 3
    page = next(first.root.glob("**/report.html")).read_text()
    assert 'title="gfx90a (MI210): machine code"' in page and "gfx942" not in page

    files = first.files(built)
    assert json.loads(files["info/depbuild.json"])["gpu_targets"]["gfx"] == ["gfx90a", "gfx1030"]
    index = json.loads(files["info/index.json"])
    assert {spec.split()[0] for spec in index["depends"]} <= {"__glibc", "libgcc", "libstdcxx"}
    assert index["depends"][0].startswith("__glibc >=2.")
    assert "demo-cuda130 <0.0a0" in index["constrains"]

    cached = TestProject(tmp_path / "else/where", tmp_path / "cache").add_shipped("demo")
    again = cached.build(name="demo-rocm52")
    assert (again["compiled"]["cached"], again["warnings"]) == (4, [])
    assert cached.files(again) == files


@pytest.mark.slow
@needs_hipcc
def test_the_demo_rebuilds_to_the_same_bytes(tmp_path):
    project = TestProject(tmp_path, "off").add_shipped("demo")
    (package, _) = project.build(name="demo-rocm52")["artifacts"]
    assert "identical, byte for byte" in project.run("rebuild", package).stdout


@needs_hipcc
def test_a_cmake_build_that_forgets_a_target_is_stopped_before_it_compiles(tmp_path):
    project = TestProject(tmp_path, "off").add_shipped("demo")
    project.append(
        "examples/demo/CMakeLists.txt",
        "set_property(TARGET demo PROPERTY HIP_ARCHITECTURES gfx90a)\n",
    )
    failed = project.build(name="demo-rocm52", status=1)
    assert re.search(
        r"in 3 of 3 .*missing: gfx1030\s+would fail on: gfx1030", failed["error"], re.S
    )
    assert failed["compiled"]["local"] == 0 and not project.channel.exists()


@pytest.mark.slow
@needs_hipcc
def test_a_makefile_gets_the_targets_and_the_cache_sees_the_gpus_headers(tmp_path):
    project = with_makefile(tmp_path / "project", tmp_path / "cache")
    built = project.build(name=NAME)
    both = "gfx90a:xnack- gfx1030"
    assert targets_in(project, built) == [
        ("lib/libtiny.a(k.o)", both),
        ("lib/libtiny.so(bundle 1)", both),
    ]
    assert "Traceback" not in (project.work.with_name(NAME) / "logs/compile.log").read_text()
    project.write("tiny/README", "")
    assert project.build(name=NAME)["compiled"] == {"local": 0, "remote": 0, "cached": 1}
    project.replace("tiny/factor.h", "2", "3")
    assert (
        project.files(project.build(name=NAME))["lib/libtiny.a"]
        != project.files(built)["lib/libtiny.a"]
    )


@pytest.mark.slow
@needs_hipcc
def test_relocatable_code_is_read_and_owes_nothing_to_its_folder(tmp_path):
    packages = []
    for folder in ("one", "the/other"):
        project = with_makefile(
            tmp_path / folder, "off", "-fgpu-rdc -g -Wl,-z,noexecstack -Qunused-arguments"
        )
        built = project.build(name=NAME)
        assert {code for _, code in targets_in(project, built)} == {"gfx90a:xnack- gfx1030"}
        packages.append(project.files(built))
    assert packages[0] == packages[1]


@needs_hipcc
@pytest.mark.slow
def test_objects_of_one_name_keep_their_static_kernels_apart(tmp_path):
    project = with_makefile(tmp_path, "off")
    kernel = KERNEL.replace("__global__", "static __global__")
    for name, text in {"k.cpp": kernel, "Makefile": TWICE}.items():
        next(project.root.rglob(name)).write_text(text)
    library = project.files(project.build(name=NAME))["lib/libtiny.so"]
    assert len(set(re.findall(rb"scale\w*\.intern\.[0-9a-f]+", library))) == 2


@needs_hipcc
@pytest.mark.slow
def test_a_makefile_that_forgets_a_target_is_stopped_by_its_flags_or_its_binary(tmp_path):
    project = with_makefile(tmp_path, "off", "--offload-arch=gfx1030")
    assert "in 1 of 1 hipcc commands" in project.build(name=NAME, status=1)["error"]
    project.replace("tiny/Makefile", "$(ROCM_PATH)/bin/hipcc", "env -i /usr/bin/hipcc -fPIC")
    project.replace("tiny/Makefile", "env -i", "env -i HIP_PLATFORM=amd PATH=/usr/bin TMPDIR=.")
    failed = project.build(name=NAME, status=1)
    assert "in 2 of 2 objects with GPU code" in failed["error"]
    assert "missing: gfx90a:xnack-" in failed["error"] and not project.channel.exists()


@needs_hipcc
def test_a_new_version_and_one_that_is_not_the_machines(tmp_path):
    project = TestProject(tmp_path, "off").add_shipped("demo")
    told = project.run("new", "demo", "--rocm", "6.4", "--archs", "gfx90a;gfx942").stdout
    assert re.search(r"targets gained +gfx942\n.*\n +GPUs that lose cover +gfx1030", told)
    assert 'rocm = "6.4"' in (project.root / "recipes/demo/rocm64.lock").read_text()
    error = project.build(name="demo-rocm64", status=2)["error"]
    assert "rocm: is 6.4, but /usr/bin/hipcc is ROCm 5.2" in error and "ROCM_PATH" in error


@pytest.mark.slow
@needs_hipcc
def test_the_data_for_debians_release_is_what_its_compiler_builds():
    from depbuild.arch import resolve_rocm
    from depbuild.arch.amd_known import amd_gpus

    def builds(target):
        command = ["hipcc", f"--offload-arch={target}", "-###", "-c", "-x", "hip", "/dev/null"]
        env = {"HIP_PLATFORM": "amd", "PATH": "/usr/bin"}
        return b"error:" not in subprocess.run(command, env=env, capture_output=True).stderr

    listed = set(map(str, resolve_rocm("all", "5.2").gfx))
    assert {gpu.capability for gpu in amd_gpus() if builds(gpu.capability)} == listed


def test_a_missing_rocm_says_how_to_get_it(tmp_path):
    project = TestProject(tmp_path, "off").add_shipped("demo")
    project.env["ROCM_PATH"] = str(tmp_path)
    error = project.build(name="demo-rocm52", status=2)["error"]
    assert f"there is no hipcc in {tmp_path}/bin" in error and "apt install hipcc" in error


def test_a_draft_for_rocm_does_not_turn_cuda_on(tmp_path):
    project = TestProject(tmp_path, "off").add_tiny()
    cmake = (
        'project(x CXX)\noption(USE_CUDA "" OFF)\nif(USE_CUDA)\nenable_language(CUDA)\nendif()\n'
    )
    project.write("x/CMakeLists.txt", cmake + "add_library(x k.cu)\ninstall(TARGETS x)\n")
    project.write("x/k.cu", "")
    told = project.run("new", "--path", "x", "--rocm", "6.4").stderr
    assert "does not turn HIP on" in told
    assert "CUDA" not in (project.root / "recipes/x/recipe.toml").read_text()


def test_the_first_rocm_version_of_a_library_takes_nothing_from_its_cuda_files(tmp_path):
    project = TestProject(tmp_path, "off").add_tiny()
    project.append("recipes/tiny/cuda130.toml", 'run_requires = ["cuda-cudart"]\n')
    assert "give a list with --archs" in project.run("new", "tiny", "--rocm", "7", status=2).stderr
    project.run("new", "tiny", "--rocm", "7", "--archs", "pytorch")
    written = (project.root / "recipes/tiny/rocm70.toml").read_text()
    assert written == 'rocm = "7.0"\narchs = "pytorch"\n'
