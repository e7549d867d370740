"""The one model of a recipe. A key is one field here.

Its annotation has its type, a `Key` with an example, and any rules. The string below it is its
description. Respelling, checks, messages, the JSON schema and docs/recipe-keys.md follow from that.
These are plain dataclasses, so a build with nothing to do need not import pydantic.
"""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, TypeVar

from depbuild.arch.vendor import CUDA, ROCM, Release
from depbuild.base.urls import public_channel, without_credentials
from depbuild.recipe import rules
from depbuild.recipe.document import FORMAT
from depbuild.recipe.key import Key, NameRule, Rule, keys_of
from depbuild.recipe.mistake import stays_inside
from depbuild.recipe.rules import Commands, Specs, Switch, Texts, in_source, owned

Platform = Literal["linux-64", "linux-aarch64"]
Cpu = Literal["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"]
Format = Literal["conda", "tar.bz2", "wheel"]
# conda-forge's. It has no files, and a build for each processor that `__archspec` can name.
CPU_PACKAGE = "_x86_64-microarch-level"


@dataclass(frozen=True, kw_only=True)
class Source:
    """Once it is loaded, `{{ version }}` is filled in."""

    url: rules.Url = None
    """An archive at an `https`, `http` or `file` URL."""
    mirrors: rules.Mirrors = ()
    """Other URLs of the archive at `url`, tried in order."""
    pypi: Annotated[
        str | None,
        Key('"solver"'),
        Rule(
            "[A-Za-z0-9][A-Za-z0-9._-]*",
            "{} is not a project's name",
            "Give the name alone: the version comes from the key version.",
        ),
    ] = None
    """A project whose sdist for `version` is taken from the index that pip is set to use."""
    sha256: rules.Sha256 = None
    """The archive's SHA-256. Required with `url` and with `pypi`."""
    git: rules.GitUrl = None
    """A git repository, as a URL or a folder."""
    rev: Annotated[str | None, Key('"v{{ version }}"'), rules.PRINTABLE, rules.NO_OPTION] = None
    """A branch, tag or commit of `git`."""
    path: Annotated[str | None, Key('"src"'), rules.PRINTABLE] = None
    """A folder, relative to the project. It is never written to."""


@dataclass(frozen=True, kw_only=True)
class ExtraSource:
    folder: Annotated[
        str,
        Key('"third_party/dep"', "a folder in the source"),
        Rule(stays_inside, *in_source("folder", "third_party/dep")),
    ]
    """Where it goes, from the top of the source."""
    name: Annotated[
        str | None,
        Key('"fmt"'),
        Rule(
            "[A-Za-z0-9_][A-Za-z0-9_.+-]*",
            "{} is not a name that FetchContent can have",
            "Give the first argument of the library's FetchContent_Declare().",
        ),
    ] = None
    """The dependency's name in CMake's FetchContent. By default it is the folder's own name."""
    url: rules.Url = None
    """An archive."""
    mirrors: rules.Mirrors = ()
    """Other URLs of that archive."""
    sha256: rules.Sha256 = None
    """The archive's SHA-256. Required with `url`."""
    git: rules.GitUrl = None
    """A git repository."""
    rev: Annotated[
        str | None,
        Key('"..."'),
        Rule(
            "[0-9a-f]{40}|[0-9a-f]{64}",
            "{} is not a whole commit hash",
            "A tag or branch can move. Copy the hash that `git ls-remote URL TAG` prints.",
        ),
    ] = None
    """A whole commit hash. Required with `git`."""

    @property
    def source(self) -> Source:
        return Source(
            url=self.url, mirrors=self.mirrors, sha256=self.sha256, git=self.git, rev=self.rev
        )


@dataclass(frozen=True, kw_only=True)
class BuildSettings:
    system: Annotated[Literal["cmake", "meson", "python", "script"], Key('"script"')] = "cmake"
    """The library's build system. `"python"` is for any PEP 517 project, and `"script"` for Make,
    autotools and anything else."""
    directory: Annotated[
        str, Key('"cpp"', "one folder"), Rule(rules.is_top_or_inside, *in_source("folder", "cpp"))
    ] = "."
    """The folder of the source in which the build starts."""
    commands: Annotated[Commands, Key('[["make", "install"]]')] = ()
    """A script's commands, run in `directory`. Each is a list of words, and no shell reads it."""
    force_archs: Switch = False
    """Replace the GPU targets in every nvcc command with the recipe's."""
    env: Annotated[
        dict[str, str],
        Key('{ OPT = "-O3" }'),
        NameRule(
            r"(?a)(?!\d)\w+", "is not a variable", 'Write one in each line, as in OPT = "-O3".'
        ),
        owned("CC|CXX|CUDACXX|CUDAHOSTCXX|CUDA_HOME|CUDA_PATH", rules.USE_SYSTEM),
        owned("PATH", "Remove it, and name the programs that the build needs in requires."),
        owned("DESTDIR", "Remove it, and give the library {{ prefix }} as its install prefix."),
        owned(r"DEPBUILD_\w+", "Remove it: depbuild sets these for its caches."),
        rules.NO_NUL,
    ] = field(default_factory=dict)
    """Environment variables for the build."""
    reads: Annotated[
        Texts,
        Key('["/opt/sdk"]', "folders"),
        Rule(
            "[^;]*",  # CMake would take it for two as well
            "{} is not one folder",
            'List each on its own, as in reads = ["/opt/one", "/opt/two"].',
        ),
        Rule(
            lambda folder: folder.startswith("/") and folder.isprintable(),
            "{} is not an absolute path",
            'Write its whole path, with no ~ or variable, as in reads = ["/opt/sdk"].',
        ),
    ] = ()
    """Absolute paths of folders outside the source and the lock that the build may read."""
    network: Switch = False
    """Let the build download. It is then never up to date."""


@dataclass(frozen=True, kw_only=True)
class Meson:
    options: Annotated[
        dict[str, bool | int | str],
        Key("{ tests = false }", separator=","),
        NameRule(
            r"(?a)[\w:][\w.:-]*",
            "is not a Meson option",
            "Write it with no -D, as in tests = false.",
        ),
        owned("prefix", "Remove it: a package works anywhere."),
        rules.NO_NUL,
    ] = field(default_factory=dict)
    """Options as `meson setup -D` takes them: text, numbers, `true`, `false` or a list."""


@dataclass(frozen=True, kw_only=True)
class CMake:
    targets: Annotated[
        Texts,
        Key('["all"]', "names"),
        Rule(
            "[A-Za-z0-9_][A-Za-z0-9_./+-]*",
            "{} is not a target's name",
            'Write one name in each string, with no leading dash, as in ["core", "extras"].',
        ),
    ] = ()
    """The targets to build before installing. By default all are built."""
    defines: Annotated[
        dict[str, bool | int | str],
        Key("{ BUILD_SHARED_LIBS = true }", separator=";"),
        NameRule(
            "[A-Za-z0-9_][A-Za-z0-9_.+-]*",
            "is not a CMake variable's name",
            "Write the name alone, with no -D and no :TYPE, as in BUILD_SHARED_LIBS = true.",
        ),
        owned("CMAKE_(CUDA|HIP)_ARCHITECTURES", "Set archs instead."),
        owned("CMAKE_INSTALL_PREFIX", "Remove it: a package can be installed anywhere."),
        owned(r"CMAKE_\w+_COMPILER", rules.USE_SYSTEM),
        owned(
            r"CMAKE_\w+_COMPILER_LAUNCHER",
            "Remove it: the caches are in front of every compiler already.",
        ),
        Rule(
            r"[^\0\r\n]*",
            "has a line break or a NUL character, which CMake's cache cannot hold",
            "Write the value on one line.",
        ),
    ] = field(default_factory=dict)
    """Cache variables: text on one line, numbers, `true` or `false`."""


@dataclass(frozen=True, kw_only=True)
class Python:
    version: Annotated[str | None, Key('"3.11"', "one Python version"), rules.PYTHON_VERSION] = None
    """The Python to build with, and to test a wheel with. By default it is the matrix's, or else
    the one in `requires`, or else 3.12."""
    requires: Annotated[rules.Requirements, Key('["torch=={{ matrix.torch }}"]')] = ()
    """Python packages to lock, beside those that the project's own files name."""
    run_requires: rules.Requirements = ()
    """Python packages that the wheel needs, and that the project forgot to name."""
    indexes: Annotated[
        Texts, Key('["https://download.pytorch.org/whl/cu130"]', "URLs"), rules.URL
    ] = ()
    """Package indexes, searched before those that pip is set to use."""
    imports: Annotated[
        Texts | None,
        Key('["solver.ops"]', "modules"),
        Rule(
            lambda name: all(map(str.isidentifier, name.split("."))),
            "{} is not a module's name",
            "Write it as it follows `import`.",
        ),
    ] = None
    """The modules that the test imports. By default they are all those at the package's top."""
    config_settings: Annotated[
        dict[str, Texts],
        Key('{ "cmake.build-type" = "Release" }'),
        rules.NO_NUL,
    ] = field(default_factory=dict)
    """Settings for the project's build backend, as `pip wheel -C` takes them."""


@dataclass(frozen=True, kw_only=True)
class Combination:
    python: Annotated[str | None, Key('"3.12"', "one version")] = None
    """One of the matrix's Python versions. Without it, all are meant."""
    torch: Annotated[str | None, Key('"2.13.0"', "one version")] = None
    """One of the matrix's PyTorch versions. Without it, all are meant."""


@dataclass(frozen=True, kw_only=True)
class Matrix:
    """Once it is loaded, each list has only the recipe's own value."""

    python: Annotated[Texts, Key('["3.11", "3.12"]', "versions"), rules.PYTHON_VERSION] = ()
    """Python versions."""
    torch: Annotated[
        Texts,
        Key('["2.13.0", "2.14.1"]', "versions"),
        Rule(r"(?a)\d+(\.\d+){1,2}", "{} is not a version of PyTorch", 'Write one as "2.14.1".'),
    ] = ()
    """PyTorch versions."""
    exclude: Annotated[
        tuple[Combination, ...], Key('[{ python = "3.12", torch = "2.13.0" }]', "tables")
    ] = ()
    """Combinations to leave out."""


@dataclass(frozen=True, kw_only=True)
class VerifyException:
    files: Annotated[Texts, Key('["hopper.cu"]', "patterns")]
    """The files' names, or glob patterns."""
    archs: Annotated[str, rules.ARCHS]
    """The targets that these files must hold, spelled as in `archs`."""


@dataclass(frozen=True, kw_only=True)
class Verify:
    gpu_code: Switch = True
    """With `false`, the package must have no GPU code."""
    exceptions: Annotated[
        tuple[VerifyException, ...], Key('[{ files = ["hopper.cu"], archs = "9.0a" }]', "tables")
    ] = ()
    """One table for each group of files that are compiled for other targets on purpose."""
    external_libraries: Annotated[rules.Patterns, Key('["libpython3*"]')] = ()
    """Globs for libraries that a plug-in's host brings."""
    external_symbols: rules.Patterns = ()
    """Globs for symbols that a plug-in's host defines."""
    harmless_paths: Annotated[rules.Patterns, Key('["share/foo/build-info.txt"]')] = ()
    """Globs for files of the package in which a path of the build, or the prefix, does no harm."""
    cpu_dispatch: Annotated[rules.Patterns, Key('["*_avx2.c"]')] = ()
    """Globs for files that the library chooses among at run time, by testing the processor.
    They may use any instructions."""


@dataclass(frozen=True, kw_only=True)
class Output:
    """Once it is loaded, it has a name."""

    name: Annotated[str, Key('"libfoo-{{ toolkit }}"', "one name"), rules.PACKAGE_NAME] = ""
    """The package's name. By default it is that of the recipe's own, a dash, and NAME."""
    files: Annotated[Texts, Key('["lib/*.so.*"]', "globs"), rules.IN_PACKAGE, rules.GLOB] = ()
    """Globs for the installed files that it takes. Required."""
    summary: Annotated[str | None, Key('"The shared library alone"')] = None
    """A line for its metadata. By default it is the recipe's."""
    run_requires: Specs = ()
    """Run dependencies beyond those that depbuild finds. It may name another output."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Packages record the keys in this order."""

    version: Annotated[
        str,
        Key('"2.10.0"'),
        Rule(
            rules.up_to(rules.MAX_NAME_LENGTH, rules.CONDA_VERSION),
            "conda does not allow {} as a version",
            f"Use up to {rules.MAX_NAME_LENGTH} digits, letters and dots, with no dash: 2.10.0rc1.",
        ),
    ]
    """The library's version. conda allows no dash in it."""
    license: Annotated[
        str, Key('"MIT"'), Rule(str.strip, "is empty", 'Name the licence, as in license = "MIT".')
    ]
    """The licence's name."""
    source: Annotated[Source, Key('{ path = "src" }')]
    """Where the library comes from: exactly one of `url`, `pypi`, `git` and `path`."""
    cuda: Annotated[str, Key('"13.0"', "one CUDA version", tidy=rules.with_minor)] = ""
    """The CUDA version. Required, unless `rocm` is set."""
    rocm: Annotated[str, Key('"6.4"', "one ROCm version", tidy=rules.with_minor)] = ""
    """The ROCm version, in place of `cuda`, in a file such as `rocm64.toml`."""
    name: Annotated[
        str | None,
        Key('"foo-{{ toolkit }}"', "one name"),
        rules.PACKAGE_NAME,
    ] = None
    """The package's name. By default it is the recipe's name."""
    license_file: Annotated[
        str | None, Key('"LICENSE"', "one path"), Rule(stays_inside, *in_source("file", "LICENSE"))
    ] = None
    """A file in the source, copied into the package."""
    summary: Annotated[str | None, Key('"Sparse solvers"')] = None
    """A line for the package's metadata."""
    homepage: Annotated[str | None, Key('"https://example.org/solver"'), rules.WEB_PAGE] = None
    """The library's web page, for the package's metadata and its bill of materials."""
    archs: Annotated[str | dict[Platform, str], rules.ARCHS] = "portable"
    """The GPU targets: a preset, a string, a list, or a table with one value for each platform."""
    skip_unsupported: Switch = False
    """Drop, with a warning, targets that this toolkit lacks."""
    optional_ptx: Switch = False
    """Let separable compilation drop the PTX that `archs` spells out, as it may a preset's."""
    share_ptx: Annotated[
        bool | Texts, Key('["7.5", "10.0"]', "true, false or a list of capabilities")
    ] = False
    """Share PTX among targets where that is safe. It is `true`, or a list of thresholds."""
    build_number: Annotated[
        int, Key("1"), Rule(lambda number: 0 <= number < 2**31, "is out of range", "Count from 0.")
    ] = 0
    """conda's build number."""
    requires: Specs = ()
    """conda packages needed to build, each as `name`, `name version` or `name version build`."""
    run_requires: Specs = ()
    """Run dependencies, beyond the `run_exports` of the compilers and of `requires`."""
    run_exports: Annotated[
        Texts | None, Key('["foo-{{ toolkit }} >={{ version }}"]', "conda packages"), rules.SPEC
    ] = None
    """Run dependencies of what is built against this package. By default that is the package
    itself, if it has a shared library."""
    constrains: Annotated[Specs, Key('["other <2"]')] = ()
    """Limits on other packages, if they are installed."""
    channels: Annotated[
        Texts,
        Key('["https://conda.example.org/ours"]', "channels"),
        Rule(
            lambda text: re.fullmatch(r"\w[\w-]*(/label/[\w.-]+)?", text) or rules.is_url(text),
            "has one that is neither a channel's name nor a URL",
            "Write https://HOST/PATH, or file:///PATH for a folder, with %-escapes in a password.",
        ),
    ] = ()
    """More conda channels, searched before conda-forge."""
    patches: Annotated[
        Texts,
        Key('["fix.patch"]', "file names"),
        Rule(
            stays_inside,
            "{} is not inside the library's folder in patches/",
            "Put the patch there and give its name.",
        ),
    ] = ()
    """Files in `patches/<lib>/`, applied in order. A `*.j2` is a template."""
    prepare: Commands = ()
    """Commands run at the top of the patched source, before the build. No shell reads them."""
    rewrites: Annotated[Texts, Key('["include/version.h"]', "paths or globs")] = ()
    """Accepted, but has no effect, because every compile gets its own copy of the source."""
    extra_sources: Annotated[
        tuple[ExtraSource, ...], Key('[{ folder = "dep", url = "...", sha256 = "..." }]', "tables")
    ] = ()
    """One table for each further source: an archive with its hash, or a git commit."""
    position_independent: Switch = True
    """Compile every file with `-fPIC`, so that a static library can go into a shared one."""
    cpu: Annotated[Cpu, Key('"x86-64-v3"')] = "x86-64"
    """On linux-64, the level of processor whose instructions the library may use. The package
    requires that level. It adds no flag to any command."""
    allow_native_cpu: Switch = False
    """Allow any instructions. The package then requires the highest level that the build uses."""
    build: Annotated[BuildSettings, Key('{ system = "meson" }')] = field(
        default_factory=BuildSettings
    )
    """How the library is built, and what the build may touch."""
    cmake: Annotated[CMake, Key('{ targets = ["all"] }')] = field(default_factory=CMake)
    """The settings of a CMake build."""
    meson: Annotated[Meson, Key("{ options = { tests = false } }")] = field(default_factory=Meson)
    """The settings of a Meson build."""
    python: Annotated[Python, Key('{ version = "3.11" }')] = field(default_factory=Python)
    """The settings of a Python build, and of wheels."""
    matrix: Annotated[Matrix, Key('{ python = ["3.11", "3.12"] }')] = field(default_factory=Matrix)
    """Versions to cross with each toolkit. Each combination is a variant."""
    install: Annotated[
        dict[str, Texts],
        Key('{ lib = ["libfoo.so*"] }'),
        NameRule(
            rules.is_top_or_inside,
            "is not a folder of the package",
            "Name one such as lib or include.",
        ),
        Rule(
            lambda glob: stays_inside(glob) and ".." not in glob.split("/"),
            "{} is not inside the build folder or the source",
            'Give its path from the top of either, such as "api/*.h".',
        ),
        rules.GLOB,
    ] = field(default_factory=dict)
    """A table from a folder of the package to globs for the files that are copied into it."""
    exclude: Annotated[Texts, Key('["share/doc/**"]', "globs"), rules.IN_PACKAGE, rules.GLOB] = ()
    """Globs for installed files that go into no package or wheel."""
    outputs: Annotated[
        dict[str, Output],
        Key('{ runtime = { files = ["lib/*.so.*"] } }'),
        NameRule(
            r"[a-z0-9_]+(-[a-z0-9_]+)*",
            "is not a name for an output",
            "Use lower-case letters, digits, _ and dashes, as in [outputs.runtime].",
        ),
    ] = field(default_factory=dict)
    """Further conda packages, each with a part of the installed files."""
    verify: Annotated[Verify, Key("{ exceptions = [] }")] = field(default_factory=Verify)
    """What the checks of the built files allow."""
    formats: Annotated[
        tuple[Format, ...], Key('["conda", "tar.bz2"]', tidy=lambda name: name.removeprefix("."))
    ] = ("conda",)
    """The formats in which the package is written."""
    nightly: Switch = True
    """With `false`, the recipe is built only when asked for by name."""
    toolchain: Annotated[Literal["conda", "pypi", "system"], Key('"pypi"')] = "conda"
    """Where the toolkit comes from: conda-forge, NVIDIA's wheels on PyPI, or this machine."""
    memory_per_job: Annotated[
        float,
        Key("2.5", "a number of gigabytes"),
        Rule(
            lambda gib: 0 < gib < math.inf, "must be above 0", "Give the gigabytes of one compile."
        ),
    ] = 2.0
    """The GiB that one compile may need. It limits how many run at once."""
    test: Annotated[
        str | None,
        Key('"test"', "a folder's name"),
        Rule(
            stays_inside,
            "{} is not a folder beside the recipe",
            'Put the test project there and give its name, such as "test".',
        ),
    ] = None
    """A folder beside the recipe, with a small CMake project that checks the finished package."""
    test_requires: Annotated[Specs, Key('["liblapack"]')] = ()
    """conda packages that only the test needs."""

    @property
    def release(self) -> Release:
        return ROCM.release(self.rocm) if self.rocm else CUDA.release(self.cuda)

    @property
    def has_toolkit_wheels(self) -> bool:
        """Before CUDA 13, the wheel of nvcc holds only ptxas."""
        return not (self.rocm or re.match(r"(1[0-2]|\d)\.", self.cuda))

    @property
    def all_run_requires(self) -> tuple[str, ...]:
        """Its outputs' too, less those on each other."""
        names = [one.name for one in self.outputs.values()]
        theirs = (spec for name in names for spec in self.run_requires_of(name))
        return (*self.run_requires, *(spec for spec in theirs if spec not in names))

    def summary_of(self, package: str) -> str | None:
        own = (one.summary for one in self.outputs.values() if one.name == package)
        return next(own, None) or self.summary

    def run_requires_of(self, output: str) -> list[str]:
        return [s for one in self.outputs.values() if one.name == output for s in one.run_requires]

    def is_for(self, platform: str) -> bool:
        return isinstance(self.archs, str) or platform in self.archs

    @property
    def conda_formats(self) -> tuple[Format, ...]:
        return tuple(name for name in self.formats if name != "wheel")

    @property
    def uses_python(self) -> bool:
        is_asked_for = self.python != Python() or self.matrix != Matrix()
        return is_asked_for or self.build.system == "python" or "wheel" in self.formats


@dataclass(frozen=True, kw_only=True)
class VariantKeys:
    """What a variant may have beside a recipe's keys."""

    toolkits: Annotated[Texts, Key('["cuda12*"]')] = ("*",)
    """Globs for the toolkits that get this variant."""


@dataclass(frozen=True, kw_only=True)
class FileKeys:
    """What a file may have beside a recipe's keys. These are read before the files are merged."""

    variants: Annotated[dict[str, VariantKeys], Key("{ debug = { nightly = false } }")] = field(
        default_factory=dict
    )
    """A table `[variants.NAME]` for each variant, with any of a recipe's keys."""
    only_variants: Switch = False
    """Build only the variants, and leave out the plain recipe."""
    format: Annotated[int, Key("1")] = FORMAT
    """The version of the recipe format. A higher one asks for a newer depbuild."""


KEYS = keys_of(Recipe)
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
