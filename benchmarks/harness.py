"""Projects, caches and a stopwatch for the benchmarks."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from libraries import REPOSITORY, Library, write

from depbuild.base import settings
from depbuild.recipe.load import load_recipe
from depbuild.recipe.project import RecipeFiles
from depbuild.recipe.write import edited
from depbuild.toolchain import conda
from depbuild.toolchain.environment import Environment

JOBS = len(os.sched_getaffinity(0))


def timed(command: Sequence[str | Path], cwd: Path, env: Mapping[str, str]) -> tuple[float, str]:
    """Wall seconds and standard output."""
    started = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{(done.stdout + done.stderr)[-4000:]}")
    return time.perf_counter() - started, done.stdout


def program(name: str) -> Path:
    """A program from conda-forge."""
    return Environment(conda.solve([name], settings.host_platform())).ensure() / "bin" / name


def new_machine(folder: Path) -> dict[str, str]:
    """Variables for a cache that knows nothing. Only downloads are lent, to save the network."""
    folder.mkdir()
    (settings.cache_folder() / "downloads").mkdir(parents=True, exist_ok=True)
    (folder / "downloads").symlink_to(settings.cache_folder() / "downloads")
    return {"DEPBUILD_CACHE": str(folder), "DEPBUILD_COMPILER_CACHE": ""}


class Checkout:
    """A project that is built as users build it, with `doit build`."""

    def __init__(self, root: Path, library: Library, env: Mapping[str, str]) -> None:
        self.root, self.library = root, library
        self.files = RecipeFiles(root, library.name, "cuda130")
        self.env = {**os.environ, **env}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed depbuild has its bytecode
        library.lay_out(root)
        for name in ("dodo.py", "pyproject.toml"):
            write(root / name, (REPOSITORY / name).read_text())
        self.set(archs=library.archs)

    def set(self, **keys: object) -> None:
        self.files.shared.write_bytes(edited(self.files.shared, keys))

    def patch_one_file(self) -> None:
        name = self.library.cpp_file
        patch = f"--- a/{name}\n+++ b/{name}\n@@ -0,0 +1 @@\n+int added_by_a_patch = 1;\n"
        write(self.files.patches / "one.patch", patch)
        self.set(patches=[*load_recipe(self.files).recipe.patches, "one.patch"])

    def doit(self, *words: str) -> tuple[float, str]:
        return timed([sys.executable, "-m", "doit", *words], self.root, self.env)

    def install_toolchain(self) -> None:
        self.doit(f"{self.files.name}:toolchain")

    def build(self, *words: str) -> tuple[float, dict[str, Any]]:
        seconds, printed = self.doit("build", self.files.name, "--json", *words)
        (recipe,) = json.loads(printed)["recipes"]
        steps = ", ".join(f"{step['name']} {step['seconds']}" for step in recipe["steps"])
        print(f"  {seconds:.2f} s: {recipe['compiled']}; {steps}", file=sys.stderr)
        return seconds, recipe


def print_table(rows: Sequence[Sequence[str]]) -> None:
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
