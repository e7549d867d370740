"""Asking nvcc which steps it would run, and deciding whether we understand them."""

import os
import re
import shlex

from depbuild.compiler import spawn
from depbuild.compiler.command import Command, option_value, without_option
from depbuild.compiler.shell_words import has_stray_quote, shell_words
from depbuild.compiler.spawn import Ran
from depbuild.sandbox.observation import ALL_VARIABLES, VARIABLE

# With these, nvcc's driver does work of its own that its list of steps does not show.
_DRIVER_OPTIONS = re.compile(r"--?(v|verbose|time|clean.*|run|fdevice-time-trace|odir)(=.*)?")
_VARIABLE = re.compile(r"(\w+)=(.*)")
_FILTER_DEPENDENCIES = "-- Filter Dependencies --"
PER_TARGET = ("cicc", "ptxas")
CACHED = (*PER_TARGET, "cudafe++")
MAKE_MODULE_ID = "--gen_module_id_file"


class NvccStep:
    """One shell command of nvcc's."""

    def __init__(self, line: str) -> None:
        self.line = line
        self.words = shell_words(line)
        self.tool = os.path.basename(self.words[0])
        self.output = option_value(self.words, "-o") or ""
        # nvcc names the language whenever it gives its host compiler a source.
        self.is_host_compile = "-x" in self.words and not {"-E", "-c"}.isdisjoint(self.words)
        self.makes_module_id = MAKE_MODULE_ID in self.words

    @property
    def label(self) -> str:
        """For a time line."""
        if "assembler" in self.words:
            return "assemble"
        if self.is_host_compile or "-S" in self.words:
            return "preprocess" if "-E" in self.words else "host half"
        own = (word.removeprefix("-arch=") for word in self.words if word.startswith("-arch="))
        return f"{self.tool} {option_value(self.words, '-arch') or next(own, '')}".rstrip()

    def files_in(self, folder: str) -> list[str]:
        """Those that it names as a word of its own, to read or to write."""
        return [word for word in self.words if word.startswith(f"{folder}/")]

    def stays_in(self, folder: str) -> bool:
        """Whether it names all that it reads of other steps, and all that it writes, in there."""
        output = self.output or option_value(self.words, "--gen_c_file_name")
        is_plain = self.tool in CACHED or (self.is_host_compile and "-E" in self.words)
        return is_plain and (output or "").startswith(f"{folder}/")


def steps_of(command: Command, folder: str) -> tuple[dict[str, str], list[NvccStep], Ran] | None:
    """nvcc's variables, its steps with their files in `folder`, and the run that told of them.

    None if it had better run itself.
    """
    stems = {os.path.splitext(os.path.basename(source))[0] for source in command.sources}
    if any(map(_DRIVER_OPTIONS.fullmatch, command.words)) or len(stems) < len(command.sources):
        return None
    if "-MD" in command.words and not (len(command.sources) == 1 and command.depfile):
        return None
    # With --keep, the files have fixed names instead of ones with a process number in them.
    words = [word for word in without_option(command.words, "-keep-dir") if word != "-keep"]
    asked = spawn.run([*words, "-dryrun", "-keep", "-keep-dir", folder], os.environ)
    if asked.status or asked.output:
        return None

    variables, steps, remarks = {}, [], b""
    for raw in asked.errors.splitlines(keepends=True):
        line = os.fsdecode(raw).rstrip("\n")
        if line.startswith("nvcc warning"):
            remarks += raw
        elif not line.startswith("#$ "):
            return None
        elif assignment := _VARIABLE.fullmatch(line[3:]):
            variables[assignment[1]] = assignment[2]
        elif line.startswith("#$ rm "):  # nvcc does this itself, so the path has no quotes
            steps.append(NvccStep(shlex.join(["rm", "-f", "--", line.removeprefix("#$ rm ")])))
        elif not line[3:].startswith(_FILTER_DEPENDENCIES):
            if has_stray_quote(line):
                return None
            steps.append(NvccStep(line[3:]))
    notes = asked.notes
    if any(re.search(r"[$`]", word) for word in words):  # the shell of each step expands it
        notes = [*notes, (VARIABLE, "", "", ALL_VARIABLES)]
    return variables, steps, asked._replace(errors=remarks, notes=notes)


def named_by_target(steps: list[NvccStep], folder: str) -> tuple[list[NvccStep], dict[str, str]]:
    """The steps, with each file named the same whatever the other targets are.

    nvcc's own names change with the list of targets, and they get into debug information. The host
    half includes the stub of one target. It now does so by a name of its own, so this also
    returns which stub must be copied to which name.
    """
    names: dict[str, str] = {}
    for step in steps:
        files = [word.removeprefix(f"{folder}/") for word in step.files_in(folder)]
        if step.tool == "cicc":
            for name in files:
                if not name.endswith(".module_id"):  # all targets share it
                    names[name] = f"{option_value(step.words, '-arch')}.{_bare(name)}"
        elif step.tool == "ptxas" and len(files) == 2 and files[0] in names:
            target = next(word for word in step.words if word.startswith("-arch="))
            names[files[1]] = f"{target.removeprefix('-arch=')}.{names[files[0]]}.cubin"
        elif step.tool == "cudafe++":
            names |= {name: _bare(name) for name in files if name.endswith(".cudafe1.cpp")}
    stubs = {}

    def renamed(found: re.Match[str]) -> str:
        start, name = found.groups()
        if start == f"{folder}/" or name not in names:
            return start + names.get(name, name)
        stubs[f"{folder}/{names[name]}"] = f"{folder}/{_bare(name)}"
        return start + _bare(name)

    pattern = re.compile(rf'({re.escape(folder)}/|--stub_file_name ")([^"/]+)(?=")')
    return [NvccStep(pattern.sub(renamed, step.line)) for step in steps], stubs


def _bare(name: str) -> str:
    return re.sub(r"\.compute_\w+(?=\.)", "", name)


def waits_of(steps: list[NvccStep], folder: str) -> list[set[int]]:
    """For each step, the places of those that must end before it starts."""
    writers: dict[str, int] = {}
    barrier: set[int] = set()
    waits = []
    for at, step in enumerate(steps):
        if step.stays_in(folder):
            named = {writers.setdefault(file, at) for file in step.files_in(folder)}
            waits.append((named | barrier) - {at})
        else:
            waits.append(set(range(at)))
            barrier = {at}
    return waits
