"""The protocol of a build system. All else, such as the caches and checks, is the job's."""

from collections.abc import Sequence
from typing import Protocol

from depbuild.builders import cmake, meson, python, script
from depbuild.builders.job import Job
from depbuild.compiler.compile_commands import CompileCommand


class Builder(Protocol):
    def configure(self, job: Job) -> Sequence[CompileCommand]:
        """Returns the compiles that can be read in advance."""

    def installs_files(self, job: Job) -> bool:
        """Once configured: false if it surely has nothing to install."""

    def build_and_install(self, job: Job, compiles: Sequence[CompileCommand]) -> None:
        """Into the sandbox's install prefix."""


BUILDERS: dict[str, Builder] = {"cmake": cmake, "meson": meson, "python": python, "script": script}
