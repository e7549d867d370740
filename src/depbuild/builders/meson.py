"""Configuring and installing with Meson."""

import json
from collections.abc import Sequence

from depbuild.builders import cross, ninja
from depbuild.builders.job import Job
from depbuild.compiler.compile_commands import CompileCommand


def configure(job: Job) -> Sequence[CompileCommand]:
    words = arguments(job, buildtype="release", libdir="lib", prefix=job.sandbox.install_prefix)
    meson = job.sandbox.program("meson")
    job.run("configuring the library", [meson, "setup", *words, job.folder, job.source])
    return ninja.compile_commands(job, ["all"])


def arguments(job: Job, **defaults: object) -> list[str]:
    # What uses a precompiled header cannot be cached.
    options = {**defaults, "b_pch": False, **job.values.options}
    words = [
        f"-D{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in options.items()
    ]
    return [*words, *cross.meson_arguments(job.sandbox)]


def installs_files(job: Job) -> bool:
    return bool(json.loads((job.folder / "meson-info/intro-installed.json").read_bytes()))


def build_and_install(job: Job, compiles: Sequence[CompileCommand]) -> None:
    ninja.build(job, ["all"], compiles)
    job.install([job.sandbox.program("meson"), "install", "--no-rebuild"])
