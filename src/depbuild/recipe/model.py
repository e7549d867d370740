"""The one typed model of a recipe.

These are plain dataclasses, so a build with nothing to do need not import pydantic;
`depbuild.recipe.load` validates files against them.
"""

from dataclasses import dataclass, field
from typing import Literal

Platform = Literal["linux-64", "linux-aarch64"]
Format = Literal["conda", "tar.bz2"]
# pydantic reads this from a field. Without it, "no" would pass for false, and true for 1.
_STRICT = {"strict": True}


@dataclass(frozen=True, kw_only=True)
class Source:
    """Exactly one of url, pypi, git and path. `{{ version }}` is already filled in."""

    url: str | None = None
    mirrors: tuple[str, ...] = ()
    pypi: str | None = None
    sha256: str | None = None
    git: str | None = None
    rev: str | None = None
    path: str | None = None


@dataclass(frozen=True, kw_only=True)
class CMake:
    targets: tuple[str, ...] = ()
    defines: dict[str, bool | int | str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class VerifyException:
    """Files that are compiled for other targets than the rest, on purpose."""

    files: tuple[str, ...]
    archs: str


@dataclass(frozen=True, kw_only=True)
class Verify:
    exceptions: tuple[VerifyException, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Recipe:
    version: str
    license: str
    source: Source
    cuda: str
    license_file: str | None = None
    summary: str | None = None
    archs: str | dict[Platform, str] = "portable"
    skip_unsupported: bool = field(default=False, metadata=_STRICT)
    share_ptx: bool | tuple[str, ...] = False
    build_number: int = field(default=0, metadata=_STRICT)
    requires: tuple[str, ...] = ()
    run_requires: tuple[str, ...] = ()
    patches: tuple[str, ...] = ()
    prepare: tuple[tuple[str, ...], ...] = ()
    rewrites: tuple[str, ...] = ()
    cmake: CMake = field(default_factory=CMake)
    verify: Verify = field(default_factory=Verify)
    formats: tuple[Format, ...] = ("conda",)
    nightly: bool = field(default=True, metadata=_STRICT)
    toolchain: Literal["conda", "system"] = "conda"
    memory_per_job: float = field(default=2.0, metadata=_STRICT)
    test: str | None = None
