"""Packing the stage, into the same bytes every time.

Each format is packed by a process of its own: conda-package-handling changes the working
directory, and orders files by Python's hash seed.
"""

import os
import shutil
import sys
import tarfile
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from depbuild.base.errors import explained
from depbuild.base.process import WORK_MARKER, output_of
from depbuild.base.settings import DEFAULT_EPOCH
from depbuild.package import bzip2
from depbuild.recipe.work import Work

# Level 19, the library's default, takes 24 times as long for a file that is 12% smaller.
ZSTD_LEVEL = 10
ZSTD_THREADS = 2  # the bytes are the same for any number above 0


def pack(work: Work, names: list[str], epoch: int, jobs: int) -> None:
    for name in _members(work.stage):
        path = work.stage / name
        if path.is_symlink():
            os.utime(path, (epoch, epoch), follow_symlinks=False)
        elif name.startswith("info/"):  # the rest were settled as they were installed
            settle(path, epoch)
    work.packages.mkdir()
    environment = os.environ | {"PYTHONHASHSEED": "0", WORK_MARKER: str(work.sites)}

    def pack_one(name: str) -> None:
        command = [sys.executable, "-P", "-m", __name__, str(work.stage), str(work.packages / name)]
        output_of([*command, str(epoch), str(jobs)], env=environment)

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(pack_one, names))


def settle(file: Path, epoch: int) -> None:
    """Give a file a mode and a time that owe nothing to the umask or the clock."""
    file.chmod(0o755 if file.stat().st_mode & 0o100 else 0o644)
    os.utime(file, (epoch, epoch))


def _members(stage: Path) -> list[str]:
    paths = (Path(place, name) for place, inner, names in os.walk(stage) for name in inner + names)
    return sorted(str(p.relative_to(stage)) for p in paths if p.is_symlink() or not p.is_dir())


def _pack_tar_bz2(stage: Path, package: Path, jobs: int) -> None:
    def ownerless(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tempfile.TemporaryFile(dir=package.parent) as plain, package.open("wb") as target:
        with tarfile.open(fileobj=plain, mode="w") as tar:
            # With info/ first, a reader of the metadata can stop early.
            for name in sorted(_members(stage), key=lambda name: not name.startswith("info/")):
                tar.add(stage / name, name, filter=ownerless)
        plain.seek(0)
        bzip2.compress(plain, target, jobs)


def _pack_conda(stage: Path, package: Path, epoch: int) -> None:
    from conda_package_handling.api import create

    options = {"compression_level": ZSTD_LEVEL, "compression_threads": ZSTD_THREADS}
    create(str(stage), _members(stage), str(package), **options)
    # The library dates the zip's members by the clock, so they are copied with our date.
    date = time.gmtime(max(epoch, DEFAULT_EPOCH))[:6]
    with zipfile.ZipFile(package) as dated_now:
        package.unlink()
        with zipfile.ZipFile(package, "w") as final:
            for member in dated_now.infolist():
                entry = zipfile.ZipInfo(member.filename, date)
                entry.file_size, entry.external_attr = member.file_size, 0o644 << 16
                with dated_now.open(member) as source, final.open(entry, "w") as target:
                    shutil.copyfileobj(source, target, 2**20)


def _main(stage: str, package: str, epoch: str, jobs: str) -> None:
    try:
        if package.endswith(".conda"):
            _pack_conda(Path(stage), Path(package), int(epoch))
        else:
            _pack_tar_bz2(Path(stage), Path(package), int(jobs))
    except OSError as error:
        sys.exit(f"packing {package}: {explained(error)}")


if __name__ == "__main__":
    _main(*sys.argv[1:])
