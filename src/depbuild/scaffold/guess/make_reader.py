"""Following a Makefile and what it includes, or reading the inputs of a configure script."""

import re
from collections.abc import Iterator
from dataclasses import replace

from depbuild.scaffold.guess.model import Branches, Line, Product, Reading, Switched, negated
from depbuild.scaffold.guess.source_files import MAX_TEXT, SourceFiles, joined

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
PREFIXES = ("PREFIX", "prefix", "INSTALL_PREFIX", "INSTALL_DIR")

_ASSIGNMENT = re.compile(r"(?:export +)?(\w+)\s*([:?+]?)=\s*(.*)")
_RULE = re.compile(r"([^\s:=][^:=]*)::?(?!=)([^;=]*)(;.*)?")
_VARIABLE = re.compile(r"\$[({](\w+)[)}]")
_EQUAL = re.compile(r"\(([^,]*),(.*)\)")
_BOOLEANS = {"0": "1", "no": "yes", "false": "true", "OFF": "ON", "off": "on"}


def read_make(files: SourceFiles, folder: str, switched: Switched) -> Reading:
    walk = _MakeWalk(files, Reading("make", folder), switched)
    walk.follow(next(p for name in MAKEFILES if (p := joined(folder, name)) in files.paths))
    reading, rules = walk.reading, walk.rules
    reading.goals = sorted(rules.keys() & {"cuda", "gpu"})[:1]
    reached = reading.goals or [name for name in rules if name[0] != "." and "%" not in name][:1]
    reached, seen = list(reached), set(reached)
    for target in reached:
        reached += [name for name in rules.get(target, ()) if name not in seen]
        seen.update(rules.get(target, ()))
    outputs = (Product(name) for name in reached if name in rules)
    reading.outputs = [one for one in outputs if not one.is_program]
    wanted = [f"install{mark}{goal}" for goal in reading.goals for mark in "_-"] + ["install"]
    if installer := next((goal for goal in wanted if goal in rules), None):
        reading.installs = any(name in reading.variables for name in PREFIXES)
        reading.goals += [installer] if reading.installs else []
    return reading


def read_configure(files: SourceFiles, folder: str, switched: Switched) -> Reading:
    reading = Reading("configure", folder, installs=True)
    for names in (("configure.ac", "configure"), ("Makefile.am", "Makefile.in")):
        paths = [path for name in names if (path := joined(folder, name)) in files.paths]
        reading.lines += [line for path in paths[:1] for line in _lines(files, path)]
    return reading


def word_for(on: bool | str, default: str) -> str:
    """A switch's value, spelled as the Makefile spells its default."""
    if isinstance(on, str):
        return on
    pair = next((pair for pair in _BOOLEANS.items() if default in pair), ("", "1"))
    return pair[on]


def _lines(files: SourceFiles, path: str) -> Iterator[Line]:
    start, text = 0, ""
    for number, line in enumerate(files.text(path).split("\n"), 1):
        start, text = start or number, (text + line)[:MAX_TEXT]
        if line.endswith("\\"):
            text = text.removesuffix("\\") + " "
        elif files.can_afford(len(text)):
            yield Line(path, start, text.partition("#")[0].rstrip())
            start, text = 0, ""


class _MakeWalk:
    def __init__(self, files: SourceFiles, reading: Reading, switched: Switched) -> None:
        self.files, self.reading, self.switched = files, reading, switched
        self.values = {name: word_for(on, "") for name, on in switched.items()}
        self.values = dict.fromkeys(("CUDA_HOME", "CUDA_PATH"), "cuda") | self.values
        self.rules: dict[str, list[str]] = {}
        self.followed: set[str] = set()
        reading.switches |= {name: on for name, on in switched.items() if isinstance(on, bool)}

    def follow(self, path: str) -> None:
        if path in self.followed or len(self.followed) > 50:
            return
        self.followed.add(path)
        branches = Branches()
        for line in _lines(self.files, path):
            word, rest = [*line.text.replace("(", " (", 1).split(None, 1), "", ""][:2]
            if word in ("ifeq", "ifneq", "ifdef", "ifndef"):
                branches.follow(word, self.holds(word, rest))
            elif word == "else" and rest:
                branches.follow(word, self.holds(*rest.partition(" ")[::2]))
            elif word in ("else", "endif"):
                branches.follow(word)
            elif word and branches.in_effect is not False:
                self.reading.lines.append(replace(line, is_sure=bool(branches.in_effect)))
                self.obey(line.text, branches.in_effect)

    def obey(self, text: str, sure: bool | None) -> None:
        for name in _VARIABLE.findall(text):
            self.reading.variables.setdefault(name, "")
        if found := _ASSIGNMENT.fullmatch(text.strip(" ")):
            self.assign(found[1], found[2], found[3], sure)
        elif found := re.fullmatch(r" *-?include +(.*)", text):
            for name in self.expanded(found[1]).split():
                self.follow(joined(self.reading.folder, name))
        elif not text.startswith("\t") and (found := _RULE.fullmatch(self.expanded(text).strip())):
            for target in found[1].split()[:20]:
                self.rules.setdefault(target, []).extend(found[2].split())

    def assign(self, name: str, how: str, value: str, sure: bool | None) -> None:
        old = self.values.get(name)
        if name in self.switched:
            self.reading.variables[name] = value
            self.values[name] = word_for(self.switched[name], value)
        elif how == "+" or old is None or (sure and how != "?"):
            value = f"{old} {value}"[:MAX_TEXT] if how == "+" and old else value
            self.values[name] = self.reading.variables[name] = value
            if value in _BOOLEANS or value in _BOOLEANS.values():
                self.reading.switches[name] = value not in _BOOLEANS

    def holds(self, word: str, rest: str) -> bool | None:
        for name in _VARIABLE.findall(rest) if word.endswith("eq") else rest.split()[:1]:
            self.reading.help[name] = _VARIABLE.sub("", rest) + self.reading.help.get(name, "")[:99]
            if name not in self.values:
                self.reading.switches.setdefault(name, False)
                self.reading.variables.setdefault(name, "")
        result = None
        if word.endswith("def"):
            result = bool(self.values.get(rest.strip()))
        elif (sides := _EQUAL.fullmatch(self.expanded(rest))) and "$" not in sides[0]:
            result = sides[1].strip() == sides[2].strip()
        return negated(result) if word.startswith("ifn") else result

    def expanded(self, text: str) -> str:
        for _ in range(5):
            text = _VARIABLE.sub(lambda found: self.values.get(found[1], ""), text)
            text = text.replace("$(shell uname)", "Linux").replace("$(shell uname -s)", "Linux")
            text = text[:MAX_TEXT] if self.files.can_afford(len(text)) else ""
        return text
