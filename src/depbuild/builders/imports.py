"""Importing a package's Python modules, in a fresh install."""

import re
from collections.abc import Iterable, Mapping
from importlib.metadata import PathDistribution
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.builders.failure import run_or_explain
from depbuild.package.needs import SITE_PACKAGES
from depbuild.package.relocate import search
from depbuild.plan.model import Plan
from depbuild.recipe.lock import name_in
from depbuild.sandbox.folder import Sandbox
from depbuild.toolchain.gpus import has_driver
from depbuild.toolchain.site_packages import installed_in, needed_for

_MODULE = re.compile(r"(.*?)\.(py|((cpython-[\w-]+|abi3)\.)?so)")
_IMPORT = "import importlib, sys; [*map(importlib.import_module, sys.argv[1:])]"
_ADVICE = (
    "If a package is missing, add it to python.run_requires for a wheel, or to run_requires for "
    "conda. To import other modules, list them in python.imports."
)


def modules_in(names: Iterable[str], prefix: Path) -> list[str]:
    """Those at the top, from the names of a package's files in its prefix. A folder with no
    __init__.py always imports, so those inside it count instead.
    """
    files = {
        name[found.end() :]
        for name in names
        if (found := SITE_PACKAGES.match(name)) and not name.endswith("/__main__.py")
        if not name.endswith(".so") or search(prefix / name, [b"PyInit_"])[0]
    }
    modules = set()
    for found in filter(None, map(_MODULE.fullmatch, files)):
        parts = found[1].split("/")
        starts = (parts[:depth] for depth in range(1, len(parts)))
        top = next((one for one in starts if "/".join([*one, "__init__.py"]) in files), parts)
        modules |= {".".join(top)} if all(map(str.isidentifier, top)) else set()
    return sorted(modules)


def check_requirements(plan: Plan, names: Iterable[str], prefix: Path, python: str) -> None:
    """conda knows nothing of a Python project's own list. Some of its packages leave no record."""
    installed, named = installed_in(prefix), {*map(name_in, plan.recipe.all_run_requires)}
    records = (prefix / name for name in names if name.endswith(".dist-info/METADATA"))
    ours = [PathDistribution(record.parent) for record in records]
    for spec in (spec for package in ours for spec in package.requires or ()):
        unmet = needed_for([spec], installed, python, plan.platform)[1][:1]
        is_unrecorded = name_in(spec) in named - installed.keys()
        if [*map(name_in, unmet)] == [name_in(spec)] and not is_unrecorded:
            raise BuildError(
                f"the project requires {console.some(unmet)}, which no run dependency provides",
                "Add its conda package to run_requires, at such a version.",
            )


def import_modules(
    plan: Plan, sandbox: Sandbox, prefix: Path, modules: list[str], env: Mapping[str, str]
) -> None:
    stubs = sandbox.tmp / "driver"  # so that a module which links the driver loads without one
    stubs.mkdir(exist_ok=True)
    if sandbox.toolchain.is_cross or not has_driver(plan.toolkit.vendor):
        for stub in sandbox.toolkit_root.glob("lib*/stubs/libcuda.so"):
            (stubs / "libcuda.so.1").unlink(missing_ok=True)
            (stubs / "libcuda.so.1").symlink_to(stub)
    env = {**env, "LD_LIBRARY_PATH": f"{sandbox.system_libraries}:{stubs}".lstrip(":")}
    first = ["torch"] if "torch" in installed_in(prefix) else []  # as an extension's users do
    command = [*sandbox.to_run(prefix / "bin/python"), "-IB", "-c", _IMPORT, *first, *modules]
    doing, log = f"importing {console.some(modules)}", plan.work.log("test")
    try:
        run_or_explain(doing, command, log=log, cwd=sandbox.build, env=env, kind="test")
    except BuildError as error:
        raise BuildError(error.cause, f"{error.fix}\n{_ADVICE}") from None
