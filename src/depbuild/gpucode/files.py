"""Finding the binaries of a folder, conda package or wheel. Each is known by its first bytes."""

import fnmatch
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from depbuild.base.ar import ARCHIVE, THIN_ARCHIVE
from depbuild.base.damage import refusing_damage
from depbuild.base.elf import ELF
from depbuild.base.errors import InputError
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
_Named = tuple[str, IO[bytes] | None]
# Far above any library; it stops a small package that unpacks without end.
LARGEST_MEMBER = 16 << 30


def binary_files(path: Path, is_chosen: Callable[[str], bool]) -> Iterator[_Named]:
    """Each with its name in `path`, and open until the next is taken.

    A file that may hold GPU code, but that we do not look into, comes as None.
    """
    fix = "Name an object, library, program, conda package or wheel."
    if path.is_dir():
        found = (one for one in sorted(path.rglob("*")) if one.is_file() and not one.is_symlink())
        files = {str(one.relative_to(path)): one for one in found}
    elif path.is_file():
        files = {path.name: path}
    else:
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}", fix)
    for name, one in files.items():
        with one.open("rb") as file:
            if (head := file.read(len(BUNDLE))).startswith(_BINARIES):
                yield from [(name, file)] if is_chosen(name) else ()
            elif one == path:
                if not head.startswith((_ZIP, _BZIP2)):
                    raise InputError(f"{path}: not a binary or a package", fix)
                yield from _unpacked(path, head.startswith(_ZIP), is_chosen)
            elif is_chosen(name) and _may_hide_code(name, head):
                yield name, None


def _may_hide_code(name: str, head: bytes) -> bool:
    return head.startswith(_PACKED) or name.endswith((".ptx", ".tar"))


def _unpacked(path: Path, is_zip: bool, is_chosen: Callable[[str], bool]) -> Iterator[_Named]:
    """One binary at a time is on disk, under a name of ours; none is ever in memory."""
    with refusing_damage(f"{path}: cannot unpack it", "Download or build it again."):
        for name, size, stream in _zipped(path) if is_zip else _installed(path, ".tar.bz2"):
            if not is_chosen(name):
                continue
            if not (head := stream.read(len(BUNDLE))).startswith(_BINARIES):
                yield from [(name, None)] if _may_hide_code(name, head) else ()
                continue
            if size > LARGEST_MEMBER:
                raise InputError(
                    f"{path}: {name} is larger than {LARGEST_MEMBER >> 30} GiB",
                    "Unpack the package and inspect the folder.",
                )
            with tempfile.TemporaryFile(prefix="depbuild-") as copy:
                copy.write(head)
                shutil.copyfileobj(stream, copy, 1 << 20)
                copy.flush()
                yield name, copy


def _zipped(path: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    with zipfile.ZipFile(path) as archive:
        if fnmatch.filter(archive.namelist(), "pkg-*.tar.zst"):
            yield from _installed(path, ".conda")
            return
        for entry in archive.infolist():
            with archive.open(entry) as stream:
                yield entry.filename, entry.file_size, stream


def _installed(path: Path, suffix: str) -> Iterator[tuple[str, int, IO[bytes]]]:
    return ((one.name, one.size, file) for one, file in members(path, "pkg", suffix=suffix) if file)
