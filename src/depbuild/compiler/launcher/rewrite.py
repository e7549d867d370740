"""What the wrapper changes in a command's words."""

import os
import re
from collections.abc import Mapping, MutableMapping

from depbuild.base import reproducible
from depbuild.base.nvcc_flags import COMPILE, PREPROCESS
from depbuild.compiler import protocol
from depbuild.compiler.command import Command, is_rpath, option_value, relative, without_option
from depbuild.sandbox import layout

_ADDRESSING = {f"-f{no}{kind}" for no in ("", "no-") for kind in ("pic", "PIC", "pie", "PIE")}
# In a variable, nvcc only splits at blanks outside double quotes. Quotes and backslashes stay.
_NVCC_WORD = re.compile(r'(?s)(?:"(?:\\.|[^"\\])*"|\\[^" \t]|[^ \t"\\])+')
_NO_PROGRAM = {*COMPILE, "-S", "-shared", "-static", "-r", "-lib", "-dlink"}
_USUAL_TOOLKIT = "/usr/local/cuda/"


def with_nvccs_variables(words: list[str], env: MutableMapping[str, str]) -> list[str]:
    """Flags from the environment become words, so that they are judged and cached as words are."""

    def taken(name: str) -> list[str]:
        if _NVCC_WORD.sub("", env.get(name, "")).strip(" \t"):
            return []  # a stray quote or backslash, which is left for nvcc to refuse
        return _NVCC_WORD.findall(env.pop(name, ""))

    return [*taken("NVCC_PREPEND_FLAGS"), *words, *taken("NVCC_APPEND_FLAGS")]


def with_search_paths(words: list[str], sandbox: str, *, nvcc: bool) -> list[str]:
    """Lead the compiler to the locked packages. A Makefile would override CFLAGS, or lose its
    own defaults to them.
    """
    words = [word.replace(_USUAL_TOOLKIT, f"{sandbox}/cuda/") for word in words]
    for folder in () if nvcc else ("cuda/include", "cuda/include/cccl"):
        words += ["-isystem", f"{sandbox}/{folder}"]
    words += ["-isystem", f"{sandbox}/toolchain/include"]
    if {*COMPILE, *PREPROCESS, "-S"}.isdisjoint(words):
        linker, even = "-Xlinker=" if nvcc else "-Wl,", f"{_prefix_of(sandbox)}/.."
        for folder in ("toolchain/lib", "cuda/lib64"):  # the build may run what it links
            words += [f"-L{sandbox}/{folder}", f"{linker}-rpath={even}/{folder}"]
        words += [
            f"-L{sandbox}/cuda/lib64/stubs",
            f"{linker}-rpath-link={sandbox}/cuda/lib64/stubs",
        ]
    return words


def with_locked_libraries(command: Command, words: list[str], sandbox: str) -> list[str]:
    """Let a program start where it was linked, since a build may run it, as CMake's trials do."""
    if command.only_asks or ".gch" in (command.output or "") or _NO_PROGRAM & {*command.words}:
        return words
    linker = "-Xlinker=" if command.is_nvcc else "-Wl,"
    return [*words, f"{linker}-rpath={_prefix_of(sandbox)}/../toolchain/lib"]


def has_own_rpath(words: list[str], sandbox: str) -> bool:
    """The install prefix does not count, since it has one length everywhere."""
    return any(
        _is_own_rpath(words, at, sandbox) for at, word in enumerate(words) if sandbox in word
    )


def with_even_rpaths(words: list[str], sandbox: str) -> list[str]:
    """Spell the sandbox with one length in RPATHs, since that moves what follows in the file."""
    prefix = _prefix_of(sandbox)
    return [
        prefix.join(piece.replace(sandbox, f"{prefix}/..") for piece in word.split(prefix))
        if _is_own_rpath(words, at, sandbox)
        else word
        for at, word in enumerate(words)
    ]


def _is_own_rpath(words: list[str], at: int, sandbox: str) -> bool:
    in_prefix = words[at].count(f"{sandbox}/prefix{reproducible.PADDING}")
    return words[at].count(sandbox) > in_prefix and is_rpath(words, at)


def tidied(command: Command, sandbox: str, host_compiler: str, env: Mapping[str, str]) -> Command:
    """The same command in every folder, for position-independent code."""
    words = command.words
    if command.is_nvcc:
        words = [word for word in without_option(words, "-t") if word != "-MP"]
        chosen = option_value(words, "-ccbin") or env.get("NVCC_CCBIN")
        # By a bare name too, nvcc would find the launcher.
        if (
            not chosen
            or chosen.startswith(f"{sandbox}/bin")
            or os.path.isfile(f"{sandbox}/bin/{chosen}")
        ):
            words = [words[0], "-ccbin", host_compiler, *without_option(words, "-ccbin")[1:]]
    if command.makes_one_object and not command.output:
        name = os.path.splitext(os.path.basename(command.sources[0]))[0] + ".o"
        folder = option_value(words, "-odir") or ""
        words = [*without_option(words, "-odir"), "-o", os.path.join(folder, name)]
    if command.is_nvcc and command.makes_one_object and "-MD" in words and "-MF" not in words:
        words = [*words, "-MF", os.path.splitext(option_value(words, "-o") or "")[0] + ".d"]
    if protocol.NOT_PIC not in env and not _is_pic(words):
        words = [*words, "-Xcompiler=-fPIC" if command.is_nvcc else "-fPIC"]
    if protocol.QUICK in env and command.sources:
        words = _unoptimised(words, nvcc=command.is_nvcc)
    up = os.path.relpath(sandbox, command.cwd)
    places = {os.readlink(f"{sandbox}/{layout.LOCKED}"): f"{up}/toolchain", sandbox: up}
    if not any(reproducible.PADDING in word for word in words):
        return Command(relative(words, places), command.cwd)

    prefix = _prefix_of(sandbox)
    spellings = (env.get("DESTDIR", "") + prefix, prefix)  # a link in DESTDIR leads to the prefix
    words = relative(words, dict.fromkeys(spellings, f"{up}/{layout.INSTALLED}") | places)
    for at, word in enumerate(words):
        if not (is_rpath(words, at) or word.endswith(".so")):  # so it is in a definition
            words[at] = word.replace(prefix, reproducible.PLACEHOLDER)
    return Command(words, command.cwd)


def _unoptimised(words: list[str], *, nvcc: bool) -> list[str]:
    """Each tool takes its last level. nvcc warns of a second level of its own."""
    if not nvcc:
        return [*words, "-O0"]
    plain = [word for word in without_option(words, "-O") if not re.fullmatch(r"-O\d", word)]
    return [*plain, "-Xcompiler=-O0", "-Xcicc=-O0", "-Xptxas=-O0"]


def _is_pic(words: list[str]) -> bool:
    flags = " ".join(words).replace("=", " ").replace(",", " ").split()
    return next((flag for flag in reversed(flags) if flag in _ADDRESSING), "") in ("-fPIC", "-fpic")


def _prefix_of(sandbox: str) -> str:
    return os.readlink(f"{sandbox}/{layout.INSTALLED}")
