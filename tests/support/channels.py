"""Channels made by another indexer."""

import shutil
import subprocess
import sys

from depbuild.conda import installer
from depbuild.recipe.lock import read_lock
from depbuild.toolchain.environment import Environment, closure

RATTLER_INDEX = """
import asyncio, os, sys
from rattler.index import index_fs
asyncio.run(index_fs(sys.argv[1], write_zst=False, write_shards=False, force=True))
os._exit(0)
"""


def index_with_rattler(folder):
    subprocess.run([sys.executable, "-c", RATTLER_INDEX, folder], check=True, capture_output=True)


def channel_of_dependencies(files, depends, folder):
    """The real run dependencies from a recipe's lock, so that no solver needs the network."""
    locked = read_lock(files)["linux-64"].packages
    names = closure(depends, Environment(locked).facts())
    packages = [package for package in locked if package.name in names]
    for package, archive in zip(
        packages, installer.archives_of(packages, offline=False), strict=True
    ):
        (folder / package.subdir).mkdir(parents=True, exist_ok=True)
        shutil.copy(archive, folder / package.subdir / package.file_name)
    index_with_rattler(folder)
    return folder
