"""The launcher beside plain nvcc."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from depbuild import launcher as nvcc
from depbuild.builders.ninja import read_events

KERNELS = """\
#include "chosen.cuh"
namespace { template <int N> __global__ void hidden(float* x) { x[threadIdx.x] *= N + VALUE; } }
__global__ void plain(float* x) { x[0] = sinf(x[1]) + __CUDA_ARCH__ * 1.0f; }
void launch(float* x) { hidden<2><<<1, 1>>>(x); }
""".replace("__CUDA_ARCH__", "ARCH")
CHOSEN = """\
#if __CUDA_ARCH__ >= 900
#include "only hopper.cuh"
#else
#define VALUE 1
#endif
#define ARCH 2
"""
NO_PUBLIC_SYMBOL = "static __global__ void k() {}\nstatic int started = (k<<<1, 1>>>(), 0);\n"


def gencode(*targets):
    return [f"--generate-code=arch=compute_{target},code=sm_{target}" for target in targets]


class Folder:
    """A work folder as a build lays it out."""

    def __init__(self, root, prefix, cache, source=KERNELS):
        self.cwd, self.cache, self.prefix = root / "cmake", cache, prefix
        self.src = root / "src"
        self.cwd.mkdir(parents=True)
        self.src.mkdir()
        (self.cwd / ".toolchain").symlink_to(prefix)
        (self.src / "k.cu").write_text(source)
        (self.src / "chosen.cuh").write_text(CHOSEN)
        (self.src / "only hopper.cuh").write_text("#define VALUE 9\n")

    def command(self, *flags, output="k.o"):
        host = "-ccbin=.toolchain/bin/x86_64-conda-linux-gnu-g++"
        return [".toolchain/bin/nvcc", host, *flags, "-x", "cu", "-c", "../src/k.cu", "-o", output]

    def launch(self, *flags, tools="one"):
        env = {"PATH": os.defpath, "DEPBUILD_TOOLS": tools, "DEPBUILD_EVENTS": "events"}
        env |= {"DEPBUILD_TARGET_CACHE": str(self.cache)} if self.cache else {}
        launcher = [sys.executable, "-I", "-S", Path(nvcc.__file__).with_name("__main__.py")]
        return subprocess.run(
            [*launcher, *self.command(*flags)],
            cwd=self.cwd,
            env=env,
            capture_output=True,
            text=True,
        )

    def compile(self, *flags, **options):
        """The object, and how many steps came from the cache."""
        done = self.launch(*flags, **options)
        assert done.returncode == 0, done.stderr
        return (self.cwd / "k.o").read_bytes(), read_events(self.cwd / "events")[-1].steps_reused

    def machine_code(self, name):
        tool = self.prefix / "bin/cuobjdump"
        path = {"PATH": str(self.prefix / "bin")}
        listing = subprocess.check_output([tool, "-sass", name], cwd=self.cwd, env=path, text=True)
        return re.findall(r"arch = sm_\w+|/\* 0x[0-9a-f]{16} \*/", listing)


@pytest.fixture
def folder(tmp_path, toolchain):
    return Folder(tmp_path / "one", toolchain("13.0"), tmp_path / "cache")


@pytest.mark.parametrize("cuda", ["12.6", "13.0"])
def test_machine_code_equals_plain_nvccs(tmp_path, toolchain, cuda):
    folder = Folder(tmp_path, toolchain(cuda), tmp_path / "cache")
    flags = [*gencode(80, 90), "--generate-code=arch=compute_80,code=sm_86", "-O3"]
    subprocess.run(folder.command(*flags, output="plain.o"), cwd=folder.cwd, check=True)
    expected = folder.machine_code("plain.o")
    assert len(expected) > 100
    for reused in (0, 5):  # two runs of cicc serve three of ptxas
        assert folder.compile(*flags)[1] == reused
        assert folder.machine_code("k.o") == expected


@pytest.mark.parametrize(
    ("cuda", "source", "flags"),
    [
        ("13.0", KERNELS, ["-lineinfo", "-g"]),
        ("13.0", NO_PUBLIC_SYMBOL, ["-rdc=true"]),
        ("12.6", NO_PUBLIC_SYMBOL + KERNELS, ["-rdc=true", "-lineinfo"]),
        ("12.6", NO_PUBLIC_SYMBOL, ["-rdc=true"]),
    ],
    ids=["debug information", "no public symbol", "separable on 12.6", "no symbol on 12.6"],
)
def test_objects_are_the_same_in_any_folder_cached_or_not(tmp_path, toolchain, cuda, source, flags):
    places = [("a", tmp_path / "cache"), ("b é/deeper", None), ("c", tmp_path / "cache")]
    folders = [Folder(tmp_path / name, toolchain(cuda), cache, source) for name, cache in places]
    for seconds, one in enumerate(folders, 10**9):
        os.utime(one.src / "k.cu", (seconds, seconds))
    objects, reused = zip(
        *(folder.compile(*gencode(80), *flags) for folder in folders), strict=True
    )
    assert reused == (0, 0, 2)
    assert len(set(objects)) == 1
    assert os.fsencode(tmp_path) not in objects[0]


def test_the_key_covers_headers_flags_and_tools(folder):
    both = gencode(80, 90)
    folder.compile(*both)
    (folder.src / "only hopper.cuh").write_text("#define VALUE 7\n")
    assert folder.compile(*both)[1] == 2  # 8.0 does not read it
    assert folder.compile(*gencode(80), "-Xptxas=-O1")[1] == 1  # the PTX is the same
    assert folder.compile(*gencode(80), "--use_fast_math")[1] == 0
    assert folder.compile(*gencode(80), tools="another")[1] == 0


def test_code_that_reads_the_list_of_targets_is_not_reused_for_another(tmp_path, toolchain):
    source = "__global__ void k(int* x) { int all[] = {__CUDA_ARCH_LIST__}; *x = sizeof all; }"
    folder = Folder(tmp_path, toolchain("13.0"), tmp_path / "cache", source)
    folder.compile(*gencode(80))
    assert folder.compile(*gencode(80, 90))[1] == 0


def test_the_dependency_file_lists_what_any_target_read(folder):
    folder.compile(*gencode(80, 90), "-MD", "-MT", "k.o", "-MF", "k.d")
    target, _, listed = (folder.cwd / "k.d").read_text().partition(":")
    lines = [line.strip(" \\") for line in listed.splitlines()]
    assert target == "k.o"
    assert {"../src/k.cu", "../src/chosen.cuh", "../src/only\\ hopper.cuh"} <= set(lines)
    assert not [line for line in lines if line.startswith("/")]


def test_warnings_come_through_from_the_cache_too_and_errors_are_not_kept(folder):
    (folder.src / "k.cu").write_text("__global__ void k() { int unused; }\n")
    first, again = (folder.launch(*gencode(80), "-Xptxas=-v") for _ in range(2))
    assert 'variable "unused" was declared but never referenced' in first.stderr
    assert "ptxas info" in first.stderr
    assert (again.returncode, again.stderr) == (0, first.stderr)

    entries = sorted(folder.cache.rglob("*"))
    (folder.src / "k.cu").write_text("__global__ void k() { missing(); }\n")
    failed = folder.launch(*gencode(80))
    assert failed.returncode != 0
    assert 'k.cu(1): error: identifier "missing" is undefined' in failed.stderr
    assert sorted(folder.cache.rglob("*")) == entries
    assert not list(folder.cwd.glob("*.steps"))


def test_a_damaged_entry_is_compiled_and_stored_again(folder):
    good, _ = folder.compile(*gencode(80))
    one, other = (path for path in folder.cache.rglob("*") if path.is_file())
    other.write_bytes(one.read_bytes())  # whole, but another's
    one.write_bytes(one.read_bytes()[:-9])
    assert folder.compile(*gencode(80)) == (good, 0)
    assert folder.compile(*gencode(80)) == (good, 2)


def test_what_it_does_not_understand_goes_to_nvcc(folder):
    folder.compile(*gencode(80), "--keep")
    assert (folder.cwd / "k.ptx").exists()
    assert not folder.cache.exists()
    refused = folder.launch("--no-such-option")
    assert refused.returncode != 0
    assert "nvcc fatal" in refused.stderr


def test_a_define_stays_text(folder):
    (folder.src / "k.cu").write_text("const char* text = TEXT;\n__global__ void k() {}\n")
    flags = [*gencode(80), "-DTEXT=\"a  b;'c' *\""]
    assert b"a  b;'c' *" in folder.compile(*flags)[0]
