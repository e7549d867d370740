"""The pages that installers read. Our links are one block, and the rest of a page stays."""

import re
from html import escape
from urllib.parse import quote

from depbuild.channel.wheels.index import WheelIndex

PAGE = "index.html"
_EMPTY = b"<!DOCTYPE html>\n<html>\n<head><title>Wheels</title></head>\n<body>\n</body>\n</html>\n"
_START, _END = b"<!-- depbuild writes from here -->\n", b"<!-- to here -->\n"
_BLOCK = re.compile(rb"(?s)%s\s*.*?%s\s*" % (_START.strip(), _END.strip()))


def link(path: str, sha256: str = "", requires_python: str = "") -> str:
    address = quote(path) + (sha256 and f"#sha256={sha256}")  # S3 reads a bare + as a space
    python = requires_python and f' data-requires-python="{escape(requires_python)}"'
    text = path.rstrip("/").rpartition("/")[2]
    return f'<a href="{escape(address)}"{python}>{escape(text)}</a><br>\n'


def links_of(index: WheelIndex, folder: str) -> dict[str, str]:
    """By the name of each project or file. `folder` is "PROJECT/", or empty for the top."""
    if not folder:
        return {project: link(f"{project}/") for project in index.shown}
    return {
        name.rpartition("/")[2]: link(name[len(folder) :], row["sha256"], row["requires_python"])
        for name, row in index.shown[folder.rstrip("/")].items()
    }


def folders_of(index: WheelIndex) -> list[str]:
    """Those that have a page. The top is last, since it links to the others."""
    return [*(f"{project}/" for project in sorted(index.shown)), ""]


def without_ours(page: bytes) -> bytes:
    return _BLOCK.sub(b"", page)


def with_ours(page: bytes, links: dict[str, str]) -> bytes:
    block = _START + "".join(links[name] for name in sorted(links)).encode() + _END
    return before_the_end(without_ours(page), block)


def before_the_end(page: bytes, text: bytes) -> bytes:
    page = page if page.strip() else _EMPTY
    at = len(page) if (end := page.lower().rfind(b"</body>")) < 0 else end
    return page[:at] + text + page[at:]
