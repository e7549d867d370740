"""Knowing an object or a binary again, after it was copied, renamed, stripped or archived."""

import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from depbuild.base import ar, elf
from depbuild.base.span import Damaged, Span

_PROGBITS, _ALLOCATED = 1, 2
_HOST_MACHINES = (62, 183)  # x86-64 and AArch64
_FEW_BYTES = 1024  # files this small may differ in nothing but their symbols
_CHUNK = 2**24
# A device link's object refers by such a symbol to each object whose GPU code it took.
_DEVICE_MODULE = re.compile(rb"__fatbinwrap_\w+")


class Mark(NamedTuple):
    size: int
    digest: bytes


class Piece:
    """An ELF file, or such a member of an archive."""

    def __init__(self, member: str, content: Span) -> None:
        self.member, self._content = member, content
        self._table = table = elf.SectionTable.of(content)
        self.is_object, self.is_for_host = table.is_object, table.machine in _HOST_MACHINES
        loader = None if self.is_object else table.by_name().get(".interp")  # patchelf may set it
        self._loaded = [
            one
            for one in table.headers
            if one.kind == _PROGBITS and one.flags & _ALLOCATED and one.size and one != loader
        ]
        self.size = sum(one.size for one in self._loaded)

    def mark(self) -> Mark:
        """Of its code and data, which neither `strip` nor another RPATH changes."""
        parts = [self._content.part(one.offset, one.size) for one in self._loaded]
        digests = list(map(_digest, parts or [self._content]))  # an object for LTO has no code yet
        if self.size < _FEW_BYTES:
            kept = elf.SYMTAB if self.is_object else elf.DYNSYM
            symbols, names = self._table.entries(kept, elf.SYMBOL)
            digests += [elf.name_at(names, at).encode() for at, kind, *_ in symbols if kind >> 4]
        return Mark(self.size, sha256(b"\0".join(sorted(digests))).digest())

    def device_modules(self) -> set[bytes]:
        return {*_DEVICE_MODULE.findall(self._table.entries(elf.SYMTAB, elf.SYMBOL)[1])}


def pieces_in(path: str) -> Iterator[Piece]:
    """Each lasts until the last is taken. Other steps report a file that is damaged."""
    with suppress(Damaged, FileNotFoundError, PermissionError), open(path, "rb") as file:
        whole = Span.whole(file)
        is_archive = whole.starts_with(ar.ARCHIVE)
        for member, _, content in ar.members(whole) if is_archive else [("", whole, whole)]:
            if content.starts_with(elf.ELF64):
                yield Piece(member, content)


def device_modules_of(archive: str) -> set[bytes]:
    """From its index alone, since NVIDIA's are up to a gigabyte."""
    with suppress(Damaged, FileNotFoundError), open(archive, "rb") as file:
        if (whole := Span.whole(file)).starts_with(ar.ARCHIVE):
            for _, _, index in ar.members(whole):
                return {*_DEVICE_MODULE.findall(index.read())}
    return set()


def _digest(content: Span) -> bytes:
    digest = sha256()
    for at in range(0, content.size, _CHUNK):
        digest.update(content.part(at, min(_CHUNK, content.size - at)).read())
    return digest.digest()
