"""Working out, after a compile, what it looked for."""

import os
import re

from depbuild.launcher import ENVIRONMENT, LOCKED, SITE
from depbuild.launcher.command import Command
from depbuild.launcher.spawn import content_of
from depbuild.launcher.witness import Disk, Witness

# With this, the preprocessor says where it searches.
SHOW_SEARCH = "-Wp,-v"
_SEARCH = re.compile(
    rb"(?m)^(?:clang -cc1 version .*\n)?((?:ignoring \w+ directory .*\n(?:  as it .*\n)?)*)"
    rb'#include "\.\.\." search starts here:\n((?:.*\n)*?)End of search list\.\n'
)
_ASKS = rb"\w*has_(?:include|embed)\w*"
# A macro that only stands for the built-in, so that its uses are found as the built-in's are.
_ALIAS = re.compile(
    rb"(?im)^[ \t]*#[ \t]*define[ \t]+%s\(([\w.]+)\)[\s\\]*(?:\(?%s\(\1\)\)?|0|1)[ \t]*(?=\r?$|/)"
    % (_ASKS, _ASKS)
)
# A literal name; or, with none, a name that a macro makes or a new name for the built-in.
_ASKED = re.compile(
    rb"""(?im)has_(?:include|embed)\w*[\s\\]*\([\s\\]*(?:<([^>\n]*)>|"([^"\n]*)")?"""
    rb"|^[ \t]*#[ \t]*define[ \t]+\w+[ \t]+__has_include\w*[ \t]*\r?$"
)
_REST_OF_ASKING_LINE = re.compile(rb"has_(?:include|embed)(?:\\\r?\n|.)*")
_COMMENT = re.compile(rb"(?m)^[ \t]*(?://|/?\*[ *!]).*")
_ASSEMBLER_READS = re.compile(rb'\.incbin\b|\.include\s*\\?"')
_INCLUDED = re.compile(rb'include(?:_next)?[ \t]*[<"]([^>"\n]+)')
_COMPUTED_INCLUDE = re.compile(rb"(?m)^[ \t]*#[ \t]*include(?:_next)?[ \t]+\w")


def split_off_search(errors: bytes) -> tuple[bytes, list[str]]:
    """The compiler's own messages, and the folders that it would search, missing ones too."""
    folders = []
    for ignored, listed in _SEARCH.findall(errors):
        folders += re.findall(rb'"(.*)"', ignored) + re.findall(rb"(?m)^ (.*)", listed)
    return _SEARCH.sub(b"", errors), list(map(os.fsdecode, folders))


def prerequisites(depfile: bytes) -> list[bytes]:
    """The paths in a dependency file's first rule, still escaped as Make wants them."""
    rule = depfile.replace(b"\\\n", b" ").partition(b"\n")[0]
    return re.findall(rb"(?:\\.|\S)+", rule.partition(b": ")[2])


def _files_read(depfile: bytes) -> list[str]:
    words = (re.sub(rb"\\([ #])|\$(\$)", rb"\1\2", word) for word in prerequisites(depfile))
    return list(map(os.fsdecode, words))


def witness_of(
    command: Command, depfile: str, also_read: list[str], searched: list[str], started_ns: int
) -> Witness | None:
    """None if the compile may have read a file that is on no list."""
    site = os.environ[SITE]
    disk = Disk(site, os.getcwd())
    read = {path: content_of(path) for path in [*_files_read(content_of(depfile)), *also_read]}
    texts = [os.fsencode("\n".join(command.words)), *read.values()]
    if not searched or any(b".inc" in text and _ASSEMBLER_READS.search(text) for text in texts):
        return None

    # A header that `#pragma once` skips is not in the depfile, so its name must come from the text.
    own = [text for path, text in read.items() if not path.startswith(disk.locked)]
    once = {text for text in own if b"once" in text}
    asked = None if once and any(map(_COMPUTED_INCLUDE.search, own)) else _asked_for(texts)
    included = {os.fsdecode(name) for text in own for name in _INCLUDED.findall(text)}
    variables = [ENVIRONMENT] if asked is None else []
    if any(b"__DATE__" in text or b"__TIME__" in text for text in texts):
        variables.append("SOURCE_DATE_EPOCH")
    if any(path.startswith(site) for path in read):  # so the list names another site's file
        variables.append(SITE)
    # A quoted name is first looked for beside the file that includes it, or for -include in ".".
    folders = sorted({*searched, ".", *(os.path.dirname(path) or "." for path in read)})
    names: dict[str, list[str]] = {}
    for name in sorted((asked or set()) | included | _spellings([*read], searched)):
        names.setdefault(name.partition("/")[0], []).append(name)
    inputs = [*read, *command.files_named()]
    witness = Witness(inputs, folders, None if asked is None else names, variables)

    found = witness.files_found(disk)
    if any(path.endswith(".gch") for path in found):
        return None
    # GCC also skips a copy of such a header. Should the copy change, the object is out of date.
    witness.read += [path for path in found if path not in read and _is_one_of(path, once)]
    witness.answer = witness.answer_now(disk, os.environ)
    # The toolchain's files seem new whenever another toolchain gets hard links to them.
    newer = [os.path.realpath(p) for p in {*found, *inputs} if _is_newer(p, started_ns)]
    environment = os.readlink(f"{site}/{LOCKED}") + "/"
    return witness if all(path.startswith(environment) for path in newer) else None


def _asked_for(texts: list[bytes]) -> set[str] | None:
    """The names given to `__has_include`; None if one cannot be read off the text."""
    names = set()
    for line in (line for text in texts for line in _lines_that_ask(text)):
        for angled, quoted in _ASKED.findall(_ALIAS.sub(b"", _COMMENT.sub(b"", line))):
            if not angled + quoted:
                return None
            names.add(os.fsdecode(angled + quoted))
    return names


def _lines_that_ask(text: bytes) -> list[bytes]:
    """Each with the lines that continue it. Headers are megabytes, and few lines ask."""
    return [
        text[text.rfind(b"\n", 0, found.start()) + 1 : found.end()]
        for found in _REST_OF_ASKING_LINE.finditer(text.lower())
    ]


def _spellings(read: list[str], searched: list[str]) -> set[str]:
    """Each name by which an #include could have found one of these files."""
    folders = {*searched, *map(os.path.realpath, searched)}  # GCC may resolve a system folder
    starts = {re.sub(r"^(\./+)+", "", folder.rstrip("/") + "/") for folder in folders}
    names = set()
    for path in read:
        below = [path[len(s) :].lstrip("/") for s in starts if s and path.startswith(s)]
        below += [path] if "" in starts and not path.startswith("../") else []
        names.update(below or [os.path.basename(path)])
    return names


def _is_one_of(path: str, texts: set[bytes]) -> bool:
    is_as_long = os.path.isfile(path) and os.path.getsize(path) in map(len, texts)
    return is_as_long and content_of(path) in texts


def _is_newer(path: str, moment_ns: int) -> bool:
    try:
        return os.lstat(path).st_ctime_ns >= moment_ns
    except OSError:
        return True
