"""Judging the compilers' flags: in advance where a builder can list its commands, and each
command again as the launcher meets it.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from depbuild import gpucode, launcher
from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.base.serving import answering
from depbuild.builders.commands import CompileCommand
from depbuild.launcher.command import Command
from depbuild.plan.model import Plan
from depbuild.toolchain.site import Site

_FLAG = r"""(?<![^\s,="'])(%s)(?![^\s,"'])"""
_NATIVE = re.compile(_FLAG % r"-m(?:arch|cpu)=native\S*?")
_BEYOND_BASELINE = re.compile(
    _FLAG
    % (
        r"-m(?:avx\w*|amx[\w-]+|fma|f16c|bmi2?|tune=native"
        r"|(?:arch|cpu)=(?!(?:x86-64|nocona|core2|k8|generic|armv8-a)(?![^\s,\"']))[\w.+-]+)"
    )
)


class Gate:
    def __init__(self, plan: Plan, site: Site) -> None:
        self._plan = plan
        self._site = site
        self._expected = gpucode.expectation(plan.targets, plan.exceptions, plan.cuda)
        self._refusal: BuildError | None = None
        self._doubtful: dict[str, list[str]] = {}  # the files that were compiled with each flag

    def check(self, compiles: Sequence[CompileCommand]) -> None:
        """A wrong flag then costs seconds, where the verify step would find it after hours."""
        nvcc = []
        for compile in compiles:
            source = os.path.relpath(compile.source, self._site.src)
            self._check_processor(source, compile.line)
            words = shlex.split(compile.line) if "/nvcc" in compile.line else []
            if str(self._site.nvcc) in words:
                nvcc.append((source, words[words.index(str(self._site.nvcc)) :]))
        gpucode.check_commands(nvcc, self._expected)

    @contextmanager
    def open(self) -> Iterator[None]:
        """A refusal ends the step, even if the library's build ignores it."""
        try:
            with answering(self._site.root / launcher.GATE_SOCKET, self._answer):
                yield
        except BuildError as error:
            raise self._refusal or error from None
        if self._refusal:
            raise self._refusal
        if self._doubtful:
            flags, files = self._doubtful.keys(), sorted(set().union(*self._doubtful.values()))
            console.warn(
                f"{console.some(files)}: compiled with {console.some(sorted(flags))}, which is "
                "not for every processor. If that is meant, set allow_native_cpu = true"
            )

    def _answer(self, cwd: str, words: list[str]) -> bool:
        command = Command(words, cwd)
        named = command.sources[0] if command.sources else command.output or ""
        source = os.path.relpath(os.path.join(cwd, named), self._site.src)
        try:
            self._check_processor(source, " ".join(words))
        except BuildError as error:
            self._refusal = self._refusal or error
        return not self._refusal

    def _check_processor(self, source: str, line: str) -> None:
        if self._plan.recipe.allow_native_cpu or "-m" not in line:
            return
        if native := _NATIVE.search(line):
            raise BuildError(
                f"{source} is compiled with {native[1]}, so it may crash on another processor",
                "Turn off the library's option that adds it. For a package that stays on machines "
                "like this one, set allow_native_cpu = true in the recipe.",
            )
        for flag in _BEYOND_BASELINE.findall(line):
            self._doubtful.setdefault(flag, []).append(source)
