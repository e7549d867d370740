"""Real toolchains come from conda-forge into the usual cache, so only the first run downloads."""

import compileall
import os
from functools import cache

import pytest
from support import sandboxes
from support.projects import REPOSITORY, TestProject

from depbuild.base import settings
from depbuild.conda import installer
from depbuild.recipe.lock import Needs, read_lock
from depbuild.recipe.project import RecipeFiles
from depbuild.toolchain.environment import Environment
from depbuild.toolchain.locking import solve_section


def pytest_sessionstart():
    # With PYTHONDONTWRITEBYTECODE set, each of the tests' commands would compile depbuild again.
    compileall.compile_dir(REPOSITORY / "src", quiet=1)


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    """Nothing comes from the shell, and of the user's cache only what must be downloaded."""
    own = tmp_path_factory.mktemp("cache")
    for part in ("downloads", "repodata", "toolchains"):
        (settings.cache_folder() / part).mkdir(parents=True, exist_ok=True)
        (own / part).symlink_to(settings.cache_folder() / part)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEPBUILD_CACHE", str(own))
        for name in list(os.environ):
            if name.startswith(("DEPBUILD_COMPILER_CACHE", "SOURCE_DATE_EPOCH", "GITHUB_STEP")):
                patch.delenv(name)
        yield


@pytest.fixture(autouse=True)
def _no_server_outlives_its_test():
    with sandboxes.served:
        yield


@pytest.fixture(scope="session")
def locked():
    """`locked("13.0")` is a lock's section with that nvcc."""

    @cache
    def section(cuda):
        platform = settings.host_platform()
        lock = read_lock(RecipeFiles(REPOSITORY, "demo", f"cuda{cuda.replace('.', '')}"))
        return lock.get(platform) or solve_section(Needs(cuda, "conda", ()), platform)

    return section


@pytest.fixture(scope="session")
def toolchain(locked):
    """`toolchain("13.0")` is a conda prefix with that nvcc."""
    return cache(lambda cuda: Environment(locked(cuda).packages).ensure())


@pytest.fixture(scope="session")
def conda_forge():
    """`conda_forge("redis-server")` is that package's program of the same name."""

    @cache
    def program(name):
        packages = installer.solve([name], settings.host_platform())
        return Environment(packages).ensure() / "bin" / name

    return program


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """The variables that lead to a server with the bucket `bucket`."""
    from support.s3 import s3_server

    prefix = Environment(installer.solve(["minio-server"], settings.host_platform())).ensure()
    with s3_server(prefix / "bin/minio", tmp_path_factory.mktemp("s3")) as variables:
        yield variables


@pytest.fixture(scope="session")
def shared_compiler_cache(tmp_path_factory):
    """One for all of pytest's processes."""
    own = tmp_path_factory.getbasetemp()
    return (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "compiler-cache"


@pytest.fixture
def project(tmp_path, shared_compiler_cache):
    """The recipe tiny-cuda130. Tests share its compiler cache, so most compile nothing."""
    return TestProject(tmp_path / "project", shared_compiler_cache).add_tiny()


@pytest.fixture
def cold(tmp_path):
    """The same with an empty compiler cache, for tests that count compiles."""
    return TestProject(tmp_path / "cold", tmp_path / "compiler-cache").add_tiny()
