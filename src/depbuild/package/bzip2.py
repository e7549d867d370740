"""bzip2 on every core, as one ordinary stream. Some installers read only a file's first stream.

Each piece is compressed as a stream of one block, and the blocks are joined. They do not end on a
byte, so that is done in bits.
"""

import bz2
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO

_PIECE = 700_000  # a block holds 900 kB, after a first pass that can add a quarter
_HEADER = b"BZh9"
_END_MARK, _END_BITS = 0x177245385090, 48 + 32  # the mark, and the checksum of all blocks
_Block = tuple[int, int, int]  # its bits, how many they are, and its checksum


def compress(source: BinaryIO, target: BinaryIO, threads: int) -> None:
    """The bytes are the same for any number of threads."""
    target.write(_HEADER)
    left_over = count = checksum = 0
    for bits, length, own in _blocks(source, threads):
        checksum = (checksum << 1 | checksum >> 31) & 0xFFFFFFFF ^ own
        bits |= left_over << length
        size, count = divmod(count + length, 8)
        target.write((bits >> count).to_bytes(size))
        left_over = bits & (1 << count) - 1
    end, padding = left_over << _END_BITS | _END_MARK << 32 | checksum, -count % 8
    target.write((end << padding).to_bytes((count + _END_BITS + padding) // 8))


def _blocks(source: BinaryIO, threads: int) -> Iterator[_Block]:
    waiting: deque[Future[_Block]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        while piece := source.read(_PIECE):
            waiting.append(pool.submit(_block_of, piece))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from (one.result() for one in waiting)


def _block_of(piece: bytes) -> _Block:
    stream = bz2.compress(piece).removeprefix(_HEADER)
    checksum, tail = int.from_bytes(stream[6:10]), int.from_bytes(stream[-11:])
    end = _END_MARK << 32 | checksum
    cut = _END_BITS + next(n for n in range(8) if (tail >> n) % (1 << _END_BITS) == end)
    return int.from_bytes(stream) >> cut, 8 * len(stream) - cut, checksum
