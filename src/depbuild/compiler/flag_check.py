"""Judging the compilers' flags: in advance where a builder can list its commands, and each
command again as the launcher meets it.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.base.serving import answering
from depbuild.compiler import protocol
from depbuild.compiler.command import Command
from depbuild.compiler.compile_commands import CompileCommand
from depbuild.compiler.targeting import check_commands, with_targets
from depbuild.gpucode.check import expectation
from depbuild.plan.model import Plan
from depbuild.sandbox.folder import Sandbox

_FLAG = r"""(?<![^\s,="'])(%s)(?![^\s,"'])"""
_CHOICE = re.compile(_FLAG % r"-m(arch|cpu|tune)=[\w.+-]+")
_NATIVE = re.compile(_FLAG % r"-m(?:arch|cpu)=native\S*?")
_BASELINES = r"""(?:x86-64|nocona|core2|k8|generic|armv8-a)(?![^\s,"'])"""
_EXTENSIONS = r"avx\w*|amx[\w-]+|fma|f16c|bmi2?|tune=native"
_BEYOND_BASELINE = re.compile(_FLAG % rf"-m(?:{_EXTENSIONS}|(?:arch|cpu)=(?!{_BASELINES})[\w.+-]+)")


class FlagCheck:
    def __init__(self, plan: Plan, sandbox: Sandbox, *, is_final: bool) -> None:
        """If it `is_final`, one refusal ends the step, even where the library's build goes on."""
        self.has_seen_gpu_compiler = False
        self._plan = plan
        self._sandbox = sandbox
        self._is_final = is_final
        self._expected = expectation(plan.targets, plan.exceptions)
        self._refusal: BuildError | None = None
        self._doubtful: dict[str, list[str]] = {}  # the files that were compiled with each flag

    def check(self, compiles: Sequence[CompileCommand]) -> None:
        """A wrong flag then costs seconds, where the verify step would find it after hours."""
        for_gpus, compiler = [], str(self._sandbox.cmake_compiler)
        for compile in compiles:
            source = os.path.relpath(compile.source, self._sandbox.src)
            self._check_processor(source, compile.line)
            is_for_gpu = f"/{self._sandbox.cmake_compiler.name}" in compile.line
            if compiler in (words := _words_in(compile.line) if is_for_gpu else []):
                command = Command(words[words.index(compiler) :], str(self._sandbox.build))
                if command.takes_targets:
                    for_gpus.append((source, self._with_targets(source, command)))
        check_commands(for_gpus, self._expected)

    @contextmanager
    def open(self) -> Iterator[None]:
        try:
            with answering(self._sandbox.root / protocol.FLAG_CHECK_SOCKET, self.judge):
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

    def judge(self, cwd: str, words: list[str]) -> list[str] | str:
        """The words to run, or why none may."""
        if self._refusal:
            return self._refusal.cause
        command = Command(words, cwd)
        named = command.sources or [command.output or ""]
        sources = [os.path.relpath(os.path.join(cwd, one), self._sandbox.src) for one in named]
        if command.takes_targets:
            self.has_seen_gpu_compiler = True
            words = self._with_targets(sources[0], command)
        if command.only_asks:
            return words
        try:
            self._check_processor(sources[0], " ".join(words))
            if command.takes_targets:  # with -c, so that one which links too is judged
                check_commands([(one, [*words, "-c"]) for one in sources], self._expected)
        except BuildError as error:
            if self._is_final:
                self._refusal = self._refusal or error
            return str(error)
        return words

    def _with_targets(self, source: str, command: Command) -> list[str]:
        excepted = self._expected.exception_for([f"{os.path.basename(source)}.o"])
        own = (targets for _, targets in self._plan.exceptions if targets.code == excepted)
        flags = next(own, self._plan.targets).flags
        return with_targets(command, flags, force=self._plan.recipe.build.force_archs)

    def _check_processor(self, source: str, line: str) -> None:
        if self._plan.recipe.allow_native_cpu or "-m" not in line:
            return
        # GCC takes the last of each, so a recipe can override a Makefile's by adding one.
        last = {name: flag for flag, name in _CHOICE.findall(line)}
        line = " ".join([_CHOICE.sub("", line), *last.values()])
        if native := _NATIVE.search(line):
            raise BuildError(
                f"{source} is compiled with {native[1]}, so it may crash on another processor",
                "Turn off the library's option that adds it. For a package that stays on machines "
                "like this one, set allow_native_cpu = true in the recipe.",
            )
        for flag in _BEYOND_BASELINE.findall(line):
            self._doubtful.setdefault(flag, []).append(source)


def _words_in(line: str) -> list[str]:
    """shlex is slow, so it gets only the words that have a quote or an escape."""
    pieces = re.findall(r"""(?s)(?:[^\s"'\\]+|\\.|"(?:\\.|[^"\\])*"|'[^']*')+""", line)
    return [shlex.split(one)[0] if re.search(r"""["'\\]""", one) else one for one in pieces]
