"""Keeping a reused CMake folder equal to a fresh one, without compiling again for it."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from depbuild.base.files import digest_of, read_state, sha256_of, write_state
from depbuild.base.tree import Tree
from depbuild.recipe.work import Work
from depbuild.toolchain.site import Tools

_HEADER_ENDINGS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp")
_FETCHED = "_deps"  # FetchContent keeps its own stamps there


@contextmanager
def regenerating(work: Work, laid: Tree) -> Iterator[None]:
    """Around a configure. Files that it no longer writes go; unchanged ones keep their time."""
    ledger, aside = work.state("configured.json"), work.rescued / "configured"
    before = {n: was for n, was in read_state(ledger).items() if n.removeprefix("src/") not in laid}
    for name in before:
        if name.startswith("src/") and (work.root / name).is_file():
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            (work.root / name).replace(aside / name)  # a user may have saved it just then
        (work.root / name).unlink(missing_ok=True)
    others = set(_files(work))
    written = {}
    try:
        yield
    finally:
        for name in set(_files(work)) - others:
            path = work.root / name
            digest = sha256_of(path)
            if name in before and before[name][0] == digest:
                os.utime(path, ns=(before[name][1], before[name][1]))
            written[name] = [digest, path.stat().st_mtime_ns]
            with suppress(OSError):
                (aside / name).unlink()
                os.removedirs((aside / name).parent)
        write_state(ledger, before | written)


def _files(work: Work) -> Iterator[str]:
    for top in (work.cmake, work.src):
        for place, inner, names in os.walk(top):
            inner[:] = [name for name in inner if name != _FETCHED]
            folder = os.path.relpath(place, work.root)
            for name in names:
                if not name.startswith(".ninja_") and not os.path.islink(f"{place}/{name}"):
                    yield f"{folder}/{name}"


def shadowing_headers(tree: Tree, tools: Tools) -> str:
    """A digest of the headers that have a namesake, and so could hide one on the include path.

    Ninja and ccache know only the headers that a compile read. Neither notices a new one that
    would now be found first, so this goes into the cache key.
    """
    names = [os.path.basename(path) for path in tree if path.endswith(_HEADER_ENDINGS)]
    outside = [tools.cuda_root / "include", tools.prefix / "include", tools.sysroot / "usr/include"]
    for folder in filter(Path.is_dir, outside):
        names += os.listdir(folder)
    names += map(os.path.basename, read_state(tools.work.state("configured.json")))
    count = Counter(names)
    headers = (path for path in tree if path.endswith(_HEADER_ENDINGS))
    return digest_of(sorted(path for path in headers if count[os.path.basename(path)] > 1))
