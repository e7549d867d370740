"""Tools for commands that have no recipe, and so no lock."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache
from pathlib import Path

from depbuild.base import settings
from depbuild.base.errors import BuildError
from depbuild.base.files import read_state, write_state
from depbuild.conda.installer import solve
from depbuild.recipe.lock import Package
from depbuild.toolchain.environment import Environment

# The newest first. 13.2 refuses some of what CUDA 12.1 made, which 13.0 reads.
_VERSIONS = ("", "13.0", "12.8")


def cuobjdumps(*, offline: bool = False) -> Iterator[Path]:
    """The one in CUDA_HOME or on PATH, then some of conda-forge's, installed into the cache."""
    home = os.environ.get("CUDA_HOME")
    found = (home and shutil.which("cuobjdump", path=f"{home}/bin")) or shutil.which("cuobjdump")
    if has_any := bool(found):
        yield Path(str(found))
    for version in _VERSIONS:
        try:
            yield _installed(version, offline)
            has_any = True
        except BuildError:
            if not has_any:
                raise


@cache
def _installed(version: str, offline: bool) -> Path:
    name = f"cuobjdump{version}-{settings.host_platform()}.json"
    solved = settings.cache_folder() / "toolchains" / name
    packages = tuple(Package(**row) for row in read_state(solved).get("packages", []))
    if not packages:
        if offline:
            raise BuildError(
                "offline, and cuobjdump is neither on PATH nor in the cache",
                "Put it on PATH, or run once without --offline.",
            )
        packages = solve([f"cuda-cuobjdump {version}*"], settings.host_platform())
        write_state(solved, {"packages": list(map(asdict, packages))})
    return Environment(packages).ensure(offline=offline) / "bin" / "cuobjdump"
