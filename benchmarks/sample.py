"""A library that is too large to build three times, from a sample of its compile commands.

It gives a cold build and an added target as shares of plain CMake, and where their time goes.
The recipe must carry its times. See docs/speed.md.
"""

import argparse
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
from harness import Checkout, by_tool, print_table, timed
from libraries import add_options, of_recipe
from rivals import PlainBuild

from depbuild import arch
from depbuild.compiler.cache.settings import CompilerCache
from depbuild.compiler.events import read_bars
from depbuild.recipe.times import carried_in
from depbuild.workspace.folder import Work

Seconds = dict[str, float]  # by source file
Profiles = dict[str, dict[str, float]]  # for each source file, CPU-seconds by what took them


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


def compile_each(names: list[str], folder: Path, env: Mapping[str, str]) -> Profiles:
    """In a depbuild sandbox, our parent keeps the cache, and the time line names the tools."""
    listed = json.loads(timed(["ninja", "-t", "compdb"], folder, env)[1])
    parent, profiles = psutil.Process().parent(), {}
    for name in names:
        row = next(row for row in listed if row["file"].endswith(f"/src/{name}"))
        (folder / row["output"]).parent.mkdir(parents=True, exist_ok=True)
        before = sum(parent.cpu_times()[:2])
        with subprocess.Popen(row["command"], shell=True, cwd=folder, env=env, stdout=2) as one:
            _, status, usage = os.wait4(one.pid, 0)
        assert status == 0, name
        bars = (bar for bar in read_bars(str(folder.parent)) if bar.file == row["file"])
        tools = by_tool((bar.tool, bar.cpu_seconds) for bar in bars)
        profiles[name] = tools | {
            "the launcher": usage.ru_utime + usage.ru_stime - sum(tools.values()),
            "the cache": sum(parent.cpu_times()[:2]) - before,
        }
    return profiles


def cold_and_added(ours: Checkout, names: list[str], added: str) -> dict[str, Profiles]:
    def compiled(archs: str) -> Profiles:
        ours.set(archs=archs)
        return json.loads(ours.in_sandbox(sys.executable, __file__, "--here", *names, jobs=1))

    whole = ours.library.archs
    cases, started = {"cold": compiled(whole)}, time.time()
    if ";" not in whole:
        return cases
    compiled(";".join(word for word in whole.split(";") if word != added))
    # What that did not use, a build of the shorter list would not have left.
    for used, _, path in CompilerCache(Path(ours.env["DEPBUILD_COMPILER_CACHE"])).entries():
        if used < started:
            os.unlink(path)
    return cases | {"added": compiled(whole)}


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


def main() -> None:
    if sys.argv[1:2] == ["--here"]:
        return print(json.dumps(compile_each(sys.argv[2:], Path.cwd(), os.environ)))
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser, "pytorch")
    parser.set_defaults(recipe="magma-cuda130", add="8.6")
    parser.add_argument("--files", type=int, default=24)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--fresh",
        type=float,
        required=True,
        metavar="SECONDS",
        help="speed.py's CPU time for a fresh folder with these targets: all but the compiles",
    )
    args = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="depbuild-sample-") as temporary:
        folder = Path(temporary)
        library = of_recipe(args.project, args.recipe, args.source, args.archs, "")
        env = {"DEPBUILD_COMPILER_CACHE": str(folder / "cache")}
        targets = arch.resolve(args.archs, Checkout(folder / "ours", library, env).recipe.cuda)
        if ";" in targets.spec and args.add not in targets.spec.split(";"):
            parser.error(f"--add must be one of {targets.spec}")
        library = of_recipe(args.project, args.recipe, args.source, targets.spec, "")
        ours = Checkout(folder / "ours", library, env)
        times = carried_in(ours.files.times[0], ours.files)
        weights = chosen_with_weights(times, args.files, args.seed)
        rival = PlainBuild(ours, folder / "plain")
        rival.configure()
        with ThreadPoolExecutor() as pool:  # at once, so that the machine's drift falls on both
            running = pool.submit(compile_each, [*weights], rival.out, rival.env)
            cases, plain = cold_and_added(ours, [*weights], args.add), running.result()
        built = Work.of(ours.files, trial=bool(args.source)).sandbox("compile") / "build"
        same = total = 0
        for file in rival.out.glob("**/*.cu.o"):
            if (shared := built / file.relative_to(rival.out)).exists():
                theirs = kernels_in(file, rival.env)
                same += (theirs & kernels_in(shared, rival.env)).total()
                total += theirs.total()
        print(f"{same} of {total} kernels have the machine code of the plain build.\n")

    columns = {"weight": weights, "recorded": times}
    for case, profiles in {"plain": plain, **cases}.items():
        columns[case] = {name: sum(parts.values()) for name, parts in profiles.items()}
    rows = [[name, *(f"{column[name]:.1f}" for column in columns.values())] for name in weights]
    print_table([["file", *columns], *rows])

    whole = sum(columns["plain"][name] * weight for name, weight in weights.items())
    print(f"The plain build would take {whole:.0f} CPU-seconds.\n")
    for case, profiles in cases.items():
        sums = Counter({"the rest of the build": args.fresh})
        for name, parts in profiles.items():
            sums.update({part: seconds * weights[name] for part, seconds in parts.items()})
        listed = [*sums.most_common(), ("all", sums.total())]
        rows = [[part, f"{seconds:.0f}", f"{seconds / whole:.3f}"] for part, seconds in listed]
        print_table([[case, "CPU-seconds", "share of plain"], *rows])
    return None


if __name__ == "__main__":
    main()
