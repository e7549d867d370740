"""Reading the GPU code in files, folders and packages."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from depbuild.arch.cover import linkable
from depbuild.arch.target import Code
from depbuild.base import console
from depbuild.base.ar import ARCHIVE, THIN_ARCHIVE, members
from depbuild.base.errors import BuildError
from depbuild.base.span import Damaged, Span
from depbuild.gpucode.bundles import bundles_in, targets_of
from depbuild.gpucode.code import SOURCE_EXTENSIONS, GpuCode
from depbuild.gpucode.containers import Container, container_of
from depbuild.gpucode.dump import Cuobjdumps, Dump, dump_all
from depbuild.gpucode.files import binary_files
from depbuild.gpucode.loose import LooseCode, alternatives, is_for_gpu, read_loose

_Object = tuple[Container, str, tuple[str, ...]]  # with its name, and the names for globs


class Binary(NamedTuple):
    path: str  # in its folder or package
    found: Sequence[GpuCode] = ()
    damage: str = ""  # why it cannot be read
    fix: str = ""  # if that is not to get it again
    is_skipped: bool = False  # a file that may hold GPU code, but is not looked into


def read_tree(
    folder: Path, cuobjdumps: Cuobjdumps, is_chosen: Callable[[str], bool] = bool
) -> list[GpuCode]:
    """The GPU code of every binary under a folder, whatever its name. Links are skipped."""
    binaries = _binaries(folder, cuobjdumps, is_chosen)
    for binary in (binary for binary in binaries if binary.damage):
        raise BuildError(binary.damage, binary.fix or "Build it again.")
    return [one for binary in binaries for one in binary.found]


def binaries_in(path: Path, cuobjdumps: Cuobjdumps, globs: Sequence[str] = ()) -> list[Binary]:
    """Those of a folder, conda package or wheel, or the one that a file is. With `globs`, only
    those whose path or name matches one.
    """

    def is_chosen(name: str) -> bool:
        forms = (name, os.path.basename(name))
        return not globs or any(fnmatchcase(form, glob) for form in forms for glob in globs)

    return _binaries(path, cuobjdumps, is_chosen)


def _binaries(path: Path, cuobjdumps: Cuobjdumps, is_chosen: Callable[[str], bool]) -> list[Binary]:
    binaries, loose = [], []
    for name, file in binary_files(path, is_chosen):
        try:
            if not file:
                binaries.append(Binary(name, is_skipped=True))
            elif is_for_gpu(content := Span.whole(file)):
                loose.append((name, read_loose(content)))
            else:
                binaries.append(Binary(name, _told_apart(_read_binary(content, name, cuobjdumps))))
        except Damaged as error:
            damage = f"{name}: cannot read its GPU code: {error}"
            binaries.append(Binary(name, damage=damage, fix=error.fix))
    return [*binaries, *_files_together(loose)]


def _files_together(loose: list[tuple[str, LooseCode]]) -> Iterator[Binary]:
    """The first file of each group stands for it."""
    found = {
        files[0]: [GpuCode(console.some(files, 2), code, tuple(map(os.path.basename, files)))]
        for files, code in alternatives(loose)
    }
    return (Binary(name, found.get(name, ())) for name, _ in loose)


def _read_binary(content: Span, name: str, cuobjdumps: Cuobjdumps) -> list[GpuCode]:
    objects = objects_in(content, name)
    dumps = dump_all([one.span for its, _, _ in objects for one in its.fatbins], cuobjdumps)
    return code_in(content, name, objects, dumps)


def objects_in(content: Span, name: str) -> list[_Object]:
    """The members of an archive, or else the binary itself."""
    if content.starts_with(THIN_ARCHIVE):
        cause = "a thin archive holds only the paths of its members"
        raise Damaged(cause, "Have the library make a normal one.")
    names = (os.path.basename(name),)
    if content.starts_with(ARCHIVE):
        return [
            (container_of(part), f"{name}({member})", (*names, os.path.basename(member)))
            for member, _, part in members(content)
        ]
    return [(container_of(content), name, names)]


def code_in(
    content: Span, name: str, objects: list[_Object], dumps: dict[Span, Dump]
) -> list[GpuCode]:
    found = [
        (code, one[0].registrations)
        for one in objects
        for code in (*_nvidias_in(*one, dumps), *_amds_in(*one))
    ]
    loose = list(_loose_in(objects, name))
    if content.starts_with(ARCHIVE):
        return [*_with_their_device_links(found), *loose]
    return [*(code for code, _ in found), *loose]


def _loose_in(objects: list[_Object], name: str) -> Iterator[GpuCode]:
    """An archive may have each target's in a member of its own."""
    pieces = [(names[-1], piece) for container, _, names in objects for piece in container.loose]
    for number, (holders, code) in enumerate(alternatives(pieces), 1):
        member = f"{name}({'code objects' if code.gfx else 'cubins'} {number})"
        yield GpuCode(member, code, (os.path.basename(name), *holders), anonymous=True)


def _amds_in(container: Container, name: str, names: tuple[str, ...]) -> Iterator[GpuCode]:
    bundles = [one for section in container.bundle_sections for one in bundles_in(section)]
    bundles.append(targets_of(container.bundle_entries))
    bundles = list(filter(None, bundles))
    has_parts = len(bundles) > 1 or container.is_linked
    for number, targets in enumerate(bundles, 1):
        member = f"{name}(bundle {number})" if has_parts else name
        yield GpuCode(member, Code(gfx=targets), names, anonymous=has_parts)


def _with_their_device_links(found: list[tuple[GpuCode, frozenset[bytes]]]) -> Iterator[GpuCode]:
    """A member's LTO IR is spent if another member is the device link that took it."""
    linked = {name: one.code.cubins for one, names in found if not one.code.lto for name in names}
    for one, names in found:
        if one.code.lto and names and names <= linked.keys():
            made = Code.of(t for name in names for t in linked[name] if linkable(one.code, t))
            yield replace(one, code=made, linked_away=True)
        else:
            yield one


def _nvidias_in(
    container: Container, name: str, names: tuple[str, ...], known: dict[Span, Dump]
) -> Iterator[GpuCode]:
    dumps = [(fatbin, known[fatbin.span]) for fatbin in container.fatbins]
    has_parts = container.is_linked or len(dumps) > 1
    loadable = {
        target
        for fatbin, dumped in dumps
        if not (fatbin.linked_away or fatbin.is_data or dumped.is_empty)
        for target in dumped.code.cubins
    }
    for number, (fatbin, dumped) in enumerate(dumps, 1):
        code = dumped.code
        if dumped.is_empty:
            continue
        if fatbin.linked_away:
            # nvlink only warns when a file lacks a target, and links without that file.
            code = Code.of(target for target in loadable if linkable(dumped.code, target))
        # The symbols give a source file's name without its extension.
        sources = [fatbin.stem + end for end in SOURCE_EXTENSIONS] if fatbin.stem else []
        if not sources and dumped.identifier:
            sources = [os.path.basename(dumped.identifier)]
        part = sources[0] if sources else f"fat binary {number}"
        member = f"{name}({part})" if has_parts else name
        anonymous = has_parts and not sources
        yield GpuCode(member, code, (*names, *sources), anonymous, fatbin.linked_away)


def _told_apart(found: list[GpuCode]) -> list[GpuCode]:
    seen: Counter[str] = Counter()
    renamed = []
    for code in found:
        seen[code.member] += 1
        count = seen[code.member]
        renamed.append(replace(code, member=f"{code.member} #{count}") if count > 1 else code)
    return renamed
