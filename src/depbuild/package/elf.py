"""Programs and shared libraries: finding them, and reading their dynamic sections."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from depbuild.base import elf
from depbuild.base.span import Damaged, Span

_HOSTS = ("EM_X86_64", "EM_AARCH64")  # a cubin is an ELF file too


class Linked(NamedTuple):
    path: Path
    needed: tuple[str, ...]
    rpath: tuple[str, ...]
    soname: str


def dynamically_linked(paths: Iterable[Path]) -> Iterator[Linked]:
    """A static program has no dynamic section, and nor has a file of debug information."""
    for path in paths:
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file, suppress(Damaged):  # the verify step reports damage
                if (content := Span.whole(file)).starts_with(elf.ELF64):
                    yield from _linked(path, content)


def _linked(path: Path, content: Span) -> Iterator[Linked]:
    with elf.opened(content) as file:
        if file["e_machine"] not in _HOSTS:
            return
        for section in elf.sections(file, "SHT_DYNAMIC", b".dynamic\0").values():
            needed = tuple(tag.needed for tag in section.iter_tags("DT_NEEDED"))
            soname = "".join(tag.soname for tag in section.iter_tags("DT_SONAME"))
            searched = [tag.runpath for tag in section.iter_tags("DT_RUNPATH")]
            searched = searched or [tag.rpath for tag in section.iter_tags("DT_RPATH")]
            yield Linked(path, needed, tuple(filter(None, ":".join(searched).split(":"))), soname)
