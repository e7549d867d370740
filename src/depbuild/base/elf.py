"""Reading ELF files with pyelftools, in bounded time and memory.

pyelftools finds a name by parsing the whole table, which takes seconds for one large object.
So we pick a table's entries by the name that each starts with, and it parses only those.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from depbuild.base.span import Damaged, Span

ELF = b"\x7fELF"
ELF64 = ELF + b"\x02\x01"  # and little-endian, as on every platform that we build for
SYMBOL = struct.Struct("<IBBH16x")  # its name, its binding and kind, its visibility, its section

# pyelftools parses some other kinds whole as it opens them, trusting the sizes in them.
_LAZY_KINDS = (
    *("SHT_NULL", "SHT_NOBITS", "SHT_PROGBITS", "SHT_STRTAB", "SHT_SYMTAB"),
    *("SHT_DYNAMIC", "SHT_DYNSYM", "SHT_GNU_verneed"),
)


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

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self.at = offset + (0, self.at, self.span.size)[whence]

    def tell(self) -> int:
        return self.at

    def read(self, size: int) -> bytes:
        data = self.span.part(self.at, max(0, min(size, self.span.size - self.at))).read()
        self.at += len(data)
        return data
