"""The two makers of GPUs, and a release of either's toolkit: all that a plan knows of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from depbuild.arch import amd_known, known
from depbuild.arch.amd_resolver import RocmResolution, present_gpus, resolve_rocm
from depbuild.arch.presets import present_targets
from depbuild.arch.resolution import Resolution
from depbuild.arch.resolver import resolve
from depbuild.arch.target import ArchError

Targets = Resolution | RocmResolution


@dataclass(frozen=True)
class Vendor:
    key: str  # in recipes, their names, options and JSON
    title: str
    language: str  # CMake's
    compiler: str
    device_files: tuple[str, ...]  # one of these is there on a machine with such a GPU
    visible_devices: str  # the variable that hides GPUs
    other_target_lists: tuple[str, ...] = ()  # in the toolkit's own CMake files

    def versions(self) -> list[str]:
        return [one.version for one in (known.toolkits() if self == CUDA else amd_known.releases())]

    def present_gpus(self) -> list[str]:
        """This machine's, as `runs_on` names them. No toolkit need be able to build for them."""
        if self == ROCM:
            return list(map(str, present_gpus()))
        try:
            return [target.dotted for target in present_targets()]
        except ArchError:
            return []

    def release(self, version: str) -> "Release":
        """`version` may have a patch level."""
        facts = known.toolkit(version) if self == CUDA else amd_known.rocm_release(version)
        return Release(self, facts.version)


CUDA = Vendor(
    "cuda",
    "CUDA",
    "CUDA",
    "nvcc",
    ("/dev/nvidiactl", "/dev/dxg", "/dev/nvgpu"),
    "CUDA_VISIBLE_DEVICES",
)
ROCM = Vendor(
    "rocm",
    "ROCm",
    "HIP",
    "hipcc",
    ("/dev/kfd",),
    "HIP_VISIBLE_DEVICES",
    ("GPU_TARGETS", "AMDGPU_TARGETS"),
)
VENDORS = {vendor.key: vendor for vendor in (CUDA, ROCM)}


@dataclass(frozen=True)
class Release:
    vendor: Vendor
    version: str  # without a patch level

    def __str__(self) -> str:
        return f"{self.vendor.title} {self.version}"

    @property
    def name(self) -> str:
        return self.vendor.key + self.version.replace(".", "")

    def by_vendor(self) -> dict[str, str | None]:
        """Its version under its own vendor's key, and None under the other's."""
        return dict.fromkeys(VENDORS) | {self.vendor.key: self.version}

    @property
    def pins(self) -> list[str]:
        """What a package that it built asks of conda. ROCm comes with the machine."""
        next_major = int(self.version.partition(".")[0]) + 1
        return [f"cuda-version >={self.version},<{next_major}"] if self.vendor == CUDA else []

    def resolve(
        self,
        spec: str | Sequence[str],
        *,
        platform: str = "linux-64",
        skip_unsupported: bool = False,
        share_ptx: bool | Sequence[str] = False,
    ) -> Targets:
        if self.vendor == ROCM:  # it has no PTX, and a recipe for both may ask to share that
            return resolve_rocm(spec, self.version, skip_unsupported=skip_unsupported)
        return resolve(
            spec,
            self.version,
            platform=platform,
            skip_unsupported=skip_unsupported,
            share_ptx=share_ptx,
        )
