"""The time and memory of `depbuild diff`, for two builds that you name or for two made-up ones.

The made-up builds have MAGMA's shape: a static library of 618 CUDA objects with compressed code for
six targets, and 1,304 C++ objects. nvcc compiles one object for each build, and the others are
copies of it whose kernels and symbols have other names.
"""

import argparse
import json
import os
import struct
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from conda_package_handling.api import create
from conda_package_streaming.package_streaming import zstd
from harness import JOBS, print_table
from libraries import REPOSITORY, write

from depbuild.base import settings
from depbuild.base.ar import ARCHIVE
from depbuild.base.span import Span
from depbuild.gpucode.containers import container_of
from depbuild.gpucode.fatbins import USUAL_START, stored_images
from depbuild.package import bzip2
from depbuild.recipe.lock import read_lock
from depbuild.recipe.project import RecipeFiles
from depbuild.toolchain.environment import Environment

CUDA_OBJECTS, HOST_OBJECTS, TARGETS = 618, 1304, (75, 80, 86, 90, 100, 120)
MARK, ZSTD_FLAG = b"file0000", 1 << 15
# Every kernel's registers depend on MORE, so the diff has the most that it can have to say.
SOURCE = """
template <int N> __global__ void file0000_kernel(int m, int n, volatile double *x, int *info) {
    constexpr int size = N % 32 + MORE;
    double kept[size];
    for (int i = 0; i < size; i++) kept[i] = x[i + threadIdx.x];
    for (int i = 0; i < size; i++) x[i] = kept[size - 1 - i];
}
template <int N> void launch() {
    file0000_kernel<N><<<1, 1>>>(0, 0, 0, 0);
    if constexpr (N > 1) launch<N - 1>();
}
void file0000_launch() { launch<KERNELS>(); }
"""


def compiled(folder: Path, kernels: int, more: int) -> tuple[bytes, bytes]:
    lock = read_lock(RecipeFiles(REPOSITORY, "demo", "cuda130"))
    tools = Environment(lock[settings.host_platform()].packages).ensure() / "bin"
    write(folder / "k.cu", SOURCE)
    write(folder / "host.cpp", "int file0000_host() { return 1; }\n")
    command = [tools / "nvcc", "-ccbin", next(tools.glob("*-conda-linux-gnu-g++")), "-c", "-O2"]
    command += [f"-gencode=arch=compute_{target},code=sm_{target}" for target in TARGETS]
    command += [f"-DKERNELS={kernels}", f"-DMORE={more}", "k.cu", "host.cpp"]
    subprocess.run(command, cwd=folder, check=True)
    return (folder / "k.o").read_bytes(), (folder / "host.o").read_bytes()


def members(folder: Path, kernels: int, more: int) -> Iterator[tuple[bytes, bytes]]:
    cuda, host = compiled(folder, kernels, more)
    with (folder / "k.o").open("rb") as file:
        (fatbin,) = (one.span for one in container_of(Span.whole(file)).fatbins)
        cubins = [(int(str(one.target)), one.read()) for one in stored_images(fatbin)]
    for number in range(CUDA_OBJECTS + HOST_OBJECTS):
        name = b"file%04d" % number
        if number >= CUDA_OBJECTS:
            yield name, host.replace(MARK, name)
            continue
        entries = b"".join(entry(target, cubin.replace(MARK, name)) for target, cubin in cubins)
        packed = (USUAL_START + struct.pack("<Q", len(entries)) + entries).ljust(fatbin.size, b"\0")
        whole = cuda[: fatbin.start] + packed + cuda[fatbin.start + fatbin.size :]
        yield name, whole.replace(MARK + b"_", name + b"_")


def entry(target: int, cubin: bytes) -> bytes:
    packed = zstd.compress(cubin, 1)
    stored = packed + bytes(-len(packed) % 8)
    sizes = (64, len(stored), len(packed), target, 0x11 | ZSTD_FLAG, len(cubin))
    return struct.pack("<HHIQI8xI8xQ8xQ", 2, 0x101, *sizes) + stored


def made_up(folder: Path, kernels: int, more: int, form: str) -> Path:
    (library := folder / "stage/lib/libbench.a").parent.mkdir(parents=True)
    with library.open("wb") as file:
        file.write(ARCHIVE)
        for name, content in members(folder, kernels, more):
            file.write(b"%-48s%-10d`\n" % (name + b".o/", len(content)))
            file.write(content + bytes(len(content) % 2))
    write(folder / "stage/info/index.json", json.dumps({"name": "bench", "depends": []}))
    package = folder / f"bench-1-0.{form}"
    if form == "conda":
        files = ["info/index.json", "lib/libbench.a"]
        create(str(folder / "stage"), files, package.name, str(folder), compression_level=3)
    elif form == "tar.bz2":
        with tempfile.TemporaryFile() as plain, package.open("wb") as packed:
            with tarfile.open(fileobj=plain, mode="w") as tar:
                for top in ("info", "lib"):
                    tar.add(folder / "stage" / top, top)
            plain.seek(0)
            bzip2.compress(plain, packed, JOBS)
    return library if form == "a" else package


def measured(old: Path, new: Path, *options: str) -> list[str]:
    command = [sys.executable, "-m", "depbuild", "diff", old, new, *options]
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
        seconds = time.perf_counter() - started
        if os.waitstatus_to_exitcode(status) not in (0, 1) or not (size := output.tell()):
            sys.exit(f"{command} failed")
        output.seek(0)
        if not options:
            wanted = (b"The new build", b"  old ", b"  new ", b"Kernels:")
            print(b"".join(line for line in output if line.startswith(wanted)).decode())
    return [
        " ".join(["diff", *options]),
        f"{seconds:.1f} s",
        f"{usage.ru_utime + usage.ru_stime:.1f} s",
        f"{usage.ru_maxrss // 1024} MiB",
        f"{size / 1e6:.2f} MB",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", type=Path, nargs="*", metavar="OLD NEW")
    parser.add_argument("--kernels", type=int, default=48, help="in each made-up object")
    parser.add_argument("--form", choices=["conda", "tar.bz2", "a"], default="conda")
    args = parser.parse_args()
    if len(args.builds) not in (0, 2):
        parser.error("name two builds, or none")
    with tempfile.TemporaryDirectory(prefix="depbuild-diff-") as scratch:
        builds = args.builds or [
            made_up(Path(scratch, side), args.kernels, more, args.form)
            for side, more in (("old", 1), ("new", 3))
        ]
        rows = [measured(*builds), measured(*builds, "--json")]
    print_table([["command", "time", "CPU time", "peak memory", "output"], *rows])
