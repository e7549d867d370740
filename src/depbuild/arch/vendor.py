"""The two makers of GPUs, and a release of either's toolkit: all that a plan knows of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from depbuild.arch.amd_known import AMD_DATA
from depbuild.arch.amd_resolver import RocmResolution, present_gpus, resolve_rocm
from depbuild.arch.data_file import DataFile
from depbuild.arch.known import DATA
from depbuild.arch.presets import present_targets
from depbuild.arch.resolution import Resolution
from depbuild.arch.resolver import resolve
from depbuild.arch.target import ArchError

Targets = Resolution | RocmResolution


@dataclass(frozen=True)
class Vendor:
    key: str  # in recipes, their names, options and JSON
    data: DataFile
    language: str  # CMake's
    compiler: str
    device_files: tuple[str, ...]  # one of these is there on a machine with such a GPU
    visible_devices: str  # the variable that hides GPUs
    torch_list: str  # the variable from which PyTorch takes an extension's targets
    other_target_lists: tuple[str, ...] = ()  # in the toolkit's own CMake files

    @property
    def title(self) -> str:
        return self.data.title

    def versions(self) -> list[str]:
        return self.data.versions()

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
        return Release(self, self.data.release(version).version)


CUDA = Vendor(
    "cuda",
    DATA,
    "CUDA",
    "nvcc",
    ("/dev/nvidiactl", "/dev/dxg", "/dev/nvgpu"),
    "CUDA_VISIBLE_DEVICES",
    "TORCH_CUDA_ARCH_LIST",
)
ROCM = Vendor(
    "rocm",
    AMD_DATA,
    "HIP",
    "hipcc",
    ("/dev/kfd",),
    "HIP_VISIBLE_DEVICES",
    "PYTORCH_ROCM_ARCH",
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
        self, spec: str | Sequence[str], *, skip_unsupported: bool = False, **cuda_only: Any
    ) -> Targets:
        """ROCm ignores `platform` and `share_ptx`, which a recipe for both vendors may set."""
        if self.vendor == ROCM:
            return resolve_rocm(spec, self.version, skip_unsupported=skip_unsupported)
        return resolve(spec, self.version, skip_unsupported=skip_unsupported, **cuda_only)
