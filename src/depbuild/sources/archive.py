"""Unpacking tar and zip files."""

import bz2
import gzip
import lzma
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, Self, cast

from depbuild.base.damage import refusing_damage
from depbuild.sources import checked_tree
from depbuild.sources.checked_tree import TreeMember, refusal

# Source code shrinks 5 to 20 times. Far beyond that, we need not wait for checked_tree.MAX_BYTES.
MAX_RATIO = 200
ANY_RATIO_UP_TO = 512 * 2**20
MAX_TAR_HEADER = 256 * 2**10
MAX_TAR_HEADERS = 512 * 2**20
MAX_ZIP_DIRECTORY = 64 * 2**20

# tarfile can decompress too, but _Guarded has to sit between the two.
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}


def unpack(archive: Path, into: Path) -> None:
    """Make the folder `into` from a tar or zip file, less its top folder if it has only one."""
    origin = str(archive)
    limit = min(checked_tree.MAX_BYTES, max(ANY_RATIO_UP_TO, MAX_RATIO * archive.stat().st_size))
    cause = f"{origin}: not a tar (plain, gz, bz2, xz) or zip file, or a damaged one"
    fix = "Check that the source's URL names a source archive."
    with archive.open("rb") as file, refusing_damage(cause, fix):
        read = _zip_members if file.peek(4).startswith(b"PK\3\4") else _tar_members
        members = checked_tree.listed(read(file, origin), origin, limit, skip=_is_finder_data)
        if all(member.kind == "folder" for member in members):
            raise refusal(origin, "holds no files")
        checked_tree.write(_without_top_folder(members), into, origin)


def _is_finder_data(path: str) -> bool:
    """What macOS adds to archives would hide the top folder and match `*.cu`."""
    return any(
        part.startswith("._") or part in ("__MACOSX", ".DS_Store") for part in path.split("/")
    )


def _without_top_folder(members: list[TreeMember]) -> list[TreeMember]:
    top = members[0].path.partition("/")[0]
    inner = [member for member in members if (member.path, member.kind) != (top, "folder")]
    if not all(member.path.startswith(f"{top}/") for member in inner):
        return members
    return [
        replace(
            member,
            path=member.path.partition("/")[2],
            target=member.target.partition("/")[2] if member.kind == "hard link" else member.target,
        )
        for member in inner
    ]


class _Guarded:
    """A file that refuses huge reads: tarfile and zipfile read a header of any stated size."""

    def __init__(self, file: IO[bytes], origin: str, most: int) -> None:
        self.file, self.origin, self.most = file, origin, most
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable
        self.total = 0

    def read(self, size: int = -1) -> bytes:
        data = self.file.read(size if 0 <= size <= self.most else self.most + 1)
        self.total += len(data)
        if len(data) > self.most:
            raise refusal(self.origin, f"has a header over the limit of {self.most >> 10} KiB")
        # Each entry of a zip's directory starts so. They are counted before zipfile parses them.
        if data.count(b"PK\1\2") > checked_tree.MAX_MEMBERS:
            raise checked_tree.too_many_members(self.origin)
        return data


class _StrictTarInfo(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:  # tarfile would take any of these for the end
            if type(error).__name__ in ("InvalidHeaderError", "TruncatedHeaderError"):
                raise tarfile.ReadError(str(error)) from None
            raise


def _tar_members(file: IO[bytes], origin: str) -> Iterator[TreeMember]:
    start = file.read(6)
    file.seek(0)
    for magic, decompressor in _DECOMPRESSORS.items():
        if start.startswith(magic):
            file = decompressor(file)
    guarded = _Guarded(file, origin, MAX_TAR_HEADER)
    tar = tarfile.TarFile(
        fileobj=cast(IO[bytes], guarded), tarinfo=_StrictTarInfo, encoding="utf-8"
    )
    for info in tar:
        if guarded.total > MAX_TAR_HEADERS:
            raise refusal(origin, f"has headers over the limit of {MAX_TAR_HEADERS >> 20} MiB")
        info.pax_headers = {}  # applied already, and tarfile keeps every member in memory
        if info.isdir():
            yield TreeMember(info.name, "folder")
        elif info.issym():
            yield TreeMember(info.name, "link", target=info.linkname)
        elif info.islnk():
            yield TreeMember(info.name, "hard link", target=info.linkname)
        elif info.isreg():
            # tarfile trusts these sizes, and would write more than the limits have counted.
            pieces = [size for _, size in cast(Any, info.sparse) or ()]
            if min([info.size, *pieces]) < 0 or sum(pieces) > info.size:
                raise tarfile.ReadError(f"{info.name!r} has an impossible size")
            executable, extract = bool(info.mode & stat.S_IXUSR), partial(_untar, tar, info)
            yield TreeMember(info.name, "file", info.size, executable, extract=extract)
        else:
            raise refusal(origin, f"{info.name!r} is a device, pipe or other special file")
    file.read(2**20)  # a decompressor checks its checksum only at the end, after tar's padding


def _untar(tar: tarfile.TarFile, info: tarfile.TarInfo, top: Path, path: str) -> None:
    tar.extract(info.replace(name=path, deep=False), top, set_attrs=False, filter="data")


def _zip_members(file: IO[bytes], origin: str) -> Iterator[TreeMember]:
    guarded = cast(IO[bytes], _Guarded(file, origin, MAX_ZIP_DIRECTORY))
    zipped = zipfile.ZipFile(guarded)
    for info in zipped.infolist():
        from_windows = info.create_system == 0
        name = info.filename.replace("\\", "/") if from_windows else info.filename
        mode = info.external_attr >> 16
        if info.flag_bits & 1:
            raise refusal(origin, f"{name!r} is encrypted")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # zipfile sets no bound on the memory that the other methods take.
            raise refusal(origin, f"{name!r} is compressed with another method than deflate")
        if name.endswith("/") or stat.S_ISDIR(mode):
            yield TreeMember(name, "folder")
        elif stat.S_ISLNK(mode):
            with zipped.open(info) as link:
                yield TreeMember(name, "link", target=link.read(checked_tree.MAX_PATH + 1).decode())
        else:
            executable, extract = bool(mode & stat.S_IXUSR), partial(_unzip, zipped, info)
            yield TreeMember(name, "file", info.file_size, executable, extract=extract)


def _unzip(zipped: zipfile.ZipFile, info: zipfile.ZipInfo, top: Path, path: str) -> None:
    with zipped.open(info) as content, (top / path).open("wb") as out:
        shutil.copyfileobj(content, out)
