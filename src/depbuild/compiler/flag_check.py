"""Judging the compilers' flags: in advance where a builder can list its commands, and each
command again as the launcher meets it.
"""

import filecmp
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from depbuild.arch.flags import is_relocatable
from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.base.serving import answering
from depbuild.compiler import protocol
from depbuild.compiler.command import Command, is_nvcc, spelt_out
from depbuild.compiler.compile_commands import CompileCommand
from depbuild.compiler.cpu_check import CpuCheck
from depbuild.compiler.instructions import Instructions, Unanswered
from depbuild.compiler.launcher.rewrite import with_nvccs_variables
from depbuild.compiler.shell_words import shell_words
from depbuild.compiler.targeting import check_commands, with_preset_spelt_out, with_targets
from depbuild.gpucode.check import expectation
from depbuild.plan.model import Plan
from depbuild.sandbox.folder import Sandbox


class FlagCheck:
    def __init__(self, plan: Plan, sandbox: Sandbox, *, is_final: bool) -> None:
        """If it `is_final`, one refusal ends the step, even where the library's build goes on."""
        self.has_seen_gpu_compiler = False
        self.has_seen_relocatable_code = False
        self.must_keep_ptx: set[str] = set()  # objects with relocatable code, by absolute path
        self._instructions = Instructions(sandbox)
        self.cpu = CpuCheck(plan, self._instructions)
        self._plan = plan
        self._sandbox = sandbox
        self._is_final = is_final
        self._expected = expectation(plan.targets, plan.exceptions)
        self._refusal: BuildError | None = None
        self._own_files = sandbox.files()  # before the build writes any
        self._failed_trials: set[str] = set()
        self._downloads: Sequence[str] = ()

    def check(self, compiles: Sequence[CompileCommand]) -> None:
        """A wrong flag then costs seconds, where the verify step would find it after hours."""
        for_gpus = []
        for compile in compiles:
            source = os.path.relpath(compile.source, self._sandbox.src)
            command = self._command_in(compile.line)
            with suppress(Unanswered, OSError):  # the compile will say so
                if not compile.source.endswith((".o", ".a")):  # as in a device link
                    self.cpu.check(source, command)
            if command.takes_targets and self._instructions.is_compiler(command.words[0]):
                for_gpus.append((source, self._with_targets(source, command)))
                self._note_relocatable([source], command)
        self._check_targets(for_gpus)

    @contextmanager
    def open(self, refused_downloads: Sequence[str]) -> Iterator[None]:
        """A build that tried to download has failed, though it may fall back on a long compile."""
        self._downloads = refused_downloads if self._is_final else ()
        try:
            with answering(self._sandbox.root / protocol.FLAG_CHECK_SOCKET, self.judge):
                yield
        except BuildError as error:
            raise self._refusal or error from None
        if self._refusal:
            raise self._refusal
        if self._failed_trials:
            console.say(
                f"note: {console.some(sorted(self._failed_trials))}: was refused instructions "
                "beyond the recipe's cpu, and the build went on without it"
            )
        if unsaid := self.cpu.beyond_all_levels:
            console.say(
                f"note: allow_native_cpu lets {self._plan.name} use "
                f"{console.some(sorted(unsaid))}, which no solver can check for"
            )

    def judge(self, cwd: str, words: list[str]) -> list[str] | str:
        """The words to run, or why none may."""
        if self._refusal:
            return self._refusal.cause
        if self._downloads:
            return "the build tried to download"
        command = Command(words, cwd)
        named = command.sources or [command.output or ""]
        sources = [os.path.relpath(os.path.join(cwd, one), self._sandbox.src) for one in named]
        if command.takes_targets:
            self.has_seen_gpu_compiler = True
            words = self._with_targets(sources[0], command)
        if command.only_asks:
            return words
        try:
            for source in sources if command.makes_code else ():
                if refusal := self._check_cpu(source, command):
                    return refusal
            if command.takes_targets:  # with -c, so that one which links too is judged
                self._check_targets([(one, [*words, "-c"]) for one in sources])
                self._check_shared_link(sources, command)
        except BuildError as error:
            if self._is_final:
                self._refusal = self._refusal or error
            return str(error)
        return words

    def loses_ptx(self, output: str) -> BuildError:
        files = self._plan.files
        return BuildError(
            f"{output} uses separable compilation, whose device link drops the PTX "
            f"that archs asks for ({self._plan.targets.spec})",
            f"Give a list without PTX in {files.shown(files.folder)}, "
            "or set optional_ptx = true there.",
        )

    def _command_in(self, line: str) -> Command:
        """As the launcher will see it. Another compiler, such as gfortran, keeps its words."""
        words, build = shell_words(line), str(self._sandbox.build)
        ours = (at for at, word in enumerate(words) if self._instructions.is_compiler(word))
        compiler, *words = words[next(ours, 0) :]
        if is_nvcc(compiler):
            words = with_nvccs_variables(words, dict(self._plan.values.env))
            with suppress(OSError):  # the compile will say so
                words = spelt_out(words, build, nvcc=True)
        return Command([compiler, *words], build)

    def _check_cpu(self, source: str, command: Command) -> str | None:
        """Why only this command fails, if so.

        A file that the build wrote may be a configure's trial. That is told what a compiler
        without those instructions would say, and the configure can go on.
        """
        try:
            self.cpu.check(source, command)
        except Unanswered as error:
            return f"{source}: {error}"
        except BuildError as error:
            if self._is_the_librarys(os.path.normpath(self._sandbox.src / source)):
                raise
            self._failed_trials.add(os.path.basename(source))
            return str(error)
        return None

    def _is_the_librarys(self, path: str) -> bool:
        """Whether the file came with the source, or is a copy of one that did."""
        name = "/" + os.path.basename(path)
        alike = (f"{self._sandbox.root}/{own}" for own in self._own_files if own.endswith(name))
        return any(
            own == path or (os.path.isfile(own) and filecmp.cmp(own, path, shallow=False))
            for own in alike
            if os.path.isfile(path)
        )

    def _check_targets(self, commands: Sequence[tuple[str, list[str]]]) -> None:
        spelt = [with_preset_spelt_out(words, self._plan.toolkit) for _, words in commands]
        try:
            check_commands(
                [(source, words) for (source, _), (words, _) in zip(commands, spelt, strict=True)],
                self._expected,
            )
        except BuildError as error:
            presets = sorted({preset for _, preset in spelt if preset})
            hints = [f"Its commands ask the compiler for `{preset}`." for preset in presets]
            raise BuildError(error.cause, "\n".join([error.fix, *hints])) from None

    def _note_relocatable(self, sources: Sequence[str], command: Command) -> bool:
        """Whether the command compiles relocatable code whose PTX must reach the package."""
        if not (command.is_nvcc and command.sources and is_relocatable(command.words)):
            return False
        self.has_seen_relocatable_code = True
        must_keep = not self._plan.ptx_is_optional and any(
            all(code.ptx for code in self._expected.candidates_for(source))
            for source in sources
            if source.endswith(".cu") or "-x" in command.words
        )
        for source in sources if must_keep and command.compiles else ():
            output = command.output or f"{os.path.splitext(os.path.basename(source))[0]}.o"
            self.must_keep_ptx.add(os.path.normpath(os.path.join(command.cwd, output)))
        return must_keep

    def _check_shared_link(self, sources: Sequence[str], command: Command) -> None:
        """For a script, which has no list of links. A program may be just a test of the library."""
        has_own = self._note_relocatable(sources, command)
        is_script = self._plan.recipe.build.system == "script"
        if is_script and "-shared" in command.words and not command.compiles:
            inputs = {os.path.normpath(os.path.join(command.cwd, word)) for word in command.words}
            if has_own or inputs & self.must_keep_ptx:
                raise self.loses_ptx(command.output or "a.out")

    def _with_targets(self, source: str, command: Command) -> list[str]:
        excepted = self._expected.exception_for([f"{os.path.basename(source)}.o"])
        own = (targets for _, targets in self._plan.exceptions if targets.code == excepted)
        flags = next(own, self._plan.targets).flags
        return with_targets(command, flags, force=self._plan.recipe.build.force_archs)
