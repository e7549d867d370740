"""depbuild's compile step beside CMake with sccache, and with ccache. See docs/speed.md."""

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Checkout, new_machine, print_table, program, timed
from libraries import GENERATED, REPOSITORY, of_recipe
from rivals import PlainBuild

from depbuild.base.files import remove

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
        return plain.run()

    try:
        yield build
    finally:
        stop_server()


def compile_step(ours: Checkout) -> float:
    return next(float(s["seconds"]) for s in ours.build()[1]["steps"] if s["name"] == "compile")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", help="one that builds with CMake; default: a generated library")
    parser.add_argument("--project", type=Path, default=REPOSITORY, help="which has that recipe")
    parser.add_argument("--archs", default="7.5;8.0", help="for that recipe; at least two")
    parser.add_argument("--add", default="9.0", help="the target that is added to those")
    parser.add_argument("--sccache", type=Path, metavar="PROGRAM", help="default: conda-forge's")
    args = parser.parse_args()
    library = GENERATED
    if args.recipe:
        library = of_recipe(args.project, args.recipe, None, args.archs, f"{args.archs};{args.add}")
    launchers = [args.sccache.resolve() if args.sccache else program("sccache"), program("ccache")]
    names = [timed([one, "--version"], Path(), {})[1].partition("\n")[0] for one in launchers]
    cases = [
        ("cold, with shared PTX", "first", library.archs),
        ("a fresh folder", "second", library.archs),
        ("a target added", "second", library.one_more),
        # A list that no earlier case has built, so that no file cache can answer for it.
        ("a target removed", "second", library.one_more.partition(";")[2]),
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
            theirs = [rival(ours, top / f"{folder}-plain") for rival in (sccache, ccache)]
            remove(top / f"{folder}-plain")
            shown = (f"{one:.1f}" for one in (seconds, *theirs))
            rows.append([case, *shown, f"{seconds / min(theirs):.2f}"])
    print_table([["case", "depbuild", *names, "share of the better"], *rows])


if __name__ == "__main__":
    main()
