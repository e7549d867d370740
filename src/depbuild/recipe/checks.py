"""What types cannot say about a recipe's values. Nothing here looks at the disk."""

import math
import posixpath
import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from depbuild.recipe.mistake import Mistake, quoted
from depbuild.recipe.model import CMake, Recipe, Source

CONDA_NAME = r"[a-z0-9_]+(?:[.-][a-z0-9_]+)*"
_PARTS = r"[0-9A-Za-z]+(?:[._][0-9A-Za-z]+)*"
CONDA_VERSION = rf"(?:[0-9]+!)?{_PARTS}(?:\+{_PARTS})?"
_OPERATOR = r"(?:[<>=!~]=|[<>=])"
_BOUND = rf"(?:{_OPERATOR} *)?(?:\*|(?=[0-9]){CONDA_VERSION}(?:\.?\*)?)"
CONDA_SPEC = (
    rf"(?i:{CONDA_NAME})"
    rf"(?:(?: +|(?={_OPERATOR})){_BOUND}(?: *[,|] *{_BOUND})*(?:(?: +|=)[0-9A-Za-z_.*+]+)?)?"
)
MAX_NAME_LENGTH = 64  # conda's, for names and for versions

# By a source's kind: the other keys that it may have.
SOURCE_KINDS = {"url": ["mirrors", "sha256"], "pypi": ["sha256"], "git": ["rev"], "path": []}
URL_SCHEMES = ("https", "http", "file")

OWNED_DEFINES = {
    "CMAKE_CUDA_ARCHITECTURES": "Set archs instead.",
    "CMAKE_INSTALL_PREFIX": "Remove it: a package can be installed anywhere.",
    r"CMAKE_\w+_COMPILER": 'Remove it. To use your own compilers, set toolchain = "system".',
    r"CMAKE_\w+_COMPILER_LAUNCHER": "Remove it: ccache is in front of every compiler already.",
}


def check_values(recipe: Recipe) -> Iterator[Mistake]:
    if not re.fullmatch(CONDA_VERSION, recipe.version) or len(recipe.version) > MAX_NAME_LENGTH:
        yield Mistake(
            "version",
            f"conda does not allow {quoted(recipe.version)} as a version",
            f"Use up to {MAX_NAME_LENGTH} digits, letters and dots, with no dash: 2.10.0rc1.",
        )
    if not recipe.license.strip():
        yield Mistake("license", "is empty", 'Name the licence, as in license = "MIT".')
    if not 0 <= recipe.build_number < 2**31:
        yield Mistake("build_number", "is out of range", "Count from 0.")
    if not 0 < recipe.memory_per_job < math.inf:
        yield Mistake("memory_per_job", "must be above 0", "Give the gigabytes of one compile.")
    if not recipe.formats:
        yield Mistake("formats", "is empty", 'List "conda", "tar.bz2" or both.')
    for command in recipe.prepare:
        if not command or not command[0] or any("\0" in word for word in command):
            yield Mistake(
                "prepare",
                "a command has no program, or has a NUL character",
                'Write each as a list of words, such as ["make", "generate"].',
            )
    for exception in recipe.verify.exceptions:
        if not exception.files or not all(exception.files):
            yield Mistake("verify.exceptions.files", "is empty", "List the files that differ.")
    yield from _check_source(recipe.source)
    yield from _check_paths(recipe)
    yield from _check_specs("requires", recipe.requires)
    yield from _check_specs("run_requires", recipe.run_requires)
    yield from _check_cmake(recipe.cmake)


def stays_inside(path: str) -> bool:
    """Whether a path names something below the folder that it is relative to."""
    first = posixpath.normpath(path).split("/")[0]
    return path.isprintable() and "://" not in path and first not in ("", ".", "..")


def _check_paths(recipe: Recipe) -> Iterator[Mistake]:
    if recipe.license_file is not None and not stays_inside(recipe.license_file):
        yield Mistake(
            "license_file",
            f"{quoted(recipe.license_file)} is not a file inside the source",
            'Give its path from the top of the source, such as "LICENSE".',
        )
    if recipe.test is not None and not stays_inside(recipe.test):
        yield Mistake(
            "test",
            f"{quoted(recipe.test)} is not a folder beside the recipe",
            'Put the test project there and give its name, such as "test".',
        )
    seen = set()
    for patch in recipe.patches:
        if not stays_inside(patch):
            yield Mistake(
                "patches",
                f"{quoted(patch)} is not inside the library's folder in patches/",
                "Put the patch there and give its name.",
            )
        elif posixpath.normpath(patch) in seen:
            yield Mistake("patches", f"{quoted(patch)} is listed twice", "Remove one.")
        seen.add(posixpath.normpath(patch))


def _check_source(source: Source) -> Iterator[Mistake]:
    kinds = [kind for kind in SOURCE_KINDS if getattr(source, kind) is not None]
    if not kinds:
        yield Mistake("source", "says nowhere to get it", "Set one of url, pypi, git and path.")
    elif len(kinds) > 1:
        yield Mistake(
            "source",
            f"has {' and '.join(kinds)}, but can be of one kind only",
            "Keep one. The [source] tables of recipe.toml and of the per-version file merge.",
        )
    else:
        yield from _check_keys_fit(source, kinds[0])
    if source.sha256 is not None and not re.fullmatch("[0-9a-f]{64}", source.sha256):
        yield Mistake(
            "source.sha256",
            f"{quoted(source.sha256)} is not 64 hexadecimal digits",
            "Copy the first word that `sha256sum FILE` prints.",
        )
    urls = {"url": () if source.url is None else (source.url,), "mirrors": source.mirrors}
    for key, listed in urls.items():
        for url in listed:
            if not _is_url(url):
                # Not quoted: in a malformed URL there is no telling which part is a password.
                yield Mistake(
                    f"source.{key}",
                    "is not a URL that depbuild can download",
                    "Write https://HOST/PATH (or http:// or file://), with %20 for a space, and "
                    "%-escapes in a password. For a folder, use source.path.",
                )
    if source.pypi is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", source.pypi):
        yield Mistake(
            "source.pypi",
            f"{quoted(source.pypi)} is not a project's name",
            "Give the name alone: the version comes from the key version.",
        )
    for key, value in {"git": source.git, "rev": source.rev, "path": source.path}.items():
        if value is None:
            continue
        if not value.strip() or not value.isprintable():
            yield Mistake(f"source.{key}", "is empty or has a control character", "Type it again.")
        elif key != "path" and value.startswith("-"):
            yield Mistake(f"source.{key}", "git would take it for an option", "Remove the dash.")


def _check_keys_fit(source: Source, kind: str) -> Iterator[Mistake]:
    for key in ("mirrors", "sha256", "rev"):
        if getattr(source, key) not in (None, ()) and key not in SOURCE_KINDS[kind]:
            fitting = " or ".join(name for name, keys in SOURCE_KINDS.items() if key in keys)
            yield Mistake(
                f"source.{key}", f"does not go with {kind}", f"Remove it: it is for {fitting}."
            )
    if "sha256" in SOURCE_KINDS[kind] and source.sha256 is None:
        yield Mistake(
            "source.sha256",
            f"missing, and a {kind} source needs it",
            "Add the hash that upstream publishes, or the one that `sha256sum FILE` prints.",
        )


def _is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        located = url.path if url.scheme == "file" else url.hostname and url.port != 0
    except ValueError:
        return False
    return bool(located) and url.scheme in URL_SCHEMES and text.isprintable() and " " not in text


def _check_specs(key: str, specs: tuple[str, ...]) -> Iterator[Mistake]:
    for spec in specs:
        if "::" in spec or "/" in spec:
            yield Mistake(
                key,
                f"{quoted(spec)} names a channel or a URL",
                "Give the package's name alone: all packages come from one channel.",
            )
        elif len(spec) > 200 or not re.fullmatch(CONDA_SPEC, spec):
            yield Mistake(
                key,
                f"{quoted(spec)} is not a conda package specification",
                'Write one package in each string, as in ["nccl >=2.20,<3", "zlib"].',
            )


def _check_cmake(cmake: CMake) -> Iterator[Mistake]:
    for target in cmake.targets:
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_./+-]*", target):
            yield Mistake(
                "cmake.targets",
                f"{quoted(target)} is not a target's name",
                'Write one name in each string, with no leading dash, as in ["core", "extras"].',
            )
    for name, value in cmake.defines.items():
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.+-]*", name):
            yield Mistake(
                f"cmake.defines.{name}",
                "is not a CMake variable's name",
                "Write the name alone, with no -D and no :TYPE, as in BUILD_SHARED_LIBS = true.",
            )
        for pattern, fix in OWNED_DEFINES.items():
            if re.fullmatch(pattern, name):
                yield Mistake(f"cmake.defines.{name}", "is set by depbuild", fix)
        if isinstance(value, str) and re.search(r"[\0\r\n]", value):
            yield Mistake(
                f"cmake.defines.{name}",
                "has a line break or a NUL character, which CMake's cache cannot hold",
                "Write the value on one line.",
            )
