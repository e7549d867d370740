"""Reading the GPU code in files, folders and packages."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from depbuild.arch.cover import linkable
from depbuild.arch.target import Code
from depbuild.base.errors import BuildError, InputError
from depbuild.gpucode import containers, packages
from depbuild.gpucode.code import SOURCE_EXTENSIONS, GpuCode
from depbuild.gpucode.containers import ARCHIVE, ELF, FATBIN, THIN_ARCHIVE, Damaged, FatBinary, Span
from depbuild.gpucode.dump import Dump, dump_all

_BINARIES = (ELF, ARCHIVE, THIN_ARCHIVE, FATBIN)
# Far above any library; it stops a small package that unpacks without end.
LARGEST_MEMBER = 16 << 30


def read_tree(folder: Path, cuobjdump: Path) -> list[GpuCode]:
    """The GPU code of every binary under a folder, whatever its name. Links are skipped."""
    found = []
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                try:
                    found += _read_binary(file, str(path.relative_to(folder)), cuobjdump)
                except Damaged as error:
                    is_thin = Span.whole(file).starts_with(THIN_ARCHIVE)
                    fix = "Have the library make a normal one." if is_thin else "Build it again."
                    raise BuildError(str(error), fix) from error
    return _told_apart(found)


def read_file(path: Path, cuobjdump: Path) -> list[GpuCode]:
    """The GPU code of an object, library, program, conda package or wheel."""
    require_readable(path)
    with path.open("rb") as file:
        try:
            if file.peek(8).startswith(_BINARIES):
                return _told_apart(_read_binary(file, path.name, cuobjdump))
            return _told_apart(list(_read_package(path, cuobjdump)))
        except Damaged as error:
            raise InputError(str(error), "Download or build it again.") from error


def require_readable(path: Path) -> None:
    """Refuse what `read_file` cannot read, without the need for cuobjdump."""
    fix = "Name an object, library, program, conda package or wheel."
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}", fix)
    with path.open("rb") as file:
        if not file.read(8).startswith((*_BINARIES, *packages.MAGICS)):
            raise InputError(f"{path}: not a binary or a package", fix)


def _read_package(path: Path, cuobjdump: Path) -> Iterator[GpuCode]:
    """One binary at a time is on disk, under a name of ours; none is ever in memory."""
    with packages.files_of(path) as files:
        for name, size, stream in files:
            head = stream.read(8)
            if not head.startswith(_BINARIES):
                continue
            if size > LARGEST_MEMBER:
                raise InputError(
                    f"{path}: {name} is larger than {LARGEST_MEMBER >> 30} GiB",
                    "Unpack the package and inspect the folder.",
                )
            with tempfile.TemporaryFile(prefix="depbuild-") as copy:
                copy.write(head)
                shutil.copyfileobj(stream, copy, 1 << 20)
                copy.flush()
                try:
                    yield from _read_binary(copy, name, cuobjdump)
                except Damaged as error:
                    raise Damaged(f"{path}: {error}") from error


def _read_binary(file: IO[bytes], name: str, cuobjdump: Path) -> list[GpuCode]:
    content = Span.whole(file)
    names = (os.path.basename(name),)
    try:
        if content.starts_with(THIN_ARCHIVE):
            raise Damaged("a thin archive holds only the paths of its members")
        if not content.starts_with(ARCHIVE):
            fatbins = containers.fat_binaries(content)
            dumps = dump_all([one.span for one in fatbins], cuobjdump)
            return list(_read_object(content, name, names, fatbins, dumps))
        members = [
            (m, part, containers.fat_binaries(part)) for m, part in containers.members(content)
        ]
        dumps = dump_all([one.span for _, _, fatbins in members for one in fatbins], cuobjdump)
        found = [
            (code, part)
            for member, part, fatbins in members
            for code in _read_object(
                part, f"{name}({member})", (*names, os.path.basename(member)), fatbins, dumps
            )
        ]
        if any(code.lto for code, _ in found):
            return list(_with_their_device_links(found))
        return [code for code, _ in found]
    except Damaged as error:
        raise Damaged(f"{name}: cannot read its GPU code: {error}") from error


def _with_their_device_links(members: list[tuple[GpuCode, Span]]) -> Iterator[GpuCode]:
    """A member's LTO IR is spent if another member is the device link that took it."""
    linked = {
        name: one.cubins
        for one, part in members
        if not one.lto
        for name in containers.registrations(part)
    }
    for one, part in members:
        names = containers.registrations(part)
        if one.lto and names and names <= linked.keys():
            made = frozenset(t for name in names for t in linked[name] if linkable(one.code, t))
            yield replace(one, cubins=made, ptx=frozenset(), lto=frozenset(), linked_away=True)
        else:
            yield one


def _read_object(
    content: Span,
    name: str,
    names: tuple[str, ...],
    fatbins: list[FatBinary],
    known: dict[Span, Dump],
) -> Iterator[GpuCode]:
    dumps = [(fatbin, known[fatbin.span]) for fatbin in fatbins]
    is_linked = containers.is_linked(content)
    has_parts = is_linked or len(dumps) > 1
    loadable = {
        target
        for fatbin, dumped in dumps
        if not (fatbin.linked_away or dumped.is_empty)
        for target in dumped.code.cubins
    }
    for number, (fatbin, dumped) in enumerate(dumps, 1):
        code = dumped.code
        if dumped.is_empty or (is_linked and not code):
            continue
        if fatbin.linked_away:
            # nvlink only warns when a file lacks a target, and links without that file.
            code = Code.of(target for target in loadable if linkable(dumped.code, target))
        # The symbols give a source file's name without its extension.
        sources = [fatbin.stem + end for end in SOURCE_EXTENSIONS] if fatbin.stem else []
        if not sources and dumped.identifier:
            sources = [os.path.basename(dumped.identifier)]
        part = sources[0] if sources else f"fat binary {number}"
        yield GpuCode(
            f"{name}({part})" if has_parts else name,
            code.cubins,
            code.ptx,
            names=(*names, *sources),
            anonymous=has_parts and not sources,
            linked_away=fatbin.linked_away,
            lto=code.lto,
        )


def _told_apart(found: list[GpuCode]) -> list[GpuCode]:
    seen: Counter[str] = Counter()
    renamed = []
    for code in found:
        seen[code.member] += 1
        count = seen[code.member]
        renamed.append(replace(code, member=f"{code.member} #{count}") if count > 1 else code)
    return renamed
