"""Finding the GPU code in an object, library or program.

nvcc makes one fat binary per source file. cuobjdump prints a library's as one unbroken list and
holds them all in memory, so we find their borders here and show it a few at a time.
"""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from depbuild.base import elf
from depbuild.base.span import Damaged, Span

FATBIN = b"\x50\xed\x55\xba"
BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
PACKED_BUNDLE = b"CCOB"

_GPU_SECTIONS = (b".nv_fatbin\0", b"__nv_relfatbin\0", b".hip_fatbin\0", BUNDLE)
_SYMBOL_SIZE, _KIND_IN_SYMBOL, _STT_FILE = 24, 4, 4
# What nvcc hands to the host compiler: tmpxft_00000179_00000000-6_gemm.compute_90.cudafe1.cpp
_HOST_FILE = re.compile(r"(?:tmpxft_\w+-\d+_)?(.+?)(?:\.compute_\w+)?\.cudafe1\.cpp")
# Each relocatable object calls its own such function, and the device link that took it defines it.
_REGISTRATION = re.compile(rb"\0(__cudaRegisterLinkedBinary_[^\0]+)")


class FatBinary(NamedTuple):
    """`stem` is its source file's name without the extension, if the symbols tell.

    One that is `linked_away` is relocatable code, left behind in a linked file.
    """

    span: Span
    stem: str | None = None
    linked_away: bool = False


class Container(NamedTuple):
    """Where one file, or one member of an archive, keeps its GPU code."""

    is_linked: bool = False  # a shared library or a program
    fatbins: Sequence[FatBinary] = ()
    registrations: frozenset[bytes] = frozenset()  # names shared by an object and its device link
    bundle_sections: Sequence[Span] = ()
    bundle_entries: Sequence[bytes] = ()  # with -fgpu-rdc, each has a section named after it


def container_of(content: Span) -> Container:
    """That of an ELF file, a .fatbin file or a file of bundles; anything else is empty."""
    if content.starts_with(FATBIN):
        return Container(fatbins=[FatBinary(span) for span in _split(content)])
    if content.starts_with(BUNDLE) or content.starts_with(PACKED_BUNDLE):
        return Container(bundle_sections=[content])
    if not content.starts_with(elf.ELF64):
        return Container()
    with elf.opened(content) as file:
        is_linked = file["e_type"] != "ET_REL"
        sections = elf.sections(file, "SHT_PROGBITS", *_GPU_SECTIONS)
        stems, registrations = _symbols(file) if sections else ({}, frozenset())
    fatbins, bundles, entries = [], [], []
    for index, section in sections.items():
        name, body = section.name.encode(), elf.body(section)
        if name == b".hip_fatbin":
            bundles.append(body)
        elif name.startswith(BUNDLE):
            entries.append(name.removeprefix(BUNDLE))
        else:
            for span in _split(body):
                stem = stems.get((index, section["sh_addr"] + span.start - body.start))
                fatbins.append(FatBinary(span, stem, is_linked and name == b"__nv_relfatbin"))
    return Container(is_linked, fatbins, registrations, bundles, entries)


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


def _symbols(file: Any) -> tuple[dict[tuple[int, int], str], frozenset[bytes]]:
    """The source files' stems, by the section and address of their code; and the registrations."""
    stems, registrations = {}, []
    for symbols in elf.sections(file, "SHT_SYMTAB", b".symtab\0").values():
        if symbols["sh_entsize"] != _SYMBOL_SIZE:
            raise Damaged("its symbol table is not valid")
        table, names = elf.body(symbols).read(), elf.body(symbols.stringtable).read()
        registrations += _REGISTRATION.findall(names)
        kinds = table[_KIND_IN_SYMBOL::_SYMBOL_SIZE]
        for index in elf.entries_named(table, _SYMBOL_SIZE, names, b"fatbinData\0"):
            # A source file's symbols follow the one that names it.
            source = symbols.get_symbol(max(0, kinds.rfind(_STT_FILE, 0, index)))
            if found := _HOST_FILE.fullmatch(source.name):
                code = symbols.get_symbol(index)
                stems[code["st_shndx"], code["st_value"]] = os.path.basename(found[1])
    return stems, frozenset(registrations)
