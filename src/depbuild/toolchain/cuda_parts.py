"""The parts of CUDA that conda-forge packages apart from nvcc."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class CudaPart:
    headers: str  # a pattern for their names, less ".h"
    libraries: str  # a pattern for the names that follow -l, or CUDA:: in CMake
    to_build: str
    to_run: str | None = None

    def to_link(self, library: str) -> str:
        is_static = "_static" in library and self.to_build.endswith("-dev")
        return self.to_build.replace("-dev", "-static") if is_static else self.to_build

    @property
    def wheel(self) -> str:
        """Its project on PyPI, less any CUDA version; empty if it has no library to run with."""
        name = (self.to_run or "").removeprefix("lib")
        own = {"cuda-cudart": "nvidia-cuda-runtime", "cuda-nvtx": "nvidia-nvtx", "cutensor": name}
        return name and own.get(name, f"nvidia-{name}")

    def wheel_for(self, cuda: str) -> str:
        """Since CUDA 13, the toolkit's own parts have no version in their names."""
        major = int(cuda.partition(".")[0])
        is_apart = self.to_run in ("nccl", "cudnn", "cutensor", "libcudss")
        return f"{self.wheel}-cu{major}" if is_apart or major < 13 else self.wheel


RUNTIME = CudaPart("", "cudart", "cuda-cudart-dev", "cuda-cudart")
PARTS = (
    CudaPart(
        r"cublas(_v2|_api|Lt|Xt)?|nvblas", r"cublas(Lt)?|nvblas", "libcublas-dev", "libcublas"
    ),
    CudaPart(r"cusparse(_v2)?", "cusparse", "libcusparse-dev", "libcusparse"),
    CudaPart(r"cusolver(Dn|Sp|Rf|Mg|_common)", r"cusolver(Mg)?", "libcusolver-dev", "libcusolver"),
    CudaPart(r"cufft(Xt|w)?", r"cufftw?", "libcufft-dev", "libcufft"),
    CudaPart(r"curand(_kernel|_mtgp32\w*)?", "curand", "libcurand-dev", "libcurand"),
    CudaPart(r"npp(defs|core|[is](_\w+)?)?", r"npp(c|s|i[a-z]{1,4})", "libnpp-dev", "libnpp"),
    CudaPart("nvjpeg", "nvjpeg", "libnvjpeg-dev", "libnvjpeg"),
    CudaPart("cufile", "cufile|cuFile", "libcufile-dev", "libcufile"),
    CudaPart("nvrtc", "nvrtc", "cuda-nvrtc-dev", "cuda-nvrtc"),
    CudaPart("nvJitLink", "nvJitLink", "libnvjitlink-dev", "libnvjitlink"),
    CudaPart("nvFatbin", "nvfatbin", "libnvfatbin-dev", "libnvfatbin"),
    CudaPart(
        r"(nvtx3/)?nvToolsExt\w*|nvtx3/nvtx3", "nvToolsExt|nvtx3", "cuda-nvtx-dev", "cuda-nvtx"
    ),
    CudaPart("nvml", "nvidia-ml|nvml", "cuda-nvml-dev"),
    CudaPart(r"cupti(_\w+)?", "cupti", "cuda-cupti-dev", "cuda-cupti"),
    CudaPart("cuda_profiler_api|cudaProfiler", "", "cuda-profiler-api"),
    CudaPart("", "culibos", "cuda-culibos-static"),
    RUNTIME,
    CudaPart("nccl", "nccl", "nccl", "nccl"),
    CudaPart(r"cudnn(_version)?", "cudnn", "cudnn", "cudnn"),
    CudaPart("cutensor", "cutensor", "cutensor", "cutensor"),
    CudaPart("cudss", "cudss", "libcudss-dev", "libcudss"),
)


def conda_name_of(wheel: str) -> str:
    """For one of NVIDIA's projects on PyPI."""
    plain = re.sub(r"-cu\d+$", "", wheel)
    by_rule = "cuda-" + re.sub("^(nvidia-)?(cuda-)?", "", plain)
    return next((part.to_run for part in PARTS if part.to_run and part.wheel == plain), by_rule)


def part_with_header(name: str) -> CudaPart | None:
    return next((part for part in PARTS if re.fullmatch(rf"({part.headers})\.h(pp)?", name)), None)


def part_with_library(name: str) -> CudaPart | None:
    """`name` is as it follows -l."""
    plain = name.partition("_static")[0]
    return next((part for part in PARTS if plain and re.fullmatch(part.libraries, plain)), None)
