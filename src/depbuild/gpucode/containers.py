"""Finding the GPU code in ELF files and ar archives.

nvcc makes one fat binary per source file. cuobjdump prints a library's as one unbroken list and
holds them all in memory, so we find their borders here and show it a few at a time.
"""

import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

ELF = b"\x7fELF"
ARCHIVE = b"!<arch>\n"
THIN_ARCHIVE = b"!<thin>\n"
FATBIN = b"\x50\xed\x55\xba"
BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
PACKED_BUNDLE = b"CCOB"

_ELF64_LITTLE_ENDIAN = ELF + b"\x02\x01"
_ET_REL, _SHT_PROGBITS, _SHT_SYMTAB, _STT_FILE, _SHN_XINDEX = 1, 1, 2, 4, 0xFFFF
_SECTION = struct.Struct("<IIQQQQI20x")
_SYMBOL = struct.Struct("<IBxHQ8x")
# What nvcc hands to the host compiler: tmpxft_00000179_00000000-6_gemm.compute_90.cudafe1.cpp
_HOST_FILE = re.compile(r"(?:tmpxft_\w+-\d+_)?(.+?)(?:\.compute_\w+)?\.cudafe1\.cpp")
# Each relocatable object calls its own such function, and the device link that took it defines it.
_REGISTRATION = re.compile(rb"\0(__cudaRegisterLinkedBinary_[^\0]+)")


class Damaged(Exception):
    """The bytes are not what their format requires."""


@dataclass(frozen=True)
class Span:
    """A stretch of an open file, which several threads may read at once."""

    file: IO[bytes]
    start: int
    size: int

    @classmethod
    def whole(cls, file: IO[bytes]) -> "Span":
        return cls(file, 0, os.fstat(file.fileno()).st_size)

    def part(self, offset: int, size: int) -> "Span":
        if offset + size > self.size:
            raise Damaged("it is cut short")
        return Span(self.file, self.start + offset, size)

    def read(self) -> bytes:
        return os.pread(self.file.fileno(), self.size, self.start)

    def starts_with(self, magic: bytes) -> bool:
        return self.size >= len(magic) and self.part(0, len(magic)).read() == magic

    def unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.part(offset, struct.calcsize(layout)).read())


@dataclass(frozen=True)
class FatBinary:
    """`stem` is its source file's name without the extension, if the symbols tell.

    One that is `linked_away` is relocatable code, left behind in a linked file.
    """

    span: Span
    stem: str | None = None
    linked_away: bool = False


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


def members(archive: Span) -> Iterator[tuple[str, Span]]:
    """The name and content of each member of an ar archive."""
    long_names = b""
    offset = len(ARCHIVE)
    while offset < archive.size:
        header = archive.part(offset, 60).read()
        name, size = header[:16].rstrip(), header[48:58].strip()
        if not size.isdigit() or header[58:] != b"`\n":
            raise Damaged("a member's header is not valid")
        content = archive.part(offset + 60, int(size))
        offset += 60 + content.size + content.size % 2
        if name == b"//":
            long_names = content.read()
            continue
        if name.startswith(b"/") and name[1:].isdigit():
            name = _text_at(long_names, int(name[1:]), b"\n")
        elif name.startswith(b"#1/") and name[3:].isdigit():  # BSD: the name leads the content
            name = content.part(0, length := int(name[3:])).read().rstrip(b"\0")
            content = content.part(length, content.size - length)
        yield name.removesuffix(b"/").decode(errors="replace"), content


def is_linked(content: Span) -> bool:
    """Whether this is a shared library or a program."""
    return content.starts_with(ELF) and content.unpack("<H", 16)[0] != _ET_REL


def fat_binaries(content: Span) -> list[FatBinary]:
    """Those in an ELF file or a .fatbin file; anything else has none."""
    if content.starts_with(FATBIN):
        return [FatBinary(span) for span in _split(content)]
    if not content.starts_with(_ELF64_LITTLE_ENDIAN):
        return []
    sections, names = _sections(content)
    holders = {
        index: name
        for index, section in enumerate(sections)
        if section.kind == _SHT_PROGBITS
        and (name := _text_at(names, section.name)) in (b".nv_fatbin", b"__nv_relfatbin")
    }
    stems = _source_stems(content, sections) if holders else {}
    found = []
    for index, name in holders.items():
        section = sections[index]
        body = content.part(section.offset, section.size)
        linked_away = name == b"__nv_relfatbin" and is_linked(content)
        for span in _split(body):
            stem = stems.get((index, section.address + span.start - body.start))
            found.append(FatBinary(span, stem, linked_away))
    return found


def amd_sections(content: Span) -> list[tuple[bytes, Span]]:
    """Those that hold bundles, each with an empty name; and with -fgpu-rdc, one for each entry."""
    if content.starts_with(BUNDLE) or content.starts_with(PACKED_BUNDLE):
        return [(b"", content)]
    if not content.starts_with(_ELF64_LITTLE_ENDIAN):
        return []
    sections, names = _sections(content)
    return [
        (name[len(BUNDLE) :], content.part(section.offset, section.size))
        for section in sections
        if section.kind == _SHT_PROGBITS
        and ((name := _text_at(names, section.name)) == b".hip_fatbin" or name.startswith(BUNDLE))
    ]


def registrations(content: Span) -> set[bytes]:
    """The names that a relocatable object shares with the result of its device link."""
    if not content.starts_with(_ELF64_LITTLE_ENDIAN):
        return set()
    sections, _ = _sections(content)
    tables = (_body(content, sections, one.link) for one in sections if one.kind == _SHT_SYMTAB)
    return {name for table in tables for name in _REGISTRATION.findall(table)}


def _split(body: Span) -> Iterator[Span]:
    offset = 0
    while offset + 8 <= body.size:
        if body.unpack("<Q", offset) == (0,):  # padding
            offset += 8
            continue
        header_size, size = body.unpack("<6xHQ", offset)
        if header_size < 16 or not body.part(offset, 4).starts_with(FATBIN):
            raise Damaged("a fat binary's header is not valid")
        yield body.part(offset, header_size + size)
        offset += header_size + size


def _sections(elf: Span) -> tuple[list[_Section], bytes]:
    table, count, names_index = elf.unpack("<Q12xHH", 40)
    if not table:
        return [], b""
    # With very many sections, the first holds the true values.
    first = _Section(*elf.unpack(_SECTION.format, table))
    rows = elf.part(table, (count or first.size) * _SECTION.size).read()
    sections = list(map(_Section._make, _SECTION.iter_unpack(rows)))
    return sections, _body(elf, sections, first.link if names_index == _SHN_XINDEX else names_index)


def _source_stems(elf: Span, sections: list[_Section]) -> dict[tuple[int, int], str]:
    """By section and address. Each source file's symbols follow its name, and mark its code."""
    stems = {}
    for index, section in enumerate(sections):
        if section.kind != _SHT_SYMTAB:
            continue
        symbols, names = _body(elf, sections, index), _body(elf, sections, section.link)
        if len(symbols) % _SYMBOL.size:
            raise Damaged("its symbol table is not valid")
        source = None
        for name, kind, home, address in _SYMBOL.iter_unpack(symbols):
            if kind == _STT_FILE:
                source = _HOST_FILE.fullmatch(_text_at(names, name).decode(errors="replace"))
            elif source and names.startswith(b"fatbinData\0", name):
                stems[home, address] = os.path.basename(source[1])
    return stems


def _body(elf: Span, sections: list[_Section], index: int) -> bytes:
    if index >= len(sections):
        raise Damaged("its section table is not valid")
    return elf.part(sections[index].offset, sections[index].size).read()


def _text_at(table: bytes, offset: int, end: bytes = b"\0") -> bytes:
    return table[offset : table.find(end, offset)]
