"""Programs, shared libraries and objects: what each asks of the dynamic loader."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from depbuild.base import ar, elf
from depbuild.base.errors import BuildError
from depbuild.base.span import Damaged, Span

PLATFORMS = {"EM_X86_64": "linux-64", "EM_AARCH64": "linux-aarch64"}
_GPUS = ("EM_CUDA", "EM_AMDGPU")  # their code is in ELF files too
_EXECUTABLE_SEGMENT, _EXECUTABLE_SECTION = 1, 4


class Linked(NamedTuple):
    path: Path
    machine: str
    needed: tuple[str, ...]
    rpath: tuple[str, ...]
    soname: str
    versions: tuple[str, ...]  # of the symbols that it needs, such as GLIBC_2.28
    has_executable_stack: bool


def dynamically_linked(paths: Iterable[Path], top: Path) -> Iterator[Linked]:
    """Static programs and files of debug information are not. Errors name a file from `top`."""
    for path in paths:
        if path.is_file() and not path.is_symlink():
            with _reading(path, top) as content:
                if content.starts_with(elf.ELF):
                    with elf.opened(content) as file:
                        yield from _linked(path, file)


def asking_for_executable_stack(path: Path, top: Path) -> Iterator[str]:
    """The members of a static library that would give one to whatever links them."""
    with _reading(path, top) as archive:
        for name, _, content in ar.members(archive) if archive.starts_with(ar.ARCHIVE) else ():
            if content.starts_with(elf.ELF64):
                table = elf.SectionTable.of(content)
                flags = [one.flags & _EXECUTABLE_SECTION for one in table.named(b".note.GNU-stack")]
                if _is_executable(flags, on_x86=table.machine == elf.X86_64):
                    yield name


@contextmanager
def _reading(path: Path, top: Path) -> Iterator[Span]:
    try:
        with path.open("rb") as file:
            yield Span.whole(file)
    except Damaged as damage:
        raise BuildError(
            f"{os.path.relpath(path, top)} cannot be read, so it cannot be checked: {damage}",
            "Have the library install the file as the linker wrote it, or leave it out.",
        ) from None


def _linked(path: Path, file: Any) -> Iterator[Linked]:
    segments = elf.segments(file)
    is_dynamic = any(one["p_type"] == "PT_DYNAMIC" and one["p_filesz"] for one in segments)
    if file["e_machine"] in _GPUS or not is_dynamic:
        return
    if elf.sections(file, "SHT_NOBITS", b".dynamic\0"):
        return
    if not (dynamic := list(elf.sections(file, "SHT_DYNAMIC", b".dynamic\0").values())):
        raise Damaged("its table of sections is gone")

    def tags(kind: str) -> list[str]:
        return [getattr(tag, kind) for tag in dynamic[0].iter_tags(f"DT_{kind.upper()}")]

    stacks = [
        one["p_flags"] & _EXECUTABLE_SEGMENT for one in segments if one["p_type"] == "PT_GNU_STACK"
    ]
    yield Linked(
        path,
        file["e_machine"],
        tuple(tags("needed")),
        tuple(filter(None, ":".join(tags("runpath") or tags("rpath")).split(":"))),
        "".join(tags("soname")),
        tuple(sorted(_versions(file))),
        _is_executable(stacks, on_x86=file["e_machine"] == "EM_X86_64"),
    )


def _versions(file: Any) -> Iterator[str]:
    for section in elf.sections(file, "SHT_GNU_verneed", b".gnu.version_r\0").values():
        entries = (one.name for _, its in section.iter_versions() for one in its)
        yield from islice(entries, elf.body(section).size // 16)  # a damaged chain may be a loop


def _is_executable(flags: list[int], *, on_x86: bool) -> bool:
    """On x86-64, a file that says nothing of its stack gets an executable one."""
    return any(flags) if flags else on_x86
