"""Files by their SHA-256: from the cache, or else from the first URL that has the right bytes.

requests is imported only when something has to be downloaded.
"""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from depbuild.base import console, files, settings
from depbuild.base.errors import BuildError, InputError, explained
from depbuild.base.urls import file_name, without_credentials
from depbuild.sources.network import TransferError, TransferOptions

_PLAIN = TransferOptions()
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype|!--|\?xml|html|head|body|meta|script)", re.I)
_NOT_THE_FILE = "the server sent a web page, not the file"
_USE_DIRECT_LINK = "Use the direct link to the file, and check for a login page or a proxy's page."


@contextmanager
def in_use(*hashes: str) -> Iterator[None]:
    """Keep these downloads from being pruned. Enter it before asking for the files."""
    with ExitStack() as held:
        for sha256 in hashes:
            held.enter_context(files.using(_entry(sha256)))
        yield


def cached(sha256: str) -> Path | None:
    """The cached file with this hash. It is read in full, so a damaged one is not returned."""
    for file in _visible_files(_entry(sha256)):
        with suppress(OSError):
            if file.is_file() and files.sha256_of(file) == sha256.lower():
                with suppress(OSError):
                    os.utime(file)  # pruning goes by last use
                return file
    return None


def download(
    urls: Sequence[str], sha256: str, *, offline: bool = False, options: TransferOptions = _PLAIN
) -> Path:
    """The file with this hash, in the cache. `urls` are its address and then its mirrors."""
    if file := cached(sha256):
        return file
    entry, name = _entry(sha256), file_name(urls[0])
    reachable = [url for url in urls if not offline or url.lower().startswith("file:")]
    if not reachable:
        state = "is damaged in" if _visible_files(entry) else "is not in"
        raise BuildError(
            f"--offline: {without_credentials(urls[0])} {state} the cache",
            f"Run once without --offline, or put the file into {entry}.",
        )
    with _writing_to(entry), files.locked(entry / ".lock", f"the download of {name}"):
        if file := cached(sha256):  # whoever held the lock has fetched it
            return file
        for damaged in _visible_files(entry):
            console.warn(f"{damaged} is damaged; downloading it again")
            files.remove(damaged)
        partial = entry / ".partial"
        _from_first_that_has_it(reachable, sha256.lower(), partial, options)
        return partial.replace(entry / name)


def download_unpinned(url: str, *, options: TransferOptions = _PLAIN) -> tuple[Path, str]:
    """Download a file whose hash is not known yet, and return its place and SHA-256."""
    from depbuild.sources.transfer import transfer

    downloads, name = settings.cache_folder() / "downloads", file_name(url)
    failed = f"cannot download {without_credentials(url)}"
    with _writing_to(downloads), tempfile.TemporaryDirectory(".partial", ".", downloads) as scratch:
        file = Path(scratch, name)
        try:  # not resumed: no hash would tell that the file had changed in between
            transfer(url, file, options)
        except TransferError as error:
            raise BuildError(f"{failed}: {error.cause}", error.fix) from None
        if not file.stat().st_size:
            raise BuildError(f"{failed}: the file is empty", "Check the URL.")
        if _is_web_page(file):
            raise BuildError(f"{failed}: {_NOT_THE_FILE}", _USE_DIRECT_LINK)
        sha256 = files.sha256_of(file)
        entry = _entry(sha256)
        with files.locked(entry / ".lock", f"the download of {name}"):
            return cached(sha256) or file.replace(entry / name), sha256


def _from_first_that_has_it(
    urls: Sequence[str], sha256: str, partial: Path, options: TransferOptions
) -> None:
    causes, fixes = [], []
    for number, url in enumerate(urls, 1):
        try:
            return _from_url(url, sha256, partial, options)
        except TransferError as error:
            causes.append(f"{without_credentials(url)}: {error.cause}")
            fixes.append(error.fix)
            if number < len(urls):
                console.warn(f"{causes[-1]}; trying the next mirror")
    advice = list(dict.fromkeys(fixes))
    if len(urls) == 1:
        raise BuildError(f"cannot download {causes[0]}", advice[0])
    raise BuildError(
        f"cannot download {file_name(urls[0])} from any of its {len(urls)} addresses",
        "\n".join(causes + advice),
    )


def _from_url(url: str, sha256: str, partial: Path, options: TransferOptions) -> None:
    from depbuild.sources.transfer import transfer

    received = transfer(url, partial, options, resume=True)
    found = files.sha256_of(partial)
    if found != sha256 and received.resumed:  # the first part may have been someone else's bytes
        partial.unlink()
        received = transfer(url, partial, options, resume=True)
        found = files.sha256_of(partial)
    if found == sha256:
        return
    web_page = _is_web_page(partial)
    partial.unlink()
    hashes = f"expected sha256 {sha256}, got {found}"
    if web_page:
        raise TransferError(f"{_NOT_THE_FILE}: {hashes}", _USE_DIRECT_LINK)
    fix = "Check the URL and the version. Change sha256 only if you trust the new file."
    if received.gzip_encoded:
        fix += f"\nIf the server compressed it unasked, put the real file into {partial.parent}."
    raise TransferError(f"wrong content: {hashes}", fix)


def _is_web_page(file: Path) -> bool:
    with file.open("rb") as opened:
        return bool(_WEB_PAGE.match(opened.read(4096)))


def _entry(sha256: str) -> Path:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", sha256):
        raise InputError(
            f"{sha256!r} is not a SHA-256", "Give the 64 digits that sha256sum prints."
        )
    return settings.cache_folder() / "downloads" / sha256.lower()


def _visible_files(entry: Path) -> list[Path]:
    return sorted(entry.glob("[!.]*"))


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    """Make `folder`, and explain a full disk or a read-only cache."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        error.filename = error.filename or folder
        raise explained(error) from None
