"""Letting a package's binaries find each other and their dependencies, wherever it is put."""

import mmap
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from depbuild.base.errors import BuildError
from depbuild.base.files import read_state
from depbuild.base.process import output_of
from depbuild.package.elf import Linked
from depbuild.sandbox.folder import Sandbox

_ORIGIN = re.compile(r"^\$(ORIGIN|\{ORIGIN\})")
# What a toolchain has there is for linking, or stands in for the machine's own.
_NOT_FOR_RUNNING = re.compile(r"[\w-]+-linux-gnu(/.*)?|lib/gcc(/.*)?|(.*/)?(stubs|(cuda-)?compat)")
_TOOLKITS_OWN = re.compile(r"targets/[^/]+/lib")  # lib/ has a link to each of its libraries


def set_rpaths(
    paths: Sequence[Path], binaries: Sequence[Linked], stage: Path, sandbox: Sandbox
) -> None:
    """`paths` is all that the stage holds. A dependency's folder counts as if it were there too."""
    ours = defaultdict(list)  # by a file's name, the folders that have one
    for path in [*paths, *filter(None, map(_link_by_soname, binaries))]:
        ours[path.name].append(path.parent)
    usual = (sandbox.prefix / "lib", sandbox.sysroot / "lib64")
    theirs = cache(lambda: _dependencies_folders(sandbox))

    for binary in binaries:
        here = binary.path.parent
        folders = [*_given_by_build(binary, stage, sandbox), stage / "lib"]
        for name in map(os.path.basename, binary.needed):
            is_usual = any((top / name).exists() for top in usual)
            homes = ours[name] or [stage / one for one in (() if is_usual else theirs()[name])]
            if homes and {*folders}.isdisjoint(homes):
                folders.append(min(homes, key=lambda one: os.path.relpath(one, here).count("..")))
        entries = (f"$ORIGIN/{os.path.relpath(one, here)}".removesuffix("/.") for one in folders)
        try:
            patch_rpath(binary, ":".join(dict.fromkeys(entries)), sandbox.program("patchelf"))
        except BuildError as error:
            cause = f"cannot set the RPATH of {binary.path.relative_to(stage)}: {error.cause}"
            raise BuildError(cause, error.fix) from None


def patch_rpath(binary: Linked, rpath: str, patchelf: Path) -> None:
    # patchelf leaves old text in the file. A path's last part may be the name of a symbol too.
    paths = [one for one in (*binary.needed, *binary.rpath) if one.startswith("/")]
    with binary.path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        for path in sorted(paths, key=len, reverse=True):
            places = (content.find(os.fsencode(path) + end, 0) for end in (b"\0", b":"))
            if start := min((place for place in places if place > 0), default=0):
                content.seek(start)
                content.write(os.fsencode(_crossed_out(path)))
    # A library with no SONAME is recorded by the path that the linker was given.
    for name in (name for name in binary.needed if "/" in name):
        old = _crossed_out(name) if name in paths else name
        output_of([patchelf, "--replace-needed", old, os.path.basename(name), binary.path])
    change = ["--force-rpath", "--set-rpath", rpath] if rpath else ["--remove-rpath"]
    output_of([patchelf, *change, binary.path])


def _crossed_out(path: str) -> str:
    folder, slash, name = path.rpartition("/")
    return "X" * len(os.fsencode(folder)) + slash + name


def _link_by_soname(binary: Linked) -> Path | None:
    """What links a library asks for it by this name. Some leave the link for ldconfig to make."""
    link = binary.path.parent / os.path.basename(binary.soname or binary.path.name)
    if os.path.lexists(link) or not binary.path.name.startswith("lib"):
        return None
    link.symlink_to(binary.path.name)
    return link


def _given_by_build(binary: Linked, stage: Path, sandbox: Sandbox) -> Iterator[Path]:
    """The entries of its RPATH that an installed package has too."""
    dependencies = (sandbox.prefix, sandbox.toolchain.environment.prefix)
    for entry in binary.rpath:
        folder = Path(os.path.normpath(_ORIGIN.sub(lambda _: str(binary.path.parent), entry)))
        for top in filter(folder.is_relative_to, (stage, sandbox.install_prefix, *dependencies)):
            inner = str(folder.relative_to(top))
            is_left_out = _NOT_FOR_RUNNING.fullmatch(inner) or _TOOLKITS_OWN.fullmatch(inner)
            if not (is_left_out and top in dependencies):
                yield stage / inner


def _dependencies_folders(sandbox: Sandbox) -> dict[str, list[str]]:
    """By a library's name, the folders in which the toolchain's packages have one."""
    folders = defaultdict(list)
    for record in sorted(sandbox.prefix.glob("conda-meta/*.json")):
        for folder, name in map(os.path.split, read_state(record).get("files", ())):
            if ".so" in name and not _NOT_FOR_RUNNING.fullmatch(folder):
                folders[name].append(folder)
    return folders
