"""URLs as they may be shown and recorded."""

import re
from pathlib import Path
from urllib.parse import unquote

_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9+.-]*://)(?P<rest>.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"(\[[^\]]*\]|[^:]*)(:\d*)?")
# In a channel's URL, whatever follows /t/ is a token. In any other URL, it may well be a folder.
_CHANNEL_TOKEN = re.compile(r"(?<!/)/t/[^/\s]+")
_CONDA_TOKEN = re.compile(r"^([^/]*(?:/conda)?)/t/[\w-]{20,}(?=/)")


def without_credentials(url: str) -> str:
    """`url` less its user, password, query and fragment. Any text is accepted.

    An ssh login name is no secret, and the URL would not work without it, so it stays.
    """
    match = _URL.search(url)
    if not match:  # a path, git's user@host:path, or a URL with a mistyped scheme
        is_path = url.startswith(("/", ".", "~"))
        return url if is_path else re.sub(r"^[^@/]*:.*@|\?.*", "", url)
    scheme, rest = url[: match.end("scheme")], match["rest"]
    user_info, _, host = re.split(r"[/?#]", rest)[0].rpartition("@")
    if ":" in user_info or not _HOST.fullmatch(host):
        # A password may hold a / ? or # that should have been escaped.
        is_sure = "." in host and _HOST.fullmatch(host)
        user_info = user_info if is_sure else rest.rpartition("@")[0]
    place = rest[len(user_info) :].removeprefix("@")
    login = f"{user_info.partition(':')[0]}@" if user_info and "ssh" in scheme.lower() else ""
    return scheme + login + _CONDA_TOKEN.sub(r"\1", re.split(r"[?#]", place)[0])


def public_channel(channel: str) -> str:
    """As a lock and a package name it."""
    url = without_credentials(channel).rstrip("/")
    return _CHANNEL_TOKEN.sub("", url) if url.startswith("http") else url


def scrubbed(text: str, *, about_channels: bool = False) -> str:
    """Another program's message, with credentials taken out of every URL in it."""
    text = re.sub(r"\w+://[^\s'\"]+", lambda url: without_credentials(url[0]), text)
    return _CHANNEL_TOKEN.sub("", text) if about_channels else text


def file_name(url: str) -> str:
    """The URL's last segment, made safe for use as the name of a visible file."""
    segment = without_credentials(url).rstrip("/").rpartition("/")[2].partition(";")[0]
    return re.sub(r"[^\w.+!=-]", "_", unquote(segment), flags=re.A)[-200:].lstrip(".") or "file"


def local_path(url: str) -> Path:
    """The file that a file: URL names."""
    return Path(unquote(re.sub(r"(?i)^file:(//(localhost)?)?|#.*", "", url)))
