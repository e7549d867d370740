"""Machine code for one target that is in no fat binary or bundle: a cubin, or AMD's code object.

A program that keeps these chooses among them itself, so they count only together.
"""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from depbuild.arch.target import Capability, Code, Target
from depbuild.base import elf
from depbuild.base.span import Damaged, Span
from depbuild.gpucode.bundles import target_of

_NVIDIA, _AMD = 190, 224  # ELF's numbers for the machines
_HEADER, _SECTION_SIZE, _SEGMENT_SIZE = "<8xB9xH12xQQIH2xHHH2x", 64, 56
_STRTAB, _NOTE, _COMPATIBILITY = 3, 7, 0x70000086
_LARGEST_TABLES = 256 << 20
_CUBINS_FUNCTION = re.compile(rb"\0\.text\.([^\0]+)")
_AMDS_TARGET = re.compile(rb"amd[\w.]{3,12}-amd-amdhsa-[\w:+-]+")


class LooseCode(NamedTuple):
    code: Code
    kernels: frozenset[bytes]
    span: Span  # which can be read only while its file is open


def loose_at(data: Span) -> Span | None:
    """The ELF file that this data starts with, if it is whole and for a GPU."""
    if data.size < 64:
        return None
    _, machine, segments_at, sections_at, _, size, segments, each, count = data.unpack(_HEADER, 0)
    if machine not in (_NVIDIA, _AMD) or (size, each) != (64, _SECTION_SIZE) or not count:
        return None
    end = max(sections_at + count * _SECTION_SIZE, segments_at + segments * _SEGMENT_SIZE)
    return data.part(0, end) if sections_at >= 64 and end <= data.size else None


def is_for_gpu(content: Span) -> bool:
    return content.starts_with(elf.ELF64) and content.unpack("<H", 18)[0] in (_NVIDIA, _AMD)


def read_loose(content: Span) -> LooseCode:
    abi, machine, _, sections_at, flags, _, _, _, count = content.unpack(_HEADER, 0)
    tables: defaultdict[int, bytes] = defaultdict(bytes)
    room = min(content.size, _LARGEST_TABLES)
    for index in range(count):
        kind, offset, size = content.unpack("<4xI16xQQ", sections_at + index * _SECTION_SIZE)
        if kind in (_STRTAB, _NOTE, _COMPATIBILITY):
            if (room := room - size) < 0:
                raise Damaged("the sections of a cubin or code object are not valid")
            tables[kind] += content.part(offset, size).read()
    if machine == _NVIDIA:
        target = _cubins_target(abi, flags, tables[_NOTE], tables[_COMPATIBILITY])
        functions = frozenset(_CUBINS_FUNCTION.findall(tables[_STRTAB]))
        return LooseCode(Code.of([target]), functions, content)
    kernels = frozenset(name for name in tables[_STRTAB].split(b"\0") if name.endswith(b".kd"))
    named = _AMDS_TARGET.search(tables[_NOTE])
    if not (gfx := named and target_of(named[0])) and kernels:
        raise Damaged("a code object does not name its target", "Build it with ROCm 4.1 or later.")
    return LooseCode(Code(gfx=frozenset([gfx] if gfx else [])), kernels, content)


def _cubins_target(abi: int, flags: int, notes: bytes, compatibility: bytes) -> Target:
    """Version 8 of the format came with CUDA 12.8, and CUDA 13 moved its mark for the suffix a."""
    number, is_one_chip = (flags >> 8 & 255, flags & 8) if abi >= 8 else (flags & 255, flags & 2048)
    suffix = "a" if is_one_chip or compatibility.startswith(b"\x02\x09\x01") else ""
    if b"sm_%df " % number in notes:  # only the recorded command tells
        suffix = "f"
    return Target(Capability(*divmod(number, 10)), suffix)


def alternatives(pieces: Sequence[tuple[str, LooseCode]]) -> list[tuple[list[str], Code]]:
    """The names and the code of each group of pieces that stand in for each other.

    Those are the pieces that have a kernel in common. Some libraries name each target's kernels
    differently, so the pieces that have no counterpart make one more group for each vendor.
    """
    leaders: dict[bytes, bytes] = {}

    def leader(kernel: bytes) -> bytes:
        while (above := leaders.setdefault(kernel, kernel)) != kernel:
            leaders[kernel] = kernel = leaders[above]
        return kernel

    pieces = [(name, piece) for name, piece in pieces if piece.kernels]
    for _, piece in pieces:
        first, *others = piece.kernels
        for other in others:
            leaders[leader(other)] = leader(first)
    related = defaultdict(list)
    for name, piece in pieces:
        related[leader(min(piece.kernels))].append((name, piece.code))
    groups: defaultdict[bytes | bool, list[tuple[str, Code]]] = defaultdict(list)
    for kernel, group in related.items():
        codes = {code for _, code in group}
        groups[kernel if len(codes) > 1 else bool(codes.pop().gfx)] += group
    return [_together(group) for group in groups.values()]


def _together(group: Iterable[tuple[str, Code]]) -> tuple[list[str], Code]:
    names, codes = zip(*group, strict=True)
    return list(dict.fromkeys(names)), reduce(operator.or_, set(codes))
