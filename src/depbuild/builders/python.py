"""Any PEP 517 project: its backend builds a wheel, which is then installed into the prefix."""

import csv
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

from depbuild.base import console
from depbuild.base.errors import BuildError, InputError
from depbuild.base.files import remove
from depbuild.base.process import output_of
from depbuild.builders import meson
from depbuild.builders.job import Job
from depbuild.compiler.compile_commands import CompileCommand
from depbuild.sandbox.folder import Sandbox

_HOOK = Path(__file__).with_name("python_hook.py")


def configure(job: Job) -> Sequence[CompileCommand]:
    """Only asks what the project needs, so that a lock which lacks it costs no compile."""
    from depbuild.toolchain.pyproject import read_project

    project = read_project(job.source)
    project.check_python(job.sandbox.toolchain.locked.python)
    for kind in ("lib", "temp", "bdist", "scripts"):  # setuptools would take them for up to date
        for left_over in job.source.glob(f"build/{kind}[.-]*"):
            remove(left_over)
        if (job.source / "setup.py").exists():
            remove(job.source / "build" / kind)
    _check_locked(job, project.build_requires, "to build")
    _check_locked(job, _call(job, "get_requires_for_build_wheel") or (), "to build")
    if "wheel" in job.plan.recipe.formats:
        (folder := job.sandbox.tmp / "metadata").mkdir()
        if name := _call(job, "prepare_metadata_for_build_wheel", folder):
            _check_locked(job, PathDistribution(folder / name).requires or (), "to run")
    return ()


def installs_files(job: Job) -> bool:
    return True


def build_and_install(job: Job, compiles: Sequence[CompileCommand]) -> None:
    (folder := job.sandbox.tmp / "wheel").mkdir()
    if not (name := _call(job, "build_wheel", folder)):
        raise BuildError("the project's build backend builds no wheel", "Check its pyproject.toml.")
    _install(folder / name, job.sandbox)


def compile_byte_code(sandbox: Sandbox) -> None:
    """Of a kind that names no prefix, and that Python checks by content and not by time."""
    prefix, version = sandbox.install_prefix, sandbox.toolchain.locked.python
    if version and (folder := prefix / f"lib/python{version}/site-packages").is_dir():
        words = ["-m", "compileall", "-qqf", "--invalidation-mode=checked-hash", f"-s{prefix}"]
        with suppress(BuildError):  # a template that is named .py, which nothing imports
            python, env = sandbox.program("python"), sandbox.environment()
            output_of([python, *words, folder], cwd=sandbox.tmp, env=env)


def _call(job: Job, hook: str, *folder: Path) -> Any:
    from depbuild.toolchain.pyproject import read_project

    project, exchange = read_project(job.source), job.sandbox.tmp / "hook.json"
    settings = {
        name: list(values) for name, values in job.plan.recipe.python.config_settings.items()
    }
    if project.backend.startswith(("scikit_build_core", "mesonpy")):  # or it is named by chance
        settings["build-dir"] = [str(job.sandbox.build)]
    build_type = job.values.defines.get("CMAKE_BUILD_TYPE")
    if project.backend.startswith("scikit_build_core") and build_type:  # it drops that argument
        settings.setdefault("cmake.build-type", [str(build_type)])
    if project.backend == "mesonpy":
        settings["setup-args"] = [*meson.arguments(job), *settings.get("setup-args", ())]
        settings.setdefault("compile-args", []).append(f"-j{job.jobs}")
    given = {name: values[0] if len(values) == 1 else values for name, values in settings.items()}
    asked = {"backend": project.backend, "path": project.backend_path, "hook": hook}
    exchange.write_text(json.dumps(asked | {"arguments": [*map(str, folder), given or None]}))
    doing = "building the project" if hook == "build_wheel" else "asking the project what it needs"
    job.run(doing, [job.sandbox.program("python"), _HOOK, exchange])
    return json.loads(exchange.read_bytes())


def _check_locked(job: Job, specs: Iterable[str], why: str) -> None:
    from depbuild.toolchain.site_packages import installed_in, needed_for

    installed, files = installed_in(job.sandbox.prefix), job.plan.files
    python = job.sandbox.toolchain.locked.python
    if unmet := needed_for(specs, installed, python, job.plan.platform)[1]:
        raise InputError(
            f"{files.shown(files.lock)}: lacks {console.some(unmet)}, "
            f"which the project needs {why}",
            f"Run `depbuild lock {files.name}`. If only the project's setup.py names it, "
            "add it to python.requires first.",
        )


def _install(wheel: Path, sandbox: Sandbox) -> None:
    import installer
    from installer.destinations import SchemeDictionaryDestination
    from installer.sources import WheelFile

    from depbuild.toolchain.uv import SCRIPT_START

    prefix, python = sandbox.install_prefix, f"python{sandbox.toolchain.locked.python}"
    site = prefix / "lib" / python / "site-packages"
    with WheelFile.open(wheel) as source:
        headers = prefix / "include" / python / source.distribution
        places = {"purelib": site, "platlib": site, "scripts": prefix / "bin", "data": prefix}
        scheme = {name: str(place) for name, place in (places | {"headers": headers}).items()}
        destination = SchemeDictionaryDestination(scheme, f"{prefix}/bin/python", "posix")
        installer.install(source, destination, {"INSTALLER": b"conda\n"})
        record = site / source.dist_info_dir / "RECORD"
    for script in filter(Path.is_file, prefix.glob("bin/*")):  # in the form that conda adapts
        start = os.fsencode(f"#!{prefix}/bin/python\n")
        script.write_bytes(SCRIPT_START.sub(start, script.read_bytes()))
    with record.open(encoding="utf-8", newline="") as file:
        names = [row[0] for row in csv.reader(file)]
    with record.open("w", encoding="utf-8", newline="") as file:  # relocating changes the hashes
        csv.writer(file).writerows((name, "", "") for name in names)
