"""The files of a conda package or wheel, as streams."""

import errno
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

from depbuild.base.span import Damaged

_ZIP, _BZIP2 = b"PK\x03\x04", b"BZh"
MAGICS = (_ZIP, _BZIP2)

Files = Iterator[tuple[str, int, IO[bytes]]]


@contextmanager
def files_of(path: Path) -> Iterator[Files]:
    """Each regular file's name, size and content, which can be read until the next is taken."""
    from conda_package_streaming.package_streaming import zstd

    with path.open("rb") as file:
        is_zip = file.peek(4).startswith(_ZIP)
        try:
            if is_zip:
                with zipfile.ZipFile(file) as archive:
                    yield _zipped(archive)
            else:
                with closing(tarfile.open(fileobj=file, mode="r:bz2")) as tar:
                    yield _tarred(tar)
        except (
            OSError,
            EOFError,
            RuntimeError,  # a zip file with a password, or an unknown compression
            UnicodeDecodeError,
            tarfile.TarError,
            zipfile.BadZipFile,
            zlib.error,
            zstd.ZstdError,
        ) as error:
            # A full disk is not damage. bz2 gives no number, and a bad zip offset gives EINVAL.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise
            raise Damaged(f"{path}: cannot unpack it: {error}") from error


def _zipped(archive: zipfile.ZipFile) -> Files:
    from conda_package_streaming.package_streaming import zstd

    for entry in archive.infolist():
        with archive.open(entry) as stream:
            if entry.filename.startswith("pkg-") and entry.filename.endswith(".tar.zst"):
                with zstd.open(stream) as plain, tarfile.open(fileobj=plain, mode="r|") as tar:
                    yield from _tarred(tar)
            else:
                yield entry.filename, entry.file_size, stream


def _tarred(tar: tarfile.TarFile) -> Files:
    for entry in tar:
        # info/ is about the package, and is not installed.
        if entry.isreg() and not entry.name.startswith("info/"):
            stream = tar.extractfile(entry)
            assert stream
            yield entry.name, entry.size, stream
