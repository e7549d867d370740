"""Holding each compile to the instructions that the recipe allows."""

import os
from fnmatch import fnmatchcase

from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.compiler.command import Command
from depbuild.compiler.instructions import Instructions, machine_flags
from depbuild.plan.model import Plan


class CpuCheck:
    def __init__(self, plan: Plan, instructions: Instructions) -> None:
        self._recipe = plan.recipe
        self._instructions = instructions
        # What allow_native_cpu let through: the levels, and what is in none of them.
        self._levels: set[str] = set()
        self.beyond_all_levels: set[str] = set()

    @property
    def level(self) -> str:
        """The lowest at which the build's code runs, as far as a level can say."""
        return max([self._recipe.cpu, *self._levels])

    def check(self, source: str, command: Command) -> None:
        names = [name for path in (source, command.output or source) for name in _names_of(path)]
        globs = self._recipe.verify.cpu_dispatch
        if any(fnmatchcase(name, glob) for glob in globs for name in names):
            return
        lacking = {}
        for level, beyond in self._instructions.beyond_each_level(command):
            lacking[level] = beyond
            if not beyond:
                break
        # The recipe's level is one of x86-64's. On another platform there is only the baseline.
        own = self._recipe.cpu if self._recipe.cpu in lacking else level
        if not lacking[own]:
            return
        needed = min(lacking, key=lambda one: len(lacking[one]))
        if self._recipe.allow_native_cpu:
            self._levels.add(needed)
            self.beyond_all_levels |= lacking[needed]
            return
        flags = " ".join(machine_flags(command)) or "the compiler's defaults"
        require = f'To have the package require such a processor, set cpu = "{needed}".'
        if lacking[needed] or "=native" in flags:
            require = "For a package that stays on machines like this, set allow_native_cpu = true."
        raise BuildError(
            f"{source} is compiled with {flags}, so it may crash on another processor",
            f"That enables {console.some(sorted(lacking[own]), 8)}, which {own} lacks. "
            "Turn off the library's option that adds it.\n"
            "If the library runs this file only after testing the processor, "
            f"list the file in cpu_dispatch under [verify].\n{require}",
        )


def _names_of(path: str) -> tuple[str, str]:
    return path, os.path.basename(path)
