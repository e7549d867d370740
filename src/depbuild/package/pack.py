"""Packing the stage as a .conda, and that as a .tar.bz2, into the same bytes every time.

Each is done by a process of its own: conda-package-handling changes the working directory, and
orders files by Python's hash seed.
"""

import hashlib
import os
import shutil
import sys
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

from depbuild.base import console
from depbuild.base.damage import refusing_damage
from depbuild.base.errors import BuildError, explained
from depbuild.base.files import names_below, read_state
from depbuild.base.process import WORK_MARKER, output_of
from depbuild.base.settings import DEFAULT_EPOCH
from depbuild.conda.info import members
from depbuild.package import bzip2
from depbuild.workspace.folder import Work

# Level 19, the library's default, takes 24 times as long for a file that is 12% smaller.
ZSTD_LEVEL = 10
ZSTD_THREADS = 2  # the bytes are the same for any number above 0


def pack(work: Work, folder: Path, stem: str, epoch: int, *, tar_bz2_jobs: int | None) -> None:
    """The `info/` in `folder`, and the staged files that it lists. Given jobs, as .tar.bz2 too."""
    for name in names_below(folder):
        settle(folder / name, epoch)
    for entry in work.stage.iterdir():  # the library packs from a single folder
        if entry.is_dir() and not entry.is_symlink():
            (folder / entry.name).symlink_to(entry)
        else:
            shutil.copy2(entry, folder, follow_symlinks=False)
    work.packages.mkdir(exist_ok=True)
    _in_own_process(work, folder, conda := work.packages / f"{stem}.conda", epoch)
    if tar_bz2_jobs:
        _in_own_process(work, conda, conda.with_suffix(".tar.bz2"), tar_bz2_jobs)


def contents_of(package: Path) -> dict[str, tuple[str, int, float]]:
    """Each member's digest or link, mode and time."""
    found = {}
    with refusing_damage(f"{package}: not a readable conda package", "Build it again."):
        for member, data in members(package, "info", "pkg"):
            digest = hashlib.file_digest(data, "sha256").hexdigest() if data else member.linkname
            found[member.name] = (digest, member.mode, member.mtime)
    return found


def check_same(tested: Path, other: Path) -> None:
    """Unpack a package's other format, which counts as tested only if it holds the same."""
    ours, theirs = contents_of(tested), contents_of(other)
    if names := sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name)):
        raise BuildError(
            f"{other.name} differs from the tested {tested.name} in {console.some(names)}",
            f"Remove {other}, and build again.",
        )


def _in_own_process(work: Work, *words: Path | int) -> None:
    environment = os.environ | {"PYTHONHASHSEED": "0", WORK_MARKER: str(work.sandboxes)}
    output_of([sys.executable, "-P", "-m", __name__, *map(str, words)], env=environment)


def settle(file: Path, epoch: int) -> None:
    """Give a file a mode and a time that owe nothing to the umask or the clock."""
    if not file.is_symlink():
        file.chmod(0o755 if file.stat().st_mode & 0o100 else 0o644)
    os.utime(file, (epoch, epoch), follow_symlinks=False)


def _pack_tar_bz2(conda: Path, package: Path, jobs: int) -> None:
    with tempfile.TemporaryFile(dir=package.parent) as plain, package.open("wb") as target:
        with tarfile.open(fileobj=plain, mode="w") as tar:
            for member, content in members(conda, "info", "pkg"):  # a reader of info/ stops early
                tar.addfile(member, content)
        plain.seek(0)
        bzip2.compress(plain, target, jobs)


def _pack_conda(folder: Path, package: Path, epoch: int) -> None:
    from conda_package_handling.api import create

    options = {"compression_level": ZSTD_LEVEL, "compression_threads": ZSTD_THREADS}
    names = [row["_path"] for row in read_state(folder / "info/paths.json")["paths"]]
    names += (f"info/{name}" for name in names_below(folder / "info"))
    create(str(folder), sorted(names), str(package), **options)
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


if __name__ == "__main__":
    write = _pack_conda if sys.argv[2].endswith(".conda") else _pack_tar_bz2
    try:
        write(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
    except OSError as error:
        sys.exit(f"packing {sys.argv[2]}: {explained(error)}")
