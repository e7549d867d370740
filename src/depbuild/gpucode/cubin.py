"""What a cubin records of each of its kernels.

cuobjdump prints launch bounds only in its dump of a whole cubin, which is far too slow for a
large library. So is pyelftools, for gigabytes of cubins with thousands of sections each.
"""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from depbuild.arch.blocks import block_limits, reserved_shared_memory
from depbuild.arch.target import Target
from depbuild.base.elf import ELF64, SYMBOL, SYMTAB, SectionHeader, SectionTable, name_at
from depbuild.base.span import Damaged

_ATTRIBUTE = struct.Struct("<BBH")
_DEFINITIONS, _FUNCTION, _IS_KERNEL = {1, 2, 10, 11, 12, 13}, 2, 0x10  # 10 and up are CUDA's own
_HAS_VALUE = 4
# cuobjdump calls these EIATTR_MAX_THREADS, EIATTR_REQNTID and so on.
_MAX_THREADS, _REQNTID, _FRAME_SIZE, _MIN_STACK_SIZE, _REGCOUNT = 0x05, 0x10, 0x11, 0x12, 0x2F
_ANNOTATIONS, _SPILL_REFILL = 0x55, 1
_CUDA_VERSION, _RECORDS_SPILLS = 0x37, 126  # CUDA 12.6 does, and 11.8 does not
_OF_A_SYMBOL = {_FRAME_SIZE, _MIN_STACK_SIZE, _REGCOUNT}
_OF_A_KERNEL = {_MAX_THREADS, _REQNTID, _ANNOTATIONS, _CUDA_VERSION}
_ABSENT = SectionHeader()
_UNKNOWN = 0xFFFFFFFF  # the stack of a recursion


@dataclass(frozen=True, slots=True)
class Resources:
    """Of one kernel on one target. docs/diff.md explains each."""

    registers: int
    stack: int
    spills: int | None
    shared: int
    launch_bound: int | None
    largest_block: int


class Cubin(NamedTuple):
    kernels: dict[str, Resources]  # by symbol
    is_empty: bool  # it defines no function and no variable


def read_cubin(data: bytes, target: Target) -> Cubin:
    try:
        if data.startswith(ELF64):
            return _read(data, target)
    except (Damaged, struct.error, IndexError):
        pass
    raise Damaged(f"a cubin for sm_{target} is not valid")


def _read(data: bytes, target: Target) -> Cubin:
    def read(offset: int, size: int) -> bytes:
        if offset + size > len(data):
            raise Damaged("it is cut short")
        return data[offset : offset + size]

    def named(name: str) -> SectionHeader:
        return by_name.get(name, _ABSENT)

    table = SectionTable(read)
    by_name, body = table.by_name(), table.body
    symbols, strings = table.entries(SYMTAB, SYMBOL)
    recorded = {}
    for attribute, value in _attributes(body(named(".nv.info")), _OF_A_SYMBOL):
        recorded[attribute, value[0]] = value[1]

    limits = block_limits(target)
    reserved = 0 if table.is_object else reserved_shared_memory(target)
    kernels, is_empty = {}, True
    for index, (at, info, other, place) in enumerate(symbols):
        if not place or info & 15 not in _DEFINITIONS:
            continue
        is_empty = False
        if info & 15 != _FUNCTION or not other & _IS_KERNEL:
            continue
        name = name_at(strings, at)
        own = dict(_attributes(body(named(f".nv.info.{name}")), _OF_A_KERNEL))
        registers = recorded.get((_REGCOUNT, index), named(f".text.{name}").info >> 24)
        stack = recorded.get((_MIN_STACK_SIZE, index), _UNKNOWN)
        stack = recorded.get((_FRAME_SIZE, index), 0) if stack == _UNKNOWN else stack
        stack += named(f".nv.local.{name}").size
        spills = own.get(_ANNOTATIONS, ())[::2].count(_SPILL_REFILL)
        is_counted = spills or not stack or own.get(_CUDA_VERSION, ()) >= (_RECORDS_SPILLS,)
        shared = named(f".nv.shared.{name}").size
        bounds = [math.prod(own[key][:3]) for key in (_MAX_THREADS, _REQNTID) if key in own]
        kernels[name] = Resources(
            registers,
            stack,
            spills if is_counted else None,
            shared - reserved if shared >= reserved else shared,
            min(bounds, default=None),
            min([limits.most_threads(registers), *bounds]),
        )
    return Cubin(kernels, is_empty)


def _attributes(section: bytes, wanted: set[int]) -> Iterator[tuple[int, tuple[int, ...]]]:
    at = 0
    while at < len(section):
        form, attribute, size = _ATTRIBUTE.unpack_from(section, at)
        at += _ATTRIBUTE.size
        if form == _HAS_VALUE:
            if attribute in wanted:
                yield attribute, struct.unpack_from(f"<{size // 4}I", section, at)
            at += size
