"""What a library offers to the code that links it, and what it asks of the loader."""

import re
import struct
from dataclasses import dataclass, field

from depbuild.base import ar, elf
from depbuild.base.process import end_if_stopping
from depbuild.base.span import Span
from depbuild.gpucode.loose import is_for_gpu
from depbuild.gpucode.names import stable_name

_LOCAL, _GLOBAL = 0, 1  # the other bindings are weak and unique
_TAG, _NEEDED, _SONAME = struct.Struct("<qQ"), 1, 14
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
    is_loaded: bool = False  # a shared library or a program, and no archive or object
    soname: str = ""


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
            _add_elf(part, name, linkage, symbols)
    linkage.exports = set(map(stable_name, symbols))
    return linkage


def _add_elf(content: Span, name: str, linkage: Linkage, symbols: set[str]) -> None:
    table = elf.SectionTable.of(content)
    linkage.is_x86 |= table.machine == elf.X86_64
    linkage.is_loaded |= not table.is_object
    tags, strings = table.entries(elf.DYNAMIC, _TAG)
    for tag, at in tags:
        if tag == _NEEDED:
            linkage.needed.add(elf.name_at(strings, at))
        elif tag == _SONAME:
            linkage.soname = elf.name_at(strings, at)
    if not table.is_object and ".so" not in name and ".interp" in table.by_name():
        return  # nothing links to a program
    entries, strings = table.entries(elf.SYMTAB if table.is_object else elf.DYNSYM, elf.SYMBOL)
    linkage.is_whole &= bool(table.headers) and _ONLY_IR not in strings
    # An object's hidden symbols count too, since a static link can use them.
    for at, info, _, section in entries:
        if section and info >> 4 != _LOCAL:
            symbol = elf.name_at(strings, at)
            is_copy = info >> 4 != _GLOBAL and _OF_THE_TOOLCHAIN.match(symbol)
            if not (is_copy or _GENERATED.search(symbol)):
                symbols.add(symbol)
