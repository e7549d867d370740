"""Pages that list files: an index's, or a web server's for a folder."""

import html
import os
import re
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from depbuild.base.urls import local_path
from depbuild.sources.network import TooLargeError, TransferError, TransferOptions
from depbuild.sources.transfer import Received, transfer

MAX_PAGE_BYTES = 64 * 2**20
_LINK = re.compile(r"""href\s*=\s*["']?([^\s"'<>?#]+)""", re.IGNORECASE)


def page_at(url: str, options: TransferOptions) -> tuple[str, Received]:
    """All of its text, or an error: a part of a list would pass for the whole."""
    with tempfile.TemporaryDirectory() as scratch:
        received = transfer(url, Path(scratch, "page"), replace(options, max_bytes=MAX_PAGE_BYTES))
        body = Path(scratch, "page").read_bytes()
    if received.gzip_encoded:
        unpacker, damaged = zlib.decompressobj(wbits=31), "the page's gzip data is damaged"
        try:
            body = unpacker.decompress(body, MAX_PAGE_BYTES + 1)
        except zlib.error:
            raise TransferError(damaged, "Check the URL.") from None
        if len(body) > MAX_PAGE_BYTES:
            raise TooLargeError(MAX_PAGE_BYTES)
        if not unpacker.eof:
            raise TransferError(damaged, "Check the URL.")
    return body.decode("utf-8-sig", errors="replace"), received


def names_in(folder: str) -> set[str]:
    """The last segment of each link on the page at a folder's URL, whatever server wrote it."""
    if folder.lower().startswith("file:"):
        try:
            return set(os.listdir(local_path(folder)))
        except OSError as error:
            raise TransferError(str(error.strerror), "Check the path.") from None
    text, _ = page_at(folder, TransferOptions(accept="text/html"))
    links = (html.unescape(link[1]) for link in _LINK.finditer(text))
    return {unquote(link.rstrip("/").rpartition("/")[2]) for link in links}
