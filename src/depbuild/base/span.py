"""Reading parts of a binary file that may be gigabytes long, or damaged."""

import os
import struct
from dataclasses import dataclass
from typing import IO


class Damaged(Exception):
    """The bytes are not what their format requires."""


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

    def unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.part(offset, struct.calcsize(layout)).read())
