"""The compiles that a build will run, and which of them are likely to fail."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from depbuild.compiler.times import Times
from depbuild.sandbox.folder import Sandbox
from depbuild.toolchain.cuda_parts import part_with_header

_BYTES_SEARCHED = 2**22  # of each file; only the order of the compiles depends on it
_INCLUDE = re.compile(rb'include[ \t]*[<"]([^>"\n]+)')


class CompileCommand(NamedTuple):
    source: str  # absolute
    output: str  # relative to the build folder
    line: str


def naming_missing_headers(sandbox: Sandbox, sources: Sequence[str], times: Times) -> set[str]:
    """The sources that name a CUDA header which the toolchain lacks.

    An #if may skip that line, so only a compile can tell. For one of the library's headers that
    names it, the quickest source of each language that includes that header stands in.
    """
    by_name = defaultdict(list)
    for name in sandbox.files():
        by_name[os.path.basename(name)].append(f"{sandbox.root}/{name}")
    folders = [sandbox.toolkit_root / "include", sandbox.prefix / "include"]
    folders += sandbox.system_includes

    @cache
    def is_missing(name: str) -> bool:
        is_cudas = part_with_header(name) and os.path.basename(name) not in by_name
        return bool(is_cudas) and not any((folder / name).exists() for folder in folders)

    @cache
    def included(path: str) -> list[str]:
        if not os.path.isfile(path):
            return []
        with open(path, "rb") as file:
            return list(map(os.fsdecode, _INCLUDE.findall(file.read(_BYTES_SEARCHED))))

    found = set()
    seen: set[tuple[str, bool]] = set()
    for source in sorted(sources, key=times.expected):
        waiting = [source]
        while waiting:
            if (visit := (waiting.pop(), source.endswith(".cu"))) not in seen:
                seen.add(visit)
                for name in included(visit[0]):
                    waiting += by_name.get(os.path.basename(name), ())
                    found |= {source} if is_missing(name) else set()
    return found
