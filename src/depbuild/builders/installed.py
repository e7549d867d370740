"""The install prefix while a library is built: keeping it out of objects, and collecting it."""

import os
import shutil
from pathlib import Path

from depbuild.base import console, reproducible
from depbuild.base.errors import BuildError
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


def collect(sandbox: Sandbox, stage: Path) -> None:
    caught = [
        path
        for path in _files(sandbox.destdir)
        if path.parent != sandbox.way_back or not path.is_symlink()
    ]
    if outside := [f"/{path.relative_to(sandbox.destdir)}" for path in caught]:
        raise BuildError(
            f"the library installs files outside its prefix: {console.some(outside)}",
            "Give it the prefix, which is {{ prefix }} in a command, or patch its install rules.",
        )
    if not _files(sandbox.install_prefix):
        raise nothing_to_install()
    shutil.move(sandbox.install_prefix, stage)


def _files(folder: Path) -> list[Path]:
    paths = (Path(place, name) for place, inner, names in os.walk(folder) for name in inner + names)
    return sorted(path for path in paths if path.is_symlink() or not path.is_dir())
