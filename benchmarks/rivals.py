"""The same library built without depbuild: plain CMake and Ninja, and rattler-build."""

import json
import os
import shlex
from pathlib import Path

from harness import JOBS, Checkout, program, timed
from libraries import write

from depbuild import arch
from depbuild.base.files import remove
from depbuild.plan.values import values_of
from depbuild.recipe.lock import name_in, read_lock
from depbuild.recipe.model import Recipe
from depbuild.toolchain.environment import Environment

TRIPLE = "x86_64-conda-linux-gnu"
SAME_VERSION = ("cuda-nvcc", "cuda-version", "gxx_linux-64", "sysroot_linux-64", "cmake", "ninja")


def _defines(recipe: Recipe, archs: str) -> list[str]:
    targets = arch.resolve(archs, recipe.cuda)
    defines = {
        "CMAKE_BUILD_TYPE": "Release",
        **values_of(recipe, targets, str).defines,
        "CMAKE_CUDA_ARCHITECTURES": targets.cmake,
    }
    return [f"-D{name}={value}" for name, value in defines.items()]


def _locked(checkout: Checkout) -> Environment:
    return Environment(read_lock(checkout.files)["linux-64"].packages)


class PlainBuild:
    """CMake and Ninja on the patched source, with the same compilers and as many jobs."""

    def __init__(self, checkout: Checkout, folder: Path) -> None:
        remove(folder)
        folder.mkdir()
        checkout.in_sandbox("cp", "-a", "../src", folder)
        prefix = _locked(checkout).ensure()
        self._recipe, self._folder = checkout.recipe, folder
        self.out = folder / "out"
        self.env = {
            "PATH": f"{prefix}/bin:{os.defpath}",
            "CC": f"{prefix}/bin/{TRIPLE}-gcc",
            "CXX": f"{prefix}/bin/{TRIPLE}-g++",
            "CUDAHOSTCXX": f"{prefix}/bin/{TRIPLE}-g++",
            "CMAKE_PREFIX_PATH": f"{prefix}:{prefix}/targets/x86_64-linux",
            "CXXFLAGS": f"-isystem {prefix}/include",
            "CUDAFLAGS": f"-isystem {prefix}/include",
        }

    def configure(self) -> float:
        source, archs = f"src/{self._recipe.build.directory}", str(self._recipe.archs)
        command = ["cmake", "-G", "Ninja", "-S", source, "-B", "out"]
        return timed([*command, *_defines(self._recipe, archs)], self._folder, self.env)[0]

    def run(self) -> float:
        commands = (
            ["ninja", "-C", "out", "-j", str(JOBS), *self._recipe.cmake.targets],
            ["cmake", "--install", "out", "--prefix", "installed"],
        )
        return self.configure() + sum(timed(one, self._folder, self.env)[0] for one in commands)


class RattlerBuild:
    """rattler-build at its best for ccache: a fixed build folder, base_dir and depend mode."""

    def __init__(self, checkout: Checkout, source: Path, ccache: Path | None) -> None:
        self._program = program("rattler-build")
        self._recipe, self._source, self._ccache = checkout.recipe, source, ccache
        self._specs = [
            f"{package.name} =={package.version}"
            for package in _locked(checkout).packages
            if package.name in (*SAME_VERSION, *map(name_in, self._recipe.requires))
        ] + ["ccache"]

    def warm_up(self, folder: Path) -> None:
        """Download and unpack the toolchain, which no figure counts."""
        self._run(folder, ["true"])

    def build(self, folder: Path, archs: str, *, patched: str = "") -> float:
        configure = ["cmake", "-G", "Ninja", "-B", "out", *_defines(self._recipe, archs)]
        script = ['export CUDAFLAGS="-isystem $BUILD_PREFIX/include"']
        script.append('export CXXFLAGS="-isystem $BUILD_PREFIX/include" CFLAGS=')
        script.append('export CMAKE_PREFIX_PATH="$BUILD_PREFIX:$BUILD_PREFIX/targets/x86_64-linux"')
        if self._ccache:
            script.append(f"export CCACHE_DIR={self._ccache} CCACHE_BASEDIR={folder}")
            script.append("export CCACHE_DEPEND=1 CCACHE_NOHASHDIR=1 CCACHE_COMPILERCHECK=none")
            configure += [f"-DCMAKE_{name}_COMPILER_LAUNCHER=ccache" for name in ("CXX", "CUDA")]
        if patched:
            script.append(f"sed -i '1i int added_by_a_patch = 1;' {patched}")
        build = ["ninja", "-C", "out", "-j", str(JOBS), *self._recipe.cmake.targets]
        script += [shlex.join(configure), shlex.join(build)]
        return self._run(folder, [*script, 'cmake --install out --prefix "$PREFIX"'])

    def _run(self, folder: Path, script: list[str]) -> float:
        recipe = {
            "package": {"name": "rival", "version": "1.0"},
            "source": {"path": str(self._source), "use_gitignore": False},
            "build": {"script": script},
            "requirements": {"build": self._specs},
        }
        write(folder / "recipe/recipe.yaml", json.dumps(recipe))
        command: list[str | Path] = [self._program, "build", "--recipe", "recipe/recipe.yaml"]
        command += ["--no-build-id", "--test", "skip", "--package-format", "conda:10"]
        return timed([*command, "--output-dir", "output"], folder, os.environ)[0]
