"""Rewriting the paths of the build in an installed text file."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from depbuild.base.reproducible import COMPILED, FIXED_ROOT, PLACEHOLDER

PREFIX, BUILD = b"\0prefix\0", b"\0build\0"  # marks with no blank in them, unlike the paths
_PATH_REST = rb"""[^\s;"')>]*"""
_COMPILERS_OWN_LIBRARY = re.compile(
    re.escape(PREFIX) + rb"/(?:[\w-]+-linux-gnu|lib/gcc)/%s/lib([\w+-]+)\.(?:so|a)\b" % _PATH_REST
)
_FLAG_INTO_BUILD = re.compile(
    rb"[ \t]*(?:(?<!\S)-(?:[ILB]|include|imacros|isystem|iquote|idirafter)[ \t]+)?[^\s:]*%s\S*"
    % re.escape(BUILD)
)
_PC_VARIABLE = re.compile(rb"(?m)^([\w.]+)[ \t]*=[ \t]*(%s\S*)[ \t]*\n" % re.escape(BUILD))
_COMMENT = rb"(?m:^[ \t]*(?:#(?!!|[ \t]*(?:define|include))|//|/\*|\* ).*)"
_COMMENTS_OF = {
    **dict.fromkeys(COMPILED, rb'(?s:("(?:[^"\\\n]|\\.)*+")|/\*.*?(?:\*/|\Z))|//.*'),
    **dict.fromkeys((".f", ".f90", ".f03", ".f08"), rb"(?m:^[ \t]*!.*)"),
}
_CMAKE_TOKEN = re.compile(
    rb"""(?sx) (?P<literal> \#?\[(?P<equals>=*)\[ .*? \](?P=equals)\] | \#[^\n]* )
    | "(?:[^"\\]|\\.)*" | (?:[^\s()"\\\#]|\\.)+ | . """
)
_CMAKE_BLOCKS = {b"function": 1, b"macro": 1, b"endfunction": -1, b"endmacro": -1}


class Rewritten(NamedTuple):
    needs_conda: bool  # to fill in the prefix
    dead_path: str  # the first that leads into the build, outside comments


def rewrite(path: Path, marks: Mapping[str, bytes], up: str | None) -> Rewritten:
    """`up` leads from the file's folder to the prefix, unless a link gives the file two depths."""
    text = path.read_bytes()
    for absolute, mark in marks.items():
        text = text.replace(os.fsencode(absolute), mark)
    if path.suffix in (".pc", ".cmake"):
        text = _COMPILERS_OWN_LIBRARY.sub(rb"-l\1", text)
    # These two kinds can find the prefix from their own place, so they work unpacked anywhere.
    if path.suffix == ".pc":
        text = re.sub(rb'"([^"\s]*\0[^"\s]*)"', rb"\1", text)  # quoted only for the paths' blanks
        while variable := _PC_VARIABLE.search(text):  # so that its uses go too
            text = text.replace(variable[0], b"").replace(b"${%s}" % variable[1], variable[2])
        text = re.sub(rb"(?m)^([\w.]+[ \t]*[=:])(.*)", _without_build_flags, text)
        text = text.replace(PREFIX, f"${{pcfiledir}}/{up}".encode()) if up else text
    elif path.suffix == ".cmake" and up and not _is_template(path, text):
        text = b"".join(_cmake_with(text, f"${{CMAKE_CURRENT_LIST_DIR}}/{up}".encode()))

    dead = re.search(b"%s(%s)" % (re.escape(BUILD), _PATH_REST), _code_of(path, text))
    path.write_bytes(text.replace(PREFIX, PLACEHOLDER.encode()).replace(BUILD, FIXED_ROOT.encode()))
    return Rewritten(PREFIX in text, f"...{os.fsdecode(dead[1])}" if dead else "")


def _without_build_flags(line: re.Match[bytes]) -> bytes:
    return line[1] + _FLAG_INTO_BUILD.sub(b"", line[2])


def _code_of(path: Path, text: bytes) -> bytes:
    """Less its comments. A pattern's group is a string, in which none can start."""
    comments = _COMMENTS_OF.get(path.suffix.lower(), _COMMENT)
    return re.sub(comments, lambda found: found[1] if found.lastindex else b"", text)


def _is_template(path: Path, text: bytes) -> bool:
    """One such as config.h.cmake is copied elsewhere before it is read."""
    has_blanks = re.search(rb"@\w+@", _code_of(path, text))
    return bool(has_blanks or re.fullmatch(r"\.[a-z]+", Path(path.stem).suffix))


def _cmake_with(text: bytes, prefix: bytes) -> Iterator[bytes]:
    """Only in arguments that CMake evaluates while it reads this file. In a function, a macro or a
    deferred call, CMAKE_CURRENT_LIST_DIR is the caller's folder.
    """
    command, parentheses, blocks = b"", 0, 0
    for found in _CMAKE_TOKEN.finditer(text):
        token = found[0]
        if token == b"(":
            blocks += 0 if parentheses else _CMAKE_BLOCKS.get(command, 0)
            parentheses += 1
        elif token == b")":
            parentheses = max(0, parentheses - 1)
        elif not (parentheses or found["literal"] or token.isspace()):
            command = token.lower()
        is_late = blocks or found["literal"] or command == b"cmake_language"
        yield token.replace(PREFIX, prefix) if parentheses and not is_late else token
