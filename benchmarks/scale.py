"""A build with nothing to do, and depbuild's own memory, at MAGMA's size and ten times that."""

import argparse
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import Checkout, print_table, timed
from libraries import Library, many_files

ARCHIVE_BYTES = 2 * 2**30
BUILD_AND_TELL_MEMORY = """
import resource, sys
from depbuild.cli import main
status = main(["build", "bench-cuda130"])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
sys.exit(status)
"""


def measure(files: int) -> list[str]:
    lay_out = partial(many_files, files=files, archive_bytes=ARCHIVE_BYTES)
    library = Library("bench-cuda130", lay_out, archs="8.0", one_more="")
    with tempfile.TemporaryDirectory(prefix="depbuild-scale-") as scratch:
        checkout = Checkout(Path(scratch), library, {"DEPBUILD_COMPILER_CACHE": "off"})
        command = [sys.executable, "-c", BUILD_AND_TELL_MEMORY]
        whole, idle = (
            int(timed(command, checkout.root, checkout.env)[1].split()[-1]) // 1024
            for _ in range(2)
        )
        archive = (checkout.root / "build/bench-cuda130/stage/lib/libbench.a").stat().st_size
        runs = [checkout.build("--offline") for _ in range(5)]
    assert {recipe["status"] for _, recipe in runs} == {"up-to-date"}
    nothing = statistics.median(seconds for seconds, _ in runs)
    return [
        f"{files:,}",
        f"{archive / 2**30:.1f} GiB",
        f"{nothing:.2f} s",
        f"{whole} MiB",
        f"{idle} MiB",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=int, nargs="*", default=[2_000, 20_000])
    head = [
        "source files",
        "archive",
        "nothing changed",
        "peak, whole build",
        "peak, nothing changed",
    ]
    print_table([head, *map(measure, parser.parse_args().files)])
