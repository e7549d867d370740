"""The places that a sealed build may read and write."""

import os
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import depbuild
from depbuild.base.machine import slots_folder
from depbuild.sandbox import emulator
from depbuild.sandbox.folder import Sandbox

_FOR_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share")
_BASE_SYSTEM = [f"{top}/{name}" for top in ("", "/usr", "/usr/local") for name in _FOR_PROGRAMS]
_SETTINGS = ["/etc", "/proc", "/sys"]
# Semaphores, which Python's multiprocessing needs, are files in /dev/shm.
_DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "shm")]


class Access(NamedTuple):
    """Real paths, each with all that is below it."""

    own: tuple[str, ...]  # the sandbox and the lock's packages, which other inputs stand for
    for_compilers: tuple[str, ...]  # where headers and libraries may come from
    readable: tuple[str, ...]
    writable: tuple[str, ...]


def access_in(sandbox: Sandbox, reads: Iterable[str], environments: Iterable[Path] = ()) -> Access:
    own = _real([sandbox.root, sandbox.toolchain.environment.prefix, *environments])
    for_compilers = own + _real([*reads, *_SETTINGS, *_system_toolchain(sandbox)])
    # The first may be a link to a file that the machine's resolver keeps elsewhere.
    readable = for_compilers + _real(["/etc/resolv.conf", *_BASE_SYSTEM, *_python()])
    if sandbox.toolchain.is_cross and (qemu := emulator.find()):
        readable += (qemu,)
    return Access(own, for_compilers, readable, _real([sandbox.root, slots_folder(), *_DEVICES]))


def is_within(path: str, places: tuple[str, ...]) -> bool:
    return f"{path}/".startswith(_as_folders(places))


@cache
def _as_folders(places: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{place.rstrip('/')}/" for place in places)


def _real(paths: Iterable[str | Path]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(os.path.realpath, paths)))


def _python() -> list[str]:
    """What the launcher and the build's `python` need. Their prefix may hold much else."""
    folders = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    folders += [str(Path(depbuild.__file__).parents[1]), f"{sys.base_prefix}/lib"]
    return [sys.executable, f"{sys.prefix}/pyvenv.cfg", *folders]


def _system_toolchain(sandbox: Sandbox) -> list[str]:
    """The machine's headers and libraries, and the folders that its compilers are installed in."""
    if not (system := sandbox.toolchain.system):
        return []
    programs = [*sandbox.toolchain.system_programs, system.gpu, system.cc, system.cxx]
    programs += _real(programs)
    # A toolkit may be put together from links.
    parts = () if _is_wide(system.root) else _real([system.root, *Path(system.root).glob("*")])
    parts += _real(Path(program).parent.parent for program in programs)
    folders = [part for part in parts if not _is_wide(part)]
    return [*_BASE_SYSTEM, *map(str, sandbox.system_includes), *programs, *folders]


def _is_wide(folder: str) -> bool:
    """Whether it holds the user's home, or the machine's other toolkits."""
    return any(is_within(one, (folder,)) for one in _real([os.path.expanduser("~"), "/usr/local"]))
