"""The strings in a binary that hold the install prefix.

conda writes a shorter prefix over each, moves the rest of the string up, and pads it with zero
bytes. Only code that looks for the end of the string at run time survives that.
"""

import mmap
import re
from dataclasses import dataclass, field
from pathlib import Path

from depbuild.base.reproducible import PLACEHOLDER

PIECE = b"d_placeh"  # is left even where a compiler spelt the prefix out in instructions
_IN_PIECES = b""  # stands for a string of which no more is left


@dataclass
class PrefixStrings:
    c_strings: set[bytes] = field(default_factory=set)
    fixed: dict[bytes, str] = field(default_factory=dict)  # by the source that needs it unchanged

    def add(self, strings: set[bytes], fixed_by: str = "") -> None:
        if fixed_by:
            self.fixed |= dict.fromkeys(strings, fixed_by)
        else:
            self.c_strings |= strings

    def fault_in(self, strings: set[bytes]) -> str:
        """Why a binary with these would be wrong once it is installed, if it would."""
        if sources := sorted(self.fixed[one] for one in strings & self.fixed.keys()):
            return f"the code of {sources[0]} depends on the prefix's length"
        is_known = strings - {_IN_PIECES} <= self.c_strings
        return "" if is_known else "it is not known to be a C string"


def strings_in(path: Path, prefix: bytes) -> set[bytes]:
    """Each from the prefix to its end. `prefix` is the build's, and counts as the placeholder."""
    if not path.stat().st_size:
        return set()
    placeholder = PLACEHOLDER.encode()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        pieces = len(re.findall(PIECE, content))
        if not pieces and (PIECE in prefix or content.find(prefix) < 0):
            return set()
        found = re.findall(b"(?:%s|%s)[^\0]*" % (re.escape(prefix), placeholder), content)
    whole = {one.replace(prefix, placeholder) for one in found}
    return whole | {_IN_PIECES} if pieces > b"".join(found).count(PIECE) else whole
