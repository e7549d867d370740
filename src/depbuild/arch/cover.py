"""Which GPUs a set of targets runs on."""

from collections.abc import Iterable, Mapping, Sequence

from depbuild.arch.amd_known import AmdGpu, amd_coverage, amd_gpus, modes_of, service_in
from depbuild.arch.known import DATA, Gpu, chip_of, gpu_of, gpus
from depbuild.arch.target import Capability, Code, Target

# How a GPU can be served, worst first. "link" is for LTO IR that is not linked yet. AMD's
# GPUs may also be served only in some modes, and the service then names those.
SERVICE = ("none", "jit", "link", "cubin")
AnyGpu = Gpu | AmdGpu


def coverage(
    cubins: Iterable[Target], ptx: Iterable[Target], cuda: str | None = None
) -> dict[str, str]:
    """For every known GPU: "cubin" (machine code), "jit" (compiles PTX on first use) or "none".

    `cuda` is the toolkit that made the code; without it, the answer holds for all toolkits.
    """
    cubins, ptx = list(cubins), list(ptx)

    def service(gpu: Gpu) -> str:
        if any(_cubin_runs(target, gpu, cuda) for target in cubins):
            return "cubin"
        return "jit" if any(_ptx_runs(target, gpu.capability) for target in ptx) else "none"

    return {str(gpu.capability): service(gpu) for gpu in gpus()}


def coverage_of(code: Code, cuda: str | None = None) -> dict[str, str]:
    """For the GPUs of the vendor whose code it is. LTO IR reaches the GPUs that PTX would."""
    if code.gfx:
        return amd_coverage(code.gfx)
    from_ir = coverage((), code.lto)
    return {
        gpu: "link" if service != "cubin" and from_ir[gpu] != "none" else service
        for gpu, service in coverage(code.cubins, code.ptx, cuda).items()
    }


def cubin_for(gpu: Gpu, cubins: Iterable[Target]) -> Target | None:
    """The one that the driver takes: of those that run, the newest, and then the most specific."""
    running = (target for target in cubins if _cubin_runs(target, gpu, None))
    return max(running, key=lambda t: (chip_of(t), t.suffix == "a", t.suffix), default=None)


def worst(services: Sequence[str]) -> str:
    if all(service in SERVICE for service in services):
        return min(services, key=SERVICE.index)
    return service_in(frozenset.intersection(*map(modes_of, services)))


def all_gpus(*covers: Mapping[str, str]) -> tuple[AnyGpu, ...]:
    """With those of AMD's that are newer than our data, but that these coverages name."""
    known = {gpu.capability for gpu in amd_gpus()}
    newer = {name for cover in covers for name in cover if name.startswith("gfx")} - known
    return (
        *gpus(),
        *amd_gpus(),
        *(AmdGpu(name, "unknown", (), (), False) for name in sorted(newer)),
    )


def service_of(gpu: AnyGpu, runs_on: Mapping[str, str]) -> str:
    return runs_on.get(str(gpu.capability), "none")


def unserved(
    wanted: Mapping[str, str], offered: Mapping[str, str], platform: str = "linux-aarch64"
) -> list[AnyGpu]:
    """The GPUs that one coverage serves and another does not. Embedded ones need aarch64."""
    return [
        gpu
        for gpu in all_gpus(wanted)
        if platform == "linux-aarch64" or not gpu.embedded
        if modes_of(service_of(gpu, wanted)) - modes_of(service_of(gpu, offered))
    ]


def min_driver(cuda: str) -> dict[str, str]:
    """For "cubin" and "jit", the CUDA version that a driver must support to run such code."""
    major, minor = DATA.numbers(cuda)
    return {"cubin": f"{major}.0", "jit": f"{major}.{minor}"}


def covered_by_others(cubins: Iterable[Target], cuda: str) -> dict[Target, Target]:
    """Each plain cubin that adds no GPU, with the lower cubin that serves the same ones.

    Suffixed targets are never listed: they are there for their instructions, not for cover.
    """
    served = {
        target: {gpu for gpu in gpus() if _cubin_runs(target, gpu, cuda)}
        for target in sorted(cubins)
    }
    covered: dict[Target, Target] = {}
    for target, its_gpus in served.items():
        for lower in served:
            if its_gpus and not target.suffix and lower < target and its_gpus <= served[lower]:
                covered.setdefault(target, lower)
    return covered


def linkable(relocatable: Code, target: Target) -> bool:
    """Whether the device linker can make machine code for `target` from relocatable code."""
    chip = chip_of(target)
    return any(_cubin_links(cubin, chip) for cubin in relocatable.cubins) or any(
        # Unlike the driver, nvlink takes the PTX or IR of 90a for 90a only, and not for 90.
        _ptx_runs(ptx, chip) and (ptx.suffix != "a" or target.suffix == "a")
        for ptx in relocatable.ptx | relocatable.lto
    )


def once_linked(code: Code, wanted: Code) -> Code:
    """`code` with its LTO IR counted as the wanted cubins that can be linked from it.

    IR for a target that is not wanted in any form counts as a cubin, so that it stands out.
    """
    made = {target for target in wanted.cubins if linkable(Code(lto=code.lto), target)}
    return Code(code.cubins | made | (code.lto - wanted.ptx), code.ptx, gfx=code.gfx)


def _cubin_links(target: Target, chip: Capability) -> bool:
    if any(gpu and gpu.links_alone for gpu in (gpu_of(target.capability), gpu_of(chip))):
        return chip_of(target) == chip
    return _within_family(target, chip)


def _cubin_runs(target: Target, gpu: Gpu, cuda: str | None) -> bool:
    made_for = gpu_of(target.capability)
    since = gpu.own_cubin_before
    takes_desktop = cuda and since and DATA.numbers(cuda) >= DATA.numbers(since)
    if (made_for and made_for.tegra) or (gpu.tegra and not takes_desktop):
        return chip_of(target) == gpu.capability
    return _within_family(target, gpu.capability)


def _ptx_runs(target: Target, capability: Capability) -> bool:
    return _within_family(target, capability) if target.suffix else chip_of(target) <= capability


def _within_family(target: Target, capability: Capability) -> bool:
    chip = chip_of(target)
    if target.suffix == "a":
        return chip == capability
    return chip.major == capability.major and chip.minor <= capability.minor
