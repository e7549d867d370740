"""The conda packages that a build asks for."""

import re
from collections.abc import Collection, Iterator

from depbuild.base import console
from depbuild.scaffold.guess.model import Branches, Findings, Line, Reading
from depbuild.scaffold.guess.source_files import MAX_TEXT, SourceFiles, is_aside, joined
from depbuild.toolchain.cuda_parts import part_with_header, part_with_library

MAX_SOURCES = 5000

_CODE = re.compile(r"\.(c|cc|cpp|cxx|cu|h|hh|hpp|cuh|inl|inc)$")
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(if|elif|else|endif|include)(.*)", re.MULTILINE)
_HEADER = re.compile(r'\s*[<"]([\w./]+)')
_LINKED = re.compile(
    r"(?:\bCUDA::|(?<![\w-])-l|find_library\(')(\w+)|(?i:\bCUDA_([a-z]\w*?)_LIBRAR|^cuda_add_(\w+)_to)"
)
_NAMES_LIBRARIES = re.compile(
    r"^((target_)?link_libraries|find_package)\(|\b(modules|dependency)\b"
)
_SHARED_RUNTIME = re.compile(
    r"(CUDA::|-l|link_libraries\(.* )cudart\b|CUDA_RUNTIME_LIBRARY (?i:shared)|-cudart[ =]shared"
    r"|CUDA_USE_STATIC_CUDA_RUNTIME (?i:off|false|0)"
)
_OPENMP = re.compile(r"-fopenmp|-lgomp|^find_package\(OpenMP|dependency\('openmp'")
_REQUIRED = re.compile(r"^find_package\(([\w-]+) .*\bREQUIRED|\bdependency\('([\w-]+)'\)")
_IN_EVERY_TOOLCHAIN = re.compile(
    r"cuda|cudatoolkit|threads|openmp|cccl|libcudacxx|cub|thrust", re.IGNORECASE
)
# The runtime comes with nvcc. So does culibos, in the toolkits that have no package of it.
_NOT_ASKED_FOR = ("cudart", "culibos")
_HEADERS_WITH_TORCH = re.compile(r"cu(blas|sparse|solver|fft|rand|file|pti|dnn)|nv(rtc|tx)|nccl")


def guess_needs(
    files: SourceFiles, reading: Reading, found: Findings, from_pypi: Collection[str] = ()
) -> None:
    """`from_pypi` names a Python project's packages. Its wheel needs no conda package to run."""
    asked: dict[str, str] = {}  # by package, the word that asks for it
    for name in _linked(reading):
        part = part_with_library(name) or part_with_library(name.lower())
        if part and not name.lower().startswith(_NOT_ASKED_FOR):
            asked.setdefault(part.to_link(name), name.lower())
    for header in _included(files, reading):
        part = part_with_header(header)
        if part and not ("torch" in from_pypi and _HEADERS_WITH_TORCH.search(part.to_build)):
            asked.setdefault(part.to_build, header)
    others: dict[Line, str] = {}
    for line, match in reading.search(_REQUIRED):
        name = match[1] or match[2]
        if name.lower() in from_pypi or (from_pypi and name.startswith("Python")):
            continue
        if name.startswith("Python"):
            asked["python"] = "Python"
        elif not (_IN_EVERY_TOOLCHAIN.fullmatch(name) or part_with_library(name.lower())):
            others[line] = name
    if reading.system == "configure" and joined(reading.folder, "configure") not in files.paths:
        asked |= dict.fromkeys(("autoconf", "automake", "libtool"), "autoreconf")
    if asked:
        words = ", ".join(dict.fromkeys(asked.values()))
        found.guess("", "requires", sorted(asked), f"uses {words}")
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
    if others:
        found.worry(
            f"the build may also need {console.some(dict.fromkeys(others.values()))}: "
            "add their conda packages to requires, then run `depbuild lock`",
            others,
        )


def _linked(reading: Reading) -> Iterator[str]:
    for line in reading.lines:
        if not is_aside(line.file):
            yield from ("".join(groups) for groups in _LINKED.findall(line.text))
            if _NAMES_LIBRARIES.search(line.text):
                yield from re.findall(r"(?<=[ (',])\w+(?=[ )':])", line.text)


def _included(files: SourceFiles, reading: Reading) -> Iterator[str]:
    """Headers, less those behind an #if that names a switch which is off."""
    off = {name.upper() for name, on in reading.switches.items() if not on and "_" in name}
    read = {line.file for line in reading.lines}
    unused = tuple(
        f"{folder}/"
        for folder in reading.unused_folders
        if not {f"{folder}/CMakeLists.txt", f"{folder}/meson.build"} & read
    )

    def is_off(condition: str) -> bool:
        if re.search(r"!|\|\||^ndef", condition):
            return False
        macros = (macro.split("_") for macro in re.findall(r"\w+", condition[:200]))
        return any("_".join(parts[i:]) in off for parts in macros for i in range(len(parts)))

    paths = [
        path
        for path in files.below(reading.folder)
        if _CODE.search(path) and not is_aside(path) and not path.startswith(unused)
    ]
    for path in paths[:MAX_SOURCES]:
        branches = Branches()
        for word, rest in _DIRECTIVE.findall(files.text(path)):
            if word != "include":
                branches.follow(word, False if word in ("if", "elif") and is_off(rest) else None)
            elif branches.in_effect is not False and (name := _HEADER.match(rest[:MAX_TEXT])):
                yield name[1]
