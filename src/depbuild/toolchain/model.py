"""The compilers and tools that one recipe is built with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from depbuild.arch.vendor import CUDA, ROCM, Vendor
from depbuild.base.platforms import CROSS_HOST
from depbuild.recipe.lock import Package, Section, name_of_file
from depbuild.toolchain.environment import Environment, closure

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# Packages that can change an object. Headers need not be here, since the cache hashes them; a lock
# that moves only other packages then keeps the compiler cache.
COMPILER_PACKAGES = ("gcc", "gxx", "binutils", "cuda-nvcc", "cuda-nvvm", "cuda-crt", "libnvvm")


@dataclass(frozen=True)
class Hip:
    """The Clang behind hipcc, and the flags by which that finds ROCm."""

    clang: str
    flags: tuple[str, ...]
    bitcode: str = ""  # the folder of its device libraries


@dataclass(frozen=True)
class Compilers:
    gpu: str  # nvcc or hipcc
    cc: str
    cxx: str
    root: str  # above the real compiler's folder; `gpu` may be a script that calls it
    hip: Hip | None = None


@dataclass(frozen=True)
class OwnPackage:
    """One that this project built. Two builds with the same `content` are as good as each other."""

    name: str
    version: str
    content: str
    depends: tuple[str, ...]
    run_exports: tuple[str, ...]
    libraries: tuple[str, ...] = ()  # the names of its shared ones
    outputs: tuple[str, ...] = ()  # the other packages of its build


@dataclass(frozen=True)
class PackageSources:
    """Where a toolchain's packages come from. It may hold passwords, so it is never stored."""

    offline: bool = False
    channels: tuple[str, ...] = ()
    own: Mapping[str, Path] = field(default_factory=dict)  # a package's file, or its folder
    indexes: tuple[str, ...] = ()  # of Python packages

    def archive_of(self, name: str) -> Path:
        place = self.own[name]
        if not place.is_dir():
            return place
        return min(one for one in place.glob("*.conda") if name_of_file(one.name) == name)


@dataclass(frozen=True)
class Toolchain:
    locked: Section
    platform: str
    identity: str  # changes with anything in the compilers that could change an object
    system: Compilers | None = None
    system_programs: tuple[str, ...] = ()  # the files that the identity then stands for
    own: tuple[OwnPackage, ...] = ()
    borrowed: tuple[Package, ...] = ()  # from their locks: what they run with, and ours lacks

    @property
    def hip(self) -> Hip | None:
        return self.system.hip if self.system else None

    @property
    def vendor(self) -> Vendor:
        return ROCM if self.hip else CUDA

    @property
    def is_cross(self) -> bool:
        return bool(self.locked.tools)

    @property
    def host(self) -> str:
        """The platform that its compilers run on."""
        return CROSS_HOST if self.is_cross else self.platform

    @property
    def is_from_pypi(self) -> bool:
        return self.locked.needs.toolchain == "pypi"

    @property
    def environment(self) -> Environment:
        """All but the project's own packages, which each sandbox lays over it."""
        locked = self.locked
        return Environment((*locked.packages, *self.borrowed), locked.wheels, locked.tools)

    @property
    def key(self) -> str:
        return self.environment.key + "".join(package.content[:16] for package in self.own)

    def facts(self) -> dict[str, Any]:
        return self.environment.facts() | {
            package.name: {"depends": package.depends, "run_exports": {"weak": package.run_exports}}
            for package in self.own
        }

    def needed_for(self, specs: Sequence[str]) -> tuple[list[OwnPackage], list[Package]]:
        """The packages that these specs bring in."""
        names = closure(specs, self.facts())
        own = [package for package in self.own if package.name in names]
        names -= {package.name for package in own}
        return own, [package for package in self.environment.packages if package.name in names]

    def ensure(self, sources: PackageSources) -> Path:
        """Install the locked packages unless they are whole, and return their prefix."""
        if self.environment not in _ensured:
            self.environment.ensure(
                offline=sources.offline, channels=sources.channels, indexes=sources.indexes
            )
            _ensured.add(self.environment)
        return self.environment.prefix


_ensured: set[Environment] = set()
