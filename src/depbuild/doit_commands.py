"""doit's `build`, `nightly` and `run` commands, registered in a project's pyproject.toml."""

import os
import sys
from pathlib import Path
from typing import Any

from doit.cmd_run import Run

from depbuild import cli, console
from depbuild.project import Project


class _Depbuild(Run):  # type: ignore[misc]
    """Hands the command line to depbuild's own command, whose options may follow the names."""

    def parse_execute(self, in_args: list[str]) -> int:
        return _forward(self.get_name(), self.opt_vals)

    def help(self) -> str:
        return f"{self.doc_purpose}; `doit {self.get_name()} --help` lists its options"


class Build(_Depbuild):
    doc_purpose = cli.COMMANDS["build"]


class Nightly(_Depbuild):
    doc_purpose = cli.COMMANDS["nightly"]


class RunOrBuild(Run):  # type: ignore[misc]
    """doit takes `doit -n 2 build X` for a run of tasks named `build` and `X`."""

    name = "run"

    def parse_execute(self, in_args: list[str]) -> int:
        params, names = self.cmdparser.parse(in_args)
        params.update(self.opt_vals)
        if names[:1] in (["build"], ["nightly"]):
            return _forward(names[0], params)
        if not names:
            console.say("Name a recipe, as in `doit build NAME`. `doit list` shows them all.")
            return 2
        recipes = [files.name for files in Project(_project(params)).recipes()]
        if all(name in recipes for name in names):
            return cli.main(["-C", str(_project(params)), "build", *_options(params), *names])
        # Single steps, and tasks of the user's own.
        return cli.guarded(lambda: int(super(RunOrBuild, self).parse_execute(in_args)))


def _forward(command: str, params: Any) -> int:
    # From sys.argv, because doit has taken every word with an = in it for a variable.
    words = sys.argv[sys.argv.index(command, 1) + 1 :]
    return cli.main(["-C", str(_project(params)), command, *_options(params), *words])


def _project(params: Any) -> Path:
    return Path(params.get("cwdPath") or os.path.dirname(params.get("dodoFile") or "") or ".")


def _options(params: Any) -> list[str]:
    """doit's own options, as they were given before the command."""
    flags = {"continue": "--continue", "always": "--always-execute"}
    words = [flag for name, flag in flags.items() if params.get(name)]
    return words + (["-n", str(params["num_process"])] if params.get("num_process") else [])
