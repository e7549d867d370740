"""The values that the rest of depbuild exchanges with this package."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256


@dataclass(frozen=True)
class Patch:
    name: str  # relative to patches/<lib>/, without .j2
    origin: str  # how messages name it
    content: bytes  # rendered and normalised; read again as a plain patch, it stays the same

    @property
    def digest(self) -> str:
        return sha256(self.content).hexdigest()


@dataclass(frozen=True)
class FileContent:
    data: bytes
    executable: bool


Changes = Mapping[str, tuple[FileContent | None, FileContent | None]]  # before and after, by path
