"""Working out, after a compile, what it looked for."""

import os
import re

from depbuild.launcher import ENVIRONMENT, SITE
from depbuild.launcher.spawn import content_of
from depbuild.launcher.witness import Witness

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
_COMMENT = re.compile(rb"(?m)^[ \t]*(?://|/?\*[ *!]).*")
_ASSEMBLER_READS = re.compile(rb'\.incbin\b|\.include\s+\\"')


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


def files_read(depfile: bytes) -> list[str]:
    words = (re.sub(rb"\\([ #])|\$(\$)", rb"\1\2", word) for word in prerequisites(depfile))
    return list(map(os.fsdecode, words))


def witness_of(
    words: list[str], read: list[str], searched: list[str], started_ns: int
) -> Witness | None:
    """None if the compile may have read a file that is on no list."""
    site, cwd = os.environ[SITE], os.getcwd()
    texts = [os.fsencode("\n".join(words)), *map(content_of, read)]
    if not searched or any(b".inc" in text and _ASSEMBLER_READS.search(text) for text in texts):
        return None

    asked = _asked_for(texts)
    variables = [ENVIRONMENT] if asked is None else []
    if any(b"__DATE__" in text or b"__TIME__" in text for text in texts):
        variables.append("SOURCE_DATE_EPOCH")
    if any(path.startswith(site) for path in read):  # ccache would check that very file
        variables.append(SITE)
    # A quoted name is first looked for beside the file that includes it, or for -include in ".".
    folders = sorted({*searched, ".", *(os.path.dirname(path) or "." for path in read)})
    names = None if asked is None else sorted(asked | _spellings(read, searched))
    witness = Witness(folders, names, variables, [])

    found = witness.files_found(site, cwd)
    if any(path.endswith(".gch") for path in found):
        return None
    if not any(_is_newer(path, started_ns) for path in found):  # else: no answer will ever equal it
        witness.answer = witness.answer_now(site, cwd, dict(os.environ))
    return witness


def _asked_for(texts: list[bytes]) -> set[str] | None:
    """The names given to `__has_include`; None if one cannot be read off the text."""
    names = set()
    for text in texts:
        if b"has_include" in (lower := text.lower()) or b"has_embed" in lower:
            for angled, quoted in _ASKED.findall(_ALIAS.sub(b"", _COMMENT.sub(b"", text))):
                if not angled + quoted:
                    return None
                names.add(os.fsdecode(angled + quoted))
    return names


def _spellings(read: list[str], searched: list[str]) -> set[str]:
    """Each name by which an #include could have found one of these files."""
    folders = {*searched, *map(os.path.realpath, searched)}  # GCC may resolve a system folder
    starts = {re.sub(r"^(\./+)+", "", folder.rstrip("/") + "/") for folder in folders}
    names = set()
    for path in read:
        below = [path[len(s) :].lstrip("/") for s in starts if s and path.startswith(s)]
        names.update(below or [path if "" in starts else os.path.basename(path)])
    return names


def _is_newer(path: str, moment_ns: int) -> bool:
    try:
        return os.lstat(path).st_ctime_ns >= moment_ns
    except OSError:
        return True
