"""The same library built without depbuild: plain CMake and Ninja, and rattler-build."""

import json
import os
import shlex
import shutil
from pathlib import Path

from harness import JOBS, Checkout, program, timed
from libraries import Library, write

from depbuild import arch
from depbuild.recipe.lock import read_lock
from depbuild.toolchain.environment import Environment

TRIPLE = "x86_64-conda-linux-gnu"
SAME_VERSION = ("cuda-nvcc", "cuda-version", "gxx_linux-64", "sysroot_linux-64", "cmake", "ninja")


def _defines(library: Library, archs: str) -> list[str]:
    defines = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CUDA_ARCHITECTURES": arch.resolve(archs, "13.0").cmake,
        **library.defines,
    }
    return [f"-D{name}={value}" for name, value in defines.items()]


def _locked(checkout: Checkout) -> Environment:
    return Environment(read_lock(checkout.files)["linux-64"].packages)


def plain_build(checkout: Checkout, source: Path, folder: Path) -> float:
    """Configure, build and install, with the same compilers and as many jobs."""
    prefix = _locked(checkout).ensure()
    shutil.copytree(source, folder / "source")
    env = {
        "PATH": f"{prefix}/bin:{os.defpath}",
        "CC": f"{prefix}/bin/{TRIPLE}-gcc",
        "CXX": f"{prefix}/bin/{TRIPLE}-g++",
        "CUDAHOSTCXX": f"{prefix}/bin/{TRIPLE}-g++",
        "CMAKE_PREFIX_PATH": f"{prefix}:{prefix}/targets/x86_64-linux",
        "CXXFLAGS": f"-isystem {prefix}/include",
        "CUDAFLAGS": f"-isystem {prefix}/include",
    }
    defines = _defines(checkout.library, checkout.library.archs)
    commands = (
        ["cmake", "-G", "Ninja", "-S", "source", "-B", "out", *defines],
        ["ninja", "-C", "out", "-j", str(JOBS)],
        ["cmake", "--install", "out", "--prefix", "installed"],
    )
    return sum(timed(command, folder, env)[0] for command in commands)


class RattlerBuild:
    """rattler-build at its best for ccache: a fixed build folder, base_dir and depend mode."""

    def __init__(self, checkout: Checkout, source: Path, ccache: Path | None) -> None:
        self._program = program("rattler-build")
        self._library, self._source, self._ccache = checkout.library, source, ccache
        self._specs = [
            f"{package.name} =={package.version}"
            for package in _locked(checkout).packages
            if package.name in (*SAME_VERSION, "ccache", *checkout.library.requires)
        ]

    def warm_up(self, folder: Path) -> None:
        """Download and unpack the toolchain, which no figure counts."""
        self._run(folder, ["true"])

    def build(self, folder: Path, archs: str, *, patched: bool = False) -> float:
        configure = ["cmake", "-G", "Ninja", "-B", "out", *_defines(self._library, archs)]
        script = ['export CUDAFLAGS="-isystem $BUILD_PREFIX/include"']
        script.append('export CXXFLAGS="-isystem $BUILD_PREFIX/include" CFLAGS=')
        script.append('export CMAKE_PREFIX_PATH="$BUILD_PREFIX:$BUILD_PREFIX/targets/x86_64-linux"')
        if self._ccache:
            script.append(f"export CCACHE_DIR={self._ccache} CCACHE_BASEDIR={folder}")
            script.append("export CCACHE_DEPEND=1 CCACHE_NOHASHDIR=1 CCACHE_COMPILERCHECK=none")
            configure += [f"-DCMAKE_{name}_COMPILER_LAUNCHER=ccache" for name in ("CXX", "CUDA")]
        if patched:
            script.append(f"sed -i '1i int added_by_a_patch = 1;' {self._library.cpp_file}")
        script += [shlex.join(configure), f"ninja -C out -j {JOBS}"]
        return self._run(folder, [*script, 'cmake --install out --prefix "$PREFIX"'])

    def _run(self, folder: Path, script: list[str]) -> float:
        recipe = {
            "package": {"name": self._library.name, "version": "1.0"},
            "source": {"path": str(self._source), "use_gitignore": False},
            "build": {"script": script},
            "requirements": {"build": self._specs},
        }
        write(folder / "recipe/recipe.yaml", json.dumps(recipe))
        command: list[str | Path] = [self._program, "build", "--recipe", "recipe/recipe.yaml"]
        command += ["--no-build-id", "--test", "skip", "--package-format", "conda:10"]
        return timed([*command, "--output-dir", "output"], folder, os.environ)[0]
