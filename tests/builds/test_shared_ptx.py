"""Targets share a run of cicc only where the file's device code is the same for them."""

import json
import re

import pytest
from support.sandboxes import TestSandbox, gencode, steps_in

SHARING = {"DEPBUILD_SHARE_PTX": "compute_75,compute_80,compute_90 compute_100,compute_120"}
ARCH = "#ifdef __CUDA_ARCH__\n#define ARCH __CUDA_ARCH__\n#else\n#define ARCH 0\n#endif"
HALVES = "#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n"
# Enough PTX for a file to share, at almost no cost to compile.
BULK = f"__device__ int bulk[] = {{{'-1, ' * 8000}}};\n"


def kernel(body, before="", parameters="float *x"):
    return f"{before}\n{BULK}__global__ void k({parameters}) {{\n{body}\n}}\n"


def choosing(test, before=""):
    return kernel(f"#if {test}\nx[0] = x[1] * 3;\n#else\nx[0] = x[2] + 5;\n#endif", before)


def cicc_runs(cache, optimised=True):
    """The target of each, read off the PTX that it left in a cache that was empty."""
    files = [(name, text) for step in steps_in(cache) for name, text in step.items()]
    texts = [
        text
        for name, text in files
        if name.endswith(".ptx") and ("/unoptimised." in name) != optimised
    ]
    return sorted(re.search(rb"\.target sm_(\w+)", text)[1].decode() for text in texts)


def code_in(sandbox, name):
    """For each target, its instructions; and the targets of any PTX."""
    listing = sandbox.call("cuobjdump", "-sass", "-ptx", name).stdout
    assert re.search(r"/\* 0x[0-9a-f]{16} \*/", listing)
    return re.findall(r"arch = sm_\w+|\.target \w+|/\* 0x[0-9a-f]{16} \*/", listing)


def plain_code(sandbox, *flags):
    assert sandbox.plainly("nvcc", *flags, "-c", "../src/k.cu").returncode == 0
    return code_in(sandbox, "k.o")


# The text, its targets, and those of them that must get a run of cicc.
DIFFERING = {
    "directly": (choosing("__CUDA_ARCH__ >= 900"), "75 80 90", "75 90"),
    "through a macro": (kernel("*x = ARCH;", ARCH), "80 90", "80 90"),
    "through a header": (kernel("*x = tile();", '#include "tile.cuh"'), "75 80 90", "75 80"),
    "through CUDA's macro": (
        kernel(
            "NV_IF_ELSE_TARGET(NV_PROVIDES_SM_90, (*x = 1;), (*x += 2;))", "#include <nv/target>"
        ),
        "80 90",
        "80 90",
    ),
    "a": (choosing("defined __CUDA_ARCH_FEAT_SM90_ALL"), "80 90 90a", "80 90a"),
    "f": (choosing("defined __CUDA_ARCH_FAMILY_SPECIFIC__"), "100 103f 120", "100 103f"),
    "by CUDA's own function": (
        kernel("x[0] = __vimax3_s32(x[1], x[2], x[3]);", parameters="int *x"),
        "75 80 90",
        "75 90",
    ),
    "by CUDA's own operator": (
        kernel("x[0] = x[1] * x[2];", HALVES + "typedef __nv_bfloat16 Number;", "Number *x"),
        "75 80 90",
        "75 80 90",
    ),
    "by an explicit instantiation": (
        kernel("", HALVES + "template <class T> __global__ void f(T *x) { x[0] = x[1] * x[2]; }")
        + "template <class T> void run(T *x) { f<<<1, 1>>>(x); }\n"
        + "template void run(__nv_bfloat16 *x);",
        "75 90",
        "75 90",
    ),
    "by a hint that leaves no trace in unoptimised PTX": (
        kernel("__builtin_assume(n <= ARCH); *x = n > 800;", ARCH, "int *x, unsigned n"),
        "75 90",
        "75 90",
    ),
    "by cicc itself": (
        kernel(
            '*x = __nvvm_reflect("__CUDA_ARCH");',
            'extern "C" __device__ int __nvvm_reflect(const char *);',
        ),
        "75 80",
        "75 80",
    ),
}
TILE = "__device__ int tile() {\n#if __CUDA_ARCH__ < 800\nreturn 8;\n#endif\nreturn 16;\n}\n"


SLOW = [case for case in DIFFERING if case.startswith(("through", "by CUDA", "by cicc", "f"))]


@pytest.mark.parametrize(
    "case", [pytest.param(one, marks=[pytest.mark.slow] * (one in SLOW)) for one in DIFFERING]
)
def test_a_file_that_tells_targets_apart_gets_plain_nvccs_code(tmp_path, locked, case):
    text, targets, own = DIFFERING[case]
    files = {"k.cu": text, "tile.cuh": TILE}
    sandbox = TestSandbox(tmp_path / "sandbox", locked("13.0"), tmp_path / "cache", files)
    flags = gencode(*targets.split())
    sandbox.make("nvcc", *flags, "-c", "{src}/k.cu", **SHARING)
    assert cicc_runs(tmp_path / "cache") == sorted(own.split())
    assert code_in(sandbox, "out.o") == plain_code(sandbox, *flags)


@pytest.mark.parametrize(
    ("cuda", "targets", "own", "more"),
    [
        ("13.0", "120 90 75 100", "100 75", []),
        pytest.param("13.0", "80 90", "80", ["-lineinfo", "-rdc=true"], marks=pytest.mark.slow),
        pytest.param("12.6", "75 80 90", "75", [], marks=pytest.mark.slow),
    ],
)
def test_any_other_file_runs_cicc_once_for_a_group(tmp_path, locked, cuda, targets, own, more):
    """As MAGMA's do, it tests for older GPUs, and declares functions of half-precision numbers."""
    before = HALVES + "#include <algorithm>\ntypedef __half Half;\nvoid scale(Half *x, int n);"
    text = (
        choosing("__CUDA_ARCH__ >= 700", before) + "__device__ void f(int *n) { atomicAdd(n, 1); }"
    )
    sandbox = TestSandbox(tmp_path / "sandbox", locked(cuda), tmp_path / "cache", {"k.cu": text})
    flags = [*gencode(*targets.split()), "-gencode=arch=compute_90,code=compute_90", *more]
    sandbox.make("nvcc", *flags, "-c", "{src}/k.cu", **SHARING)
    assert cicc_runs(tmp_path / "cache") == own.split()
    assert code_in(sandbox, "out.o") == plain_code(sandbox, *flags)

    sandbox.make(
        "nvcc", *flags, "-c", "{src}/k.cu"
    )  # the shared object does not stand for this one
    assert sandbox.events[-1].kind == "local"
    assert cicc_runs(tmp_path / "cache") == sorted(targets.split())


def test_a_target_is_asked_about_once_and_an_edit_is_asked_about_anew(tmp_path, locked):
    cache, sharing = tmp_path / "cache", {"DEPBUILD_SHARE_PTX": "compute_75,compute_80,compute_86"}
    sandbox = TestSandbox(tmp_path / "sandbox", locked("13.0"), cache, {"k.cu": choosing("1")})
    for targets in ((75, 80), (75, 80, 86)):
        sandbox.make("nvcc", *gencode(*targets), "-c", "{src}/k.cu", **sharing)
        assert cicc_runs(cache, optimised=False) == list(map(str, targets))

    (sandbox.cwd / "../src/k.cu").write_text(choosing("__CUDA_ARCH__ != 860"))  # only 8.6's is new
    sandbox.make("nvcc", *gencode(*targets), "-c", "{src}/k.cu", **sharing)
    assert cicc_runs(cache, optimised=False) == ["75", "80", "86", "86"]
    assert cicc_runs(cache) == ["75", "86"]
    assert code_in(sandbox, "out.o") == plain_code(sandbox, *gencode(*targets))


def test_a_small_file_is_compiled_plainly(tmp_path, locked):
    cache, files = tmp_path / "cache", {"k.cu": choosing("1").replace(BULK, "")}
    sandbox = TestSandbox(tmp_path / "sandbox", locked("13.0"), cache, files)
    sandbox.make("nvcc", *gencode(75, 80), "-c", "{src}/k.cu", **SHARING)
    assert (cicc_runs(cache), cicc_runs(cache, optimised=False)) == (["75", "80"], [])


def test_a_recipe_needs_no_patch_and_a_new_target_only_runs_ptxas(cold, tmp_path):
    cold.add_small().append("tiny/k.cu", BULK)
    cold.set({"archs": "8.0;9.0+PTX", "share_ptx": True})
    record = json.loads(cold.files(cold.build())["info/depbuild.json"])["gpu_targets"]
    assert (record["cubins"], record["ptx"]) == (["80", "90"], ["90"])
    cold.set({"archs": "8.0;8.6;9.0+PTX"})
    assert cold.build()["target_steps_reused"] == 3  # one cicc and two of ptxas
    assert cicc_runs(tmp_path / "compiler-cache") == ["80"]
