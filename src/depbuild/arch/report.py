"""Coverage as a table for people."""

from collections.abc import Mapping

from depbuild.arch.cover import all_gpus
from depbuild.base import console

_WORDS = {
    "cubin": "machine code",
    "link": "needs a device link with -dlto",
    "jit": "compiles PTX on first use",
    "none": "fails",
}


def coverage_table(runs_on: Mapping[str, str], min_driver: Mapping[str, str] | None) -> str:
    rows = [
        (
            str(gpu.capability),
            gpu.architecture + (" (aarch64)" if gpu.embedded else ""),
            ", ".join(gpu.products),
            _WORDS.get(service, f"machine code, only in the mode {service}"),
        )
        for gpu in all_gpus(runs_on)
        if (service := runs_on.get(str(gpu.capability)))
    ]
    table = console.table([("GPU", "architecture", "products", "result"), *rows])
    return f"{table}\n\n{_driver_note(min_driver)}" if "jit" in runs_on.values() else table


def _driver_note(min_driver: Mapping[str, str] | None) -> str:
    if not min_driver:
        return "Compiling PTX needs a driver at least as new as the toolkit that made it."
    note = f"Compiling PTX needs a driver for CUDA {min_driver['jit']} or later."
    if min_driver["cubin"] != min_driver["jit"]:
        note += f" Machine code needs only one for CUDA {min_driver['cubin']}."
    return note
