"""A compiler's command, in one spelling and with no path of this folder in it."""

import os
import re
from itertools import pairwise

from depbuild.base.nvcc_flags import CHOOSE_TARGETS, COMPILE, PREPROCESS, SHORT_NAMES
from depbuild.compiler.spawn import content_of

_SOURCES = (".c", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".cu", ".hip")
_ONLY_ASKS = {*PREPROCESS, "-###", "-dryrun", "-fsyntax-only"}
_TAKES_A_FILE = {"-o", "-MF", "-MT", "-MQ", "-ccbin", "-include", "-imacros"}
# Files of options that are not spelt out.
_OPTIONS_FILES = re.compile(r"""(?:@|(?:-optf|-options-file)[=\s]+)([^\s"']+)""")
_NATIVE = re.compile(r"(?:arch|architecture|tune|cpu|target)=native\b|[\s,=]--?specs[=\s]")


class Command:
    def __init__(self, words: list[str], cwd: str = ".") -> None:
        self.words = words
        self.cwd = cwd
        self.is_nvcc = is_nvcc(words[0])
        self.output = option_value(words, "-o")
        self.depfile = option_value(words, "-MF")
        self.compiles = not COMPILE.isdisjoint(words)
        self.sources = [
            word
            for before, word in pairwise(words)
            if not word.startswith("-") and before not in _TAKES_A_FILE
            if word.endswith(_SOURCES)
            or ("-x" in words and self.compiles and os.path.isfile(os.path.join(cwd, word)))
        ]

    @property
    def compiles_hip(self) -> bool:
        """hipcc takes C++ for HIP too. Clang goes by the language or the file's name."""
        if self.is_nvcc or not self.sources:
            return False
        language = option_value(self.words, "-x") or ("hip" if "-xhip" in self.words else None)
        if language:
            return language == "hip"
        endings = _SOURCES[1:] if is_hipcc(self.words[0]) else ".hip"
        return any(source.endswith(endings) for source in self.sources)

    @property
    def takes_targets(self) -> bool:
        """A link does too, for relocatable code."""
        links_hip = not self.compiles and (is_hipcc(self.words[0]) or "--hip-link" in self.words)
        return self.is_nvcc or self.compiles_hip or links_hip

    @property
    def has_work(self) -> bool:
        return bool(self.compiles or self.output or self.sources or "-dlink" in self.words)

    @property
    def only_asks(self) -> bool:
        """Whether it prints an answer, such as a version or a list of headers."""
        return not self.has_work or not _ONLY_ASKS.isdisjoint(self.words)

    @property
    def makes_code(self) -> bool:
        """Whether it compiles anything, unlike a plain link."""
        return bool(self.compiles or self.sources or {"-S", "-x"} & {*self.words})

    @property
    def makes_one_object(self) -> bool:
        return self.compiles and len(self.sources) == 1

    @property
    def subject(self) -> str:
        """The absolute path by which people know it."""
        named = self.sources[0] if self.sources else self.output or ""
        return os.path.abspath(os.path.join(self.cwd, named))

    @property
    def is_cacheable(self) -> bool:
        """Whether its one object can come from another run, here or on another machine."""
        return not self.why_not_cacheable

    @property
    def why_not_cacheable(self) -> str:
        if not self.makes_one_object:
            return "its command does more than compile one source into one object"
        if os.path.isabs(self.output or "/"):
            return "its object lies outside the sandbox"
        if is_native(self.words, self.cwd):
            return "it may be compiled for this machine's processor, with =native or -specs"
        return ""


def is_native(words: list[str], cwd: str = ".") -> bool:
    """Whether the compiler may ask the processor what it has, which cannot be observed."""
    text, seen = " ".join(words), {""}
    while names := {*",".join(_OPTIONS_FILES.findall(text)).split(",")} - seen:
        seen |= names
        paths = filter(os.path.isfile, (os.path.join(cwd, name) for name in names))
        text = " ".join([text, *map(os.fsdecode, map(content_of, paths))])
    return bool(_NATIVE.search(f" {text}"))


def is_nvcc(compiler: str) -> bool:
    return os.path.basename(compiler) == "nvcc"


def is_hipcc(compiler: str) -> bool:
    return os.path.basename(compiler).startswith("hipcc")


def option_value(words: list[str], option: str) -> str | None:
    """The word after an option that is given as two words."""
    return words[words.index(option) + 1] if option in words[:-1] else None


def without_option(words: list[str], option: str) -> list[str]:
    return [word for at, word in enumerate(words) if option not in (word, words[at - 1])]


def spelt_out(words: list[str], cwd: str, *, nvcc: bool, depth: int = 0) -> list[str]:
    """The words with response files read, and each option that we read in its one spelling."""
    found: list[str] = []
    waiting = words[::-1]
    while waiting:
        word, *value = (_nvcc_words if nvcc else _gcc_words)(waiting.pop())
        waiting += value[::-1]
        files = []
        if nvcc and word == "-optf" and waiting and _are_plain(waiting[-1], cwd):
            files = waiting.pop().split(",")
        elif nvcc and word.startswith("-X") and "=" not in word and waiting:
            word = f"{word}={waiting.pop()}"  # so that another tool's option is not taken for ours
        elif not nvcc and word.startswith("@") and os.path.isfile(os.path.join(cwd, word[1:])):
            files = [word[1:]]
        if files and depth > 32:
            raise OSError(f"{files[0]}: a response file names itself")
        for file in files:
            text = os.fsdecode(content_of(os.path.join(cwd, file)))
            found += spelt_out(words_of(text), cwd, nvcc=nvcc, depth=depth + 1)
        found += [] if files else [word]
    return found


def relative(words: list[str], places: dict[str, str]) -> list[str]:
    """The words with each of these absolute paths replaced by its relative one.

    A definition stays: a path in one is the library's own text. So does what a program needs
    when it is run from another folder, which is an RPATH or the path of a shared library.
    """
    found = []
    for at, word in enumerate(words):
        before = words[at - 1]
        is_library = word.endswith(".so") and before != "-o"
        if not (word.startswith("-D") or before == "-D" or is_library or is_rpath(words, at)):
            for absolute, instead in places.items():
                if absolute in word:
                    word = ",".join(_moved(piece, absolute, instead) for piece in word.split(","))
        found.append(word)
    return found


def _moved(piece: str, absolute: str, instead: str) -> str:
    """One of the options that a word such as -Wp,… passes on."""
    if piece.startswith("-D") or "=-D" in piece or " -D" in piece:
        return piece
    piece += "\0"
    for after in "/=:\0":
        piece = piece.replace(absolute + after, instead + after)
    return piece[:-1]


def is_rpath(words: list[str], at: int) -> bool:
    joined = "-rpath," in words[at] or "-rpath=" in words[at]
    return joined or any(word.endswith("-rpath") for word in words[max(0, at - 2) : at])


def _gcc_words(word: str) -> list[str]:
    for option in ("-o", "-MF"):
        if word.startswith(option) and word != option:
            return [option, word.removeprefix(option)]
    return [word]


def _nvcc_words(word: str) -> list[str]:
    name, equals, value = word.partition("=")
    if not (short := SHORT_NAMES.get(name)) or short in CHOOSE_TARGETS:  # the resolver's business
        return [word]
    return [short, value] if equals else [short]


def _are_plain(options_files: str, cwd: str) -> bool:
    """nvcc has rules of its own for these two characters, so it must read such a file itself."""
    paths = [os.path.join(cwd, name) for name in options_files.split(",")]
    return all(os.path.isfile(path) and {*b"'\\"}.isdisjoint(content_of(path)) for path in paths)


def words_of(text: str) -> list[str]:
    """GCC's rules: either kind of quote, and a backslash that escapes anywhere."""
    piece = r"""(?s:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|(\\.|[^\s"'\\]))"""
    return [
        re.sub(r"(?s)\\(.)", r"\1", "".join(map("".join, re.findall(piece, word[0]))))
        for word in re.finditer(f"{piece}+", text)
    ]
