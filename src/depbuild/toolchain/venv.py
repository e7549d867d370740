"""A fresh virtual environment with a wheel and only what it requires, for its test."""

import zipfile
from collections.abc import Sequence
from importlib.metadata import PathDistribution
from pathlib import Path
from shlex import quote

from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.base.files import write_script
from depbuild.base.process import output_of
from depbuild.toolchain import uv
from depbuild.toolchain.model import Toolchain
from depbuild.toolchain.site_packages import folders_in, installed_in, needed_for


def install_wheel(
    wheel: Path, toolchain: Toolchain, prefix: Path, relock: str, emulator: Path
) -> Sequence[str]:
    """Returns the wheel's files, relative to the prefix. `relock` is the command that locks anew.

    Unpacking PyTorch would be most of a test, so what the wheel requires is linked file by file.
    """
    locked = toolchain.environment.prefix
    real, python = locked / "bin/python", prefix / "bin/python"
    emulated = [emulator] if toolchain.is_cross else []
    output_of([*emulated, real, "-I", "-B", "-m", "venv", "--without-pip", prefix])
    if emulated:  # Python finds its environment by the name that it was called by
        python.unlink()
        write_script(python, f'exec {quote(str(emulator))} -0 "$0" {quote(str(real))}')
    site = folders_in(prefix)[-1]
    with zipfile.ZipFile(wheel) as archive:
        record = next(one for one in zipfile.Path(archive).iterdir() if ".dist-info" in one.name)
        required, name = PathDistribution(record).requires or (), record.name
    version = toolchain.locked.python
    needed, unmet = needed_for(required, installed_in(locked), version, toolchain.platform)
    if unmet:
        raise BuildError(
            f"the wheel requires {console.some(unmet)}, which the lock lacks",
            f"Add it to python.requires, and run `{relock}`.",
        )
    for package in needed.values():
        for file in package.files or ():
            source, link = Path(str(file.locate())), site / file
            if source.is_file() and ".." not in file.parts and not link.exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(source)
    uv.install(wheel, python, prefix.parent)
    files = (Path(str(file.locate())) for file in PathDistribution(site / name).files or ())
    return [str(path.resolve().relative_to(prefix.resolve())) for path in files]
