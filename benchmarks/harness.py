"""Projects, caches and a stopwatch for the benchmarks."""

import json
import os
import re
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from libraries import REPOSITORY, Library, write

from depbuild.base import settings
from depbuild.base.files import remove
from depbuild.conda import installer
from depbuild.recipe.load import load_recipe
from depbuild.recipe.model import Recipe
from depbuild.recipe.project import Project
from depbuild.recipe.write import edited
from depbuild.toolchain.environment import Environment

JOBS = len(os.sched_getaffinity(0))


def timed(command: Sequence[str | Path], cwd: Path, env: Mapping[str, str]) -> tuple[float, str]:
    """Wall seconds and standard output."""
    started = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{(done.stdout + done.stderr)[-4000:]}")
    return time.perf_counter() - started, done.stdout


def processor_seconds() -> float:
    """Of all the programs that we have waited for."""
    return sum(os.times()[2:4])


def by_tool(bars: Iterable[tuple[str, float]]) -> dict[str, float]:
    """The sum of a time line's bars, each a label and seconds, whatever their GPU target."""
    sums: dict[str, float] = defaultdict(float)
    for label, seconds in bars:
        sums[re.sub(r" (compute|sm)_.*|.*-linux-gnu-", "", label)] += seconds
    return sums


def program(name: str, package: str = "") -> Path:
    """A program from conda-forge."""
    packages = installer.solve([package or name], settings.host_platform())
    return Environment(packages).ensure() / "bin" / name


def new_machine(folder: Path) -> dict[str, str]:
    """Variables for a cache that knows nothing. Only downloads are lent, to save the network."""
    (settings.cache_folder() / "downloads").mkdir(parents=True, exist_ok=True)
    if not folder.exists():
        folder.mkdir(parents=True)
        (folder / "downloads").symlink_to(settings.cache_folder() / "downloads")
    return {"DEPBUILD_CACHE": str(folder), "DEPBUILD_COMPILER_CACHE": ""}


class Checkout:
    """A project that is built as users build it, with `doit build`."""

    def __init__(self, root: Path, library: Library, env: Mapping[str, str]) -> None:
        self.root, self.library = root, library
        self.env = {**os.environ, **env}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed depbuild has its bytecode
        remove(root)
        library.lay_out(root)
        for name in ("dodo.py", "pyproject.toml"):
            write(root / name, (REPOSITORY / name).read_text())
        (self.files,) = Project.at(root).select([library.recipe])
        source = [f"--source={library.source}"] if library.source else []
        self._chosen = [self.files.name, *source]
        self.set(archs=library.archs)

    @property
    def recipe(self) -> Recipe:
        return load_recipe(self.files).recipe

    def set(self, **keys: object) -> None:
        self.files.own.write_bytes(edited(self.files.own, keys))

    def patch(self, name: str) -> None:
        """Edit a source file, in a way that no cache has seen."""
        added = f"added_{uuid.uuid4().hex}"
        code = f"__global__ void {added}() {{}}" if name.endswith(".cu") else f"int {added} = 1;"
        patch = f"--- a/{name}\n+++ b/{name}\n@@ -0,0 +1 @@\n+{code}\n"
        write(self.files.patches / "one.patch", patch)
        self.set(patches=list(dict.fromkeys([*self.recipe.patches, "one.patch"])))

    def doit(self, *words: str) -> tuple[float, str]:
        return timed([sys.executable, "-m", "doit", *words], self.root, self.env)

    def in_sandbox(self, *command: str | Path, jobs: int = JOBS) -> str:
        """What a command prints in a newly configured build folder."""
        shell = [sys.executable, "-m", "depbuild", "shell", *self._chosen, "--fresh"]
        return timed([*shell, f"--jobs={jobs}", "--", *command], self.root, self.env)[1]

    def install_toolchain(self) -> None:
        """In a folder of its own, so that this one stays fresh."""
        Checkout(self.root.with_name("warm-up"), self.library, self.env).in_sandbox("true")
        for probes in Path(self.env["DEPBUILD_CACHE"]).glob("toolchains/*/probes"):
            remove(probes)

    def build(self, *words: str) -> tuple[float, dict[str, Any]]:
        before = processor_seconds()
        seconds, printed = self.doit("build", *self._chosen, "--json", *words)
        taken = f"{seconds:.2f} s, {processor_seconds() - before:.1f} CPU-s"
        (recipe,) = json.loads(printed)["recipes"]
        steps = ", ".join(f"{step['name']} {step['seconds']}" for step in recipe["steps"])
        print(f"  {taken}: {recipe['compiled']}; {steps}", file=sys.stderr)
        return seconds, recipe


def print_table(rows: Sequence[Sequence[str]]) -> None:
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
