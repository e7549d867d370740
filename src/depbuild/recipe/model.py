"""The one typed model of a recipe.

These are plain dataclasses, so a build with nothing to do need not import pydantic;
`depbuild.recipe.load` validates files against them.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

from depbuild.arch.vendor import CUDA, ROCM, Release
from depbuild.base.urls import public_channel, without_credentials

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
class ExtraSource:
    """An archive or a commit that is laid into a folder of the source."""

    folder: str
    name: str | None = None  # FetchContent's; the folder's own unless given
    url: str | None = None
    mirrors: tuple[str, ...] = ()
    sha256: str | None = None
    git: str | None = None
    rev: str | None = None

    @property
    def source(self) -> Source:
        return Source(
            url=self.url, mirrors=self.mirrors, sha256=self.sha256, git=self.git, rev=self.rev
        )


@dataclass(frozen=True, kw_only=True)
class Build:
    system: Literal["cmake", "meson", "script"] = "cmake"
    directory: str = "."
    commands: tuple[tuple[str, ...], ...] = ()
    force_archs: bool = field(default=False, metadata=_STRICT)
    env: dict[str, str] = field(default_factory=dict)
    reads: tuple[str, ...] = ()  # folders outside the source and the lock
    network: bool = field(default=False, metadata=_STRICT)


@dataclass(frozen=True, kw_only=True)
class Meson:
    options: dict[str, bool | int | str] = field(default_factory=dict)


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
    gpu_code: bool = field(default=True, metadata=_STRICT)
    exceptions: tuple[VerifyException, ...] = ()
    # Globs for what the program that loads a plug-in brings along.
    external_libraries: tuple[str, ...] = ()
    external_symbols: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Recipe:
    version: str
    license: str
    source: Source
    cuda: str = ""  # exactly one of these two
    rocm: str = ""
    name: str | None = None  # of the package; None: the recipe's
    license_file: str | None = None
    summary: str | None = None
    archs: str | dict[Platform, str] = "portable"
    skip_unsupported: bool = field(default=False, metadata=_STRICT)
    share_ptx: bool | tuple[str, ...] = False
    build_number: int = field(default=0, metadata=_STRICT)
    requires: tuple[str, ...] = ()
    run_requires: tuple[str, ...] = ()
    run_exports: tuple[str, ...] | None = None  # None: the package itself, if it is shared
    constrains: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    patches: tuple[str, ...] = ()
    prepare: tuple[tuple[str, ...], ...] = ()
    rewrites: tuple[str, ...] = ()
    extra_sources: tuple[ExtraSource, ...] = ()
    position_independent: bool = field(default=True, metadata=_STRICT)
    allow_native_cpu: bool = field(default=False, metadata=_STRICT)
    build: Build = field(default_factory=Build)
    cmake: CMake = field(default_factory=CMake)
    meson: Meson = field(default_factory=Meson)
    install: dict[str, tuple[str, ...]] = field(default_factory=dict)
    verify: Verify = field(default_factory=Verify)
    formats: tuple[Format, ...] = ("conda",)
    nightly: bool = field(default=True, metadata=_STRICT)
    toolchain: Literal["conda", "system"] = "conda"
    memory_per_job: float = field(default=2.0, metadata=_STRICT)
    test: str | None = None
    test_requires: tuple[str, ...] = ()

    @property
    def release(self) -> Release:
        return ROCM.release(self.rocm) if self.rocm else CUDA.release(self.cuda)


_Located = TypeVar("_Located", Source, ExtraSource)


def without_logins(recipe: Recipe) -> Recipe:
    def public(source: _Located) -> _Located:
        return replace(
            source,
            url=source.url and without_credentials(source.url),
            git=source.git and without_credentials(source.git),
            mirrors=tuple(map(without_credentials, source.mirrors)),
        )

    extras = tuple(public(extra) for extra in recipe.extra_sources)
    channels = tuple(map(public_channel, recipe.channels))
    return replace(recipe, source=public(recipe.source), extra_sources=extras, channels=channels)
