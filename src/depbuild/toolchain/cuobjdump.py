"""Tools for commands that have no recipe, and so no lock."""

import os
import shutil
from dataclasses import asdict
from pathlib import Path

from depbuild.base import settings
from depbuild.base.errors import BuildError
from depbuild.base.files import read_state, write_state
from depbuild.recipe.lock import Package
from depbuild.toolchain.environment import Environment


def cuobjdump(*, offline: bool = False) -> Path:
    """The one in CUDA_HOME or on PATH, or else conda-forge's newest, installed into the cache."""
    home = os.environ.get("CUDA_HOME")
    found = (home and shutil.which("cuobjdump", path=f"{home}/bin")) or shutil.which("cuobjdump")
    if found:
        return Path(found)
    solved = settings.cache_folder() / "toolchains" / f"cuobjdump-{settings.host_platform()}.json"
    packages = tuple(Package(**row) for row in read_state(solved).get("packages", []))
    if not packages:
        if offline:
            raise BuildError(
                "offline, and cuobjdump is neither on PATH nor in the cache",
                "Put it on PATH, or run once without --offline.",
            )
        from depbuild.toolchain.conda import solve

        packages = solve(["cuda-cuobjdump"], settings.host_platform())
        write_state(solved, {"packages": list(map(asdict, packages))})
    return Environment(packages).ensure(offline=offline) / "bin" / "cuobjdump"
