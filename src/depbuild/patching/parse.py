"""From a patch's bytes to the changes that it asks for, and to its bytes in their clean form.

We read each file's header ourselves. patch-ng skips copies, empty files and changes of mode alone,
garbles quoted names, and rewrites the unsafe paths that we must refuse.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal

from depbuild.base.errors import InputError
from depbuild.patching import limits
from depbuild.patching.hunk import Hunk, read_hunk
from depbuild.patching.names import (
    NO_FILE,
    git_names,
    name_and_absence,
    objection_to,
    printable,
    unquoted,
)
from depbuild.patching.reader import PatchReader, shown

# Stands for a template whose conditions left no change; any other patch without one is a mistake.
NO_CHANGE = b"This template changes nothing for these values.\n"

_GIT_FIELD = re.compile(
    rb"((?:old|new|new file|deleted file) mode|(?:rename|copy) (?:from|to)"
    rb"|(?:similarity |dissimilarity )?index) (.+)"
)
_UNIFIED = "Make it with `git diff`, `git format-patch` or `diff -u`"


@dataclass(frozen=True)
class FileChange:
    place: str  # of its first line, for messages
    action: Literal["edit", "create", "delete", "rename", "copy"] = "edit"
    names: tuple[str, ...] = ()  # old, then new, without /dev/null
    exact_names: bool = False  # False: they may still have a prefix such as a/
    executable: bool | None = None  # None: as it was
    hunks: tuple[Hunk, ...] = ()
    lines: range = range(0)  # of the patch


@dataclass(frozen=True)
class ParsedPatch:
    commits: list[list[FileChange]]
    content: bytes
    prose: bytes  # the lines before, between and after the changes


def parse(content: bytes, origin: str, *, recount: bool = False) -> ParsedPatch:
    files = max(content.count(b"\n+++ "), content.count(b"diff --git "))
    for count, limit, unit in (
        (content.count(b"\n"), limits.PATCH_LINES, "lines"),
        (files, limits.FILES_IN_A_PATCH, "files"),
    ):
        if count > limit:
            raise InputError(f"{origin}: is over the limit of {limit:,} {unit}", "Split it.")
    reader = PatchReader(content, origin)
    commits: list[list[FileChange]] = [[]]
    prose: list[bytes] = []
    while not reader.at_end(blanks := reader.blanks()):
        prose += [reader.take() for _ in range(blanks)]
        if reader.peek().startswith(b"diff --git ") or reader.at_file_names():
            commits[-1].append(_read_change(reader, recount))
            continue
        _refuse_if_not_prose(reader)
        prose.append(reader.take())
        if prose[-1].startswith((b"From ", b"commit ")) and commits[-1]:
            commits.append([])
    clean = b"\n".join([*reader.clean, b""])
    if not commits[0] and clean != NO_CHANGE:
        raise InputError(
            f"{origin}: holds no changes in unified diff format",
            f"{_UNIFIED}, and save it as UTF-8 (not UTF-16) with LF or CRLF line ends.",
        )
    return ParsedPatch(commits, clean, b"\n".join([*prose, b""]))


def _refuse_if_not_prose(reader: PatchReader) -> None:
    """Skipping any of these lines, as patch-ng does, would silently lose a change."""
    line = reader.peek()
    if re.fullmatch(rb"(GIT binary patch|Binary files .* differ)\s*", line):
        raise reader.error(
            "changes a binary file, which a patch cannot do here",
            "Leave that file out, and make or copy it with a `prepare` command in the recipe.",
        )
    if re.fullmatch(rb"diff --(cc|combined) .*|\*\*\* \d+(,\d+)? \*\*\*\*", line):
        raise reader.error("this is a context or merge diff, not a unified one", f"{_UNIFIED}.")
    if re.match(rb"\s*@@ -\d", line) and not line.startswith(b"    "):  # unless quoted in prose
        raise reader.error(
            f"the hunk {shown(line)} belongs to no file",
            "It must start its line, and directly follow the --- and +++ lines or another hunk.",
        )


def _read_change(reader: PatchReader, recount: bool) -> FileChange:
    change, first = FileChange(reader.place()), reader.taken
    if reader.peek().startswith(b"diff --git "):
        change = _read_git_header(reader)
    if reader.at_file_names():
        change = _with_names_and_hunks(change, reader, recount)
    else:
        _refuse_if_not_prose(reader)
    if not change.names or (
        change.action == "edit" and not change.hunks and change.executable is None
    ):
        raise InputError(
            f"{change.place}: this header names no file, or no change follows it",
            "The patch may have been cut short. Make it again.",
        )
    if change.action == "create" and any(hunk.old for hunk in change.hunks):
        raise InputError(
            f"{change.place}: a new file's hunk can only add lines", "Start each line with +."
        )
    return replace(change, lines=range(first, min(reader.taken, len(reader.lines))))


def _read_git_header(reader: PatchReader) -> FileChange:
    place = reader.place()
    names = _safe(git_names(reader.take().removeprefix(b"diff --git ")), place)
    change = FileChange(place, names=names, exact_names=len(set(names)) == 1)  # --no-prefix
    old = new = ""
    while field := _GIT_FIELD.fullmatch(reader.peek()):
        key, value = field[1].decode(), field[2].strip()
        if key.endswith("mode"):
            executable = _is_executable(reader, value)
            change = replace(change, executable=executable) if key.startswith("new") else change
        elif key == "index" and b" " in value:
            _is_executable(reader, value.split()[-1])
        if key.endswith("file mode") and change.action == "edit":
            change = replace(change, action="create" if key.startswith("new") else "delete")
        elif key.startswith(("rename", "copy")):
            old, new = (unquoted(value), new) if key.endswith("from") else (old, unquoted(value))
            change = replace(change, action="copy" if key.startswith("copy") else "rename")
        reader.take()
    if change.action in ("rename", "copy"):
        return replace(change, names=_safe((old, new), place), exact_names=True)
    return change


def _is_executable(reader: PatchReader, mode: bytes) -> bool:
    if not re.fullmatch(rb"100[0-7]{3}", mode):
        kind = {b"120000": "a symbolic link", b"160000": "a submodule"}.get(mode)
        raise reader.error(
            f"changes {kind}" if kind else f"{shown(mode)} is not a file's mode",
            "A patch can change only regular files. Use a `prepare` command for anything else.",
        )
    return bool(int(mode, 8) & 0o100)


def _with_names_and_hunks(change: FileChange, reader: PatchReader, recount: bool) -> FileChange:
    # diff never ends these two lines with CR, even for a CRLF source: there, an editor added it.
    crlf = reader.lines[reader.taken + 1].endswith(b"\r")
    (old, old_absent), (new, new_absent) = (name_and_absence(reader.take()[4:]) for _ in range(2))
    names = _safe(tuple(name for name in (old, new) if name != NO_FILE), change.place)
    hunks: list[Hunk] = []
    growth = 0
    while reader.peek(blanks := reader.blanks()).startswith(b"@@"):
        reader.taken += blanks
        hunks.append(read_hunk(reader, saved_with_crlf=crlf, recount=recount, growth=growth))
        growth += len(hunks[-1].new) - len(hunks[-1].old)
    if not hunks:
        raise reader.error("a hunk must follow the --- and +++ lines", f"{_UNIFIED}.")
    change = replace(change, hunks=tuple(hunks))
    if change.action in ("rename", "copy"):
        return change
    whole_file = len(hunks) == 1 and hunks[0].start == 0
    if old == NO_FILE or (old_absent and whole_file and not hunks[0].old):
        change = replace(change, action="create")
    elif new == NO_FILE or (new_absent and whole_file and not hunks[0].new):
        change = replace(change, action="delete")
    return replace(change, names=names)


def _safe(names: tuple[str, ...], place: str) -> tuple[str, ...]:
    for name in names:
        if objection := objection_to(name):
            raise InputError(
                f"{place}: {printable(name)} {objection}",
                "Name files from the top of the source, as in a/src/main.c and b/src/main.c.",
            )
    return names
