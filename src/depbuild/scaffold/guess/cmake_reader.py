"""What a CMake project offers: from the trace of its configure, or roughly, from its text alone."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce
from typing import NamedTuple

from depbuild.scaffold.guess.model import (
    Branches,
    Line,
    Product,
    Reading,
    Switched,
    both,
    either,
    negated,
)
from depbuild.scaffold.guess.source_files import MAX_TEXT, SourceFiles, is_aside, joined

_TOKEN = re.compile(
    r"#?\[(=*+)\[.*?(?:\]\1\]|\Z)|#[^\n]*"
    r'|"(?P<quoted>(?:[^"\\]|\\.)*+)"?|(?P<word>[()]|(?:[^\s()#"\\]|\\.)++)',
    re.DOTALL,
)
_FALSE = re.compile(r"|0|OFF|NO|FALSE|N|IGNORE|(.*-)?NOTFOUND", re.IGNORECASE)
_GIVEN = {
    **dict.fromkeys(("ON", "UNIX", "LINUX", "CMAKE_CUDA_ARCHITECTURES"), "ON"),
    **dict.fromkeys(("OFF", "WIN32", "APPLE", "MSVC"), "OFF"),
}
_SET_BY_CMAKE = re.compile(r"^(CMAKE|PROJECT)_|_(FOUND|DIRS?|LIBRAR(Y|IES)|FLAGS)$|_VERSION")
_NO_DEED = re.compile(r"message|mark_as_advanced|add_feature_info|\w*option|else|end\w+")
_TAKES_TEXT = re.compile("STREQUAL|MATCHES|TARGET|COMMAND|POLICY|EXISTS")
_NO_FILE = {"ALIAS", "IMPORTED", "INTERFACE", "OBJECT"}
_WORDS = {True: "ON", False: "OFF", None: "?"}
_MAX_FILES = 500


class Invocation(NamedTuple):
    name: str  # in lower case
    words: tuple[str, ...]
    guard: str = ""  # the conditions around it, the innermost first


def read_cmake(files: SourceFiles, folder: str, switched: Switched) -> Reading:
    walk = _CMakeWalk(files, folder, switched)
    walk.follow(joined(folder, "CMakeLists.txt"), folder, True)
    return walk.reading


def read_trace(
    files: SourceFiles, folder: str, switched: Switched, trace: Iterable[str], top: str
) -> Reading:
    """`trace` is CMake's, expanded and in JSON, of a copy of the source at `top`."""
    walk, stack = _CMakeWalk(files, folder, switched), dict[int, str]()
    for text in trace:
        if f'"file":"{top}/' in text and text.endswith("}\n"):
            entry = json.loads(text)
            path = posixpath.relpath(entry["file"], top)
            if written := _commands(files, path).get(entry["line"]):
                words = tuple(word[:MAX_TEXT].replace(f"{top}/", "") for word in entry["args"])
                walk.obey(path, entry["line"], written, words, True)
                stack = {at: one for at, one in stack.items() if at < entry["global_frame"]}
                stack[entry["global_frame"]] = written.guard
    walk.reading.lines = list(dict.fromkeys(walk.reading.lines))
    walk.reading.last_guard = " ".join(reversed(stack.values()))
    return walk.reading


@lru_cache(maxsize=1024)
def _commands(files: SourceFiles, path: str) -> dict[int, Invocation]:
    """By their lines."""
    found, guards = {}, list[str]()
    for line, name, words in _parsed(files.text(path)):
        found[line] = Invocation(name, words, " ".join(reversed(guards[-9:])))
        if name == "if":
            guards.append(" ".join(words))
        elif name == "endif":
            del guards[-1:]
    return found


def _parsed(text: str) -> Iterator[tuple[int, str, tuple[str, ...]]]:
    name, depth, line, counted = "", 0, 1, 0
    words: list[str] = []
    for token in _TOKEN.finditer(text):
        word = token["word"]
        if not depth:
            if word == "(":
                depth, words = 1, []
            elif word:
                name = word.lower()
                line, counted = line + text.count("\n", counted, token.start()), token.start()
        elif word or token["quoted"] is not None:
            depth += (word == "(") - (word == ")")
            if depth:
                words.append((word or token["quoted"])[:MAX_TEXT])
            else:
                yield line, name, tuple(words[:500])


def _by_name(written: Iterable[str], expanded: Iterable[str]) -> list[str]:
    """A condition's words, with X for ${X}, and with ${PROJECT_NAME}_X filled in."""
    pairs = zip(written, expanded, strict=False)
    return [one[2:-1] if re.fullmatch(r"\$\{\w+\}", one) else other for one, other in pairs]


class _CMakeWalk:
    def __init__(self, files: SourceFiles, folder: str, switched: Switched) -> None:
        self.files, self.reading, self.switched = files, Reading("cmake", folder), switched
        self.values: dict[str, str | None] = dict(_GIVEN)  # None if only a run can tell
        self.undeclared: set[str] = set()
        self.followed: set[str] = set()

    def follow(self, path: str, folder: str, sure: bool | None) -> None:
        """With no trace: each file once, with the bodies of functions as doubtful branches."""
        if path in self.followed or len(self.followed) > _MAX_FILES:
            return
        self.followed.add(path)
        branches = Branches()
        for line, command in _commands(self.files, path).items():
            name, here = command.name, both(sure, branches.in_effect)
            words = [re.sub(r"\$\{(\w+)\}", self.value_of, word) for word in command.words] or [""]
            inner = joined(folder, re.sub(r"^\$\{\w+_DIR\}/", "", words[0]))
            if not self.files.can_afford(sum(map(len, words))):
                break
            if here is not False or name == "elseif":
                self.obey(path, line, command, tuple(words), here)
            if name in ("if", "elseif", "else", "endif"):
                condition = " ".join(_by_name(command.words, words))[:MAX_TEXT]
                branches.follow(name, name == "else" or self.holds(condition))
            elif name in ("function", "macro", "endfunction", "endmacro"):
                branches.follow("endif" if name.startswith("end") else "if", None)
            elif name == "add_subdirectory" and here is False:
                self.reading.unused_folders.add(inner)
            elif name == "add_subdirectory":
                self.follow(joined(inner, "CMakeLists.txt"), inner, here)
            elif name == "include" and here is not False:
                module = f"{posixpath.basename(inner).removesuffix('.cmake')}.cmake"
                for one in self.files.named.get(module, [])[:1]:
                    self.follow(one, folder, here)

    def obey(
        self, path: str, line: int, written: Invocation, words: tuple[str, ...], sure: bool | None
    ) -> None:
        """`words` are those that are `written`, with their variables filled in."""
        name, reading, (first, second, *_) = written.name, self.reading, (*words, "", "")
        if name in ("option", "cmake_dependent_option"):
            self.offer(first, (*words, "OFF", "OFF")[2], is_switch=True, help=second)
        elif name == "set" and "CACHE" in words and not {"FORCE", "INTERNAL"} & {*words}:
            value = ";".join(words[1 : words.index("CACHE")])[:MAX_TEXT]
            self.offer(first, value, is_switch="BOOL" in words, help=words[-1])
            return
        elif name == "set" and first in self.undeclared and first in written.guard.split():
            self.offer(first, second, is_switch=second.upper() in ("ON", "OFF", "TRUE", "FALSE"))
        elif name == "set":
            self.undeclared.discard(first)
            self.values[first] = ";".join(words[1:])[:MAX_TEXT] if sure else None
        elif name in ("if", "elseif"):
            self.offer_undeclared(_by_name(written.words, words))
        elif name == "project":
            self.values["PROJECT_NAME"] = first
        elif name == "include" and first == "CTest":
            self.offer("BUILD_TESTING", "ON", is_switch=True)
        elif name == "set_property" and "STRINGS" in words:
            reading.help[second] = f"{' '.join(words[4:])} {reading.help.get(second, '')}"
        elif name == "install":
            reading.installs |= first == "TARGETS" or any(".so" in word for word in words)
        elif name.endswith("add_library") and _NO_FILE.isdisjoint(words) and not is_aside(path):
            by_default = "STATIC" not in words and self.holds("BUILD_SHARED_LIBS")
            suffix = ".so" if by_default or "SHARED" in words else ".a"
            reading.outputs.append(Product(f"lib{first}{suffix}"))
        elif not _NO_DEED.fullmatch(name):  # any name here may be where a result goes
            for word in filter(str.isidentifier, words):
                self.values.setdefault(word, None)
        for shown in () if _NO_DEED.fullmatch(name) else dict.fromkeys((written.words, words)):
            text = f"{name}({' '.join(shown)[:MAX_TEXT]})"
            reading.lines.append(Line(path, line, text, bool(sure)))

    def offer_undeclared(self, condition: list[str]) -> None:
        """Many projects take a variable that they only test."""
        words = ["", *condition, ""]
        for before, name, after in zip(words, words[1:], words[2:], strict=False):
            is_new = name not in self.values and not _SET_BY_CMAKE.search(name)
            if is_new and name.isidentifier() and not _TAKES_TEXT.fullmatch(before):
                self.offer(name, "", is_switch=not _TAKES_TEXT.fullmatch(after))
                self.undeclared.add(name)

    def offer(self, name: str, default: str, *, is_switch: bool, help: str = "") -> None:
        if self.values.get(name) is None or name in self.undeclared:
            self.undeclared.discard(name)
            value = self.switched.get(name, default)
            self.values[name] = text = value if isinstance(value, str) else _WORDS[value]
            self.reading.variables[name], self.reading.help[name] = default, help
            self.reading.switches.pop(name, None)
            if is_switch:
                self.reading.switches[name] = not _FALSE.fullmatch(text)

    def value_of(self, variable: re.Match[str]) -> str:
        return self.values.get(variable[1]) or variable[0]

    def holds(self, condition: str) -> bool | None:
        """Only switches and comparisons of text are understood."""
        for _ in range(5):
            condition = re.sub(
                r"\( ([^()]*) \)",
                lambda inner: _WORDS[self.holds(inner[1])],
                condition,
            )
        for operator, join in ((" OR ", either), (" AND ", both)):
            if operator in condition:
                return reduce(join, map(self.holds, condition.split(operator)))
        plain = re.sub("^(NOT )?(DEFINED )?", "", condition)
        name, compares, other = plain.partition(" STREQUAL ")
        value = self.values.get(name)
        result = value is not None and (value == other if compares else not _FALSE.fullmatch(value))
        return None if value is None else negated(result) if condition[:4] == "NOT " else result
