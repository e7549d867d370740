"""The install prefix while a library is built: keeping it out of objects, and collecting it."""

import os
import shutil
from pathlib import Path

from depbuild import launcher
from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.toolchain.site import Site


def take_prefix_out_of_sources(site: Site) -> None:
    """A configured header that names the prefix must be the same in every folder, to be cached."""
    prefix = os.fsencode(site.install_prefix)
    for name in site.files():
        if name.endswith(launcher.COMPILED):
            status = os.lstat(path := f"{site.root}/{name}")
            is_generated = status.st_mtime > launcher.FILE_TIME + 1 and not os.path.islink(path)
            if is_generated and prefix in (text := Path(path).read_bytes()):
                Path(path).write_bytes(text.replace(prefix, launcher.PLACEHOLDER.encode()))
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def nothing_to_install() -> BuildError:
    return BuildError(
        "the library installs no files",
        'Turn its install rules on, or name its files in [install], as in lib = ["**/*.so*"].',
    )


def collect(site: Site, stage: Path) -> None:
    caught = [
        path
        for path in _files(site.destdir)
        if path.parent != site.way_back or not path.is_symlink()
    ]
    if outside := [f"/{path.relative_to(site.destdir)}" for path in caught]:
        raise BuildError(
            f"the library installs files outside its prefix: {console.some(outside)}",
            "Give it the prefix, which is {{ prefix }} in a command, or patch its install rules.",
        )
    if not _files(site.install_prefix):
        raise nothing_to_install()
    shutil.move(site.install_prefix, stage)


def _files(folder: Path) -> list[Path]:
    paths = (Path(place, name) for place, inner, names in os.walk(folder) for name in inner + names)
    return sorted(path for path in paths if path.is_symlink() or not path.is_dir())
