"""A library that is too large to build three times, from a sample of its compile commands.

It gives a cold build and an added target as shares of plain CMake, and estimates for more cores.
The recipe must carry its times. See docs/speed.md.
"""

import argparse
import heapq
import json
import math
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from harness import JOBS, Checkout, print_table, timed
from libraries import REPOSITORY, of_recipe
from rivals import PlainBuild

from depbuild import arch
from depbuild.compiler.cache.settings import CompilerCache
from depbuild.recipe.times import carried_in
from depbuild.workspace.folder import Work

Seconds = dict[str, float]  # by source file


def chosen_with_weights(times: Seconds, count: int, seed: int) -> dict[str, float]:
    """Evenly spaced along the files by cost. A chance that grows with the root of a file's time
    gets the most certainty for the time spent, and the weights undo it.
    """
    roots = {name: math.sqrt(times[name]) for name in sorted(times, key=lambda n: (times[n], n))}
    step = sum(roots.values()) / count
    place, chosen = random.Random(seed).uniform(0, step), {}
    for name, root in roots.items():
        if (place := place - root) < 0:
            place, chosen[name] = place % step, max(step / root, 1)
    return chosen


def compile_each(names: list[str], folder: Path, env: Mapping[str, str]) -> Seconds:
    """Processor seconds, with those of our parent: in a depbuild sandbox, that keeps the cache."""
    listed = json.loads(timed(["ninja", "-t", "compdb"], folder, env)[1])
    parent, seconds = psutil.Process().parent(), {}
    for name in names:
        row = next(row for row in listed if row["file"].endswith(f"/src/{name}"))
        (folder / row["output"]).parent.mkdir(parents=True, exist_ok=True)
        before = sum(parent.cpu_times()[:2])
        with subprocess.Popen(row["command"], shell=True, cwd=folder, env=env, stdout=2) as one:
            _, status, usage = os.wait4(one.pid, 0)
        assert status == 0, name
        seconds[name] = usage.ru_utime + usage.ru_stime + sum(parent.cpu_times()[:2]) - before
    return seconds


def cold_and_added(ours: Checkout, names: list[str], added: str) -> tuple[Seconds, Seconds]:
    def compiled(archs: str) -> Seconds:
        ours.set(archs=archs)
        return json.loads(ours.in_sandbox(sys.executable, __file__, "--here", *names, jobs=1))

    whole = ours.library.archs
    cold, started = compiled(whole), time.time()
    compiled(";".join(word for word in whole.split(";") if word != added))
    # What that did not use, a build of the shorter list would not have left.
    for used, _, path in CompilerCache(Path(ours.env["DEPBUILD_COMPILER_CACHE"])).entries():
        if used < started:
            os.unlink(path)
    return cold, compiled(whole)


def kernels_in(file: Path, env: Mapping[str, str]) -> Counter[bytes]:
    """The machine code of each function for each target."""
    with tempfile.TemporaryDirectory() as folder:
        timed(["cuobjdump", "--extract-elf", "all", file], Path(folder), env)
        found = Counter[bytes]()
        for cubin in Path(folder).iterdir():
            listing, content = (
                timed(["readelf", "-SW", cubin], cubin.parent, env)[1],
                cubin.read_bytes(),
            )
            for offset, size in re.findall(r"\] \.text\.\S+ +\w+ +\w+ (\w+) (\w+)", listing):
                found[content[int(offset, 16) :][: int(size, 16)]] += 1
        return found


def finish_on(cores: int, times: Seconds, factors: Seconds) -> float:
    """Longest first, onto the core that is free soonest. A file's pieces cost one target each."""
    pieces = []
    for name, seconds in times.items():
        factor = factors[Path(name).suffix]
        pieces += [seconds * factor / int(max(factor, 1))] * int(max(factor, 1))
    busy_until = [0.0] * cores
    for seconds in sorted(pieces, reverse=True):
        heapq.heapreplace(busy_until, busy_until[0] + seconds)
    return max(busy_until)


def main() -> None:
    if sys.argv[1:2] == ["--here"]:
        return print(json.dumps(compile_each(sys.argv[2:], Path.cwd(), os.environ)))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", required=True, help="one that builds with CMake")
    parser.add_argument("--project", type=Path, default=REPOSITORY, help="which has that recipe")
    parser.add_argument("--source", type=Path, metavar="DIR", help="in place of the recipe's")
    parser.add_argument("--archs", default="pytorch")
    parser.add_argument("--added", default="8.6", help="the one of those that comes last")
    parser.add_argument("--files", type=int, default=24)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--fresh",
        type=float,
        required=True,
        metavar="SECONDS",
        help="speed.py's time for a fresh folder with one target, which is counted for each target",
    )
    args = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="depbuild-sample-") as temporary:
        folder = Path(temporary)
        library = of_recipe(args.project, args.recipe, args.source, args.archs, "")
        env = {"DEPBUILD_COMPILER_CACHE": str(folder / "cache")}
        targets = arch.resolve(args.archs, Checkout(folder / "ours", library, env).recipe.cuda)
        library = of_recipe(args.project, args.recipe, args.source, targets.spec, "")
        ours = Checkout(folder / "ours", library, env)
        times = carried_in(ours.files.times[0], ours.files)
        weights = chosen_with_weights(times, args.files, args.seed)
        rival = PlainBuild(ours, folder / "plain")
        rival.configure()
        with ThreadPoolExecutor() as pool:  # at once, so that the machine's drift falls on both
            running = pool.submit(compile_each, [*weights], rival.out, rival.env)
            (cold, added), plain = cold_and_added(ours, [*weights], args.added), running.result()
        built = Work.of(ours.files, trial=bool(args.source)).sandbox("compile") / "build"
        same = total = 0
        for file in rival.out.glob("**/*.cu.o"):
            if (shared := built / file.relative_to(rival.out)).exists():
                theirs = kernels_in(file, rival.env)
                same += (theirs & kernels_in(shared, rival.env)).total()
                total += theirs.total()
        print(f"{same} of {total} kernels have the machine code of the plain build.\n")

    def whole(seconds: Seconds, ending: str = "") -> float:
        return sum(seconds[n] * weight for n, weight in weights.items() if n.endswith(ending))

    columns = {"weight": weights, "recorded": times, "plain": plain, "cold": cold, "added": added}
    rows = [[name, *(f"{column[name]:.1f}" for column in columns.values())] for name in weights]
    print_table([["file", *columns], *rows])
    fixed = args.fresh * len(targets.code.targets)
    totals = {"plain": whole(plain)} | {
        case: whole(columns[case]) + fixed * JOBS for case in ("cold", "added")
    }
    rows = [[case, f"{one:.0f}", f"{one / totals['plain']:.3f}"] for case, one in totals.items()]
    print_table([["case", "processor seconds", "share of plain"], *rows])

    endings = {Path(name).suffix for name in times}
    factors = {end: (whole(cold, end) or 1) / (whole(times, end) or 1) for end in endings}
    ends = {cores: finish_on(cores, times, factors) for cores in (2, 16, 64, 256)}
    rows = [[str(cores), f"{end:.0f}", f"{end + fixed:.0f}"] for cores, end in ends.items()]
    return print_table([["cores", "compiling, estimated seconds", "with the rest"], *rows])


if __name__ == "__main__":
    main()
