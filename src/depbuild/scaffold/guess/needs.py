"""The conda packages that a build asks for."""

import posixpath
import re
from collections.abc import Collection, Iterator
from itertools import islice

from depbuild.base import console
from depbuild.scaffold.guess.model import Branches, Findings, Line, Reading
from depbuild.scaffold.guess.packages import packages_named, packages_with_header
from depbuild.scaffold.guess.source_files import MAX_TEXT, SourceFiles, is_aside, joined
from depbuild.toolchain.cuda_parts import part_with_header, part_with_library

MAX_SOURCES = 5000

_CODE = re.compile(r"\.(c|cc|cpp|cxx|cu|h|hh|hpp|cuh|inl|inc)$")
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(if|elif|else|endif|include)(.*)", re.MULTILINE)
_HEADER = re.compile(r'\s*[<"]([\w./+-]+)')
_LINKED = re.compile(
    r"(?:\bCUDA::|(?<![\w-])-l|find_library\(')(\w+)|(?i:\bCUDA_([a-z]\w*?)_LIBRAR|^cuda_add_(\w+)_to)"
)
_NAMES_LIBRARIES = re.compile(
    r"^((target_)?link_libraries|find_package)\(|\b(modules|dependency)\b"
)
_SURELY_USED = re.compile(r"(?<![\w-])-l([\w+-]+)|^\s*(mpi[\w+]+) |AC_CHECK_LIB\(\[?(\w+)")
_SEARCHES = re.compile(
    r"^(find_(package|library)|pkg_\w+|enable_language|project)\(|\b(dependency|find_library)\("
)
_SHARED_RUNTIME = re.compile(
    r"(CUDA::|-l|/lib|link_libraries\(.* )cudart\b|CUDA_RUNTIME_LIBRARY (?i:shared)"
    r"|-cudart[ =]shared|CUDA_USE_STATIC_CUDA_RUNTIME (?i:off|false|0)"
)
_OPENMP = re.compile(r"-fopenmp|-lgomp|^find_package\(OpenMP|dependency\('openmp'")
_REQUIRED = re.compile(r"^find_package\(([\w-]+) .*\bREQUIRED|\bdependency\('([\w-]+)'\)")
_IN_EVERY_TOOLCHAIN = re.compile(
    r"cuda|cudatoolkit|threads|openmp|cccl|libcudacxx|cub|thrust", re.IGNORECASE
)
# The runtime comes with nvcc. So does culibos, in the toolkits that have no package of it.
_NOT_ASKED_FOR = ("cudart", "culibos")
_HEADERS_WITH_TORCH = re.compile(r"cu(blas|sparse|solver|fft|rand|file|pti|dnn)|nv(rtc|tx)|nccl")


def needed(files: SourceFiles, reading: Reading, from_pypi: Collection[str] = ()) -> dict[str, str]:
    """By package, the word that asks for it."""
    asked = dict(reading.answer.packages) if reading.answer else {}
    for name in _linked(reading):
        part = part_with_library(name) or part_with_library(name.lower())
        if part and not name.lower().startswith(_NOT_ASKED_FOR):
            asked.setdefault(part.to_link(name), name.lower())
    # Where the build system has answered, only its commands are sure to need what they name.
    sure = [one for one in reading.lines if one.is_sure and not (reading.configured and one.number)]
    names = [name for line in sure for found in _SURELY_USED.findall(line.text) for name in found]
    for name in [*names, *_required(reading, from_pypi, sure=True)]:
        own = {f"lib{name}.a", f"lib{name}.so"} & {one.name for one in reading.outputs}
        asked = dict.fromkeys([] if own else packages_named(name), name) | asked
    for header, is_sure in _included(files, reading):
        part = part_with_header(header)
        if part and not ("torch" in from_pypi and _HEADERS_WITH_TORCH.search(part.to_build)):
            asked.setdefault(part.to_build, header)
        elif is_sure and reading.answer:
            asked = dict.fromkeys(packages_with_header(header), header) | asked
    if reading.system == "configure" and joined(reading.folder, "configure") not in files.paths:
        asked |= dict.fromkeys(("autoconf", "automake", "libtool"), "autoreconf")
    return dict(sorted(asked.items()))


def surely_required(reading: Reading) -> set[str]:
    return {one for name in _required(reading, (), sure=True) for one in packages_named(name)}


def looked_for(reading: Reading) -> dict[str, str]:
    """The common packages that a build searches for, whether or not it can do without them."""
    lines = (line.text for line in reading.lines if _SEARCHES.search(line.text))
    words = (word for text in lines for word in re.findall(r"[\w+-]+", text))
    return {package: word for word in words for package in packages_named(word)}


def guess_needs(
    files: SourceFiles, reading: Reading, found: Findings, from_pypi: Collection[str] = ()
) -> None:
    """`from_pypi` names a Python project's packages. Its wheel needs no conda package to run."""
    if asked := needed(files, reading, from_pypi):
        words = ", ".join(dict.fromkeys(asked.values()))
        found.guess("", "requires", list(asked), f"uses {words}")
    linked = {
        package: words
        for package, pattern, words in (
            ("cuda-cudart", _SHARED_RUNTIME, "the shared CUDA runtime"),
            ("libgomp", _OPENMP, "OpenMP"),
        )
        if reading.first(pattern)
    }
    if linked and not from_pypi:
        found.guess("", "run_requires", list(linked), f"links {' and '.join(linked.values())}")
    others = {
        name: line
        for name, line in _required(reading, from_pypi).items()
        if not (_IN_EVERY_TOOLCHAIN.fullmatch(name) or part_with_library(name.lower()))
        if asked.keys().isdisjoint(packages_named(name))
    }
    if others and not reading.answer:
        found.worry(
            f"the build may also need {console.some(others)}: "
            "add their conda packages to requires, then run `depbuild lock`",
            others.values(),
        )


def includes(files: SourceFiles, reading: Reading, pattern: re.Pattern[str]) -> bool:
    return any(pattern.match(header) for header, _ in _included(files, reading))


def _required(reading: Reading, from_pypi: Collection[str], sure: bool = False) -> dict[str, Line]:
    return {
        name: line
        for line, match in reading.search(_REQUIRED)
        if (name := match[1] or match[2]).lower() not in from_pypi
        if not (from_pypi and name.startswith("Python")) and line.is_sure >= sure
    }


def _linked(reading: Reading) -> Iterator[str]:
    for line in reading.lines:
        if not is_aside(line.file) or (reading.answer and reading.system == "cmake"):
            yield from ("".join(groups) for groups in _LINKED.findall(line.text))
            if _NAMES_LIBRARIES.search(line.text):
                yield from re.findall(r"(?<=[ (',])\w+(?=[ )':])", line.text)


def _included(files: SourceFiles, reading: Reading) -> Iterator[tuple[str, bool]]:
    """Headers from outside the source, each with whether it is surely read.

    Those behind an #if that names a switch which is off are left out.
    """
    answer = reading.configured
    defined = {*re.findall(r" -D ?(\w+)(?!\w|=0)", " ".join(answer.commands))} if answer else ()
    off = {name.upper() for name, on in reading.switches.items() if not on and "_" in name}
    read = {line.file for line in reading.lines}
    unused = tuple(
        f"{folder}/"
        for folder in reading.unused_folders
        if not {f"{folder}/CMakeLists.txt", f"{folder}/meson.build"} & read
    )

    def holds(condition: str) -> bool | None:
        macros = [one for one in re.findall(r"\w+", condition[:200]) if not one.startswith("def")]
        if condition.startswith("ndef"):
            return bool(re.search(r"(?i)_(H|HH|HPP|CUH|INCLUDED)_*\b", condition)) or None  # guard
        if re.search(r"!|\|\|", condition):
            return None
        if macros and all(macro in defined for macro in macros):
            return True
        ends = ("_".join(one.split("_")[i:]) for one in macros for i in range(one.count("_") + 1))
        return None if off.isdisjoint(map(str.upper, ends)) else False

    compiled = dict.fromkeys(answer.sources if answer else (), True)
    paths = compiled or {
        path: False
        for path in files.below(reading.folder)
        if _CODE.search(path) and not is_aside(path) and not path.startswith(unused)
    }
    waiting = list(paths)
    for path in islice(waiting, MAX_SOURCES):
        branches = Branches()
        for word, rest in _DIRECTIVE.findall(files.text(path)):
            if word != "include":
                branches.follow(word, holds(rest) if word in ("if", "elif") else True)
            elif branches.in_effect is not False and (name := _HEADER.match(rest[:MAX_TEXT])):
                is_sure = paths[path] and bool(branches.in_effect)
                alike = files.named.get(posixpath.basename(name[1]), [])
                own = [one for one in alike if f"/{one}".endswith(f"/{name[1].lstrip('./')}")]
                if not own or part_with_header(name[1]):
                    yield name[1], is_sure
                for one in own if compiled else ():
                    if one not in paths or is_sure > paths[one]:
                        paths[one] = is_sure
                        waiting.append(one)
