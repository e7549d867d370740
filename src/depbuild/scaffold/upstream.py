"""What an archive's URL and files tell about a library: its version and its licence file."""

import re
from pathlib import Path

from depbuild.base.urls import file_name

_ARCHIVE_SUFFIX = re.compile(r"(\.tar)?\.(tar|zip|t?gz|t?bz2?|t?xz|zst)$", re.IGNORECASE)
_STAGE = "alpha|beta|rc|post|dev"
_VERSION = re.compile(
    rf"(?<![a-z\d])v?(\d+([._])\d+(?:\2\d+)*(?:[-.]?(?:{_STAGE})\d*|[a-z]\d*)?)(?![a-z\d])",
    re.IGNORECASE,
)
_ONE_NUMBER = re.compile(r"(?:^v|-v?)(\d+)$")
_ORIGIN = re.compile(r"\w+://[^/]*")
_EXPRESSION = re.compile(r"\{\{.*?\}\}")
_LICENCE_NAMES = ("license", "licence", "copying", "copyright", "unlicense")


def version_in(url: str) -> str | None:
    """The version in an archive's name, as conda would have it."""
    stem = _ARCHIVE_SUFFIX.sub("", file_name(url))
    found = _VERSION.search(stem) or _ONE_NUMBER.search(stem)
    return found[1].replace("_", ".").replace("-", "") if found else None


def follows_version(template: str) -> bool:
    return any("version" in expression for expression in _EXPRESSION.findall(template))


def templated(text: str, version: str) -> str:
    """A URL or a tag with `{{ version }}` wherever it spells the version, except in the host."""
    if follows_version(text):
        return text
    spellings = {
        version.replace(".", "_"): "{{ version | replace('.', '_') }}",
        version: "{{ version }}",
    }
    if stage := re.search(_STAGE, version, re.IGNORECASE):
        dashed = version.replace(stage[0], f"-{stage[0]}")
        spellings[dashed] = f"{{{{ version | replace('{stage[0]}', '-{stage[0]}') }}}}"
    origin = _ORIGIN.match(text)
    # A lone number in a folder's name, as in /api/v4/, is seldom the version.
    start = text.rfind("/") + 1 if version.isdecimal() else origin.end() if origin else 0
    any_spelling = "|".join(map(re.escape, spellings))
    whole = rf"(?<!\d)(?<!\d\.)(?<!\.bz)(?:{any_spelling})(?!\.?\d)"
    return text[:start] + re.sub(whole, lambda found: spellings[found[0]], text[start:])


def plain_version(typed: str) -> str:
    """People copy a version from its tag, v and all."""
    return re.sub(r"^[vV](?=\d)", "", typed.strip())


def licence_files(source: Path) -> list[str]:
    """The files at the top of a source that are named like a licence, the likeliest first."""
    names = sorted((path.name for path in source.iterdir() if path.is_file()), key=_short_first)
    return [
        name
        for kind in _LICENCE_NAMES
        for name in names
        if re.fullmatch(rf"{kind}([-._][\w.+-]*)?", name, re.IGNORECASE)
    ]


def _short_first(name: str) -> tuple[int, str]:
    return len(name), name
