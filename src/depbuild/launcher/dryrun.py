"""Asking nvcc which steps it would run, and deciding whether we understand them."""

import os
import re
import shlex
import subprocess

from depbuild.launcher.command import option_value

# With these, nvcc's driver does work of its own that its list of steps does not show.
_DRIVER_OPTIONS = re.compile(
    r"--?(keep.*|save-temps|dryrun|v|verbose|time|clean.*|run|optf|options-file|"
    r"fdevice-time-trace|M|MM|MP|generate-.*dependenc.*|dependency-.*|odir|output-directory)(=.*)?"
)
_VARIABLE = re.compile(r"(\w+)=(.*)")
_FILTER_DEPENDENCIES = "-- Filter Dependencies --"
_NVIDIA_TOOLS = ("cudafe++", "cicc", "ptxas", "fatbinary", "rm")


class Step:
    """One shell command of nvcc's."""

    def __init__(self, line: str) -> None:
        self.line = line
        self.words = shlex.split(line)
        self.tool = os.path.basename(self.words[0])
        self.is_host_compiler = self.tool not in _NVIDIA_TOOLS


def steps_of(command: list[str], folder: str) -> tuple[dict[str, str], list[Step]] | None:
    """nvcc's variables and steps, with its files in `folder`; None if it had better run itself."""
    if any(_DRIVER_OPTIONS.fullmatch(word) for word in command[1:]):
        return None
    if not {"-c", "-dc", "--compile", "--device-c"} & {*command}:
        return None
    if {"-MD", "-MMD", "-MF", "-MT"} & {*command} and not option_value(command, "-MF"):
        return None
    # With --keep, the files have fixed names instead of ones with a process number in them.
    asked = subprocess.run(
        [*command, "--dryrun", "--keep", "--keep-dir", folder], capture_output=True
    )
    if asked.returncode or asked.stdout:
        return None

    variables, steps, remarks = {}, [], b""
    for raw in asked.stderr.splitlines(keepends=True):
        line = os.fsdecode(raw).rstrip("\n")
        if line.startswith("nvcc warning"):
            remarks += raw
        elif not line.startswith("#$ "):
            return None
        elif assignment := _VARIABLE.fullmatch(line[3:]):
            variables[assignment[1]] = assignment[2]
        elif not line[3:].startswith(_FILTER_DEPENDENCIES):
            try:
                steps.append(Step(line[3:]))
            except ValueError:
                return None

    host = [step for step in steps if step.is_host_compiler]
    compiles = [step for step in host if "-E" not in step.words]
    one_cuda_file = [step.tool for step in steps].count("cudafe++") == 1
    if not one_cuda_file or len(compiles) != 1 or len({step.tool for step in host}) != 1:
        return None
    os.write(2, remarks)
    return variables, steps
