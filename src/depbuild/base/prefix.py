"""The strings in a binary that hold the install prefix.

conda writes a shorter prefix over each, moves the rest of the string up, and pads it with zero
bytes. Only code that looks for the end of the string at run time survives that.
"""

import mmap
import os
import re
import struct

from depbuild.base.reproducible import PLACEHOLDER

PIECE = b"d_placeh"  # is left even where a compiler spelt the prefix out in instructions
IN_PIECES = b""  # stands for a string of which no more is left
_OBJECT = re.compile(rb"(?s)\x7fELF\x02\x01.{10}\x01\0")
_MERGED_STRINGS = 0x30  # flags of a section


def strings_in(path: str | os.PathLike[str], prefix: bytes) -> set[bytes]:
    """Each from the prefix to its end. `prefix` is the build's, and counts as the placeholder."""
    if not (os.path.isfile(path) and os.path.getsize(path)):
        return set()
    placeholder = PLACEHOLDER.encode()
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        if content.find(PIECE) < 0 and (PIECE in prefix or content.find(prefix) < 0):
            return set()
        pieces = len(re.findall(PIECE, content))
        found = re.findall(b"(?:%s|%s)[^\0]*" % (re.escape(prefix), placeholder), content)
    whole = {one.replace(prefix, placeholder) for one in found}
    return whole | {IN_PIECES} if pieces > b"".join(found).count(PIECE) else whole


def keep_apart(path: str, prefix: bytes) -> None:
    """In an object. Or the linker would let an equal string be the end of one, which then moves.

    The launcher does this, and so cannot use pyelftools.
    """
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        if _OBJECT.match(content):
            table, _, _, _, _, size, count = struct.unpack_from("<QIHHHHH", content, 40)
            count = count or struct.unpack_from("<Q", content, table + 32)[0]
            for header in range(table, table + count * size, size):
                flags, _, start, length = struct.unpack_from("<4Q", content, header + 8)
                text = content[start : start + length] if flags & _MERGED_STRINGS else b""
                if prefix in text or PLACEHOLDER.encode() in text:
                    struct.pack_into("<Q", content, header + 8, flags & ~_MERGED_STRINGS)
