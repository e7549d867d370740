"""The rules and the kinds of value that several of a recipe's keys share."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from depbuild.recipe.key import Key, NameRule, Rule
from depbuild.recipe.mistake import stays_inside

MAX_NAME_LENGTH = 64  # conda's, for names and for versions
CONDA_NAME = r"[a-z0-9_]+(?:[.-][a-z0-9_]+)*"
_PARTS = r"[0-9A-Za-z]+(?:[._][0-9A-Za-z]+)*"
CONDA_VERSION = rf"(?:[0-9]+!)?{_PARTS}(?:\+{_PARTS})?"
_OPERATOR = r"(?:[<>=!~]=|[<>=])"
_BOUND = rf"(?:{_OPERATOR} *)?(?:\*|(?=[0-9]){CONDA_VERSION}(?:\.?\*)?)"
CONDA_SPEC = (
    rf"(?i:{CONDA_NAME})"
    rf"(?:(?: +|(?={_OPERATOR})){_BOUND}(?: *[,|] *{_BOUND})*(?:(?: +|=)[0-9A-Za-z_.*+]+)?)?"
)
USE_SYSTEM = 'Remove it. To use your own compilers, set toolchain = "system".'


def up_to(length: int, pattern: str) -> str:
    return rf"(?!.{{{length + 1}}})(?:{pattern})"


def owned(names: str, fix: str) -> NameRule:
    return NameRule(rf"(?!(?:{names})\Z).*", "is set by depbuild", fix)


def is_url(text: str) -> bool:
    # pydantic's AnyUrl accepts what it can mend, such as "https:/host", but we use the text as is.
    try:
        url = urlsplit(text)
        located = url.path if url.scheme == "file" else url.hostname and url.port != 0
    except ValueError:
        return False
    is_plain = text.isprintable() and " " not in text
    return bool(located) and url.scheme in ("https", "http", "file") and is_plain


def _is_requirement(text: str) -> bool:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return not Requirement(text).url
    except InvalidRequirement:
        return False


def is_top_or_inside(folder: str) -> bool:
    return stays_inside(f"{folder or '..'}/file")


def with_minor(version: str) -> str:
    return f"{version}.0" if version.isdecimal() else version


def in_source(kind: str, example: str) -> tuple[str, str]:
    """The cause and the fix for a path that leaves the source."""
    fix = f'Give its path from the top of the source, such as "{example}".'
    return f"{{}} is not a {kind} inside the source", fix


URL = Rule(
    is_url,
    # Not quoted: in a malformed URL there is no telling which part is a password.
    "is not a URL that depbuild can download",
    "Write https://HOST/PATH (or http:// or file://), with %20 for a space, and %-escapes in "
    "a password. For a folder, use source.path.",
)
WEB_PAGE = Rule(
    lambda text: is_url(text) and urlsplit(text).scheme != "file" and "@" not in urlsplit(text)[1],
    "is not the address of a web page",
    "Write https://HOST/PATH, with %20 for a space, and with no login.",
)
SPEC = Rule(
    up_to(200, CONDA_SPEC),
    "{} is not a plain conda package specification",
    'Write one package in each string, with no channel or URL: ["nccl >=2.20,<3", "zlib"].',
)
PYTHON_VERSION = Rule(
    r"(?a)3\.(9|[1-9]\d)",
    "{} is not a Python version from 3.9 on",
    'Give its first two numbers, as in "3.12".',
)
REQUIREMENT = Rule(
    _is_requirement,
    "{} is not a requirement with a name and no URL",
    'Write one in each string, as for pip: ["torch==2.14.1", "numpy>=2"].',
)
PRINTABLE = Rule(
    lambda text: text.strip() and text.isprintable(),
    "is empty or has a control character",
    "Type it again.",
)
PACKAGE_NAME = Rule(
    up_to(MAX_NAME_LENGTH, CONDA_NAME),
    "conda does not allow {} as a name",
    f"Use up to {MAX_NAME_LENGTH} lower-case letters, digits, _ and single dashes or dots.",
)
GLOB = Rule(
    lambda glob: not re.search(r"[^/]\*\*|\*\*[^/]|\\", glob),
    "{} is not a glob",
    'Put / between folders. ** stands alone, for any folders: "api/**/*.h".',
)
IN_PACKAGE = Rule(
    lambda glob: stays_inside(glob) and ".." not in glob.split("/"),
    "{} is not inside the package",
    'Give its path from the top of the package, such as "lib/*.so.*".',
)
NO_OPTION = Rule("(?!-).*", "git would take it for an option", "Remove the dash.")
NO_NUL = Rule(r"[^\0]*", "has a NUL character", "Type it again.")
ARCHS = Key('"8.0;9.0"', "GPU targets", separator=";")

Texts = tuple[str, ...]
Switch = Annotated[bool, Key("true")]
Specs = Annotated[Texts, Key('["nccl"]', "conda packages"), SPEC]
Requirements = Annotated[Texts, Key('["numpy>=2"]', "Python packages"), REQUIREMENT]
Url = Annotated[str | None, Key('"https://example.org/x.tar.gz"'), URL]
Mirrors = Annotated[Texts, Key('["https://example.org/x.tar.gz"]', "URLs"), URL]
GitUrl = Annotated[str | None, Key('"https://example.org/x.git"'), PRINTABLE, NO_OPTION]
Patterns = Annotated[
    Texts, Key('["Py*", "_Py*"]', "patterns"), Rule(str.strip, "has an empty pattern", "Remove it.")
]
Sha256 = Annotated[
    str | None,
    Key('"..."', tidy=str.lower),
    Rule(
        "[0-9a-f]{64}",
        "{} is not 64 hexadecimal digits",
        "Copy the first word that `sha256sum FILE` prints.",
    ),
]
Commands = Annotated[
    tuple[Texts, ...],
    Key('[["make", "generate"]]', "commands, each a list of words"),
    Rule(
        lambda words: any(words[:1]) and "\0" not in "".join(words),
        "a command has no program, or has a NUL character",
        'Write each as a list of words, such as ["make", "generate"].',
    ),
]
