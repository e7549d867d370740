"""The recipe's own commands: Make, autotools or anything else."""

import shlex
from collections.abc import Sequence

from depbuild.builders.installed import take_prefix_out_of_sources
from depbuild.builders.job import Job
from depbuild.compiler.compile_commands import CompileCommand


def configure(job: Job) -> Sequence[CompileCommand]:
    return ()


def installs_files(job: Job) -> bool:
    return True


def build_and_install(job: Job, compiles: Sequence[CompileCommand]) -> None:
    for typed, command in zip(job.plan.recipe.build.commands, job.values.commands, strict=True):
        job.run(f"`{shlex.join(typed)[:80]}`", command)
        take_prefix_out_of_sources(job.sandbox)  # it may have been a configure
