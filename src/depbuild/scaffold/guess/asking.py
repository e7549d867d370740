"""Asking a source's build system what it would do, in a sandbox that is sealed as a build's is."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from depbuild.arch.target import Capability
from depbuild.base import console
from depbuild.base.errors import BuildError, DepbuildError
from depbuild.base.files import remove
from depbuild.base.process import stop_leftovers
from depbuild.base.tree import scan
from depbuild.compiler.launcher.scripts import make_with_launcher
from depbuild.patching.patched_source import PatchedSource
from depbuild.plan.model import Plan
from depbuild.plan.values import values_of
from depbuild.recipe.model import BuildSettings, CMake, Meson
from depbuild.recipe.project import RecipeFiles
from depbuild.recipe.targets import resolved
from depbuild.sandbox.folder import Sandbox
from depbuild.scaffold.guess.answers import TRACE, ask
from depbuild.scaffold.guess.choice import outline
from depbuild.scaffold.guess.cmake_reader import read_trace
from depbuild.scaffold.guess.edits import NO_OWN_TARGETS, PORTABLE, SHARED_BOOST, Edit, edited
from depbuild.scaffold.guess.model import Answer, Line, Reading, Switched
from depbuild.scaffold.guess.needs import looked_for, needed, surely_required
from depbuild.scaffold.guess.source_files import SourceFiles
from depbuild.scaffold.guess.switches import spelled
from depbuild.scaffold.solving import solved
from depbuild.steps import toolchain
from depbuild.steps.compile import job_for
from depbuild.steps.options import Options
from depbuild.toolchain.model import Toolchain

MAX_SECONDS = 600  # of one configure
MAX_TRACE_BYTES = 2**29

_ADDED = Capability(8, 9)
_REFUSED_TARGETS = re.compile(r"force_archs|Unsupported gpu architecture|is set to \"native\"")


class Asker:
    """Gives a failing configure the packages that it asks for, and tries it again."""

    def __init__(self, plan: Plan, files: SourceFiles, scratch: Path) -> None:
        scratch_files = RecipeFiles(scratch, plan.files.library, plan.files.stem)
        self._plan = replace(plan, request=replace(plan.request, files=scratch_files))
        # One more target tells the recipe's list from a library's own that happens to equal it.
        if min(plan.targets.code.cubins or plan.targets.code.ptx).capability < _ADDED:
            with suppress(DepbuildError):
                targets = resolved(plan.recipe, f"{plan.targets.spec};{_ADDED}", plan.platform)
                self._plan = replace(self._plan, targets=targets)
        self._files = files
        skip = {".git", *map(str, files.skip)}
        self._tree = scan(files.root, scratch / "hashes", skip=skip, follow_outside=True)
        self._edits: list[Edit] = []
        self._toolchains: dict[tuple[str, tuple[str, ...]], Toolchain] = {}
        self._packages: set[str] = set()
        self._unsolved: set[str] = set()

    def read(self, path: str, switched: Switched) -> Reading:
        """Raises DepbuildError only if not even the plain toolchain can be had."""
        is_forced = False
        while True:
            reading = self._once(path, switched, is_forced)
            answer = reading.answer or Answer()
            named = looked_for(reading)
            said = {word.lower() for word in re.findall(r"[A-Za-z0-9+]+", answer.failure)}
            answer.packages = {
                package: word
                for package, word in named.items()
                if package in self._packages or word.lower() in said
            }
            is_refused = answer.failure and answer.has_own_targets
            answer.has_own_targets |= is_forced
            # Each toolchain costs more than a configure, so look ahead of where this one stopped.
            ahead = surely_required(outline(self._files, path, switched))
            more = {*needed(self._files, reading), *ahead} - self._packages - self._unsolved
            if is_refused and not is_forced:
                is_forced = True
            elif is_refused and not self._edits:
                self._edits, is_forced = [*NO_OWN_TARGETS], False
            elif not (more and answer.failure and self._add(reading, more)):
                return reading

    def settle(self, path: str, switched: Switched, reading: Reading) -> Reading:
        """A build may take up any package that it finds, so the last word is with the draft's."""
        wanted = needed(self._files, reading).keys() - self._unsolved
        if wanted == self._packages:
            return reading
        self._packages = set()
        return self.read(path, switched) if self._add(reading, wanted) else reading

    def _add(self, reading: Reading, packages: set[str]) -> bool:
        try:
            self._toolchain(self._planned(reading, {}, self._packages | packages, False))
        except DepbuildError:  # locking the draft tells of that
            rest = packages & {*solvable(self._plan, [*self._packages, *sorted(packages)])}
            self._unsolved |= packages - rest or packages
            return bool(rest) and rest != packages and self._add(reading, rest)
        self._packages |= packages
        return True

    def _once(self, path: str, switched: Switched, is_forced: bool) -> Reading:
        reading = outline(self._files, path, switched)
        plan = self._planned(reading, switched, self._packages, is_forced)
        sandbox = Sandbox(plan.work.sandbox("compile"), self._toolchain(plan), plan.epoch)
        words = [f"{name}={value}" for name, value in spelled(reading, switched).items()]
        told = console.some([*words, *sorted(self._packages)], 8)
        console.say(f"{plan.name}: trying {path}{' with ' * bool(told)}{told}")
        remove(log := plan.work.log("compile"))
        try:
            make_with_launcher(sandbox, Options().sources_of(plan))
            contents = edited(self._files, [PORTABLE, SHARED_BOOST, *self._edits])
            source = PatchedSource.of(self._files.root, self._tree, plan.work.patched, contents)
            source.copy_to(sandbox.src)
            try:
                with _limited(sandbox), job_for(plan, Options(), sandbox) as job:
                    answer = ask(job)
            except BuildError as error:  # its log goes with the sandbox
                text = re.sub(r"\s*The full log is .*", "", str(error))
                answer = Answer(re.sub(rf"{re.escape(str(sandbox.root))}/(src/)?", "", text))
                text += log.read_text(errors="replace") if log.is_file() else ""
                answer.has_own_targets = bool(_REFUSED_TARGETS.search(text))
            if (trace := sandbox.root / TRACE).is_file():
                with trace.open(errors="replace") as lines:
                    top = str(sandbox.src)
                    reading = read_trace(self._files, reading.folder, switched, lines, top)
        finally:
            remove(sandbox.root)
        is_native = any(PORTABLE[1] in text for text in answer.commands)
        is_static = any(line.text.startswith(SHARED_BOOST[1]) for line in reading.lines)
        answer.edits = [PORTABLE] * is_native + [SHARED_BOOST] * is_static + self._edits
        reading.answer = answer
        reading.lines += [Line(path, 0, text) for text in answer.commands]
        if not answer.failure:
            reading.outputs = answer.outputs
        return reading

    def _planned(
        self, reading: Reading, switched: Switched, packages: set[str], is_forced: bool
    ) -> Plan:
        values = spelled(reading, switched)
        build = BuildSettings(directory=reading.folder, force_archs=is_forced)
        recipe = replace(self._plan.recipe, requires=tuple(sorted(packages)), build=build)
        if reading.system == "cmake":
            recipe = replace(recipe, cmake=CMake(defines=values))
        elif reading.system == "meson":
            build = replace(build, system="meson")
            recipe = replace(recipe, build=build, meson=Meson(options=values))
        else:
            goals = reading.goals[:-1] if reading.installs else reading.goals
            make = ("make", *(f"{name}={value}" for name, value in values.items()), *goals)
            recipe = replace(recipe, build=replace(build, system="script", commands=(make,)))
        return replace(self._plan, recipe=recipe, values=values_of(recipe, self._plan.targets, str))

    def _toolchain(self, plan: Plan) -> Toolchain:
        key = plan.recipe.build.system, plan.recipe.requires
        if key not in self._toolchains:
            locked = solved(plan.recipe, plan.dependencies, plan.platform, to_choose="")
            self._toolchains[key] = toolchain.run(replace(plan, locked=locked), Options())
        self._toolchains[key].ensure(Options().sources_of(plan))
        return self._toolchains[key]


def solvable(plan: Plan, packages: list[str]) -> list[str]:
    """Those that the toolchain can have together, where an earlier one goes before a later."""
    kept: list[str] = []
    for package in packages:
        with suppress(DepbuildError):
            recipe = replace(plan.recipe, requires=(*kept, package))
            solved(recipe, plan.dependencies, plan.platform, to_choose="")
            kept.append(package)
    return kept


@contextmanager
def _limited(sandbox: Sandbox) -> Iterator[None]:
    """A stranger's configure may never end, and its trace would then fill the disk."""
    is_over = threading.Event()

    def watch() -> None:
        for _ in range(MAX_SECONDS):
            if is_over.wait(1):
                break
            with suppress(OSError):
                if (sandbox.root / TRACE).stat().st_size > MAX_TRACE_BYTES:
                    break
        is_over.set()
        stop_leftovers(sandbox.root.parent)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    except BuildError:
        if is_over.is_set():
            raise BuildError("the configure did not come to an end, and was stopped", "") from None
        raise
    finally:
        is_over.set()
        watcher.join()
