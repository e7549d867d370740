"""Asking a compiler which of the processor's instructions a command lets it use."""

import os
import re
import subprocess
import threading
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, islice

from depbuild.base.errors import BuildError
from depbuild.compiler import protocol
from depbuild.compiler.command import Command, spelt_out, words_of
from depbuild.sandbox.folder import Sandbox

# The levels of the x86-64 psABI, written out since GCC knows their names only from version 11.
# The first has SSE3 too, because all of conda-forge is compiled with -march=nocona.
_ADDED_BY = {
    "x86-64": "-march=x86-64 -msse3 -mno-ssse3 -mcx16",
    "x86-64-v2": "-msse4.2 -mpopcnt -msahf",
    "x86-64-v3": "-mavx2 -mbmi -mbmi2 -mf16c -mfma -mlzcnt -mmovbe -mxsave",
    "x86-64-v4": "-mavx512f -mavx512bw -mavx512cd -mavx512dq -mavx512vl",
}
_LEVELS = {
    "linux-64": dict(zip(_ADDED_BY, accumulate(map(str.split, _ADDED_BY.values())), strict=True)),
    "linux-aarch64": {"armv8-a": ["-march=armv8-a"]},
}
# A compiler names each set of instructions with a macro. These are the forms of those names.
_MACROS = {
    "linux-64": r"#define __(?!ILP32|LONG_DOUBLE|ANDROID|\w*_MATH)([A-Z3]\w*)__ 1$",
    "linux-aarch64": r"#define __ARM_FEATURE_(?!\w*_DEFAULT )(\w+) ",
}
_IS_FOR_A_HOST = re.compile(r"#define __(x86_64|i386|aarch64)__ ")
_FOR_ANOTHER_TOOL = re.compile(r"-X(linker|assembler|arch_(?!host)\w+)|-mllvm")
_NVCCS_OWN = re.compile(r"-m(=?\d*|axrregcount.*)|--machine.*")


class Unanswered(BuildError):
    """The compiler does not take these flags."""


class Instructions:
    """Each compiler is asked once for each distinct set of machine flags."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._platform = sandbox.toolchain.platform
        self._reals = {
            str(called): str(real)
            for real, paths in sandbox.compilers().items()
            for called in (real, *paths, *(path.name for path in paths))
        }
        self._lock = threading.Lock()
        self._answer = cache(self._ask)

    def is_compiler(self, word: str) -> bool:
        return word in self._reals

    def beyond_each_level(self, command: Command) -> Iterator[tuple[str, frozenset[str]]]:
        """From the baseline up: a level, and what the command enables that the level lacks."""
        asking = self._asking(command)
        enabled = self._enabled(*asking, *machine_flags(command))
        for level, flags in _LEVELS[self._platform].items():
            yield level, enabled - self._enabled(*asking, *flags)

    def _asking(self, command: Command) -> list[str]:
        """Only ever one of the toolchain's compilers, since it runs outside the seal."""
        sandbox, hip = self._sandbox, self._sandbox.toolchain.hip
        real = self._reals.get(command.words[0], str(sandbox.real_cc))
        if hip and (command.compiles_hip or real == self._reals[str(sandbox.gpu_compiler)]):
            return [hip.clang, "-x", "hip", "--cuda-host-only", "-nogpuinc", "-nogpulib"]
        return [str(sandbox.real_cxx) if command.is_nvcc else real, "-x", "c"]

    def _enabled(self, *words: str) -> frozenset[str]:
        with self._lock:
            answer = self._answer(words)
        if isinstance(answer, str):
            raise Unanswered("the compiler refuses its machine flags", answer)
        return answer

    def _ask(self, words: tuple[str, ...]) -> frozenset[str] | str:
        """The instructions, or what the compiler says against these words."""
        answer = subprocess.run(
            [*words, "-dM", "-E", os.devnull],
            cwd=self._sandbox.root.parent,
            env=self._sandbox.environment() | {protocol.INSIDE: "1"},
            capture_output=True,
            errors="replace",
        )
        if answer.returncode:
            return answer.stderr.strip()
        if not _IS_FOR_A_HOST.search(answer.stdout):  # as with Clang's --target=amdgcn
            return frozenset()
        return frozenset(re.findall(_MACROS[self._platform], answer.stdout, re.MULTILINE))


def machine_flags(command: Command) -> list[str]:
    """The words, in their order, by which the host's compiler chooses its instructions."""
    words = spelt_out(command.words[1:], command.cwd, nvcc=command.is_nvcc)
    if command.is_nvcc:
        words = spelt_out(list(_passed_to_host(words)), command.cwd, nvcc=False)
    return list(_machine_flags(words, command.cwd))


def _passed_to_host(words: Sequence[str]) -> Iterator[str]:
    """nvcc splits at commas and hands the result to a shell. It may forward unknown flags too."""
    for word in words:
        if word.startswith("-Xcompiler="):
            for piece in re.split(r"(?<!\\),", word.partition("=")[2].replace('"', "")):
                yield from words_of(piece)
        elif not _NVCCS_OWN.fullmatch(word):
            yield word


def _machine_flags(words: Sequence[str], cwd: str) -> Iterator[str]:
    rest = (one for word in words for one in re.split(r"(?<=^-Xclang)=", word))
    for word in rest:
        if _FOR_ANOTHER_TOOL.fullmatch(word):
            next(rest, None)
        elif word.startswith("-Wp,") or word == "-Xpreprocessor":
            passed = word.split(",")[1:] or list(islice(rest, 1))
            inner = _machine_flags(spelt_out(passed, cwd, nvcc=False), cwd)
            yield from (f"-Wp,{flag}" for flag in inner)
        elif word == "-Xclang":
            if (name := next(rest, "")) in ("-target-feature", "-target-cpu"):
                yield from (word, name, *islice(rest, 2))
        elif word in ("-target", "--machine", "-mthread-model"):
            yield from (word, *islice(rest, 1))
        elif word.startswith(("-m", "--machine", "--target=")):
            yield word
