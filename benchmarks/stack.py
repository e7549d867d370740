"""Many recipes: a build with nothing to do, and the disk that their toolchains take."""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from harness import new_machine, print_table, timed

LOCK = Path(__file__).parents[1] / "recipes/demo/cuda130.lock"
SMALL_PACKAGES = ["zlib", "lzo", "fmt", "snappy", "yaml", "libffi", "pcre2", "gflags", "libpng"]
RECIPE = """\
version = "1.0"
license = "MIT"
archs = "8.0"
requires = {requires}

[source]
path = "source"

[cmake.defines]
NAME = "{name}"
"""
CMAKE = """\
cmake_minimum_required(VERSION 3.25)
project(layer CUDA)
add_library(layer SHARED kernel.cu)
set_target_properties(layer PROPERTIES OUTPUT_NAME "${NAME}")
install(TARGETS layer)
"""


def lay_out(root: Path, recipes: int, depth: int) -> None:
    (root / "source").mkdir()
    (root / "source/CMakeLists.txt").write_text(CMAKE)
    (root / "source/kernel.cu").write_text("__global__ void kernel(int *x) { *x = 1; }\n")
    for number in range(recipes):
        name = f"layer{number}"
        requires = [f"layer{number - 1}-{{{{ toolkit }}}}"] if number % depth else []
        (folder := root / "recipes" / name).mkdir(parents=True)
        (folder / "recipe.toml").write_text(RECIPE.format(name=name, requires=json.dumps(requires)))
        (folder / "cuda130.toml").write_text('cuda = "13.0"\n')
        shutil.copy(LOCK, folder)


def measure(root: Path, recipes: int, depth: int) -> list[str]:
    lay_out(root, recipes, depth)
    env = os.environ | {"DEPBUILD_COMPILER_CACHE": str(root / "compiler-cache")}
    command = [sys.executable, "-m", "depbuild", "build", "*", "--json"]
    timed(command, root, env)
    runs = [timed(command, root, env) for _ in range(5)]
    for _, printed in runs:
        assert [one["status"] for one in json.loads(printed)["recipes"]] == ["up-to-date"] * recipes
    return [str(recipes), str(depth), f"{statistics.median(took for took, _ in runs):.2f} s"]


def toolchain_sizes(root: Path) -> list[str]:
    """For one recipe, and with nine more that each require another small package."""
    env = os.environ | new_machine(root / "cache")
    lay_out(root, 1 + len(SMALL_PACKAGES), depth=1)
    for number, package in enumerate(SMALL_PACKAGES, 1):
        folder = root / f"recipes/layer{number}"
        recipe = RECIPE.format(name=folder.name, requires=json.dumps([package]))
        (folder / "recipe.toml").write_text(recipe)
    depbuild, sizes = [sys.executable, "-m", "depbuild"], []
    timed([*depbuild, "lock", "*"], root, env)
    for names in ("layer0-*", "*"):
        timed([*depbuild, "build", names], root, env)
        sizes.append(int(timed(["du", "-sm", "cache/toolchains"], root, env)[1].split()[0]))
    return [*(f"{size} MiB" for size in sizes), f"{sizes[1] / sizes[0]:.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipes", type=int, default=200)
    parser.add_argument("--depth", type=int, default=10)
    parser.add_argument("--keep", type=Path, help="an empty folder to work in, which then stays")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="depbuild-stack-") as scratch:
        print_table([["one toolchain", "ten", "ratio"], toolchain_sizes(Path(scratch))])
    with tempfile.TemporaryDirectory(prefix="depbuild-stack-") as scratch:
        row = measure(args.keep or Path(scratch), args.recipes, args.depth)
    print_table([["recipes", "chain length", "nothing changed"], row])
