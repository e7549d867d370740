"""The oldest glibc, libstdc++ and libgcc that have the symbols which binaries need."""

import os
import re
from collections.abc import Collection, Iterator, Sequence

from depbuild.base.process import output_of
from depbuild.package.elf import Linked
from depbuild.toolchain.model import Compilers, Toolchain

# Their libraries keep one SONAME, and give each symbol a version instead.
RUNTIMES = ("libgcc", "libstdcxx", "libgomp", "_openmp_mutex")
_Version = tuple[int, ...]
# The first GCC with each symbol version. Since the last of these, each GCC has added one.
_FIRST_GCC: dict[str, dict[int, _Version]] = {
    "GLIBCXX_3.4.": {21: (5,), 22: (6,), 24: (7, 2), 25: (8,), 28: (9, 3), 29: (11,), 30: (12,)}
    | {32: (13, 2), 33: (14,)},
    "CXXABI_1.3.": {9: (5,), 10: (6,), 11: (7,), 12: (9,), 13: (11,), 14: (13,), 15: (14,)},
}


def floors(
    binaries: Sequence[Linked], toolchain: Toolchain, specs: Collection[str], *, has_objects: bool
) -> set[str]:
    """The run dependencies that `specs` do not imply already."""
    found = [floor for binary in binaries for one in binary.versions for floor in _floor_of(one)]
    if toolchain.system and has_objects:  # their symbols get no versions until they are linked
        found += [("__glibc", _machines_glibc()), *_headers_libstdcxx(toolchain.system)]
    highest = dict(sorted(found))
    for spec in specs:
        given = re.match(r"(\S+) >=([\d.]+)(,|$)", spec)
        if given and _numbers(given[2]) >= highest.get(given[1], ()):
            highest.pop(given[1], None)
    return {f"{name} >={'.'.join(map(str, version))}" for name, version in highest.items()}


def _floor_of(version: str) -> Iterator[tuple[str, _Version]]:
    library, _, number = version.partition("_")
    if library == "GLIBC":  # a feature, as in GLIBC_ABI_DT_RELR, has no number
        yield "__glibc", _numbers(number) if number[:1].isdigit() else _machines_glibc()
    elif library == "GCC":
        yield "libgcc", _numbers(number)[:1]
    for start, firsts in _FIRST_GCC.items():
        if f"{version}.0".startswith(start):
            step, last = (*_numbers(version), 0)[2], max(firsts)
            later = (gcc for known, gcc in firsts.items() if known >= step)
            yield "libstdcxx", next(later, (firsts[last][0] + step - last,))


def _headers_libstdcxx(compilers: Compilers) -> list[tuple[str, _Version]]:
    ask = [compilers.cxx, "-dM", "-E", "-x", "c++", "-include", "cstddef", os.devnull]
    releases = re.findall(r"_GLIBCXX_RELEASE (\d+)", output_of(ask))
    return [("libstdcxx", _numbers(release)) for release in releases]


def _machines_glibc() -> _Version:
    return _numbers(os.confstr("CS_GNU_LIBC_VERSION") or "")


def _numbers(text: str) -> _Version:
    return tuple(map(int, re.findall(r"\d+", text)))
