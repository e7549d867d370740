"""Reading parts of a binary file that may be gigabytes long, or damaged."""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

_CHUNK = 1 << 20


class Damaged(Exception):
    """The bytes are not what their format requires, or are in a form that we cannot read."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause)
        self.fix = fix


@dataclass(frozen=True)
class Span:
    """A stretch of an open file, which several threads may read at once."""

    file: IO[bytes]
    start: int
    size: int

    @classmethod
    def whole(cls, file: IO[bytes]) -> "Span":
        return cls(file, 0, os.fstat(file.fileno()).st_size)

    def part(self, offset: int, size: int) -> "Span":
        if offset + size > self.size:
            raise Damaged("it is cut short")
        return Span(self.file, self.start + offset, size)

    def read(self) -> bytes:
        return os.pread(self.file.fileno(), self.size, self.start)

    def starts_with(self, magic: bytes) -> bool:
        return self.size >= len(magic) and self.part(0, len(magic)).read() == magic

    def search(self, *needles: bytes) -> Iterator[tuple[int, bytes]]:
        """The offset of each occurrence, in order. The span is read once, in pieces."""
        overlap = max(map(len, needles)) - 1
        for start in range(0, self.size, _CHUNK):
            chunk = self.part(start, min(_CHUNK + overlap, self.size - start)).read()
            found = []
            for needle in needles:
                at = -1
                while 0 <= (at := chunk.find(needle, at + 1)) < _CHUNK:
                    found.append((start + at, needle))
            yield from sorted(found)

    def unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.part(offset, struct.calcsize(layout)).read())
