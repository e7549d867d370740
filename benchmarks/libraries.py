"""The libraries that the benchmarks build, each as a depbuild project."""

import argparse
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from depbuild.recipe.load import load_recipe
from depbuild.recipe.project import Project

REPOSITORY = Path(__file__).parents[1]

CMAKE = """\
cmake_minimum_required(VERSION 3.24)
project(bench C CXX CUDA)
file(GLOB_RECURSE sources src/*.cu src/*.cpp src/*.c)
add_library(bench STATIC ${sources})
target_include_directories(bench PRIVATE include)
install(TARGETS bench)
"""
# Like a BLAS: one tiled kernel, instantiated for many precisions and tile sizes.
KERNEL = """\
#pragma once
template <class T> struct Complex {
  T re, im;
  __device__ Complex operator*(Complex o) const {
    return {re * o.re - im * o.im, re * o.im + im * o.re};
  }
  __device__ void operator+=(Complex o) { re += o.re; im += o.im; }
};
template <int N> struct Unrolled {
  template <class F> __device__ static void each(F f) { Unrolled<N - 1>::each(f); f(N - 1); }
};
template <> struct Unrolled<0> { template <class F> __device__ static void each(F) {} };

template <class T, int M, int N, int K, int Id>
__global__ void gemm(const T* a, const T* b, T* c, int depth, int stride) {
  __shared__ T left[K][16 * M], right[K][16 * N];
  T sum[M][N] = {};
  for (int at = 0; at < depth; at += K) {
    Unrolled<K>::each([&](int k) {
      int row = (at + k) * stride + Id;
      Unrolled<M>::each([&](int m) { left[k][16 * m + threadIdx.x] = a[row + 16 * m]; });
      Unrolled<N>::each([&](int n) { right[k][16 * n + threadIdx.y] = b[row + 16 * n]; });
    });
    __syncthreads();
    Unrolled<K>::each([&](int k) { Unrolled<M>::each([&](int m) { Unrolled<N>::each([&](int n) {
      sum[m][n] += left[k][16 * m + threadIdx.x] * right[k][16 * n + threadIdx.y];
    }); }); });
    __syncthreads();
  }
  Unrolled<M>::each([&](int m) { Unrolled<N>::each([&](int n) {
    c[(16 * m + threadIdx.x) * stride + 16 * n + threadIdx.y] = sum[m][n];
  }); });
}
"""
HOST = """\
#include <algorithm>
#include <vector>
int median_{0}(std::vector<int> values) {{
  std::sort(values.begin(), values.end());
  return values[values.size() / 2] + {0};
}}
"""
PRECISIONS = ("float", "double", "Complex<float>", "Complex<double>")
KERNELS_PER_FILE = (8, 4, 16, 4, 12, 4, 8, 4)  # uneven, as real files are
RECIPE = """\
version = "1.0"
license = "MIT"
archs = "8.0"
patches = ["targets.patch.j2"]

[source]
path = "source"
"""
PATCH = """\
--- a/CMakeLists.txt
+++ b/CMakeLists.txt
@@ -0,0 +1,2 @@
+set(CMAKE_CUDA_ARCHITECTURES OFF)
+set(CMAKE_CUDA_FLAGS_INIT "{{ nv_sm | join(' ') }}")
"""


@dataclass(frozen=True)
class Library:
    recipe: str  # such as bench-cuda130
    lay_out: Callable[[Path], None]  # writes a project into a folder
    archs: str
    one_more: str
    source: Path | None = None  # in place of the recipe's

    def without(self, place: int) -> str:
        """One of the longer list. No build has had what is left, so no file cache can answer."""
        return ";".join(one for at, one in enumerate(self.one_more.split(";")) if at != place)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _project(root: Path) -> None:
    write(root / "source/CMakeLists.txt", CMAKE)
    write(root / "recipes/bench/recipe.toml", RECIPE)
    write(root / "recipes/bench/cuda130.toml", 'cuda = "13.0"\n')
    write(root / "patches/bench/targets.patch.j2", PATCH)
    shutil.copy(REPOSITORY / "recipes/demo/cuda130.lock", root / "recipes/bench")


def _templates(root: Path, kernels_per_file: Sequence[int] = KERNELS_PER_FILE) -> None:
    _project(root)
    write(root / "source/include/gemm.cuh", KERNEL)
    for number, count in enumerate(kernels_per_file):
        lines = ['#include "gemm.cuh"', f"void launch_{number}(void* p, int n) {{"]
        for index in range(count):
            kind = PRECISIONS[index % 4]
            shape = f"{3 + index // 4 % 3}, {3 + index // 12}, 8, {number}"
            pointers = ", ".join([f"({kind}*)p"] * 3)
            lines.append(f"  gemm<{kind}, {shape}><<<1, dim3(16, 16)>>>({pointers}, n, n);")
        write(root / f"source/src/gemm_{number}.cu", "\n".join([*lines, "}\n"]))
        write(root / f"source/src/host_{number}.cpp", HOST.format(number))


def of_recipe(project: Path, name: str, source: Path | None, archs: str, one_more: str) -> Library:
    (files,) = Project.at(project).select([name])

    def lay_out(root: Path) -> None:
        own = load_recipe(files).recipe.source.path
        folders = [files.folder, files.patches, *([files.root / own] if own else [])]
        for folder in filter(Path.is_dir, folders):
            shutil.copytree(folder, root / files.shown(folder), dirs_exist_ok=True)

    return Library(files.name, lay_out, archs, one_more, source and source.resolve())


def add_options(parser: argparse.ArgumentParser, archs: str) -> None:
    parser.add_argument(
        "--recipe", help="one that builds with CMake, in place of the usual library"
    )
    parser.add_argument("--project", type=Path, default=REPOSITORY, help="which has that recipe")
    parser.add_argument("--source", type=Path, metavar="DIR", help="in place of the recipe's")
    parser.add_argument("--archs", default=archs, help="for that recipe")
    parser.add_argument("--add", default="9.0", help="the target that comes last")


def chosen_by(args: argparse.Namespace) -> Library:
    if not args.recipe:
        return GENERATED
    return of_recipe(args.project, args.recipe, args.source, args.archs, f"{args.archs};{args.add}")


def many_files(root: Path, files: int, archive_bytes: int) -> None:
    """A library whose files compile at once, and whose archive is of the given size.

    Files beyond the first 2,000 belong to a target that is configured but not built, as MAGMA's
    testers do. Compiling them would only make the set-up longer.
    """
    _project(root)
    built = min(files, 2_000)
    if files > built:
        extra = "file(GLOB_RECURSE extra extra/*.c)\nadd_library(extra EXCLUDE_FROM_ALL ${extra})\n"
        write(root / "source/CMakeLists.txt", CMAKE + extra)
    write(root / "source/src/kernel.cu", "__global__ void kernel(int* x) { *x = 1; }\n")
    size = archive_bytes // built
    for number in range(files - 1):
        text = f"const char data_{number}[{size}] = {{{number % 127 + 1}}};\n"
        folder = "src" if number < built - 1 else "extra"
        write(root / f"source/{folder}/part_{number // 100}/data_{number}.c", text)


GENERATED = Library(
    "bench-cuda130", _templates, "7.5;8.0;9.0;10.0;12.0", one_more="7.5;8.0;8.6;9.0;10.0;12.0"
)
ONE_HEAVY_FILE = Library(
    "bench-cuda130", partial(_templates, kernels_per_file=[36]), "7.5;8.0;9.0;12.0", one_more=""
)
