"""The install prefix while a library is built: keeping it out of objects, and collecting it."""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from depbuild.base import console, reproducible
from depbuild.base.errors import BuildError
from depbuild.base.files import names_below
from depbuild.sandbox.folder import Sandbox


def take_prefix_out_of_sources(sandbox: Sandbox) -> None:
    """A configured header that names the prefix must be the same in every folder, to be cached."""
    prefix = os.fsencode(sandbox.install_prefix)
    for name in sandbox.files():
        if name.endswith(reproducible.COMPILED):
            status = os.lstat(path := f"{sandbox.root}/{name}")
            is_generated = status.st_mtime > reproducible.FILE_TIME + 1 and not os.path.islink(path)
            if is_generated and prefix in (text := Path(path).read_bytes()):
                Path(path).write_bytes(text.replace(prefix, reproducible.PLACEHOLDER.encode()))
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def nothing_to_install() -> BuildError:
    return BuildError(
        "the library installs no files",
        'Turn its install rules on, or name its files in [install], as in lib = ["**/*.so*"].',
    )


def copy_locked_files(sandbox: Sandbox, take: Callable[[Path], None]) -> None:
    """Below the project's own packages the lock's files are links, which CMake installs as such."""
    locked = sandbox.toolchain.environment.prefix
    for name in names_below(sandbox.install_prefix) if sandbox.toolchain.own else ():
        path = sandbox.install_prefix / name
        if (
            path.is_symlink()
            and (real := path.readlink()).is_relative_to(locked)
            and real.is_file()
        ):
            take(real)
            path.unlink()
            shutil.copy(real, path, follow_symlinks=False)


def leave_out(stage: Path, names: Iterable[str]) -> None:
    for name in map(Path, names):
        (stage / name).unlink()
        with suppress(OSError):  # up to the first folder that has other files
            for folder in name.parents[:-1]:
                (stage / folder).rmdir()


def collect(sandbox: Sandbox, stage: Path) -> None:
    caught = (sandbox.destdir / name for name in names_below(sandbox.destdir))
    strays = [path for path in caught if path.parent != sandbox.way_back or not path.is_symlink()]
    if outside := [f"/{path.relative_to(sandbox.destdir)}" for path in strays]:
        raise BuildError(
            f"the library installs files outside its prefix: {console.some(outside)}",
            "Give it the prefix, which is {{ prefix }} in a command, or patch its install rules.",
        )
    if not names_below(sandbox.install_prefix):
        raise nothing_to_install()
    shutil.move(sandbox.install_prefix, stage)
