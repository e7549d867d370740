"""Finding, before anything is compiled, a device link that would lose the PTX of the plan."""

import json
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from depbuild.base.process import output_of
from depbuild.builders.job import Job
from depbuild.compiler.command import is_nvcc, words_of
from depbuild.compiler.compile_commands import CompileCommand

_NO_DEVICE_LINK = {"-nodlink", "--no-device-link", "-lib", "--lib"}
_INSTALL_LISTS = ("**/cmake_install.cmake", "meson-info/intro-installed.json")


def check_device_links(job: Job, compiles: Sequence[CompileCommand]) -> None:
    """Only an installed file counts. A static library keeps its PTX, though its tests link it."""
    if not (compiles and job.flag_check.must_keep_ptx):
        return
    texts = (file.read_bytes() for glob in _INSTALL_LISTS for file in job.folder.glob(glob))
    listed = os.fsdecode(b"".join(texts))
    globs = [os.path.basename(glob) for its in job.plan.recipe.install.values() for glob in its]
    for output in _device_linked(job):
        is_listed = f'"{job.folder / output}"' in listed
        if is_listed or any(fnmatchcase(os.path.basename(output), glob) for glob in globs):
            raise job.flag_check.loses_ptx(output)


def _device_linked(job: Job) -> Iterator[str]:
    """The libraries and programs that take in a device link of relocatable code with PTX."""
    targets = job.plan.recipe.cmake.targets or ["all"]
    tool = [str(job.sandbox.program("ninja")), "-t", "compdb-targets", "-x", "--", *targets]
    rows = json.loads(output_of(tool, cwd=job.folder, env=job.env))
    relocatable, linked = set(job.flag_check.must_keep_ptx), set[str]()
    for row in rows:  # each comes after those that make its inputs
        output = str(job.folder / row["output"])
        if output in relocatable:
            continue
        words = words_of(row["command"])
        inputs = {os.path.normpath(job.folder / word) for word in words} - {output}
        links_code = any(map(is_nvcc, words)) and _NO_DEVICE_LINK.isdisjoint(words)
        if inputs & linked or (links_code and inputs & relocatable):
            if output.endswith(".o"):
                linked.add(output)
            else:
                yield row["output"]
        elif inputs & relocatable and output.endswith((".a", ".o")):
            relocatable.add(output)
