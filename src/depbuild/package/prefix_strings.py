"""Which of the strings that hold the install prefix survive conda's writing of a shorter one."""

import mmap
import os
from dataclasses import dataclass, field
from pathlib import Path

from depbuild.base.prefix import IN_PIECES, strings_in


@dataclass
class PrefixStrings:
    c_strings: set[bytes] = field(default_factory=set)
    fixed: dict[str, set[bytes]] = field(
        default_factory=dict
    )  # by a source that knows their length

    def add(self, strings: set[bytes], fixed_by: str = "") -> None:
        (self.fixed.setdefault(fixed_by, set()) if fixed_by else self.c_strings).update(strings)

    def fault_in(self, binary: Path, prefix: bytes) -> str:
        """Why it would be wrong once it is installed, if it would."""
        strings = strings_in(binary, prefix)
        for source in sorted(self.fixed):
            if strings & self.fixed[source] and _may_hold(binary, source):
                return f"the code of {source} depends on the prefix's length"
        is_known = strings - {IN_PIECES} <= self.c_strings
        return "" if is_known else "it is not known to be a C string"


def _may_hold(binary: Path, source: str) -> bool:
    """A linked file names its sources, GCC's crtstuff.c among them, unless it is stripped."""
    stem = os.fsencode(os.path.splitext(source)[0] + ".")
    name = stem if source.endswith(".cu") else os.fsencode(source) + b"\0"  # nvcc renames its own
    with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        return content.find(b"crtstuff.c\0") < 0 or content.find(name) >= 0
