"""depbuild's rebuilds beside plain CMake and Ninja, and rattler-build. See docs/speed.md."""

import argparse
import heapq
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Checkout, new_machine, print_table, program
from libraries import LIBRARIES, REPOSITORY, Library
from rivals import RattlerBuild, plain_build

from depbuild.base.files import remove

sys.path.append(str(REPOSITORY / "tests"))
from support.dask_cluster import DaskCluster
from support.projects import wait_for
from support.servers import free_port, is_listening

COLD = "cold, toolchain present"
SHARED = "cold with share_ptx from 7.5 and 10.0, one more target"
NOTHING = "nothing changed"
ONE_FILE = "one C++ file changed by a patch"
ADDED = "a target added"
REMOVED = "a target removed"
FRESH = "fresh checkout in another folder, warm cache"
CASES = (COLD, SHARED, NOTHING, ONE_FILE, ADDED, REMOVED, FRESH)
PARTS = ("share-ptx", "rattler-build", "cluster")


def one_fewer(library: Library) -> str:
    """A list that no earlier case has built, so that ccache cannot answer for it."""
    return (library.archs if ";" in library.archs else library.one_more).partition(";")[2]


def cold_pairs(scratch: Path, ours: Checkout, source: Path, repeats: int) -> tuple[float, float]:
    """Medians of plain and cold builds in turn: single runs differ by more than the two do."""
    pairs = []
    for _ in range(repeats):
        for name in ("plain", "cache/compiler", "cache/times", "cache/toolchains/detected"):
            remove(scratch / name)
        for name in ("build", "dist"):
            remove(ours.root / name)
        pairs.append((plain_build(ours, source, scratch / "plain"), ours.build()[0]))
    shown = "; ".join(f"{plain:.1f} and {cold:.1f}" for plain, cold in pairs)
    print(f"Plain CMake and Ninja, and depbuild cold, in seconds: {shown}.\n", flush=True)
    plain, cold = map(statistics.median, zip(*pairs, strict=True))
    return plain, cold


def depbuild_cases(
    scratch: Path, ours: Checkout, machine: dict[str, str], share_ptx: bool
) -> dict[str, float]:
    """Goes on from a cold build."""
    library, seconds = ours.library, {}
    _, built = ours.build()
    shutil.copytree(scratch / "cache/times", scratch / "times")
    shutil.copy(ours.root / built["artifacts"][0], scratch / "cold.conda")
    seconds[NOTHING] = statistics.median(ours.build("--offline")[0] for _ in range(7))
    seconds[FRESH], _ = Checkout(scratch / "else/where", library, machine).build()
    ours.patch_one_file()
    seconds[ONE_FILE], _ = ours.build()
    for case, archs in ((ADDED, library.one_more), (REMOVED, one_fewer(library))):
        ours.set(archs=archs)
        seconds[case], _ = ours.build()
    if share_ptx:
        shared = Checkout(scratch / "shared", library, new_machine(scratch / "cache-2"))
        shared.set(archs=library.one_more, share_ptx=["7.5", "10.0"])
        shared.install_toolchain()
        seconds[SHARED], _ = shared.build()
    return seconds


def rattler_cases(scratch: Path, ours: Checkout, source: Path, ccache: bool) -> dict[str, float]:
    library, folder = ours.library, scratch / f"rattler-{ccache}"
    rival = RattlerBuild(ours, source, scratch / "rattler-ccache" if ccache else None)
    rival.warm_up(folder)
    seconds = {COLD: rival.build(folder, library.archs)}
    if ccache:  # without it, every case is the cold build again; one stands for the rest
        seconds[NOTHING] = rival.build(folder, library.archs)
        seconds[FRESH] = rival.build(scratch / "rattler/elsewhere", library.archs)
    seconds[ONE_FILE] = rival.build(folder, library.archs, patched=True)
    if ccache:
        seconds[ADDED] = rival.build(folder, library.one_more, patched=True)
        seconds[REMOVED] = rival.build(folder, one_fewer(library), patched=True)
    return seconds


def cluster_cases(scratch: Path, library: Library, local: float) -> None:
    """The workers fill Redis, and a second machine then builds from Redis alone."""
    port = free_port()
    redis = {"DEPBUILD_COMPILER_CACHE": f"redis://127.0.0.1:{port}"}
    caller, second = (
        Checkout(scratch / name, library, new_machine(scratch / f"cache-{name}") | redis)
        for name in ("caller", "second")
    )
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    rows = [["case", "seconds", "of a local two-job build", "same bytes"]]

    def measure(case: str, checkout: Checkout, where: str, *words: str) -> None:
        checkout.install_toolchain()
        seconds, built = checkout.build(*words)
        assert built["compiled"][where] == sum(built["compiled"].values()), built
        package = (checkout.root / built["artifacts"][0]).read_bytes()
        same = "yes" if package == (scratch / "cold.conda").read_bytes() else "no"
        rows.append([case, f"{seconds:.1f}", f"{seconds / local:.2f}", same])

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: is_listening(port))
            with DaskCluster(scratch / "dask") as cluster:
                for _ in range(2):
                    cluster.add_worker()
                measure(
                    "cold, two one-thread workers", caller, "remote", "--cluster", cluster.address
                )
            measure("a second machine with only the Redis cache", second, "cached")
        finally:
            server.kill()
    print_table(rows)


def estimate(times: dict[str, float]) -> None:
    """Slowest first onto the core that is free soonest, with no cost for the network."""
    rows = [["cores", "compiling, estimated seconds"]]
    for cores in (2, 16, 64, 256):
        busy_until = [0.0] * cores
        for seconds in sorted(times.values(), reverse=True):
            heapq.heapreplace(busy_until, busy_until[0] + seconds)
        rows.append([str(cores), f"{max(busy_until):.0f}"])
    print_table(rows)
    floor = max(times, key=times.__getitem__)
    print(f"{len(times)} files, {sum(times.values()):.0f} s in all; {floor} sets the floor.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", choices=LIBRARIES, default="generated")
    parser.add_argument("--skip", choices=PARTS, nargs="+", default=[])
    parser.add_argument("--repeats", type=int, default=3, help="of the plain and the cold build")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new folder")
    parser.add_argument(
        "--estimate", type=Path, metavar="TIMES", help="only estimate, from this file"
    )
    args = parser.parse_args()
    if args.estimate:
        return estimate(json.loads(args.estimate.read_text()))

    library = LIBRARIES[args.library]
    with tempfile.TemporaryDirectory(prefix="depbuild-speed-") as temporary:
        scratch = (args.keep or Path(temporary)).resolve()
        scratch.mkdir(exist_ok=not args.keep)
        machine = new_machine(scratch / "cache")
        warm_up = Checkout(scratch / "warm-up", library, machine)
        warm_up.install_toolchain()
        source = warm_up.root / "source"
        if not source.exists():
            source = warm_up.root / "build" / warm_up.files.name / "pristine"

        ours = Checkout(scratch / "ours", library, machine)
        plain, cold = cold_pairs(scratch, ours, source, args.repeats)
        warm = depbuild_cases(scratch, ours, machine, "share-ptx" not in args.skip)
        columns = {"depbuild": {COLD: cold, **warm}}
        if "rattler-build" not in args.skip:
            columns["rattler-build"] = rattler_cases(scratch, ours, source, ccache=False)
            columns["rattler-build with ccache"] = rattler_cases(scratch, ours, source, ccache=True)

        def cell(seconds: float | None) -> str:
            return "not run" if seconds is None else f"{seconds / plain:.3f} ({seconds:.2f} s)"

        rows = [[case, *(cell(column.get(case)) for column in columns.values())] for case in CASES]
        print_table([["case", *columns], *rows])
        estimate(json.loads((scratch / "times" / f"{library.name}.json").read_text()))
        if "cluster" not in args.skip:
            cluster_cases(scratch, library, cold)
    return None


if __name__ == "__main__":
    main()
