"""Programs and shared libraries: finding them, and their dynamic sections through patchelf."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from depbuild.base.errors import BuildError
from depbuild.base.process import output_of

_EXECUTABLE_OR_SHARED = (2, 3)
_X86_64_OR_AARCH64 = (62, 183)  # a cubin is an ELF file too


@dataclass(frozen=True)
class Linked:
    path: Path
    needed: tuple[str, ...]
    rpath: tuple[str, ...]
    soname: str


def dynamically_linked(paths: Iterable[Path], patchelf: Path) -> Iterator[Linked]:
    for path in paths:
        if path.is_symlink() or not path.is_file():
            continue
        with path.open("rb") as file:
            head = file.read(20)
        kind, machine = (int.from_bytes(head[at : at + 2], "little") for at in (16, 18))
        if (
            head[:4] == b"\x7fELF"
            and kind in _EXECUTABLE_OR_SHARED
            and machine in _X86_64_OR_AARCH64
        ):
            with suppress(BuildError):  # patchelf refuses a static program
                needed = output_of([patchelf, "--print-needed", path]).splitlines()
                soname = output_of([patchelf, "--print-soname", path]).strip()
                rpath = output_of([patchelf, "--print-rpath", path]).strip().split(":")
                yield Linked(path, tuple(needed), tuple(filter(None, rpath)), soname)
