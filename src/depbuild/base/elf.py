"""Reading ELF files with pyelftools, in bounded time and memory.

pyelftools finds a name by parsing the whole table, which takes seconds for one large object.
So we pick a table's entries by the name that each starts with, and it parses only those.
"""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from depbuild.base.span import Damaged, Span

ELF = b"\x7fELF"
ELF64 = ELF + b"\x02\x01"  # and little-endian, as on every platform that we build for
SYMBOL = struct.Struct("<IBBH16x")  # its name, its binding and kind, its visibility, its section
X86_64 = 62  # a machine
SYMTAB, _STRTAB, DYNAMIC, DYNSYM = 2, 3, 6, 11  # kinds of section
_HEADER, _SECTION = struct.Struct("<16xHH20xQ10xHHH"), struct.Struct("<IIQ8xQQII16x")
_RELOCATABLE, _MANY = 1, 0xFFFF
_READ_AHEAD = 4096

# pyelftools parses some other kinds whole as it opens them, trusting the sizes in them.
_LAZY_KINDS = (
    *("SHT_NULL", "SHT_NOBITS", "SHT_PROGBITS", "SHT_STRTAB", "SHT_SYMTAB"),
    *("SHT_DYNAMIC", "SHT_GNU_verneed"),
)


class SectionHeader(NamedTuple):
    name: int = 0
    kind: int = 0
    flags: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0


class SectionTable:
    """That of an ELF64 file, for callers that read thousands. pyelftools takes 1 ms to open one."""

    def __init__(self, read: Callable[[int, int], bytes]) -> None:
        """`read` takes an offset and a size, and raises Damaged for what is not there."""
        kind, self.machine, start, each, count, names = _HEADER.unpack(read(0, _HEADER.size))
        if start and each != _SECTION.size:
            raise Damaged("its table of sections is not valid")
        self.is_object, self._read = kind == _RELOCATABLE, read
        # The first header has the numbers that do not fit.
        first = SectionHeader(*_SECTION.unpack(read(start, _SECTION.size)) if start else ())
        table = read(start, (count or first.size) * _SECTION.size) if start else b""
        self.headers = list(map(SectionHeader._make, _SECTION.iter_unpack(table)))
        self._names = first.link if names == _MANY else names

    @classmethod
    def of(cls, content: Span) -> "SectionTable":
        return cls(lambda offset, size: content.part(offset, size).read())

    def named(self, name: bytes) -> list[SectionHeader]:
        names, whole = self._all_names(), name + b"\0"
        return [header for header in self.headers if names.startswith(whole, header.name)]

    def by_name(self) -> dict[str, SectionHeader]:
        names = self._all_names()
        return {name_at(names, header.name): header for header in self.headers}

    def body(self, header: SectionHeader) -> bytes:
        return self._read(header.offset, header.size)

    def entries(self, kind: int, entry: struct.Struct) -> tuple[Iterator[tuple[int, ...]], bytes]:
        """Those of the section of this kind, if there is one, and the strings that they name."""
        if not (header := next((one for one in self.headers if one.kind == kind), None)):
            return iter(()), b""
        if header.size % entry.size:
            raise Damaged("one of its tables is not valid")
        return entry.iter_unpack(self.body(header)), self._strings(header.link)

    def _all_names(self) -> bytes:
        return self._strings(self._names) if self.headers else b""

    def _strings(self, index: int) -> bytes:
        if index >= len(self.headers) or self.headers[index].kind != _STRTAB:
            raise Damaged("its table of sections is not valid")
        return self.body(self.headers[index])


@contextmanager
def opened(content: Span) -> Iterator[Any]:
    """An `ELFFile` for content that starts with ELF."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    stream: Any = _Stream(content)
    try:
        yield ELFFile(stream)
    except (ELFError, AssertionError) as error:  # it asserts some of what it expects
        raise Damaged(f"it is not a valid ELF file: {error}".rstrip(": ")) from None


def sections(elf: Any, kind: str, *names: bytes) -> dict[int, Any]:
    """By index, those whose name starts with one of `names`. A whole name ends in a zero byte."""
    if not (count := elf.num_sections()):
        return {}
    table = elf.stream.span.part(elf["e_shoff"], count * elf["e_shentsize"]).read()
    strings = body(elf.get_section(elf.get_shstrndx(), _LAZY_KINDS)).read()
    indexes = entries_named(table, elf["e_shentsize"], strings, *names)
    found = {index: elf.get_section(index, _LAZY_KINDS) for index in indexes}
    return {index: section for index, section in found.items() if section["sh_type"] == kind}


def segments(elf: Any) -> list[Any]:
    """Their headers alone: pyelftools would parse every section to open the dynamic one."""
    from elftools.common.utils import struct_parse

    places = (elf["e_phoff"] + at * elf["e_phentsize"] for at in range(elf["e_phnum"]))
    return [struct_parse(elf.structs.Elf_Phdr, elf.stream, place) for place in places]


def entries_named(table: bytes, entry_size: int, strings: bytes, *names: bytes) -> list[int]:
    offsets = struct.iter_unpack(f"<I{entry_size - 4}x", table)
    return [index for index, (at,) in enumerate(offsets) if strings.startswith(names, at)]


def name_at(strings: bytes, offset: int) -> str:
    return strings[offset : strings.find(b"\0", offset)].decode(errors="backslashreplace")


def body(section: Any) -> Span:
    content: Span = section.stream.span
    return content.part(section["sh_offset"], section["sh_size"])


class _Stream:
    """A span as the file that pyelftools wants, so that an archive's member need not be copied."""

    def __init__(self, span: Span) -> None:
        self.span, self.at = span, 0
        self._start, self._kept = 0, b""  # pyelftools reads each field by itself

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self.at = offset + (0, self.at, self.span.size)[whence]

    def tell(self) -> int:
        return self.at

    def read(self, size: int) -> bytes:
        if not self._start <= self.at <= self.at + size <= self._start + len(self._kept):
            ahead = max(0, min(max(size, _READ_AHEAD), self.span.size - self.at))
            self._start, self._kept = self.at, self.span.part(self.at, ahead).read()
        data = self._kept[self.at - self._start : self.at - self._start + max(0, size)]
        self.at += len(data)
        return data
