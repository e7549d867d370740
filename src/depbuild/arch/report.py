"""Coverage as a table for people."""

from collections.abc import Mapping

from depbuild.arch.known import gpus
from depbuild.base import console

_WORDS = {"cubin": "machine code", "jit": "compiles PTX on first use", "none": "fails"}


def coverage_table(runs_on: Mapping[str, str]) -> str:
    rows = [
        (
            str(gpu.capability),
            gpu.architecture + (" (aarch64)" if gpu.embedded else ""),
            ", ".join(gpu.products),
            _WORDS[runs_on[str(gpu.capability)]],
        )
        for gpu in gpus()
    ]
    return console.table([("GPU", "architecture", "products", "result"), *rows])
