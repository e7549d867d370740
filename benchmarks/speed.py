"""depbuild beside plain CMake and Ninja, and rattler-build. See docs/speed.md."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from distance import at_a_distance
from harness import JOBS, Checkout, new_machine, print_table, processor_seconds, program
from libraries import ONE_HEAVY_FILE, REPOSITORY, Library, add_options, chosen_by
from rivals import PlainBuild, RattlerBuild

from depbuild.base.files import read_state, remove, write_state

sys.path.append(str(REPOSITORY / "tests"))
from support.dask_cluster import DaskCluster
from support.projects import wait_for
from support.s3 import s3_server
from support.servers import free_port, is_listening

PLAIN = "plain CMake and Ninja"
COLD = "cold, toolchain present"
NOTHING = "nothing changed"
FRESH = "fresh folder, warm cache"
ADDED = "a target added"
REMOVED = "the lowest target removed"
Seconds = dict[str, float]


class Run:
    """Each part gives the seconds of its cases. All but `split` go on from `plain` and `cold`."""

    def __init__(self, folder: Path, library: Library, repeats: int, busy: bool) -> None:
        self._folder, self._library, self._repeats, self._busy = folder, library, repeats, busy
        self._machine = new_machine(folder / "cache")

    def plain(self) -> Seconds:
        return {PLAIN: self._long(PlainBuild(self._checkout(), self._folder / "plain").run)}

    def cold(self) -> Seconds:
        for name in ("compiler", "times"):
            remove(self._folder / "cache" / name)
        ours = self._checkout()
        ours.install_toolchain()
        seconds = self._long(lambda: ours.build()[0])
        shutil.copy(ours.root / ours.build()[1]["artifacts"][0], self._folder / "cold.conda")
        times = self._folder / f"cache/times/{ours.files.library}.json"
        shutil.copy(times, self._folder / "times.json")
        return {COLD: seconds}

    def rebuilds(self) -> Seconds:
        fresh = [self._as_cold(self._checkout("else/where")) for _ in range(self._repeats)]
        ours = self._checkout()
        ours.build()
        seconds = {FRESH: statistics.median(fresh)}
        seconds[NOTHING] = statistics.median(ours.build("--offline")[0] for _ in range(7))
        for case, name in self._median_files().items():
            runs = []
            for _ in range(self._repeats):
                ours.patch(name)
                runs.append(ours.build()[0])
            seconds[case] = statistics.median(runs)
        return seconds

    def targets(self) -> Seconds:
        ours, seconds = self._checkout(), {}
        for case, archs in ((ADDED, self._library.one_more), (REMOVED, self._library.without(0))):
            ours.set(archs=archs)
            seconds[case], _ = ours.build()
        return seconds

    def share_ptx(self) -> Seconds:
        ours = self._on_new_machine("shared")
        ours.set(share_ptx=["7.5", "10.0"])
        return {"cold, with share_ptx from 7.5 and 10.0": ours.build()[0]}

    def cluster(self) -> Seconds:
        caller = self._on_new_machine("caller")
        with DaskCluster(self._folder / "dask") as cluster:
            for _ in range(JOBS):
                cluster.add_worker()
            seconds = self._as_cold(caller, "--cluster", cluster.address, where="remote")
        return {"cold, on one-thread Dask workers": seconds}

    def redis(self) -> Seconds:
        with _redis() as address:
            first, second, third = (self._on_new_machine(f"redis-{n}", address) for n in range(3))
            first.build()
            third.set(archs=self._library.one_more)
            return {
                "a machine that has only Redis": self._as_cold(second, where="cached"),
                f"{ADDED}, on a machine that has only Redis": third.build()[0],
            }

    def s3(self) -> Seconds:
        remove(folder := self._folder / "s3")
        folder.mkdir()
        with s3_server(program("minio", "minio-server"), folder) as env:
            env |= {"DEPBUILD_COMPILER_CACHE": "s3://bucket/cache"}
            # It sends what the cold build left in its own folder.
            Checkout(self._folder / "ours", self._library, self._machine | env).build()
            with at_a_distance(int(env["AWS_ENDPOINT_URL"].rpartition(":")[2]), 0.02) as port:
                ours = self._on_new_machine("s3-client")
                ours.env |= env | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
                return {"a machine that has only S3, 20 ms away": self._as_cold(ours)}

    def rattler_build(self) -> Seconds:
        ours, source, library = self._checkout(), self._folder / "plain/src", self._library
        edited, name = next(iter(self._median_files().items()))
        seconds = {}
        for ccache in (None, self._folder / "rattler-ccache"):
            rival = RattlerBuild(ours, source, ccache)
            folder = self._folder / ("rattler-cached" if ccache else "rattler-bare")
            rival.warm_up(folder)
            cases = {COLD: rival.build(folder, library.archs)}
            if ccache:  # without it, every case is the cold build again
                cases[NOTHING] = rival.build(folder, library.archs)
                cases[FRESH] = rival.build(self._folder / "rattler/elsewhere", library.archs)
                cases[edited] = rival.build(folder, library.archs, patched=name)
            who = "rattler-build with ccache" if ccache else "rattler-build"
            seconds |= {f"{who}: {case}": taken for case, taken in cases.items()}
        return seconds

    def split(self) -> Seconds:
        """One heavy file with four targets, whatever the library."""
        seconds = {}
        for jobs in (1, 2):
            remove(self._folder / "split-cache")
            env = self._machine | {"DEPBUILD_COMPILER_CACHE": str(self._folder / "split-cache")}
            ours = Checkout(self._folder / "split", ONE_HEAVY_FILE, env)
            ours.in_sandbox("true")  # installs the toolchain and detects the compilers
            seconds[f"one heavy file, --jobs {jobs}"], _ = ours.build(f"--jobs={jobs}")
        return seconds

    def _checkout(self, name: str = "ours") -> Checkout:
        return Checkout(self._folder / name, self._library, self._machine)

    def _on_new_machine(self, name: str, cache: str = "") -> Checkout:
        remove(self._folder / f"cache-{name}")
        env = new_machine(self._folder / f"cache-{name}") | {"DEPBUILD_COMPILER_CACHE": cache}
        ours = Checkout(self._folder / name, self._library, env)
        ours.install_toolchain()
        return ours

    def _long(self, build: Callable[[], float]) -> float:
        before, seconds = processor_seconds(), build()
        return (processor_seconds() - before) / JOBS if self._busy else seconds

    def _as_cold(self, checkout: Checkout, *words: str, where: str = "cached") -> float:
        """A build that gets all its objects from `where`, and gives the cold build's bytes."""
        seconds, built = checkout.build(*words)
        assert built["compiled"][where] == sum(built["compiled"].values()), built
        package = (checkout.root / built["artifacts"][0]).read_bytes()
        assert package == (self._folder / "cold.conda").read_bytes(), "the bytes differ"
        return seconds

    def _median_files(self) -> dict[str, str]:
        times = json.loads((self._folder / "times.json").read_text())
        found = {}
        for ending in (".cpp", ".cu"):
            if names := sorted((name for name in times if name.endswith(ending)), key=times.get):
                found[f"one {ending} file of median cost edited"] = names[len(names) // 2]
        return found


@contextmanager
def _redis() -> Iterator[str]:
    port = free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: is_listening(port))
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.kill()


def main() -> None:
    parts = [name.replace("_", "-") for name in vars(Run) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser, "8.0")
    parser.add_argument("--parts", choices=parts, nargs="+", default=parts)
    parser.add_argument("--repeats", type=int, default=3, help="of each rebuild")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="work here, and go on from the parts run before"
    )
    parser.add_argument(
        "--busy",
        action="store_true",
        help="other work shares the machine: time `plain` and `cold` by CPU seconds for each core",
    )
    args = parser.parse_args()
    library = chosen_by(args)

    with tempfile.TemporaryDirectory(prefix="depbuild-speed-") as temporary:
        folder = (args.keep or Path(temporary)).resolve()
        run = Run(folder, library, args.repeats, args.busy)
        for part in args.parts:
            measured = getattr(run, part.replace("-", "_"))()
            seconds = read_state(folder / "seconds.json") | measured
            write_state(folder / "seconds.json", seconds)
    plain = seconds.get(PLAIN, float("nan"))
    rows = [[case, f"{taken:.2f}", f"{taken / plain:.4f}"] for case, taken in seconds.items()]
    print_table([["case", "seconds", "share of plain"], *rows])


if __name__ == "__main__":
    main()
