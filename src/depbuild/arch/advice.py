"""Warnings about a list that can be built, but may not be what was meant."""

from collections.abc import Iterator

from depbuild.arch.cover import SERVICE, coverage
from depbuild.arch.known import Toolkit, chip_of, gpu_of, supported_gpus, toolkits
from depbuild.arch.target import Code


def warnings_about(asked: Code, code: Code, kit: Toolkit, platform: str) -> Iterator[str]:
    """`code` is what is left of `asked` for this toolkit."""
    if not kit.is_known:
        newest = toolkits()[-1].version
        yield (
            f"CUDA {kit.version} is newer than depbuild's data; "
            f"planning as for {newest}, and nvcc has the last word"
        )
    yield from _gaps(asked, code, kit)
    embedded = [
        f"{target.dotted} ({(gpu.products or [gpu.architecture])[0]})"
        for target in code.targets
        if (gpu := gpu_of(target.capability)) and gpu.embedded
    ]
    if embedded and platform != "linux-aarch64":
        yield f"building on {platform} for {', '.join(embedded)}, found only on aarch64"
    if alone := sorted(code.ptx - code.cubins):
        yield (
            "PyTorch's list cannot express PTX without a cubin, "
            f"so it adds machine code for {', '.join(target.dotted for target in alone)}"
        )


def _gaps(asked: Code, code: Code, kit: Toolkit) -> Iterator[str]:
    before = coverage(asked.cubins, asked.ptx, kit.version)
    after = coverage(code.cubins, code.ptx, kit.version)
    lowest = min(map(chip_of, code.targets))
    uncovered = []
    for gpu in supported_gpus(kit):
        number = str(gpu.capability)
        if SERVICE.index(after[number]) < SERVICE.index(before[number]):
            fate = "nothing" if after[number] == "none" else "only PTX"
            yield (
                f"a dropped target served {gpu.label}, which CUDA {kit.version} still supports "
                f"and {fate} covers now; add {number}"
            )
        elif after[number] == "none" and gpu.capability > lowest and not gpu.embedded:
            uncovered.append(gpu.label)
    if uncovered:
        yield (
            f"nothing in the list runs on {', '.join(uncovered)}, which CUDA {kit.version} "
            "supports; add a target, or +PTX to an earlier one without a suffix"
        )
