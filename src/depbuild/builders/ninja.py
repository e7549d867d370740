"""Reading what Ninja will compile, and running it with the doubtful and the slowest files first."""

import json
import math
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import BuildError, InputError, did_you_mean
from depbuild.base.process import output_of
from depbuild.builders.job import Job
from depbuild.compiler.compile_commands import CompileCommand, naming_missing_headers

_ORDERED = "depbuild.ninja"
_RANKS_PER_DOUBLING = 3
_FIRST_RANK = 1000
_LONGER_THAN_LINKING = 6  # links that follow an object also bring it forward


def compile_commands(job: Job, targets: Sequence[str]) -> list[CompileCommand]:
    """Those that these targets need."""
    try:
        entries = json.loads(_tool(job, "compdb-targets", "-x", "--", *targets))
    except BuildError:
        known = [line.rpartition(": ")[0] for line in _tool(job, "targets", "all").splitlines()]
        for target in sorted({*targets} - {*known}):
            names = [name for name in known if "/" not in name]
            raise InputError(
                f"{job.plan.files.shown(job.plan.files.folder)}: cmake.targets: "
                f"the library has no target {target!r}",
                did_you_mean(target, names) or f"It has {console.some(names, 12)}.",
            ) from None
        raise
    return [
        CompileCommand(os.path.join(job.sandbox.build, row["file"]), row["output"], row["command"])
        for row in entries
        # A custom command starts with cd, and may be any script.
        if row["output"].endswith(".o") and not row["command"].startswith("cd ")
    ]


def build(job: Job, targets: Sequence[str], compiles: Sequence[CompileCommand]) -> None:
    last_rank = _write_order(job, compiles)
    command: list[str | Path] = [job.sandbox.program("ninja"), "-f", _ORDERED, "-j", str(job.jobs)]
    with console.progress(job.plan.name, None, "file") as bar:

        def follow(line: str) -> None:
            if counted := re.match(r"\[(\d+)/(\d+)\] ", line):
                bar.total = int(counted[2])
                bar.update(int(counted[1]) - bar.n)

        job.run("compiling", [*command, "--", last_rank, *targets], follow)


def _write_order(job: Job, compiles: Sequence[CompileCommand]) -> str:
    """Write a manifest that includes the library's as it is, and return its goal.

    Ninja first starts what the longest chain of commands waits for. So we add a chain of commands
    that do nothing, with the slowest objects at its start and the quickest at its end. Before
    them all come those that may well fail.
    """
    sources = [compile.source for compile in compiles]
    doubtful = job.failed_before | naming_missing_headers(job.sandbox, sources, job.times)
    ranks = defaultdict(list)
    for compile in compiles:
        if "\N{REPLACEMENT CHARACTER}" not in compile.output:  # its name was not UTF-8
            seconds = max(job.times.expected(compile.source), 0.01)
            escaped = re.sub(r"([$ :])", r"$\1", compile.output)
            rank = round(_RANKS_PER_DOUBLING * math.log2(seconds))
            ranks[rank + _FIRST_RANK * (compile.source in doubtful)].append(escaped)
    chain = [ranks[rank] for rank in sorted(ranks, reverse=True)] + [[]] * _LONGER_THAN_LINKING
    lines = ["include build.ninja"]
    lines += ["rule depbuild_rank", "  command = :", "  description = Ordering"]
    goal = ""
    for number, objects in enumerate(chain):
        before, goal = goal, f"depbuild-rank-{number}"
        lines.append(f"build {goal}: depbuild_rank {' '.join([before, *objects])}")
    (job.sandbox.build / _ORDERED).write_text("\n".join(lines) + "\n", "utf-8")
    return goal


def _tool(job: Job, *words: str) -> str:
    ninja = job.sandbox.program("ninja")
    return output_of([ninja, "-t", *words], cwd=job.sandbox.build, env=job.env)
