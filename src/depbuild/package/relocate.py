"""Taking every path of the build out of the installed files."""

import mmap
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from depbuild.base import ar, console, elf
from depbuild.base.errors import BuildError
from depbuild.base.files import replacing
from depbuild.base.prefix import PIECE
from depbuild.base.reproducible import FIXED_ROOT, PLACEHOLDER
from depbuild.base.span import Damaged, Span
from depbuild.package.contents import check_binaries, check_installable
from depbuild.package.elf import dynamically_linked
from depbuild.package.pack import settle
from depbuild.package.prefix_strings import PrefixStrings
from depbuild.package.rpath import set_rpaths
from depbuild.package.text_files import BUILD, PREFIX, rewrite
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.layout import INSTALLED

_CHUNK = 2**22
_PLACEHOLDER = PLACEHOLDER.encode()
_ALLOW = "\nIf that does no harm, list the file in verify.harmless_paths."


def relocate(
    stage: Path, sandbox: Sandbox, compiled: PrefixStrings, harmless: Sequence[str]
) -> dict[str, str]:
    """Returns the files that conda must write its prefix into, each with "text" or "binary"."""
    _drop_pips_notes(stage)
    paths = sorted(stage.rglob("*"))
    for path in paths:
        check_installable(path, stage)
    files = [path for path in paths if path.is_file() and not path.is_symlink()]
    for path in filter(Path.is_symlink, paths):
        _make_relative(path, stage, sandbox)
    for path in files:
        if path.stat().st_nlink > 1:  # each name may need its own RPATH
            with replacing(path) as copy:
                shutil.copy(path, copy)
        settle(path, sandbox.epoch)  # which also makes it writable
        _undate_archive(path)
    binaries = list(dynamically_linked(files, stage))
    check_binaries(paths, binaries, stage, sandbox)
    set_rpaths(paths, binaries, stage, sandbox)

    marks, prefix = _marks(sandbox), os.fsencode(sandbox.install_prefix)
    needles = [*map(os.fsencode, marks), PIECE]
    moved = _seen_at_other_depths(paths)
    placeholders: dict[str, str] = {}
    corrupted, dead = [], []
    for path in files:
        name = str(path.relative_to(stage))
        found, is_binary = search(path, needles)
        fault = dead_path = ""
        if found and _is_cached_byte_code(path):
            path.unlink()  # Python makes it again
            continue
        if is_binary and found:
            _overwrite(path, prefix, os.fsencode(sandbox.root))
            found, _ = search(path, needles)
            placeholders |= {name: "binary"} if _PLACEHOLDER in found else {}
            fault = _fault_of(path, prefix, compiled)
            dead_path = os.fsdecode(max(found - {_PLACEHOLDER, PIECE}, key=len, default=b""))
        elif found - {PIECE}:
            is_moved = not moved.isdisjoint([path, *path.parents])
            up = None if is_moved else os.path.relpath(stage, path.parent)
            needs_conda, dead_path = rewrite(path, marks, up)
            placeholders |= {name: "text"} if needs_conda else {}
        if not any(fnmatchcase(name, glob) for glob in harmless):
            corrupted += [f"{name} ({fault})"] if fault else []
            dead += [f"{name} ({dead_path})"] if dead_path else []
        settle(path, sandbox.epoch)
    for link in filter(Path.is_symlink, stage.rglob("*")):
        settle(link, sandbox.epoch)
    if corrupted:
        raise BuildError(
            f"{console.some(corrupted, 3)}: holds the install prefix, "
            "and would be corrupted when conda writes a shorter one over it",
            "Have the code find its files from its own place, or read the prefix through a "
            f"`const char *volatile`.{_ALLOW}",
        )
    if dead:
        raise BuildError(
            f"{console.some(dead, 3)}: holds a path of this build, which no other machine has",
            f"Patch the definition or the template that puts it there.{_ALLOW}",
        )
    return placeholders


def _fault_of(path: Path, prefix: bytes, compiled: PrefixStrings) -> str:
    with path.open("rb") as file:
        is_code = file.read(len(ar.ARCHIVE)).startswith((elf.ELF, ar.ARCHIVE))
    return (compiled if is_code else PrefixStrings()).fault_in(path, prefix)


def _drop_pips_notes(stage: Path) -> None:
    """pip notes the folder that it installed from."""
    for note in stage.glob("lib/python3.*/site-packages/*.dist-info/direct_url.json"):
        note.unlink()
        if (record := note.with_name("RECORD")).is_file():
            record.write_bytes(re.sub(rb".*/direct_url\.json,.*\n", b"", record.read_bytes()))


def _is_cached_byte_code(path: Path) -> bool:
    source = path.parent.with_name(path.name.partition(".")[0] + ".py")
    return path.parent.name == "__pycache__" and source.is_file()


def _seen_at_other_depths(paths: list[Path]) -> set[Path]:
    """The files and folders that a link leads to from nearer to the prefix, or from further."""
    targets = {link: Path(os.path.realpath(link)) for link in paths if link.is_symlink()}
    return {real for link, real in targets.items() if len(link.parts) != len(real.parts)}


def _marks(sandbox: Sandbox) -> dict[str, bytes]:
    """What each path of the build stands for, in the order in which they are replaced."""
    prefixes = [sandbox.install_prefix, sandbox.root / INSTALLED, sandbox.prefix]
    marks = dict.fromkeys(map(str, [*prefixes, sandbox.toolchain.environment.prefix]), PREFIX)
    for name, path in sandbox.toolkit_parts.items():
        place = os.fsencode(path.relative_to(sandbox.prefix))
        marks[str(sandbox.toolkit / name)] = PREFIX + b"/" + place
    return marks | {
        str(sandbox.toolkit): PREFIX,
        str(sandbox.bin): PREFIX + b"/bin",
        PLACEHOLDER: PREFIX,
        str(sandbox.root): BUILD,
    }


def _make_relative(link: Path, stage: Path, sandbox: Sandbox) -> None:
    target = os.readlink(link)
    # A script may have put DESTDIR before the prefix.
    whole = Path(target.removeprefix(str(sandbox.destdir)))
    if whole.is_relative_to(sandbox.install_prefix):
        target = os.path.relpath(stage / whole.relative_to(sandbox.install_prefix), link.parent)
        link.unlink()
        link.symlink_to(target)
    # By its text too: a link that leaves the stage and comes back would not find the prefix.
    leaves = os.path.normpath(link.parent.relative_to(stage) / target).split("/")[0] in ("", "..")
    if leaves or not Path(os.path.realpath(link)).is_relative_to(stage):
        raise BuildError(
            f"{link.relative_to(stage)} is installed as a link to {target}, outside the package",
            "Patch it to install the file itself.",
        )


def _undate_archive(path: Path) -> None:
    """`ar` and `ranlib` write the time, the user and the umask into a static library's headers."""
    with path.open("r+b") as file, suppress(Damaged):  # the verify step reports damage
        if (content := Span.whole(file)).starts_with(ar.ARCHIVE):
            for _, header, _ in ar.members(content):
                os.pwrite(file.fileno(), b"%-12d%-6d%-6d%-8d" % (0, 0, 0, 644), header.start + 16)


def _overwrite(path: Path, prefix: bytes, root: bytes) -> None:
    """The prefix, and the names of Fortran sources, which gfortran keeps for its messages."""
    fortran = re.escape(root) + rb"(?=/[^\0 ]*\.[fF](?:or|\d\d)?\b)"
    same_length = {
        re.escape(prefix): _PLACEHOLDER,
        fortran: FIXED_ROOT.encode().rjust(len(root), b"/"),
    }
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        for pattern, new in same_length.items():
            for start, end in [found.span() for found in re.finditer(pattern, content)]:
                content[start:end] = new


def search(path: Path, needles: list[bytes]) -> tuple[set[bytes], bool]:
    """Which needles a file holds, and whether it is binary. An archive may be gigabytes."""
    found: set[bytes] = set()
    is_binary, window, overlap = False, b"", max(map(len, needles))
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            window = window[-overlap:] + chunk
            is_binary = is_binary or b"\0" in chunk
            found.update(needle for needle in needles if needle in window)
    return found, is_binary
