"""Following a CMake project through its folders, includes and functions."""

import posixpath
import re
from functools import lru_cache
from itertools import pairwise

from depbuild.scaffold.guess.cmake_language import (
    UNKNOWN,
    Invocation,
    commands_in,
    holds,
    is_boolean,
    truth,
)
from depbuild.scaffold.guess.model import Branches, Line, Reading, Switched, both
from depbuild.scaffold.guess.source_files import MAX_TEXT, SourceFiles, is_aside, joined

_TOP = "/source"
_MAX_DEPTH = 20
_GIVEN = {
    "UNIX": "1",
    "LINUX": "1",
    "CMAKE_SYSTEM_NAME": "Linux",
    "CMAKE_BUILD_TYPE": "Release",
    "CMAKE_C_COMPILER_ID": "GNU",
    "CMAKE_CXX_COMPILER_ID": "GNU",
    "CMAKE_CUDA_COMPILER": "nvcc",
    "CMAKE_CUDA_ARCHITECTURES": "depbuild's",
    "CUDA_FOUND": "1",
    "CUDAToolkit_FOUND": "1",
}
_SET_BY_CMAKE = re.compile(r"^(CMAKE|PROJECT)_|_(FOUND|DIRS?|LIBRAR(Y|IES)|FLAGS)$|_VERSION")
_VARIABLE = re.compile(r"\$(ENV)?\{([^${}]*)\}")
_LIBRARY = re.compile(r"(cuda_|python\d?_)?add_library")
_ONLY_TALK = ("message", "mark_as_advanced", "add_feature_info")


def read_cmake(files: SourceFiles, folder: str, switched: Switched) -> Reading:
    walk = _CMakeWalk(files, Reading("cmake", folder), switched)
    walk.enter(folder, True)
    # A glob that matches nothing fails a build, so doubtful targets are the last resort.
    sure = [name for name in walk.targets if name not in walk.doubtful_targets]
    walk.reading.libraries = [walk.targets[name] for name in sure or walk.targets]
    return walk.reading


@lru_cache(maxsize=1024)
def _commands(files: SourceFiles, path: str) -> tuple[Invocation, ...]:
    return tuple(commands_in(path, files.text(path)))


class _CMakeWalk:
    """Variables have one scope here, which is close enough for a guess."""

    def __init__(self, files: SourceFiles, reading: Reading, switched: Switched) -> None:
        self.files, self.reading, self.switched = files, reading, switched
        self.values = _GIVEN | {name: "ON" if on else "OFF" for name, on in switched.items()}
        self.values["CMAKE_SOURCE_DIR"] = joined(_TOP, reading.folder)
        self.doubtful: set[str] = set()  # set in a branch that may not be taken
        self.functions: dict[str, list[Invocation]] = {}
        self.targets: dict[str, str] = {}
        self.doubtful_targets: set[str] = set()
        self.folder, self.depth = reading.folder, 0
        self.modules = {
            posixpath.basename(path): path
            for path in reversed(files.paths)
            if path.endswith(".cmake")
        }
        reading.switches.update(switched)

    def enter(self, folder: str, sure: bool | None) -> None:
        outer, project = self.folder, self.values.get("PROJECT_SOURCE_DIR", UNKNOWN)
        self.folder = folder
        self.run(_commands(self.files, joined(folder, "CMakeLists.txt")), sure)
        self.folder, self.values["PROJECT_SOURCE_DIR"] = outer, project

    def run(self, commands: tuple[Invocation, ...] | list[Invocation], sure: bool | None) -> None:
        if self.depth >= _MAX_DEPTH:
            return
        self.depth += 1
        branches, body = Branches(), None
        for command in commands:
            name, here = command.name, both(sure, branches.in_effect)
            words = [self.expanded(word, command) for word in command.words[:500]]
            if not self.files.can_afford(sum(len(word) + 10 for word in words)):
                break
            if body is not None:
                body.append(command)
                body = None if name in ("endfunction", "endmacro") else body
            elif name in ("else", "endif") or (name == "if" and here is False):
                branches.follow(name)
            elif name in ("if", "elseif"):
                branches.follow(name, self.test(command, words))
            elif here is False:
                if name == "add_subdirectory" and words:
                    self.reading.unused_folders.add(self.path(words[0]))
            elif name in ("function", "macro") and words:
                body = self.functions[words[0].lower()] = [command]
            elif name == "return" and branches.in_effect:
                break
            elif name not in _ONLY_TALK:
                self.obey(command, words or [""], here)
        self.depth -= 1

    def obey(self, command: Invocation, words: list[str], sure: bool | None) -> None:
        name, first = command.name, words[0]
        is_cached = name == "set" and "CACHE" in words
        shown = command.words
        if is_cached and "FORCE" not in words:
            shown = shown[: words.index("CACHE") + 1]  # less its help text
        if name.endswith("option") and name not in self.functions:
            self.offer(first, words[2] if words[2:] else "OFF", is_switch=True)
            return
        text = f"{name}({' '.join(shown)[:MAX_TEXT]})"
        self.reading.lines.append(Line(command.file, command.line, text, bool(sure)))
        if is_cached:
            value = ";".join(words[1 : words.index("CACHE")])[:MAX_TEXT]
            if "FORCE" in words or "INTERNAL" in words:
                self.assign(first, value, sure)
            else:
                self.offer(first, value, is_switch="BOOL" in words)
        elif name == "set":
            value = ";".join(word for word in words[1:] if word != "PARENT_SCOPE")[:MAX_TEXT]
            if first not in self.values and self.reading.variables.get(first) == "":
                # It was asked for before it was set, so this is a default.
                self.offer(first, value, is_switch=is_boolean(value))
            else:
                self.assign(first, value, sure)
        elif name == "unset":
            if sure and first not in _GIVEN:
                self.values.pop(first, None)
        elif name == "project":
            self.values |= {"PROJECT_NAME": first, "PROJECT_SOURCE_DIR": joined(_TOP, self.folder)}
        elif name == "add_subdirectory":
            self.enter(self.path(first), sure)
        elif name == "include":
            if first == "CTest":
                self.offer("BUILD_TESTING", "ON", is_switch=True)
            near = joined(self.folder, "cmake", f"{first}.cmake")
            places = (self.path(first), near, self.modules.get(f"{first}.cmake", ""))
            path = next((path for path in places if path in self.files.paths), "")
            self.run(_commands(self.files, path), sure)
        elif name in self.functions:
            head, *body = self.functions[name]
            self.values |= dict.fromkeys(("ARGN", "ARGV", "ARGC"), UNKNOWN)
            self.values |= dict(zip(head.words[1:], words, strict=False))
            self.run(body, sure)
        elif name == "install":
            self.reading.installs |= first == "TARGETS" or any(".so" in word for word in words)
        elif _LIBRARY.fullmatch(name):
            self.add_library(command, words, sure)
        elif name == "set_target_properties" and first in self.targets:
            self.rename(first, dict(pairwise(words)))
        elif name == "list" and words[1:]:
            self.values[words[1]] = UNKNOWN
        elif name != "find_package":  # any name here may be where a result goes
            for word in filter(str.isidentifier, words):
                self.values.setdefault(word, UNKNOWN)

    def offer(self, name: str, default: str, *, is_switch: bool) -> None:
        if name in self.values and self.values[name] != UNKNOWN:
            return
        self.values[name] = default
        self.reading.variables[name] = default
        self.reading.switches.pop(name, None)
        if is_switch:
            self.reading.switches[name] = truth(default) is not False

    def assign(self, name: str, value: str, sure: bool | None) -> None:
        if sure:
            self.doubtful.discard(name)
            self.values[name] = value
        elif self.values.get(name) != value:
            self.doubtful.add(name)
            self.values.setdefault(name, value)

    def add_library(self, command: Invocation, words: list[str], sure: bool | None) -> None:
        if {"ALIAS", "IMPORTED", "INTERFACE", "OBJECT"} & {*words} or is_aside(command.file):
            return
        by_default = "STATIC" not in words and truth(self.values.get("BUILD_SHARED_LIBS", ""))
        suffix = ".so" if by_default or {"SHARED", "MODULE"} & {*words} else ".a"
        prefix = "" if command.name.startswith("python") else "lib"
        self.targets.setdefault(words[0], prefix + words[0] + suffix)
        if not sure:
            self.doubtful_targets.add(words[0])

    def rename(self, target: str, properties: dict[str, str]) -> None:
        if properties.keys() & {"PREFIX", "OUTPUT_NAME"}:
            stem = properties.get("PREFIX", "lib") + properties.get("OUTPUT_NAME", target)
            self.targets[target] = stem + posixpath.splitext(self.targets[target])[1]

    def test(self, command: Invocation, words: list[str]) -> bool | None:
        for word in command.words:  # many projects take a variable that they never declare
            name = word.strip("${}")
            if name.isidentifier() and name not in self.values and not _SET_BY_CMAKE.search(name):
                self.reading.variables.setdefault(name, "")
                self.reading.switches.setdefault(name, False)
        return holds(words, self.value_of, self.exists)

    def value_of(self, name: str) -> str | None:
        if name in self.doubtful or (name not in self.values and _SET_BY_CMAKE.search(name)):
            return UNKNOWN
        return self.values.get(name)

    def exists(self, path: str) -> bool | None:
        return True if self.path(path) in self.files.paths else None

    def path(self, word: str) -> str:
        return posixpath.relpath(joined(_TOP, self.folder, word.replace(UNKNOWN, "?")), _TOP)

    def expanded(self, word: str, command: Invocation) -> str:
        def value(found: re.Match[str]) -> str:
            if found[2] == "CMAKE_CURRENT_SOURCE_DIR":
                return joined(_TOP, self.folder)
            if found[2] == "CMAKE_CURRENT_LIST_DIR":
                return joined(_TOP, command.file, "..")
            if found[1]:
                return ""
            return self.values.get(found[2], UNKNOWN if _SET_BY_CMAKE.search(found[2]) else "")

        for _ in range(3):  # ${${NAME}_SOURCES}
            word = _VARIABLE.sub(value, word[:MAX_TEXT]) if "$" in word else word
        return word[:MAX_TEXT]
