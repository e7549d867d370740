"""What types cannot say about a recipe's values. Nothing here looks at the disk."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, FiniteFloat, TypeAdapter, ValidationError

from depbuild.recipe.build_checks import check_build
from depbuild.recipe.mistake import Mistake, quoted, stays_inside
from depbuild.recipe.model import ExtraSource, Recipe, Source
from depbuild.recipe.variants import CONDA_NAME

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
    "CMAKE_(CUDA|HIP)_ARCHITECTURES": "Set archs instead.",
    "CMAKE_INSTALL_PREFIX": "Remove it: a package can be installed anywhere.",
    r"CMAKE_\w+_COMPILER": 'Remove it. To use your own compilers, set toolchain = "system".',
    r"CMAKE_\w+_COMPILER_LAUNCHER": "Remove it: the caches are in front of every compiler already.",
}


def _is_url(text: str) -> bool:
    # pydantic's AnyUrl accepts what it can mend, such as "https:/host", but we use the text as is.
    url = urlsplit(text)
    located = url.path if url.scheme == "file" else url.hostname and url.port != 0
    return bool(located) and url.scheme in URL_SCHEMES and text.isprintable() and " " not in text


def _each(rule: Any) -> TypeAdapter[Any]:
    return TypeAdapter(list[rule | None])


def _matches(pattern: str, max_length: int | None = None) -> TypeAdapter[Any]:
    whole = re.compile(rf"\A(?:{pattern})\Z", re.DOTALL)
    return _each(Annotated[str, Field(pattern=whole, max_length=max_length)])


def _passes(test: Callable[[Any], object]) -> TypeAdapter[Any]:
    def check(value: object) -> None:
        if not test(value):
            raise ValueError

    return _each(Annotated[Any, AfterValidator(check)])


# For one key or several: the rule for its value or for each item of its list, the cause, in which
# {} stands for the value, and the fix.
RULES = {
    "version": (
        _matches(CONDA_VERSION, MAX_NAME_LENGTH),
        "conda does not allow {} as a version",
        f"Use up to {MAX_NAME_LENGTH} digits, letters and dots, with no dash: 2.10.0rc1.",
    ),
    "license": (_passes(str.strip), "is empty", 'Name the licence, as in license = "MIT".'),
    "license_file": (
        _passes(stays_inside),
        "{} is not a file inside the source",
        'Give its path from the top of the source, such as "LICENSE".',
    ),
    "build_number": (
        _each(Annotated[int, Field(ge=0, lt=2**31)]),
        "is out of range",
        "Count from 0.",
    ),
    "memory_per_job": (
        _each(Annotated[FiniteFloat, Field(gt=0)]),
        "must be above 0",
        "Give the gigabytes of one compile.",
    ),
    "name": (
        _matches(CONDA_NAME, MAX_NAME_LENGTH),
        "conda does not allow {} as a name",
        f"Use up to {MAX_NAME_LENGTH} lower-case letters, digits, _ and single dashes or dots.",
    ),
    "channels": (
        _passes(lambda text: re.fullmatch(r"\w[\w-]*(/label/[\w.-]+)?", text) or _is_url(text)),
        "has one that is neither a channel's name nor a URL",
        "Write https://HOST/PATH, or file:///PATH for a folder, with %-escapes in a password.",
    ),
    "requires run_requires run_exports constrains test_requires": (
        _matches(CONDA_SPEC, max_length=200),
        "{} is not a plain conda package specification",
        'Write one package in each string, with no channel or URL: ["nccl >=2.20,<3", "zlib"].',
    ),
    "patches": (
        _passes(stays_inside),
        "{} is not inside the library's folder in patches/",
        "Put the patch there and give its name.",
    ),
    "build.directory": (
        _passes(lambda path: stays_inside(f"{path or '..'}/file")),
        "{} is not a folder inside the source",
        'Give its path from the top of the source, such as "cpp".',
    ),
    "prepare build.commands": (
        _passes(lambda words: any(words[:1]) and "\0" not in "".join(words)),
        "a command has no program, or has a NUL character",
        'Write each as a list of words, such as ["make", "generate"].',
    ),
    "test": (
        _passes(stays_inside),
        "{} is not a folder beside the recipe",
        'Put the test project there and give its name, such as "test".',
    ),
    "extra_sources.folder": (
        _passes(stays_inside),
        "{} is not a folder inside the source",
        'Give its path from the top of the source, such as "third_party/dep".',
    ),
    "extra_sources.name": (
        _matches("[A-Za-z0-9_][A-Za-z0-9_.+-]*"),
        "{} is not a name that FetchContent can have",
        "Give the first argument of the library's FetchContent_Declare().",
    ),
    "extra_sources.rev": (
        _matches("[0-9a-f]{40}|[0-9a-f]{64}"),
        "{} is not a whole commit hash",
        "A tag or branch can move. Copy the hash that `git ls-remote URL TAG` prints.",
    ),
    "verify.external_libraries verify.external_symbols": (
        _passes(str.strip),
        "has an empty pattern",
        "Remove it.",
    ),
    "source.url source.mirrors extra_sources.url extra_sources.mirrors": (
        _passes(_is_url),
        # Not quoted: in a malformed URL there is no telling which part is a password.
        "is not a URL that depbuild can download",
        "Write https://HOST/PATH (or http:// or file://), with %20 for a space, and %-escapes in "
        "a password. For a folder, use source.path.",
    ),
    "source.pypi": (
        _matches("[A-Za-z0-9][A-Za-z0-9._-]*"),
        "{} is not a project's name",
        "Give the name alone: the version comes from the key version.",
    ),
    "source.sha256 extra_sources.sha256": (
        _matches("[0-9a-f]{64}"),
        "{} is not 64 hexadecimal digits",
        "Copy the first word that `sha256sum FILE` prints.",
    ),
    "source.git source.rev source.path extra_sources.git": (
        _passes(lambda text: text.strip() and text.isprintable()),
        "is empty or has a control character",
        "Type it again.",
    ),
    "source.git source.rev extra_sources.git": (
        _matches("(?!-).*"),
        "git would take it for an option",
        "Remove the dash.",
    ),
    "cmake.targets": (
        _matches("[A-Za-z0-9_][A-Za-z0-9_./+-]*"),
        "{} is not a target's name",
        'Write one name in each string, with no leading dash, as in ["core", "extras"].',
    ),
}


def check_values(recipe: Recipe) -> Iterator[Mistake]:
    for keys, (rule, cause, fix) in RULES.items():
        for key in keys.split():
            try:
                rule.validate_python(_values_at(key, recipe))
            except ValidationError as error:
                for problem in error.errors():
                    yield Mistake(key, cause.format(quoted(str(problem["input"]))), fix)
    if not recipe.formats:
        yield Mistake("formats", "is empty", 'List "conda", "tar.bz2" or both.')
    if not all(one.files and all(one.files) for one in recipe.verify.exceptions):
        yield Mistake("verify.exceptions.files", "is empty", "List the files that differ.")
    for patch, count in Counter(map(posixpath.normpath, recipe.patches)).items():
        if count > 1 and stays_inside(patch):
            yield Mistake("patches", f"{quoted(patch)} is listed twice", "Remove one.")
    yield from _check_source_kind(recipe.source)
    yield from _check_extra_sources(recipe.extra_sources)
    yield from _check_defines(recipe.cmake.defines)
    yield from check_build(recipe)


def _values_at(key: str, recipe: Recipe) -> list[Any]:
    """The value of a dotted key, or each item where there are lists on the way."""
    values: list[Any] = [recipe]
    for name in key.split("."):
        inner = [getattr(value, name) for value in values]
        values = [item for one in inner for item in (one if isinstance(one, tuple) else [one])]
    return values


def _check_extra_sources(extras: tuple[ExtraSource, ...]) -> Iterator[Mistake]:
    for extra in extras:
        given = {key for key, value in vars(extra.source).items() if value}
        if given - {"mirrors"} != {"url", "sha256"} and given != {"git", "rev"}:
            yield Mistake(
                "extra_sources",
                f"the one for {quoted(extra.folder)} is not pinned to one content",
                "Give url with sha256, or git with a commit as rev.",
            )
    for folder, count in Counter(posixpath.normpath(extra.folder) for extra in extras).items():
        if count > 1:
            yield Mistake("extra_sources.folder", f"{quoted(folder)} is used twice", "Change one.")


def _check_source_kind(source: Source) -> Iterator[Mistake]:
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


def _check_defines(defines: dict[str, bool | int | str]) -> Iterator[Mistake]:
    for name, value in defines.items():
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
