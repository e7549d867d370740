"""Running a cross-build's programs, with the machine's qemu-user."""

import os
import shlex
import shutil
from pathlib import Path

from depbuild.base.errors import BuildError
from depbuild.base.platforms import CROSS_TARGET, MACHINES

PROGRAM = f"qemu-{MACHINES[CROSS_TARGET]}"
MISSING = f"{PROGRAM} is not on PATH"
IN_EMULATED = "depbuild-emulated.so"  # emulating.c for Arm, in the sandbox's bin/
_WANTED = "tmp/emulator-wanted"


def find() -> str | None:
    found = shutil.which(PROGRAM) or shutil.which(f"{PROGRAM}-static")
    return found and os.path.realpath(found)


def script(root: Path, sysroot: Path) -> str:
    """Less the arguments at its end."""
    if found := find():
        words = [found, "-L", str(sysroot), "-E", f"LD_PRELOAD={root}/bin/{IN_EMULATED}"]
        return f'DEPBUILD_PRELOAD="$LD_PRELOAD" exec {shlex.join(words)}'
    # CMake runs this one in each configure, only to look for a GPU.
    passed_over = 'case "$*" in *CMakeDetermineCompilerABI_CUDA.bin) exit 127;; esac'
    return f"{passed_over}; : > {shlex.quote(str(root / _WANTED))}; exit 127;"


def check_not_wanted(root: Path) -> None:
    """A configure would take the failure for a feature that is absent, and go on without it."""
    if (root / _WANTED).exists():
        raise BuildError(
            f"the build runs a program for {CROSS_TARGET}, and {MISSING}",
            "Install qemu-user, as with `apt install qemu-user`.",
        )
