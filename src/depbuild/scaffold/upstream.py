"""What an archive's URL or a repository's tags tell about a library's name and version."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal
from urllib.parse import unquote

from packaging.version import InvalidVersion, Version

from depbuild.base.jinja import expression_sandbox
from depbuild.base.urls import file_name, without_credentials

_ARCHIVE_SUFFIX = re.compile(r"(\.tar)?\.(tar|zip|t?gz|t?bz2?|t?xz|zst)$", re.IGNORECASE)
_STAGE = "alpha|beta|rc|post|dev"
_VERSION = re.compile(
    rf"(?<![a-z\d])v?(\d+([._])\d+(?:\2\d+)*(?:[-.]?(?:{_STAGE})\d*|[a-z]\d*)?)(?![a-z\d])",
    re.IGNORECASE,
)
_ONE_NUMBER = re.compile(r"(?:^v|-v?)(\d+)$")
_ORIGIN = re.compile(r"\w+://[^/]*")
_EXPRESSION = re.compile(r"\{\{.*?\}\}")
_FORGE = re.compile(r"://[^/]+/.+?/([^/]+)/(?:-/)?archive/")  # as on GitHub and GitLab
_SEGMENT = re.compile(r"(?:\{\{.*?\}\}|[^/?#])*")
# What comes before the tag in an archive's URL on GitHub, GitLab or Gitea, under any host's name.
_BEFORE_TAGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(https?://[^/]+/.+?)/-/(?:archive|releases)/",
        r"(https?://[^/]+/[^/]+/[^/]+)/(?:archive/refs/tags|releases/download)/",
        # Any server may have a folder of this name, but its files are not named v1.0.tar.gz.
        r"(https?://[^/]+/[^/]+/[^/]+)/archive/(?=v?\{\{[^/]*\}\}\.(?:tar\.gz|zip))",
        r"(https?://[^/]*github[^/]*/[^/]+/[^/]+)/archive/",
    )
]


def version_in(url: str) -> str | None:
    """The version in an archive's name, as conda would have it."""
    stem = _ARCHIVE_SUFFIX.sub("", file_name(url))
    found = _VERSION.search(stem) or _ONE_NUMBER.search(stem)
    return found[1].replace("_", ".").replace("-", "") if found else None


def without_archive_suffix(name: str) -> str:
    return _ARCHIVE_SUFFIX.sub("", name)


def around_version(template: str) -> tuple[str, str]:
    """The text before a template's first expression, and after its last."""
    parts = _EXPRESSION.split(template)
    return parts[0], parts[-1]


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


def name_in(url: str) -> str:
    """The library's name in an archive's URL; empty if it has none."""
    if forge := _FORGE.search(without_credentials(url)):
        return forge[1]
    stem = _ARCHIVE_SUFFIX.sub("", file_name(url))
    found = _VERSION.search(stem) or _ONE_NUMBER.search(stem)
    return stem[: found.start()].rstrip("-_.") if found else ""


def version_of_tag(tag: str) -> str | None:
    """None for a tag that goes on after its version, such as v1.2-docs."""
    version = version_in(tag) if re.fullmatch(r"[\w./-]{1,60}", tag, re.ASCII) else None
    return version if version and templated(tag, version).endswith("}}") else None


def releases_among(tags: list[str]) -> dict[str, str]:
    """The version of each tag that is one, the newest first.

    Pre-releases come last. Tags such as python-v3.0 or nightly-2024.1 come after plain ones.
    """
    ranked = []
    for tag in tags:
        if version := version_of_tag(tag):
            with suppress(InvalidVersion):
                parsed, is_plain = Version(version), plain_version(tag)[0].isdecimal()
                ranked.append((not parsed.is_prerelease, is_plain, parsed, tag, version))
    return {tag: version for *_, tag, version in sorted(ranked, reverse=True)}


def listing_for(url: str) -> tuple[Literal["git", "folder"], str, str] | None:
    """Where the other versions of a templated URL are listed, and the template of a name there.

    The first of the three is "git" for a repository's tags, or "folder". None if the version is in
    the host or in the query.
    """
    first = next(found for found in _EXPRESSION.finditer(url) if "version" in found[0])
    head = url[: first.start()]
    if not re.fullmatch(r"\w+:(//[^/?#]*|(?!//))/[^?#]*", head):
        return None
    start, rest = head.rfind("/") + 1, _SEGMENT.match(url, first.start())
    end = rest.end() if rest else len(url)
    if forge := next(filter(None, (pattern.match(url) for pattern in _BEFORE_TAGS)), None):
        return "git", f"{forge[1]}.git", unquote(_ARCHIVE_SUFFIX.sub("", url[forge.end() : end]))
    query = _EXPRESSION.split(url)[-1].partition("?")[2]  # it may be what lets us in
    return "folder", url[:start] + (query and f"?{query}"), unquote(url[start:end])


def versions_among(names: Iterable[str], template: str) -> set[str]:
    """The versions for which a template gives one of these tags or file names.

    An expression cannot be run backwards. So each likely spelling is tried forwards.
    """
    head, *between, tail = _EXPRESSION.split(template)
    joints = "|".join(map(re.escape, filter(None, between)))
    compiled, versions = expression_sandbox().from_string(template), set()
    for name in names:
        if not (name.startswith(head) and name.endswith(tail)):
            continue
        middle = name[len(head) : len(name) - len(tail)]
        for part in {middle, *(re.split(joints, middle)[:9] if joints else ())}:
            dotted = part.replace("_", ".")
            for version in {part, dotted, dotted.replace("-", "."), dotted.replace("-", "")}:
                with suppress(Exception):  # an expression can raise anything
                    if compiled.render(version=version) == name:
                        versions.add(version)
    return versions
