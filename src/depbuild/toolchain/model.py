"""The compilers and tools that one recipe is built with."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from depbuild.recipe.lock import Section
from depbuild.toolchain.environment import Environment

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


@dataclass(frozen=True)
class SystemCompilers:
    nvcc: str
    cc: str
    cxx: str
    cuda_root: str  # above the real nvcc's folder; `nvcc` may be a script that calls it


@dataclass(frozen=True)
class Toolchain:
    locked: Section
    platform: str
    identity: str  # changes with anything in the compilers that could change an object
    system: SystemCompilers | None = None
    system_programs: tuple[str, ...] = ()  # the files that the identity then stands for

    @property
    def environment(self) -> Environment:
        return Environment(self.locked.packages)

    def ensure(self, *, offline: bool) -> Path:
        """Install the locked packages unless they are whole, and return their prefix."""
        return _ensured_once(self.environment, offline)


@cache
def _ensured_once(environment: Environment, offline: bool) -> Path:
    return environment.ensure(offline=offline)
