"""From a patch's bytes to the changes that it asks for, and to its bytes in their clean form.

patch-ng's parser is not used: it drops lines that a hunk did not count, rewrites unsafe paths
where we must refuse them, and does not say where a mistake is.
"""

import re
from dataclasses import dataclass
from typing import Literal

from depbuild.base.errors import InputError
from depbuild.patching import limits
from depbuild.patching.hunk import Hunk, read_hunk
from depbuild.patching.lines import PatchReader, shown
from depbuild.patching.names import (
    NO_FILE,
    git_names,
    name_and_absence,
    objection_to,
    printable,
    unquoted,
)

Action = Literal["edit", "create", "delete", "rename", "copy"]

# Stands for a template whose conditions left no change; any other patch without one is a mistake.
NO_CHANGE = b"This template changes nothing for these values.\n"

_GIT_FIELD = re.compile(
    rb"(old mode|new mode|new file mode|deleted file mode|rename from|rename to"
    rb"|copy from|copy to|similarity index|dissimilarity index|index) (.+)"
)
_BINARY = re.compile(rb"GIT binary patch\s*|Binary files .* differ\s*")
_OTHER_FORMAT = re.compile(rb"diff --(?:cc|combined) .*|\*\*\* \d+(?:,\d+)? \*\*\*\*")
_UNIFIED = "Make it with `git diff`, `git format-patch` or `diff -u`"


@dataclass(frozen=True)
class FileChange:
    patch_line: int
    action: Action
    names: tuple[str, ...]  # old, then new, without /dev/null
    exact_names: bool  # False: they may still have a prefix such as a/
    executable: bool | None  # None: as it was
    hunks: tuple[Hunk, ...]


@dataclass(frozen=True)
class ParsedPatch:
    commits: list[list[FileChange]]
    content: bytes


def parse(content: bytes, origin: str, *, recount: bool = False) -> ParsedPatch:
    _check_size(content, origin)
    reader = PatchReader(content, origin)
    commits: list[list[FileChange]] = [[]]
    clean: list[bytes] = []
    blank_at_end = 0
    while not reader.at_end:
        blank_at_end = 0 if reader.peek().strip() else blank_at_end + 1
        if reader.peek().startswith(b"diff --git ") or reader.at_file_names():
            commits[-1].append(_read_change(reader, clean, recount))
            continue
        _refuse_if_not_prose(reader)
        if commits[-1] and reader.peek().startswith((b"From ", b"commit ")):
            commits.append([])
        clean.append(reader.take().rstrip(b"\r"))
    del clean[len(clean) - blank_at_end :]
    normalised = b"\n".join([*clean, b""])
    if not commits[0] and normalised != NO_CHANGE:
        raise InputError(
            f"{origin}: holds no changes in unified diff format",
            f"{_UNIFIED}, and save it as UTF-8 (not UTF-16) with LF or CRLF line ends.",
        )
    return ParsedPatch(commits, normalised)


def _check_size(content: bytes, origin: str) -> None:
    files = max(content.count(b"\n+++ "), content.count(b"diff --git "))
    for count, limit, unit in (
        (content.count(b"\n"), limits.PATCH_LINES, "lines"),
        (files, limits.FILES_IN_A_PATCH, "files"),
    ):
        if count > limit:
            raise InputError(f"{origin}: is over the limit of {limit:,} {unit}", "Split it.")


def _refuse_if_not_prose(reader: PatchReader) -> None:
    """Skipping any of these lines would silently lose a change."""
    line = reader.peek()
    if _BINARY.fullmatch(line):
        raise reader.error(
            "changes a binary file, which a patch cannot do here",
            "Leave that file out, and make or copy it with a `prepare` command in the recipe.",
        )
    if _OTHER_FORMAT.fullmatch(line):
        raise reader.error("this is a context or merge diff, not a unified one", f"{_UNIFIED}.")
    if re.match(rb"\s*@@ -\d", line) and not line.startswith(b"    "):  # unless quoted in prose
        raise reader.error(
            f"the hunk {shown(line)} belongs to no file",
            "It must start its line, and directly follow the --- and +++ lines or another hunk.",
        )


def _read_change(reader: PatchReader, clean: list[bytes], recount: bool) -> FileChange:
    patch_line = reader.line_number
    in_git_line: tuple[str, str] | None = None
    fields: dict[str, bytes] = {}
    if reader.peek().startswith(b"diff --git "):
        in_git_line = git_names(reader.peek().removeprefix(b"diff --git "))
        clean.append(reader.take().rstrip(b"\r"))
        while field := _GIT_FIELD.fullmatch(reader.peek()):
            fields[field[1].decode()] = field[2].strip()
            _check_mode(reader, field[1], field[2].strip())
            clean.append(reader.take().rstrip(b"\r"))

    old, new = in_git_line or (NO_FILE, NO_FILE)
    hunks: tuple[Hunk, ...] = ()
    if reader.at_file_names():
        old, old_absent = name_and_absence(reader.peek()[4:])
        new, new_absent = name_and_absence(reader.peek(1)[4:])
        hunks = _read_hunks(reader, clean, recount)
        old_absent = old == NO_FILE or (old_absent and _from_nothing(hunks))
        new_absent = new == NO_FILE or (new_absent and _from_nothing(hunks, backwards=True))
    else:
        _refuse_if_not_prose(reader)
        old_absent = new_absent = False

    action: Action = "edit"
    written = names = tuple(name for name in (old, new) if name != NO_FILE)
    exact_names = bool(in_git_line and in_git_line[0] == in_git_line[1])  # git diff --no-prefix
    if moved := _rename_or_copy(fields):
        action, names = moved
        exact_names = True
    elif old_absent or "new file mode" in fields:
        action = "create"
    elif new_absent or "deleted file mode" in fields:
        action = "delete"

    for name in (*written, *names, *(in_git_line or ())):
        if objection := objection_to(name):
            raise reader.error(
                f"{printable(name)} {objection}",
                "Name files from the top of the source, as in a/src/main.c and b/src/main.c.",
                line=patch_line,
            )
    if not names or (action == "edit" and not hunks and "new mode" not in fields):
        raise reader.error(
            "this header names no file, or no change follows it",
            "The patch may have been cut short. Make it again.",
            line=patch_line,
        )
    if action == "create" and any(hunk.old for hunk in hunks):
        raise reader.error(
            "a new file's hunk can only add lines", "Start each line with +.", line=patch_line
        )
    mode = fields.get("new mode") or fields.get("new file mode")
    executable = bool(int(mode, 8) & 0o100) if mode else None
    return FileChange(patch_line, action, names, exact_names, executable, hunks)


def _read_hunks(reader: PatchReader, clean: list[bytes], recount: bool) -> tuple[Hunk, ...]:
    # diff never ends these two lines with CR, even for a CRLF source: there, an editor added it.
    old_line, new_line = reader.take(), reader.take()
    clean += [old_line.rstrip(b"\r"), new_line.rstrip(b"\r")]
    hunks: list[Hunk] = []
    growth = 0
    while _skip_to_hunk(reader):
        hunk, lines = read_hunk(
            reader, saved_with_crlf=new_line.endswith(b"\r"), recount=recount, growth=growth
        )
        hunks.append(hunk)
        clean += lines
        growth += len(hunk.new) - len(hunk.old)
    if not hunks:
        raise reader.error("a hunk must follow the --- and +++ lines", f"{_UNIFIED}.")
    return tuple(hunks)


def _skip_to_hunk(reader: PatchReader) -> bool:
    """Pass over blank lines, if a hunk comes after them."""
    before = reader.taken
    while not reader.at_end and not reader.peek().strip():
        reader.take()
    if reader.peek().startswith(b"@@"):
        return True
    reader.taken = before
    return False


def _from_nothing(hunks: tuple[Hunk, ...], *, backwards: bool = False) -> bool:
    return (
        len(hunks) == 1
        and hunks[0].start == 0
        and not (hunks[0].new if backwards else hunks[0].old)
    )


def _rename_or_copy(fields: dict[str, bytes]) -> tuple[Action, tuple[str, str]] | None:
    actions: tuple[Action, ...] = ("rename", "copy")
    for action in actions:
        if f"{action} from" in fields or f"{action} to" in fields:
            old, new = (unquoted(fields.get(f"{action} {end}", b"")) for end in ("from", "to"))
            return action, (old, new)
    return None


def _check_mode(reader: PatchReader, field: bytes, value: bytes) -> None:
    if field == b"index" and b" " in value:
        value = value.rpartition(b" ")[2]
    elif not field.endswith(b"mode"):
        return
    if not re.fullmatch(rb"100[0-7]{3}", value):
        kind = {b"120000": "a symbolic link", b"160000": "a submodule"}.get(value)
        raise reader.error(
            f"changes {kind}" if kind else f"{shown(value)} is not a file's mode",
            "A patch can change only regular files. Use a `prepare` command for anything else.",
        )
