"""From the URL of a channel to its storage backend."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

from depbuild.base import settings
from depbuild.base.errors import BuildError, DepbuildError, InputError
from depbuild.base.urls import scrubbed
from depbuild.channel.storage import ChannelStorage, FolderStorage

_FORMS = "Write file:///PATH or s3://BUCKET/FOLDER."
_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


@contextmanager
def storage_at(url: str) -> Iterator[ChannelStorage]:
    """Whatever fails in the block is told without any credential."""
    is_folder = url.lower().startswith("file:")
    try:
        yield _folder(url) if is_folder else _bucket(url)
    except DepbuildError:
        raise
    except Exception as error:  # S3's libraries have many kinds
        told = scrubbed(str(error) or type(error).__name__)
        for name in filter(os.environ.get, _SECRETS):
            told = told.replace(os.environ[name], f"${name}")
        what = "the folder" if is_folder else "the bucket, AWS_ENDPOINT_URL and the credentials"
        fix = f"Check {what}, then publish again."
        if isinstance(error, PermissionError) and not is_folder:
            fix += "\nA publisher needs s3:GetObject, s3:PutObject and s3:ListBucket."
        raise BuildError(f"cannot publish to {url}: {told}", fix) from None


def _folder(url: str) -> ChannelStorage:
    if not (found := re.fullmatch(r"(?is)file://(?:localhost)?(/.*)", url)):
        raise InputError("publish: a file: URL needs three slashes and a whole path", _FORMS)
    return FolderStorage(settings.user_path(unquote(found[1]), "publish"))


def _bucket(url: str) -> ChannelStorage:
    if not url.lower().startswith("s3://"):
        raise InputError("publish: the channel is not a file: or s3: URL", _FORMS)
    if {*"@?"} & {*url}:  # so the URL is not shown
        raise InputError(
            "publish: the URL must not hold credentials or options",
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use AWS's own files.",
        )
    if not urlsplit(url).netloc:
        raise InputError("publish: the URL names no bucket", _FORMS)
    try:
        from depbuild.channel.bucket import BucketStorage
    except ImportError:
        fix = 'Install depbuild with its extra: ".[s3]".'
        raise InputError("publish: s3fs is not installed", fix) from None
    return BucketStorage(url[len("s3://") :])
