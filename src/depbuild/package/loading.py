"""Whether a package's libraries and programs load, in a fresh install.

The dynamic loader itself answers, without running their code. It is that of the oldest glibc that
the package claims, so nothing that only this machine has can hide a fault.
"""

import os
import re
import subprocess
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.base.process import output_of
from depbuild.package.contents import DRIVER
from depbuild.package.elf import dynamically_linked
from depbuild.recipe.model import Verify
from depbuild.sandbox.folder import Sandbox
from depbuild.toolchain.cuda_parts import part_with_library
from depbuild.toolchain.template_stubs import TEMPLATE_STUB_FIX, may_be_template_stub

_FOUND = re.compile(r"(?m)^\t(?:(\S+) => )?(?:not found|(.*/.*) \(0x\w+\))$")
_UNDEFINED = re.compile(r"(?m)^(?:undefined symbol: |symbol )([^\s,]+).*\t\((.*)\)$")
_NO_VERSION = re.compile(r"version `(\S+)' not found \(required by (.*)\)")


def check_loading(
    paths: Iterable[Path], prefix: Path, sandbox: Sandbox, verify: Verify, machines: str = ""
) -> None:
    """`machines` is a folder with the libraries beside glibc that any machine is taken to have."""
    for binary in dynamically_linked(paths, prefix):
        name, told = binary.path.relative_to(prefix), _trace(binary.path, sandbox, machines)
        found = _FOUND.findall(told)
        absent = [library or path for library, path in found if not _is_ours(path, prefix, sandbox)]
        if missing := _unmatched(absent, [*DRIVER, *verify.external_libraries]):
            raise BuildError(
                f"{name} needs {console.some(missing)}, "
                "which no run dependency of the package provides",
                f"Add {_package_with(missing[0])} to run_requires. If the program that loads a "
                "plug-in brings it, list it in verify.external_libraries.",
            )
        if _unmatched(absent, DRIVER):
            continue  # any symbol may be that library's

        unresolved = [*_UNDEFINED.findall(told), *_NO_VERSION.findall(told)]
        own = sorted({symbol for symbol, user in unresolved if user == str(binary.path)})
        drivers = [DRIVER[glob] for glob in DRIVER if _unmatched(absent, [glob]) != absent]
        pythons = ["Py*", "_Py*"] if "site-packages" in name.parts else []
        if symbols := _unmatched(own, [*drivers, *pythons, *verify.external_symbols]):
            readable = output_of(["c++filt", *symbols], env=sandbox.environment()).splitlines()
            if readable := _unmatched(readable, verify.external_symbols):
                hint = f"{TEMPLATE_STUB_FIX}\n" if any(map(may_be_template_stub, readable)) else ""
                raise BuildError(
                    f"{name} cannot be loaded: nothing that it links defines "
                    + console.some(readable),
                    f"{hint}Have the build link the library or source file with these symbols. "
                    "If the program that loads a plug-in has them, list them in "
                    "verify.external_symbols.",
                )


def _trace(binary: Path, sandbox: Sandbox, machines: str) -> str:
    env = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_WARN": "1", "LD_BIND_NOW": "1"}
    if sandbox.toolchain.system:
        command: list[str | Path] = ["ldd", "-r", binary]
        env = sandbox.environment() | {"LD_LIBRARY_PATH": sandbox.system_libraries}
    else:
        loader = next(sandbox.sysroot.glob("lib*/ld-linux*"))
        searched = f"{sandbox.sysroot}/lib64:{machines}".rstrip(":")
        command = [loader, "--inhibit-cache", "--library-path", searched, binary]
        if sandbox.toolchain.is_cross:  # or the emulator's own loader would answer
            setting = ",".join(f"{name}={value}" for name, value in env.items())
            command, env = [sandbox.emulator, "-U", "LD_PRELOAD", "-E", setting, *command], {}
    done = subprocess.run(command, env=env, capture_output=True)
    if done.returncode:
        raise BuildError(f"{binary.name} cannot be loaded", os.fsdecode(done.stderr)[-1000:])
    return os.fsdecode(done.stdout + done.stderr)


def _is_ours(path: str, prefix: Path, sandbox: Sandbox) -> bool:
    """`path` is empty if none was found. With a system toolchain, the machine's count too."""
    is_inside = os.path.normpath(path).startswith((f"{prefix}/", f"{sandbox.sysroot}/"))
    return is_inside or bool(path and sandbox.toolchain.system)


def _unmatched(names: list[str], globs: Iterable[str]) -> list[str]:
    return [name for name in names if not any(fnmatchcase(name, glob) for glob in globs)]


def _package_with(library: str) -> str:
    name = library.removeprefix("lib").partition(".so")[0]
    part = part_with_library(name)
    known = part.to_run if part else {"gomp": "libgomp"}.get(name)
    return f'"{known}"' if known else "the conda package that has it"
