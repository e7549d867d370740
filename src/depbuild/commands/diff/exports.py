"""What a library offers to the code that links it, and what it asks of the loader."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from depbuild.base import ar, elf
from depbuild.base.process import end_if_stopping
from depbuild.base.span import Damaged, Span
from depbuild.gpucode.loose import is_for_gpu
from depbuild.gpucode.names import stable_name

_LOCAL, _GLOBAL = 0, 1  # the other bindings are weak and unique
_ONLY_IR = b"\0__gnu_lto_slim\0"
_ARCHIVES_INDEXES = ("", "/SYM64")
# What the compilers and the linker add for their own use, and what no other file can name.
_GENERATED = re.compile(
    r"__device_stub_|_GLOBAL__N_|\d_INTERNAL_"
    r"|^(?:__cudaRegisterLinkedBinary_|__fatbinwrap_|__nv_|__hip_(?:cuid|fatbin|gpubin)|DW\.ref\.)"
    r"|^hostRef\w+Linkage$|^_(?:init|fini|edata|end|_end__|_bss_start(?:__)?|_?bss_end__)$"
)
# Inline functions and templates of the toolchain's headers. Whoever uses one has a copy of it.
_OF_THE_TOOLCHAIN = re.compile(
    r"_Z(?:T[VTISHW]|GV)?Z*[NP]?[rVK]*[RO]?"
    r"(?:S[tabsiod]|9__gnu_cxx|6thrust|3cub|4cuda|4dim3|6__half|13__nv_bfloat16|(?:n[wa]m|d[la]Pv))"
)


@dataclass
class Linkage:
    exports: set[str] = field(default_factory=set)  # by their stable names
    needed: set[str] = field(default_factory=set)
    is_x86: bool = False
    is_whole: bool = True  # else it has parts whose symbols we cannot read


def linkage_of(content: Span, name: str) -> Linkage:
    linkage, symbols = Linkage(), set[str]()
    parts = [content]
    if content.starts_with(ar.ARCHIVE):
        parts = [part for member, _, part in ar.members(content) if member not in _ARCHIVES_INDEXES]
    for part in parts:
        end_if_stopping()
        if not part.starts_with(elf.ELF64):
            linkage.is_whole &= not part.size
        elif not is_for_gpu(part):
            with elf.opened(part) as file:
                linkage.is_x86 |= file["e_machine"] == "EM_X86_64"
                for dynamic in elf.sections(file, "SHT_DYNAMIC", b".dynamic\0").values():
                    linkage.needed.update(tag.needed for tag in dynamic.iter_tags("DT_NEEDED"))
                for table, strings in _symbol_tables(file, name):
                    linkage.is_whole &= _ONLY_IR not in strings
                    symbols.update(_exported(table, strings))
                linkage.is_whole &= bool(file.num_sections())
    linkage.exports = set(map(stable_name, symbols))
    return linkage


def _symbol_tables(file: Any, name: str) -> Iterator[tuple[bytes, bytes]]:
    """A program has none that counts: nothing links to it."""
    if file["e_type"] == "ET_REL":
        tables = elf.sections(file, "SHT_SYMTAB", b".symtab\0")
    elif ".so" in name or all(one["p_type"] != "PT_INTERP" for one in elf.segments(file)):
        tables = elf.sections(file, "SHT_DYNSYM", b".dynsym\0")
    else:
        return
    for table in tables.values():
        if table["sh_entsize"] != elf.SYMBOL.size:
            raise Damaged("its symbol table is not valid")
        yield elf.body(table).read(), elf.body(table.stringtable).read()


def _exported(table: bytes, strings: bytes) -> Iterator[str]:
    """An object's hidden symbols count too, since a static link can use them."""
    for at, info, _, section in elf.SYMBOL.iter_unpack(table):
        if section and info >> 4 != _LOCAL:
            symbol = elf.name_at(strings, at)
            is_copy = info >> 4 != _GLOBAL and _OF_THE_TOOLCHAIN.match(symbol)
            if not (is_copy or _GENERATED.search(symbol)):
                yield symbol
