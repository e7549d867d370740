"""depbuild's compile step beside CMake with sccache, and with ccache. See docs/speed.md."""

import argparse
import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Checkout, by_tool, new_machine, print_table, program, timed
from libraries import add_options, chosen_by
from rivals import PlainBuild

Rival = Callable[[Checkout, Path], float]  # builds in a folder, and gives the seconds


@contextmanager
def launched_by(launcher: Path, cache: Path) -> Iterator[Rival]:
    """Each at its best: paths count from the build's own folder, and ccache reads depfiles."""
    env = {f"CMAKE_{name}_COMPILER_LAUNCHER": str(launcher) for name in ("C", "CXX", "CUDA")}
    env |= {"CCACHE_DIR": str(cache), "CCACHE_DEPEND": "1", "CCACHE_NOHASHDIR": "1"}
    env |= {"SCCACHE_DIR": str(cache), "SCCACHE_SERVER_UDS": f"{cache}.socket"}

    def stop_server() -> None:  # it reads its variables only as it starts
        if launcher.name == "sccache":
            subprocess.run([launcher, "--stop-server"], env=env, capture_output=True)

    def build(ours: Checkout, folder: Path) -> float:
        plain = PlainBuild(ours, folder)
        plain.env |= env | dict.fromkeys(["CCACHE_BASEDIR", "SCCACHE_BASEDIRS"], str(folder))
        stop_server()
        if launcher.name == "sccache":
            subprocess.run([launcher, "--start-server"], env=plain.env, stdout=subprocess.DEVNULL)
        seconds = plain.run()
        if launcher.name == "sccache":
            said = timed([launcher, "--show-stats"], folder, plain.env)[1].splitlines()
            counts = (line for line in said if re.match(r"Cache (hits|misses) \(", line))
            print(f"  sccache: {'; '.join(' '.join(one.split()) for one in counts)}", flush=True)
        return seconds

    try:
        yield build
    finally:
        stop_server()


def compile_step(ours: Checkout) -> float:
    return next(float(s["seconds"]) for s in ours.build()[1]["steps"] if s["name"] == "compile")


def profile_of(ours: Checkout) -> str:
    (trace,) = ours.root.glob("build/**/logs/trace.json")
    bars = (one for one in json.loads(trace.read_text())["traceEvents"] if "cat" in one)
    tools = by_tool((one["cat"], one["args"]["cpu_seconds"]) for one in bars if "args" in one)
    return ", ".join(f"{tool} {seconds:.1f}" for tool, seconds in tools.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser, "7.5;8.0")
    parser.add_argument("--sccache", type=Path, metavar="PROGRAM", help="default: conda-forge's")
    args = parser.parse_args()
    library = chosen_by(args)
    launchers = [args.sccache.resolve() if args.sccache else program("sccache"), program("ccache")]
    names = [timed([one, "--version"], Path(), {})[1].partition("\n")[0] for one in launchers]
    cases = [
        ("cold, with shared PTX", "first", library.archs),
        ("a fresh folder", "second", library.archs),
        ("a target added", "second", library.one_more),
        ("the second target removed", "second", library.without(1)),
        ("the lowest target removed", "second", library.without(0)),
    ]

    rows = []
    with (
        tempfile.TemporaryDirectory(prefix="depbuild-caches-") as temporary,
        launched_by(launchers[0], (top := Path(temporary)) / "sccache") as sccache,
        launched_by(launchers[1], top / "ccache") as ccache,
    ):
        machine = new_machine(top / "cache")
        Checkout(top / "first", library, machine).install_toolchain()
        for case, folder, archs in cases:
            ours = Checkout(top / folder, library, machine)
            ours.set(archs=archs, share_ptx=["7.5", "10.0"])
            seconds = compile_step(ours)
            print(f"{case}, CPU-seconds of depbuild's tools: {profile_of(ours)}", flush=True)
            theirs = [rival(ours, top / f"{folder}-plain") for rival in (sccache, ccache)]
            shown = (f"{one:.1f}" for one in (seconds, *theirs))
            rows.append([case, *shown, f"{seconds / min(theirs):.2f}"])
    print_table([["case", "depbuild", *names, "share of the better"], *rows])


if __name__ == "__main__":
    main()
