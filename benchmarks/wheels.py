"""A PyTorch extension from PyPI: a second Python and a second GPU target, beside `pip wheel`.

python benchmarks/wheels.py diso
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from depbuild.compiler.cache.settings import CompilerCache
from depbuild.compiler.cache.store import Store
from depbuild.plan.memo import plan_for
from depbuild.plan.model import Request
from depbuild.recipe.project import Project
from depbuild.recipe.write import edited
from depbuild.steps import fetch, toolchain
from depbuild.steps.options import Options

PYTHONS = ["3.11", "3.12"]


def run(*words: str | Path, **env: str) -> tuple[float, float]:
    """The seconds that it took, on the clock and of the processors."""

    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started, before = time.monotonic(), spent()
    subprocess.run(words, env=os.environ | env, check=True, stdout=sys.stderr)
    return time.monotonic() - started, spent() - before


def cubins_in(cache: Path) -> int:
    """Each run of ptxas leaves one."""
    store = Store(CompilerCache(cache))
    entries = (store.get("targets", e.parent.name + e.name) for e in cache.glob("targets/*/*"))
    written = (entry[0] for entry in entries if isinstance(entry, tuple))
    return sum(name.endswith(".cubin") for files in written for name in files)


def plain(request: Request, archs: str, folder: Path) -> tuple[float, float]:
    """With the same compilers and Python packages, installed beforehand."""
    plan = plan_for(request)
    prefix = toolchain.run(plan, Options()).environment.prefix
    fetch.lay_out(plan, folder)
    target, gcc = prefix / "targets/x86_64-linux", f"{prefix}/bin/x86_64-conda-linux-gnu"
    includes = [target / "include", *prefix.glob("site-packages/nvidia/*/include")]
    env = {"CC": f"{gcc}-gcc", "CXX": f"{gcc}-g++", "CUDA_HOME": str(prefix), "FORCE_CUDA": "1"}
    env |= {"CPATH": ":".join(map(str, includes)), "LIBRARY_PATH": str(target / "lib")}
    env |= {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "TORCH_CUDA_ARCH_LIST": archs}
    env |= {"MAX_JOBS": str(os.cpu_count()), **plan.values.env}
    pip = [sys.executable, "-m", "pip", "--python", str(prefix / "bin/python"), "wheel", "-q"]
    return run(*pip, "--no-build-isolation", "--no-deps", "-w", folder / "out", folder, **env)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", help="its name on PyPI")
    name = parser.parse_args().project
    with tempfile.TemporaryDirectory() as scratch:
        root, cache = Path(scratch, "project"), Path(scratch, "cache")
        depbuild = [sys.executable, "-m", "depbuild", "-C", str(root)]
        (root / "recipes").mkdir(parents=True)
        run(*depbuild, "new", "--pypi", name, "--cuda", "13.0")
        (shared,) = root.glob("recipes/*/recipe.toml")
        shared.write_bytes(edited(shared, {"matrix.python": PYTHONS}))
        first, second = map(Request, Project(root).recipes())
        for request in (first, second):
            toolchain.run(plan_for(request), Options())

        rows = []
        for case, request, archs in (
            ("cold, for 8.0", first, "8.0"),
            ("a second Python", second, "8.0"),
            ("9.0 added", first, "8.0;9.0"),
        ):
            before, words = cubins_in(cache), ("build", request.files.name, "--archs", archs)
            ours = run(*depbuild, *words, DEPBUILD_COMPILER_CACHE=str(cache))
            pips = plain(request, archs, Path(scratch, f"plain{len(rows)}"))
            times = " | ".join(f"{clock:.0f} s, {cpu:.0f} CPU-s" for clock, cpu in (pips, ours))
            rows.append(f"| {case} | {times} | {cubins_in(cache) - before} |")
        print(
            "| case | pip wheel | depbuild | runs of ptxas |", "| --- " * 4 + "|", *rows, sep="\n"
        )


if __name__ == "__main__":
    main()
