"""File names as diff and git write them, and the ones that we refuse."""

import codecs
import os
import re

_QUOTED = rb'"(?:[^"\\]|\\[abfnrtv"\\]|\\[0-3][0-7]{2})*"'
# diff puts a tab before the time, but editors turn tabs into spaces.
_TIME = re.compile(
    rb"\t| (?=\d{4}-\d\d-\d\d \d\d:\d\d|[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]\d \d\d:\d\d)"
)
# `diff -N` dates a missing file at the start of 1970, in local time.
_EPOCH = re.compile(rb"1970-01-01|1969-12-31|Jan  1 \S+ 1970|Dec 31 \S+ 1969")
_LONGEST_NAME = 255
_LONGEST_PATH = 1024

NO_FILE = "/dev/null"


def unquoted(word: bytes) -> str:
    if re.fullmatch(_QUOTED, word):
        word = codecs.decode(word[1:-1], "unicode_escape").encode("latin-1")
    return os.fsdecode(word)


def quoted(name: str) -> bytes:
    """Git's quoting, but for spaces too: GNU patch cannot split a `diff --git` line otherwise."""
    word = os.fsencode(name)
    if re.fullmatch(rb"[!#-\[\]-~]+", word):
        return word
    return b'"%s"' % re.sub(rb"[^ !#-\[\]-~]", lambda byte: b"\\%03o" % ord(byte[0]), word)


def name_and_absence(field: bytes) -> tuple[str, bool]:
    """The name after `---` or `+++`, and whether its time is the one given to a missing file."""
    field = field.strip()
    if match := re.match(_QUOTED, field):
        word, time = match[0], field[match.end() :]
    else:
        word, *rest = _TIME.split(field, maxsplit=1)
        time = b"".join(rest)
    return unquoted(word.rstrip()), bool(_EPOCH.search(time))


def git_names(field: bytes) -> tuple[str, ...]:
    """The two names after `diff --git`, if they are one file's, with or without prefixes."""
    field = field.strip()
    if len(field) > 10 * _LONGEST_PATH:
        return ()
    for space in re.finditer(b" ", field):
        old, new = unquoted(field[: space.start()]), unquoted(field[space.end() :])
        if old == new or old.partition("/")[2] == new.partition("/")[2] != "":
            return old, new
    return ()


def objection_to(name: str) -> str:
    """Why no patch may name this file, or nothing."""
    parts = name.split("/")
    if name.startswith("/") or parts[1:2] == [""]:  # absolute now, or once a/ is taken off
        return "is an absolute path"
    if ".." in parts:
        return "could lead outside the source, by '..'"
    if ".git" in parts:
        return "is inside .git"
    if "\0" in name or parts[-1] in ("", "."):
        return "is not a file's name"
    if len(os.fsencode(name)) > _LONGEST_PATH or any(
        len(os.fsencode(part)) > _LONGEST_NAME for part in parts
    ):
        return "is too long"
    return ""


def printable(name: str) -> str:
    return name if name.isprintable() and 0 < len(name) < 200 else repr(name[:200])
