"""Our copy of CMake's build.ninja: the slowest files first, and no path of this folder in a flag.

Ninja keeps no order by time. Among commands that are equally far from the goal it starts the one
that comes first in the file, so we sort them and make all objects one goal.
"""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from depbuild.base.files import write_whole
from depbuild.toolchain.site import Tools

NAME = "depbuild.ninja"
OBJECTS = "depbuild-objects"
GENERATED = "depbuild-generated"

_PATH = r"(?:\$.|[^$ :\n])+"
_COMPILE = re.compile(
    rf"(?m)^build ({_PATH})[^\n]*?: (?:C|CXX|CUDA)_COMPILER__\S+ ({_PATH})"
    r"[^\n]*?(?:\|\| ([^\n]*))?$"
)
_DEVICE_LINK = re.compile(r"(?m)^(?:build [^\n]*: |rule )\w+_DEVICE_LINKER__")
_COMPILE_RULE = re.compile(r"(?m)^rule (?:C|CXX|CUDA)_COMPILER__")
# DEFINES stay as they are: a path in one is the library's own text.
_FLAG_LINES = re.compile(r"(?m)^  (?:command|FLAGS|INCLUDES|LINK_\w+|\w*LANGUAGE_\w+) = .*")


@dataclass(frozen=True)
class Compile:
    output: str  # relative to the CMake folder
    source: str  # absolute
    statement: str
    after: str  # what must be generated first, as Ninja spells it


class Manifest:
    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        folder = tools.work.cmake
        text = os.fsdecode((folder / "build.ninja").read_bytes())
        rules = os.fsdecode((folder / "CMakeFiles/rules.ninja").read_bytes())
        self.compiles: list[Compile] = []
        self._rest: list[str] = []
        for statement in text.replace("include CMakeFiles/rules.ninja", rules, 1).split("\n\n"):
            if match := _COMPILE.search(statement):
                output, source = (re.sub(r"\$(.)", r"\1", path) for path in match.group(1, 2))
                statement = self._relative(statement)
                self.compiles.append(
                    Compile(output, os.path.join(folder, source), statement, match[3] or "")
                )
            elif _DEVICE_LINK.search(statement) or _COMPILE_RULE.search(statement):
                self._rest.append(self._relative(statement))  # nvlink records its -L options
            else:
                self._rest.append(statement)

    def write(self, wanted: Sequence[Compile], seconds: Callable[[Compile], float]) -> None:
        ordered = sorted(self.compiles, key=seconds, reverse=True)
        objects = " ".join(_escaped(compile.output) for compile in wanted)
        first = {compile.after for compile in wanted} | {
            _escaped(os.path.relpath(compile.source, self._tools.work.cmake))
            for compile in wanted
            if compile.source.startswith(f"{self._tools.work.cmake}/")
        }
        # `default` may only name targets that are already known, so it stays last.
        defaults = [text for text in self._rest if re.search(r"(?m)^default ", text)]
        statements = [
            *(text for text in self._rest if text not in defaults),
            *(compile.statement for compile in ordered),
            f"build {OBJECTS}: phony {objects}",
            f"build {GENERATED}: phony {' '.join(sorted(first))}",
            *defaults,
        ]
        write_whole(self._tools.work.cmake / NAME, os.fsencode("\n\n".join(statements) + "\n"))

    def _relative(self, statement: str) -> str:
        work = self._tools.work
        replacements = (
            (f"{self._tools.prefix}/", f"{work.toolchain}/"),
            (f"{work.cmake}/", ""),
            (str(work.cmake), "."),
            (f"{work.root}/", "../"),
        )

        def relative(line: re.Match[str]) -> str:
            text = line[0]
            for absolute, instead in replacements:
                text = text.replace(absolute, instead)
            return text

        return _FLAG_LINES.sub(relative, statement)


def _escaped(path: str) -> str:
    return re.sub(r"([$ :])", r"$\1", path)
