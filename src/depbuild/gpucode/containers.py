"""Finding the GPU code in an object, library or program.

nvcc makes one fat binary per source file. cuobjdump prints a library's as one unbroken list and
holds them all in memory, so we find their borders here and show it a few at a time.
"""

import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from depbuild.base import elf
from depbuild.base.span import Damaged, Span
from depbuild.gpucode import windows
from depbuild.gpucode.bundles import BUNDLE, PACKED_BUNDLE
from depbuild.gpucode.embedded import embedded_in
from depbuild.gpucode.fatbins import FATBIN, fatbins_in
from depbuild.gpucode.loose import LooseCode, is_for_gpu, read_loose

BITCODE = b"BC\xc0\xde"

_FATBINS, _RELOCATABLE, _BUNDLES = b".nv_fatbin", b"__nv_relfatbin", b".hip_fatbin"
_GPU_SECTIONS = (_FATBINS, _RELOCATABLE, _BUNDLES)
_ON_WINDOWS = {name[:8]: name for name in _GPU_SECTIONS}
_BUNDLES_INDEX, _GCCS_IR = b".hipFatBinSegment", b".gnu.lto_.symtab"
_CLANGS_OFFLOADING = b".llvm.offloading"
_MSVCS_IR = b"\0\0\xff\xff\1\0"
_REGISTERING = (b"__cudaRegister", b"__hipRegister")
_SYMBOL_SIZE, _KIND_IN_SYMBOL, _STT_FILE = 24, 4, 4
# What nvcc hands to the host compiler: tmpxft_00000179_00000000-6_gemm.compute_90.cudafe1.cpp
_HOST_FILE = re.compile(r"(?:tmpxft_\w+-\d+_)?(.+?)(?:\.compute_\w+)?\.cudafe1\.cpp")
# Each relocatable object calls its own such function, and the device link that took it defines it.
_REGISTRATION = re.compile(rb"\0(__cudaRegisterLinkedBinary_[^\0]+)")


class FatBinary(NamedTuple):
    """`stem` is its source file's name without the extension, if the symbols tell.

    One that is `linked_away` is relocatable code, left behind in a linked file. One that
    `is_data` is loaded by the program itself, and not by CUDA's runtime.
    """

    span: Span
    stem: str | None = None
    linked_away: bool = False
    is_data: bool = False


class Container(NamedTuple):
    """Where one file, or one member of an archive, keeps its GPU code."""

    is_linked: bool = False  # a shared library or a program
    fatbins: Sequence[FatBinary] = ()
    registrations: frozenset[bytes] = frozenset()  # names shared by an object and its device link
    bundle_sections: Sequence[Span] = ()
    bundle_entries: Sequence[bytes] = ()  # with -fgpu-rdc, each has a section named after it
    loose: Sequence[LooseCode] = ()


def container_of(content: Span) -> Container:
    """Content of an unknown format is still searched for what it keeps as data."""
    if content.starts_with(FATBIN):
        return Container(fatbins=[FatBinary(span) for span in fatbins_in(content)])
    if content.starts_with(BUNDLE) or content.starts_with(PACKED_BUNDLE):
        return Container(bundle_sections=[content])
    if is_for_gpu(content):
        return Container(loose=[read_loose(content)])
    if content.starts_with(elf.ELF64):
        return _of_elf(content)
    if windows.is_program(content):
        named = ((_ON_WINDOWS.get(name), body) for name, body in windows.sections(content))
        return _gathered(content, [(name, body) for name, body in named if name], is_linked=True)
    container = _gathered(content)
    if content.starts_with(BITCODE) or content.starts_with(_MSVCS_IR):
        _refuse_hidden_in_ir(content, container)
    return container


def _of_elf(content: Span) -> Container:
    with elf.opened(content) as file:
        is_linked = file["e_type"] != "ET_REL"
        names = [name + b"\0" for name in (*_GPU_SECTIONS, _BUNDLES_INDEX)]
        sections = elf.sections(file, "SHT_PROGBITS", *names, BUNDLE, _GCCS_IR)
        symbols, registrations = _symbols(file) if sections else ({}, frozenset())
        if not is_linked and _has_section(file, _CLANGS_OFFLOADING):
            raise Damaged(
                "an object has unlinked code of Clang's new offload driver",
                "Link it into a shared library, or build it with --no-offload-new-driver.",
            )
    bodies = [(section.name.encode(), elf.body(section)) for section in sections.values()]
    stems = {
        content.start + sections[index]["sh_offset"] + address - sections[index]["sh_addr"]: stem
        for (index, address), stem in symbols.items()
        if index in sections
    }
    container = _gathered(content, bodies, is_linked, stems)._replace(registrations=registrations)
    if any(name.startswith(_GCCS_IR) for name, _ in bodies):
        _refuse_hidden_in_ir(content, container)
    has_bundles = container.bundle_sections or container.bundle_entries
    if not has_bundles and _BUNDLES_INDEX in dict(bodies):
        raise Damaged(
            "it registers code for AMD's GPUs that is in no bundle of its own",
            "Use a build that is linked, and that keeps its code in the binary.",
        )
    return container


def _has_section(file: Any, name: bytes) -> bool:
    names = file.num_sections() and file.get_section(file.get_shstrndx(), ("SHT_STRTAB",))
    return bool(names) and name + b"\0" in elf.body(names).read()


def _gathered(
    content: Span,
    sections: Sequence[tuple[bytes, Span]] = (),
    is_linked: bool = False,
    stems: dict[int, str] | None = None,
) -> Container:
    fatbins, bundles, entries, loose = [], [], [], []
    for name, body in sections:
        if name == _BUNDLES:
            bundles.append(body)
        elif name.startswith(BUNDLE):
            entries.append(name.removeprefix(BUNDLE))
        elif name in (_FATBINS, _RELOCATABLE):
            is_spent = is_linked and name == _RELOCATABLE
            fatbins += [
                FatBinary(s, (stems or {}).get(s.start), is_spent) for s in fatbins_in(body)
            ]
    for span in embedded_in(content, known=[body for _, body in sections]):
        if span.starts_with(FATBIN):
            fatbins.append(FatBinary(span, is_data=True))
        elif span.starts_with(elf.ELF64):
            loose.append(read_loose(span))
        else:
            bundles.append(span)
    return Container(is_linked, fatbins, frozenset(), bundles, entries, loose)


def _refuse_hidden_in_ir(content: Span, found: Container) -> None:
    """An object for the host's link-time optimisation shows only the names of its symbols."""
    if not (found.fatbins or found.bundle_sections) and any(content.search(*_REGISTERING)):
        raise Damaged(
            "an object keeps it inside the host compiler's IR",
            "Build it without the host's link-time optimisation, or add -ffat-lto-objects.",
        )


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
