"""Taking every path of the build out of the installed files."""

import mmap
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from depbuild.base import ar, console
from depbuild.base.errors import BuildError
from depbuild.base.files import replacing
from depbuild.base.reproducible import FIXED_ROOT, PLACEHOLDER
from depbuild.base.span import Damaged, Span
from depbuild.package.pack import settle
from depbuild.package.rpath import set_rpaths
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.layout import INSTALLED

_CHUNK = 2**22
_PREFIX, _BUILD = b"\0prefix\0", b"\0build\0"  # marks with no blank in them, unlike the paths
_PATH_REST = rb"""[^\s;"')>]*"""
_COMPILERS_OWN_LIBRARY = re.compile(
    re.escape(_PREFIX) + rb"/(?:[\w-]+-linux-gnu|lib/gcc)/%s/lib([\w+-]+)\.(?:so|a)\b" % _PATH_REST
)
_FLAG_INTO_BUILD = re.compile(rb"""[ \t]*(?:-isystem[ \t]+)?[^\s=:]*%s\S*""" % re.escape(_BUILD))


def relocate(stage: Path, sandbox: Sandbox) -> dict[str, str]:
    """Returns the files that conda must write its prefix into, each with "text" or "binary"."""
    paths = sorted(stage.rglob("*"))
    for path in paths:
        _check_installable(path, stage)
    files = [path for path in paths if path.is_file() and not path.is_symlink()]
    for path in filter(Path.is_symlink, paths):
        _make_relative(path, stage, sandbox)
    for path in files:
        if path.stat().st_nlink > 1:  # each name may need its own RPATH
            with replacing(path) as copy:
                shutil.copy(path, copy)
        settle(path, sandbox.epoch)  # which also makes it writable
        _undate_archive(path)
    set_rpaths(paths, stage, sandbox)

    marks = _marks(sandbox)
    needles = [os.fsencode(text) for text in marks]
    placeholders, leaking, folded = {}, [], []
    for path in files:
        found, is_binary = _search(path, needles)
        if is_binary and needles[0] in found:
            _overwrite(path, needles[0], PLACEHOLDER.encode())
            found, _ = _search(path, needles)
        name = str(path.relative_to(stage))
        if found and not is_binary:
            found = {os.fsencode(PLACEHOLDER)} if _rewrite(path, stage, marks) else set()
        if os.fsencode(PLACEHOLDER) in found:
            placeholders[name] = "binary" if is_binary else "text"
            folded += [name] if is_binary and _search(path, [b"basic_string"])[0] else []
        if found - {os.fsencode(PLACEHOLDER)}:
            leaking.append(name)
        settle(path, sandbox.epoch)
    for link in filter(Path.is_symlink, stage.rglob("*")):
        settle(link, sandbox.epoch)
    if folded:
        console.warn(
            f"{console.some(folded)}: holds its install prefix, which conda overwrites with a "
            "shorter one. A C++ string made from it may keep the old length, and then names no file"
        )
    if leaking:
        console.warn(
            f"{console.some(leaking)}: holds a path of this build, probably from a compile "
            "definition, so a build in another folder will give other bytes"
        )
    return placeholders


def _marks(sandbox: Sandbox) -> dict[str, bytes]:
    """What each path of the build stands for, in the order in which they are replaced."""
    prefixes = [sandbox.install_prefix, sandbox.root / INSTALLED, sandbox.prefix]
    marks = dict.fromkeys(map(str, [*prefixes, sandbox.toolchain.environment.prefix]), _PREFIX)
    for name, path in sandbox.toolkit_parts.items():
        place = os.fsencode(path.relative_to(sandbox.prefix))
        marks[str(sandbox.toolkit / name)] = _PREFIX + b"/" + place
    return marks | {
        str(sandbox.toolkit): _PREFIX,
        str(sandbox.bin): _PREFIX + b"/bin",
        PLACEHOLDER: _PREFIX,
        str(sandbox.root): _BUILD,
    }


def _check_installable(path: Path, stage: Path) -> None:
    name = str(path.relative_to(stage))
    if name in ("info", "conda-meta"):
        raise BuildError(
            f"the library installs into {name}/, which conda keeps for itself",
            f"Patch it to install those files elsewhere, such as share/{name}.",
        )
    for text in (name, os.readlink(path) if path.is_symlink() else ""):
        if (shown := os.fsencode(text).decode(errors="backslashreplace")) != text:
            raise BuildError(
                f"the library installs {shown}, whose name is not UTF-8",
                "micromamba and rattler refuse such a package. Rename the file, or leave it out.",
            )
    if not (path.is_symlink() or path.is_file() or path.is_dir()):
        raise BuildError(
            f"the library installs {name}, which is no file, folder or link",
            "A package cannot hold it. Patch the library to leave it out.",
        )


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


def _overwrite(path: Path, old: bytes, new: bytes) -> None:
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        at = 0
        while (at := content.find(old, at)) >= 0:
            content[at : at + len(old)] = new


def _search(path: Path, needles: list[bytes]) -> tuple[set[bytes], bool]:
    """Which needles a file holds, and whether it is binary. An archive may be gigabytes."""
    found: set[bytes] = set()
    is_binary, window, overlap = False, b"", max(map(len, needles))
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            window = window[-overlap:] + chunk
            is_binary = is_binary or b"\0" in chunk
            found.update(needle for needle in needles if needle in window)
    return found, is_binary


def _rewrite(path: Path, stage: Path, marks: dict[str, bytes]) -> bool:
    """Rewrite a text file, and say whether it still needs conda to fill in the prefix."""
    text = path.read_bytes()
    for absolute, mark in marks.items():
        text = text.replace(os.fsencode(absolute), mark)
    # These two kinds can find the prefix from their own place, so they work unpacked anywhere.
    up = os.path.relpath(stage, path.parent)
    prefix = {".pc": f"${{pcfiledir}}/{up}", ".cmake": f"${{CMAKE_CURRENT_LIST_DIR}}/{up}"}
    if path.suffix in prefix:
        text = _COMPILERS_OWN_LIBRARY.sub(rb"-l\1", text)
    if path.suffix == ".pc":
        text = re.sub(rb'"([^"\s]*\0[^"\s]*)"', rb"\1", text)  # quoted only for the paths' blanks
        text = _FLAG_INTO_BUILD.sub(b"", text)
    needs_conda = _PREFIX in text and path.suffix not in prefix
    text = text.replace(_PREFIX, os.fsencode(prefix.get(path.suffix, PLACEHOLDER)))
    path.write_bytes(text.replace(_BUILD, os.fsencode(FIXED_ROOT)))
    return needs_conda
