"""Finding the binaries of a folder, conda package or wheel. Each is known by its first bytes."""

import fnmatch
import io
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from depbuild.base.ar import ARCHIVE, THIN_ARCHIVE
from depbuild.base.damage import refusing_damage
from depbuild.base.elf import ELF
from depbuild.base.errors import InputError
from depbuild.base.process import end_if_stopping
from depbuild.conda.info import members
from depbuild.gpucode import windows
from depbuild.gpucode.bundles import BUNDLE, PACKED_BUNDLE
from depbuild.gpucode.containers import BITCODE
from depbuild.gpucode.fatbins import FATBIN

_MACH_O = b"\xcf\xfa\xed\xfe"
_BINARIES = (
    *(ELF, ARCHIVE, THIN_ARCHIVE, BITCODE, _MACH_O, windows.PROGRAM, *windows.OBJECTS),
    *(FATBIN, BUNDLE, PACKED_BUNDLE),
)
_ZIP, _BZIP2 = b"PK\x03\x04", b"BZh"
_PACKED = (_ZIP, _BZIP2, b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")  # gzip, xz and zstd
HEAD = len(BUNDLE)  # the bytes that tell what a file is
_Named = tuple[str, IO[bytes] | None]
# Far above any library; it stops a small package that unpacks without end.
LARGEST_MEMBER = 16 << 30


class ListedFile(NamedTuple):
    name: str
    size: int
    content: IO[bytes] | None  # None for a link
    link: str = ""


def binary_files(path: Path, is_chosen: Callable[[str], bool]) -> Iterator[_Named]:
    """Each with its name in `path`, and open until the next is taken.

    A file that may hold GPU code, but that we do not look into, comes as None.
    """
    for name, size, content, _ in files_in(path):
        if content and is_chosen(name):
            with unpacking(path):
                head = content.read(HEAD)
            if is_binary(head):
                with on_disk(path, ListedFile(name, size, content), head) as file:
                    yield name, file
            elif may_hide_code(name, head):
                yield name, None


def files_in(path: Path, *, with_info: bool = False) -> Iterator[ListedFile]:
    """Those of a folder or package, or the binary that `path` is. Read them under `unpacking`.

    `with_info` adds a conda package's info/.
    """
    fix = "Name an object, library, program, conda package or wheel."
    if path.is_dir():
        for one in sorted(path.rglob("*")):
            name = str(one.relative_to(path))
            if one.is_symlink():
                yield ListedFile(name, 0, None, str(one.readlink()))
            elif one.is_file():
                with one.open("rb") as file:
                    yield ListedFile(name, one.stat().st_size, file)
        return
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}", fix)
    with path.open("rb") as file:
        if is_binary(head := os.pread(file.fileno(), HEAD, 0)):
            yield ListedFile(path.name, path.stat().st_size, file)
            return
    if not head.startswith((_ZIP, _BZIP2)):
        raise InputError(f"{path}: not a binary or a package", fix)
    parts = ("pkg", "info") if with_info else ("pkg",)
    with unpacking(path):
        yield from (
            _zipped(path, parts) if head.startswith(_ZIP) else _conda(path, parts, ".tar.bz2")
        )


def is_binary(head: bytes) -> bool:
    return head.startswith(_BINARIES)


def may_hide_code(name: str, head: bytes) -> bool:
    return head.startswith(_PACKED) or name.endswith((".ptx", ".tar"))


def unpacking(path: Path) -> AbstractContextManager[None]:
    return refusing_damage(f"{path}: cannot unpack it", "Download or build it again.")


@contextmanager
def on_disk(path: Path, file: ListedFile, head: bytes) -> Iterator[IO[bytes]]:
    """A file whose `head` has been read. A package's is copied, so that it is never in memory."""
    assert file.content
    if isinstance(getattr(file.content, "raw", None), io.FileIO):
        yield file.content
        return
    if file.size > LARGEST_MEMBER:
        raise InputError(
            f"{path}: {file.name} is larger than {LARGEST_MEMBER >> 30} GiB",
            "Unpack the package and name the folder.",
        )
    with tempfile.TemporaryFile(prefix="depbuild-") as copy:
        copy.write(head)
        with unpacking(path):
            while chunk := file.content.read(1 << 20):
                end_if_stopping()
                copy.write(chunk)
        copy.flush()
        yield copy


def _zipped(path: Path, parts: tuple[str, ...]) -> Iterator[ListedFile]:
    with zipfile.ZipFile(path) as archive:
        if fnmatch.filter(archive.namelist(), "pkg-*.tar.zst"):
            yield from _conda(path, parts, ".conda")
            return
        for entry in archive.infolist():
            if not entry.is_dir():
                with archive.open(entry) as stream:
                    yield ListedFile(os.path.normpath(entry.filename), entry.file_size, stream)


def _conda(path: Path, parts: tuple[str, ...], suffix: str) -> Iterator[ListedFile]:
    for one, content in members(path, *parts, suffix=suffix):
        name = os.path.normpath(one.name)  # `tar -c .` starts each with ./
        if not one.isdir() and ("info" in parts or not name.startswith("info/")):
            link = os.path.normpath(one.linkname) if one.islnk() else one.linkname
            yield ListedFile(name, one.size, content, link)
