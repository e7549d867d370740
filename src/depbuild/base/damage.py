"""Telling a damaged tar or zip file from a fault of this machine."""

import errno
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from conda_package_streaming.package_streaming import zstd

from depbuild.base.errors import InputError

_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError),
    *(OSError, EOFError),
    *(ValueError, LookupError, OverflowError, RuntimeError, AssertionError),  # from bad headers
)


@contextmanager
def refusing_damage(cause: str, fix: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        # A full disk is not damage. bz2 and gzip give no number, and a bad offset gives EINVAL.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise InputError(f"{cause}: {error}", fix) from None
