"""Running a cross-build's programs, with the machine's qemu-user."""

import os
import shlex
import shutil
from pathlib import Path

from depbuild.base.errors import BuildError
from depbuild.base.platforms import CROSS_TARGET, MACHINES

PROGRAM = f"qemu-{MACHINES[CROSS_TARGET]}"
MISSING = f"{PROGRAM} is not on PATH"
_WANTED = "tmp/emulator-wanted"


def find() -> str | None:
    found = shutil.which(PROGRAM) or shutil.which(f"{PROGRAM}-static")
    return found and os.path.realpath(found)


def script(root: Path, sysroot: Path) -> str:
    """Less the arguments at its end. The observer is a library for this machine's processor."""
    if found := find():
        return f"exec {shlex.join([found, '-L', str(sysroot), '-U', 'LD_PRELOAD'])}"
    return f": > {shlex.quote(str(root / _WANTED))}; exit 127;"


def check_not_wanted(root: Path) -> None:
    """A configure would take the failure for a feature that is absent, and go on without it."""
    if (root / _WANTED).exists():
        raise BuildError(
            f"the build runs a program for {CROSS_TARGET}, and {MISSING}",
            "Install qemu-user, as with `apt install qemu-user`.",
        )
