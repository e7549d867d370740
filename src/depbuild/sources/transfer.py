"""One URL into one file: time-outs, retries, resuming, proxies and certificates.

The text of requests' exceptions holds URLs with their tokens, so none is shown.
"""

import os
import shutil
import socket
import ssl
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
import urllib3

from depbuild import __version__
from depbuild.base import console
from depbuild.base.urls import file_name, local_path, without_credentials
from depbuild.sources.network import (
    TooLargeError,
    TransferError,
    TransferOptions,
    first_pause,
    timeout_seconds,
)

MAX_TRIES = 5  # in a row that bring nothing new
MAX_REQUESTS = 100
MAX_RETRY_AFTER = 120
MIN_BYTES_PER_TIMEOUT = 1024
PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504, *range(520, 525)}


class UnreachableError(TransferError):
    """Nobody is there: final on a first try, but a server that did answer may be restarting."""


@dataclass(frozen=True)
class Received:
    url: str = field(repr=False)  # after redirects
    content_type: str = ""
    gzip_encoded: bool = False
    resumed: bool = False


def transfer(url: str, file: Path, options: TransferOptions, *, resume: bool = False) -> Received:
    """Write the bytes at `url`, as sent, to `file`. With `resume`, go on from what it holds."""
    if url.lower().startswith("file:"):
        return _copy(url, file, options)
    # Not urllib3's Retry: it would miss a body that breaks off, read an error page of any size,
    # and obey any Retry-After.
    most_bytes = sent = failures = 0
    while True:
        sent += 1
        try:
            return _try_once(url, file, options, timeout_seconds(), resume)
        except TransferError as error:
            failures += 1
            if resume and _size(file) > most_bytes:
                failures, most_bytes = 1, _size(file)
            restarting = isinstance(error, UnreachableError) and sent > 1
            if not (error.passing or restarting) or failures == MAX_TRIES or sent == MAX_REQUESTS:
                raise
            wait = max(error.wait, first_pause() * 2 ** (failures - 1))
            console.say(f"{without_credentials(url)}: {error.cause}; trying again in {wait:.3g} s")
        time.sleep(wait)


def check_is_there(url: str) -> None:
    """Start a download and drop it. Not HEAD, which a signed redirect does not allow."""
    with tempfile.TemporaryDirectory() as scratch, suppress(TooLargeError):
        transfer(url, Path(scratch, "file"), TransferOptions(max_bytes=0))


def _copy(url: str, file: Path, options: TransferOptions) -> Received:
    source = local_path(url)
    if not (os.path.isfile(source) and os.access(source, os.R_OK)):
        raise TransferError("no such readable file", "Check the path.", status=404)
    _check_size(source.stat().st_size, file, options)
    shutil.copyfile(source, file)
    return Received(url)


class _Session(requests.Session):
    def rebuild_proxies(self, prepared_request: Any, proxies: Any) -> Any:
        # requests would carry the first host's proxy along a redirect to a host in NO_PROXY.
        session: Any = super()  # typed in some versions of requests only
        return session.rebuild_proxies(prepared_request, dict(self.proxies))

    def get_redirect_target(self, resp: requests.Response) -> str | None:
        if resp.is_redirect:  # requests would read its body, of any size, into memory
            resp.raw.close()
        return super().get_redirect_target(resp)


def _try_once(
    url: str, file: Path, options: TransferOptions, timeout: float, resume: bool
) -> Received:
    have = _size(file) if resume else 0
    with _Session() as session, _get(session, url, options, timeout, have) as response:
        status, headers = response.status_code, response.headers
        continues = status == 206 and headers.get("Content-Range", "").startswith(f"bytes {have}-")
        if have and status in (206, 416) and not continues:
            file.unlink()
            return _try_once(url, file, options, timeout, resume)
        if status != 200 and not continues:
            raise _refusal(response)
        start = have if continues else 0
        length = response.raw.length_remaining
        _check_size(start + (length or 0), file, options)
        with (
            file.open("ab" if start else "wb") as out,
            console.progress(file_name(url), length and start + length, "B") as bar,
        ):
            bar.update(start)
            for chunk in _body(response, timeout):
                out.write(chunk)
                out.flush()  # what came before a kill need not come again
                bar.update(len(chunk))
                _check_size(out.tell(), file, options)
        whole = headers.get("Content-Range", "").rpartition("/")[2]
        if continues and whole.isdecimal() and _size(file) < int(whole):
            raise TransferError("the server sent only a part", passing=True)
        encoding = headers.get("Content-Encoding", "").lower()
        content_type = headers.get("Content-Type", "").lower()
        return Received(response.url, content_type, "gzip" in encoding, resumed=start > 0)


def _get(
    session: requests.Session, url: str, options: TransferOptions, timeout: float, have: int
) -> requests.Response:
    headers = {
        "Accept": options.accept,
        "Accept-Encoding": "identity",
        "User-Agent": f"depbuild/{__version__}",
    } | ({"Range": f"bytes={have}-"} if have else {})
    if options.proxy:
        session.proxies = {"http": options.proxy, "https": options.proxy}
    # requests itself knows only the first two of these.
    names = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")
    ca_bundle = options.ca_bundle or next(filter(None, map(os.environ.get, names)), None)
    try:
        parts = urlsplit(url)
        # Left to requests, ~/.netrc would win over the URL's own credentials.
        login = [unquote(part or "", "latin-1") for part in (parts.username, parts.password)]
        return session.get(
            url,
            headers=headers,
            auth=(login[0], login[1]) if any(login) else None,
            proxies=dict(session.proxies),
            verify=ca_bundle or True,
            cert=options.client_certificate,
            timeout=timeout,
            stream=True,
        )
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        raise _explained(error, timeout) from None


def _body(response: requests.Response, timeout: float) -> Iterator[bytes]:
    """The bytes as sent: `iter_content` would unzip a .tar.gz that has a Content-Encoding."""
    since, count = time.monotonic(), 0
    try:
        while chunk := response.raw.read1(2**20, decode_content=False):
            yield chunk
            count += len(chunk)
            if count >= MIN_BYTES_PER_TIMEOUT:
                since, count = time.monotonic(), 0
            elif time.monotonic() - since > timeout:  # a trickle never trips the socket's time-out
                raise TransferError(f"less than 1 KiB came in {timeout:g} s", "Try again later.")
    except urllib3.exceptions.HTTPError as error:
        raise _explained(error, timeout) from None


def _refusal(response: requests.Response) -> TransferError:
    status = response.status_code
    cause = f"HTTP status {status}"
    if status not in PASSING_STATUSES:
        fixes = {
            401: "Give a user and password, in ~/.netrc or in the URL.",
            403: "Check the URL, and the user and password in ~/.netrc or in the URL.",
            407: "Put the proxy's user and password into HTTP_PROXY and HTTPS_PROXY.",
        }
        return TransferError(cause, fixes.get(status, "Check the URL."), status=status)
    try:
        wait = urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        wait = 0
    if wait > MAX_RETRY_AFTER:
        cause += f", and the server asks for a pause of over {MAX_RETRY_AFTER} s"
    return TransferError(
        cause, "Try again later.", passing=wait <= MAX_RETRY_AFTER, status=status, wait=wait
    )


def _explained(error: BaseException, timeout: float) -> TransferError:
    root = error
    while deeper := root.__cause__ or root.__context__:
        root = deeper
    network = "Check the URL and the network."
    host = "the host"
    if isinstance(error, requests.exceptions.ProxyError):
        host, network = "the proxy", "Check HTTP_PROXY, HTTPS_PROXY and NO_PROXY."
    if isinstance(root, ssl.SSLCertVerificationError):
        return TransferError(
            f"the certificate of {host} is not trusted: {root.verify_message}",
            "For a private CA, set REQUESTS_CA_BUNDLE or SSL_CERT_FILE to its certificate.",
        )
    if isinstance(root, TimeoutError):
        fix = f"{network} DEPBUILD_HTTP_TIMEOUT sets how many seconds to wait."
        return TransferError(f"no answer from {host} in {timeout:g} s", fix, passing=True)
    if isinstance(root, socket.gaierror):
        return UnreachableError(f"cannot look up the name of {host}", network)
    if isinstance(error, requests.TooManyRedirects):
        return TransferError("too many redirects", "Check the URL.")
    if isinstance(error, ValueError):
        return TransferError(
            "the URL, its redirect or its proxy is not a valid http(s) address",
            "Check it, and percent-encode special characters in a password.",
        )
    if type(error) is OSError:  # requests' own complaint about a certificate file
        return TransferError(str(error), "Check REQUESTS_CA_BUNDLE, SSL_CERT_FILE and pip's cert.")
    if isinstance(error, requests.exceptions.SSLError) and not isinstance(root, ssl.SSLEOFError):
        reason = getattr(root, "reason", None) or "unknown cause"
        return TransferError(f"TLS failed ({reason})", "Check the URL and the CA bundle.")
    if isinstance(root, OSError) and not isinstance(root, ConnectionResetError | ssl.SSLError):
        return UnreachableError(f"cannot connect to {host}: {root.strerror or root}", network)
    return TransferError("the connection broke", network, passing=True)


def _check_size(size: int, file: Path, options: TransferOptions) -> None:
    if size > options.max_bytes:
        file.unlink(missing_ok=True)
        raise TooLargeError(options.max_bytes)


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0
