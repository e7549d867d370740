"""doit's commands as depbuild adds or mends them, registered in a project's pyproject.toml."""

import os
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from doit import cmd_clean, cmd_forget, cmd_info
from doit.cmd_run import Run

from depbuild import cli
from depbuild.base import console
from depbuild.base.errors import InputError, did_you_mean
from depbuild.engine.run import QuickRun
from depbuild.recipe.project import Project


class _Depbuild(QuickRun):
    """Hands the command line to depbuild's own command, whose options may follow the names."""

    def parse_execute(self, in_args: list[str]) -> int:
        return _forward(self.get_name(), self.opt_vals)

    def help(self) -> str:
        return cli.parser_of(self.get_name()).format_help()


class Build(_Depbuild):
    doc_purpose = cli.COMMANDS["build"]


class Nightly(_Depbuild):
    doc_purpose = cli.COMMANDS["nightly"]


class _NamesChecked:
    """doit passes over a glob that matches nothing, and `info` crashes on an unknown name."""

    loader: Any

    def execute(self, params: Any, args: list[str]) -> int:
        def checked() -> int:
            self.loader.setup(params)
            tasks = [task.name for task in self.loader.load_tasks(cmd=self, pos_args=args)]
            for name in self._names_in(args):
                if not any(fnmatchcase(task, name) for task in tasks):
                    hint = did_you_mean(name, tasks) or "`doit list` shows them all."
                    raise InputError(f"no recipe or task matches {name!r}", hint)
            return int(run(params, args) or 0)

        run = super().execute  # type: ignore[misc]
        return cli.guarded(checked)

    def _names_in(self, args: list[str]) -> list[str]:
        return args


class Info(_NamesChecked, cmd_info.Info):  # type: ignore[misc]
    pass


class Clean(_NamesChecked, cmd_clean.Clean):  # type: ignore[misc]
    pass


class Forget(_NamesChecked, cmd_forget.Forget):  # type: ignore[misc]
    def execute(self, params: Any, args: list[str]) -> int:
        params["forget_all"] |= not args  # with no default tasks, doit's own crashes
        return super().execute(params, args)


class RunOrBuild(_NamesChecked, Run):  # type: ignore[misc]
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
        if all(any(fnmatchcase(recipe, name) for recipe in recipes) for name in names):
            return cli.main(["-C", str(_project(params)), "build", *_options(params), *names])
        return int(super().parse_execute(in_args))  # single steps, and tasks of the user's own

    def _names_in(self, args: list[str]) -> list[str]:
        return args[:1]  # the rest may be that task's own arguments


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
