"""The layout of NVIDIA's fat binaries: a header, and then an entry for each image.

An entry of `nvcc --concat` packs several images together, and keeps their headers in its own.
Only CUDA 13.5's cuobjdump reads that, and conda-forge has none so new, so we take it apart here.
"""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import lz4.block
from conda_package_streaming.package_streaming import zstd

from depbuild.arch.target import Capability, Code, Target
from depbuild.base.span import Damaged, Span

FATBIN = b"\x50\xed\x55\xba"
USUAL_START = FATBIN + struct.pack("<HH", 1, 16)  # the version, and the size of the header
KINDS = {2: "elf", 1: "ptx", 8: "nvvm"}  # in the order of Code's fields
_JOINED, _ENTRY_VERSION = 0x100, 0x101
_ONE_CHIP, _FAMILY, _LZ4, _ZSTD = 1 << 20, 1 << 21, 1 << 13, 1 << 15
_ENTRY = struct.Struct("<HHIQII4xIIIQ")
_LONG_ENTRY, _LONGEST_HEADER = 64, 1 << 20
_UNPACKED_SIZE_AT, _LARGEST_IMAGE = 56, 1 << 30
# Above this size there is surely a kernel, and printing the code would be slow.
_MAY_BE_EMPTY = 1 << 17


class Image(NamedTuple):
    """One cubin, PTX text or piece of LTO IR, with its header."""

    content: Span | bytes
    size: int
    kind: str | None
    is_family: bool


class FatbinContents(NamedTuple):
    """`joined` is the code that is known from its headers alone, and so is not among `images`."""

    images: list[Image]
    may_be_empty: bool
    joined: Code = Code()
    identifier: str | None = None


class StoredImage(NamedTuple):
    """An image as its header describes it. `read` unpacks it."""

    kind: str | None
    target: Target
    read: Callable[[], bytes]


class _Entry(NamedTuple):
    kind: int
    version: int
    start: int  # of its image: after the header, or within what was packed together
    size: int
    packed_size: int
    options_at: int
    arch: int
    name_at: int
    name_size: int
    flags: int

    @property
    def target(self) -> Target:
        suffix = "f" if self.flags & _FAMILY else "a" if self.flags & _ONE_CHIP else ""
        return Target(Capability(*divmod(self.arch, 10)), suffix)

    def image(self, content: Span | bytes, size: int) -> Image:
        return Image(content, size, KINDS.get(self.kind), bool(self.flags & _FAMILY))


def fatbins_in(section: Span) -> Iterator[Span]:
    offset = 0
    while offset + 8 <= section.size:
        if section.unpack("<Q", offset) == (0,):  # padding
            ahead = section.part(offset, min(section.size - offset, 1 << 14)).read()
            offset += (len(ahead) - len(ahead.lstrip(b"\0"))) // 8 * 8
            continue
        header_size, size = section.unpack("<6xHQ", offset)
        if header_size < 16 or not section.part(offset, 4).starts_with(FATBIN):
            raise Damaged("a fat binary's header is not valid")
        yield section.part(offset, header_size + size)
        offset += header_size + size


def fatbin_at(data: Span) -> Span | None:
    """The fat binary that this data starts with. None if only its first bytes look like one."""
    if data.size < 16 + _ENTRY.size:
        return None
    (size,), first = data.unpack("<Q", 8), _Entry(*data.unpack(_ENTRY.format, 16))
    is_entry = first.version == _ENTRY_VERSION and first.start >= _ENTRY.size
    is_sound = is_entry and first.size and first.start + first.size <= size <= data.size - 16
    return data.part(0, 16 + size) if is_sound else None


def _entries(fatbin: Span) -> Iterator[tuple[_Entry, Span]]:
    (offset,) = fatbin.unpack("<H", 6)
    while offset < fatbin.size:
        entry = _Entry(*fatbin.unpack(_ENTRY.format, offset))
        if entry.start < _ENTRY.size:
            raise Damaged("an image's header is not valid")
        span = fatbin.part(offset, entry.start + entry.size)
        yield entry, span
        offset += span.size


def stored_images(fatbin: Span) -> Iterator[StoredImage]:
    for entry, span in _entries(fatbin):
        if entry.kind == _JOINED:
            whole = _unpacked(entry, span, "a concatenated entry")
            for inner, _ in _joined_headers(entry, span):
                yield StoredImage(KINDS.get(inner.kind), inner.target, partial(_cut, whole, inner))
        else:
            yield StoredImage(KINDS.get(entry.kind), entry.target, partial(_unpacked, entry, span))


def contents_of(fatbin: Span) -> FatbinContents:
    images, joined = [], []
    for entry, span in _entries(fatbin):
        if entry.kind == _JOINED:
            joined.append((entry, span, list(_joined_headers(entry, span))))
        else:
            images.append(entry.image(span, span.size))
    inner = [pair for _, _, headers in joined for pair in headers]
    if fatbin.size + sum(entry.size for entry, _ in inner) <= _MAY_BE_EMPTY:
        return FatbinContents([*images, *(one for its in joined for one in _parted(*its))], True)
    code = Code.of(*([one.target for one, _ in inner if one.kind == kind] for kind in KINDS))
    names = (header[one.name_at :][: one.name_size] for one, header in inner if one.name_size)
    return FatbinContents(images, False, code, next(names, b"").decode(errors="replace") or None)


def _joined_headers(outer: _Entry, span: Span) -> Iterator[tuple[_Entry, bytes]]:
    """No header gives its own size. Each ends after its name and its options, padded."""
    rest = span.part(0, min(outer.start, _LONGEST_HEADER)).read()
    offset = outer.options_at + 8
    try:
        (count,) = struct.unpack_from("<I", rest, outer.options_at)
        for _ in range(count):
            entry = _Entry(*_ENTRY.unpack_from(rest, offset))
            ends = [entry.name_at + entry.name_size] if entry.name_at else []
            if entry.options_at:
                ends.append(sum(struct.unpack_from("<II", rest, offset + entry.options_at)))
            size = max([_LONG_ENTRY, *(end // 8 * 8 + 8 for end in ends)])
            yield entry, rest[offset : offset + size]
            offset += size
    except struct.error:
        offset = -1
    if offset != outer.start:
        raise Damaged("the header of a concatenated entry is not valid")


def _parted(outer: _Entry, span: Span, headers: list[tuple[_Entry, bytes]]) -> Iterator[Image]:
    """Each as the entry that it would have been without --concat."""
    whole = _unpacked(outer, span, "a concatenated entry")
    for entry, header in headers:
        image = _cut(whole, entry)
        content = header[:4] + struct.pack("<I", len(header)) + header[8:] + image
        yield entry.image(content, len(content))


def _cut(whole: bytes, entry: _Entry) -> bytes:
    if len(image := whole[entry.start : entry.start + entry.size]) < entry.size:
        raise Damaged("a concatenated entry cannot be unpacked")
    return image


def _unpacked(entry: _Entry, span: Span, what: str = "an image") -> bytes:
    is_packed = entry.flags & (_ZSTD | _LZ4)
    (size,) = span.unpack("<Q", _UNPACKED_SIZE_AT) if is_packed else (entry.size,)
    if size > _LARGEST_IMAGE:
        raise Damaged(f"{what} claims {size} bytes, which is too large")
    stored = span.part(entry.start, entry.packed_size if is_packed else size).read()
    try:
        if entry.flags & _ZSTD:
            return bytes(zstd.ZstdDecompressor().decompress(stored, size))
        return bytes(lz4.block.decompress(stored, size)) if is_packed else stored
    except (zstd.ZstdError, lz4.block.LZ4BlockError):
        raise Damaged(f"{what} cannot be unpacked") from None
