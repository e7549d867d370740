"""Channels made by another indexer, read by another client, or filled with made-up packages."""

import io
import json
import shutil
import subprocess
import sys
import tarfile

import msgpack
from conda_package_streaming.package_streaming import zstd

from depbuild.channel.dist import Dist
from depbuild.channel.publish import publish, withdraw
from depbuild.channel.storage import FolderStorage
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


RATTLER_SOLVE = """
import asyncio, os, sys, rattler
url, spec, cache = sys.argv[1:]
gateway = rattler.Gateway(cache_dir=cache)
solving = rattler.solve([url], [spec], gateway, platforms=["linux-64", "noarch"])
print(*(record.url for record in asyncio.run(solving)), flush=True)
os._exit(0)
"""


def solved_by_rattler(url, spec, cache):
    """The packages' URLs, with the defaults that pixi has too."""
    command = [sys.executable, "-c", RATTLER_SOLVE, url, spec, cache]
    return subprocess.check_output(command, text=True).split()


def shards_in(storage):
    def read(name):
        return msgpack.unpackb(zstd.decompress(storage.read(f"linux-64/{name}")))

    hashes = read("repodata_shards.msgpack.zst")["shards"]
    return {name: read(f"shards/{one.hex()}.msgpack.zst") for name, one in hashes.items()}


class MadeUp:
    """A dist/ of made-up packages, and the folder that it is published to."""

    def __init__(self, folder, channel=None):
        self.dist, self.channel = folder / "dist", channel or folder / "channel"
        self.index = self.channel / "linux-64/repodata.json"

    def add(self, stem, *depends, files=None, **keys):
        name, version, build = stem.rsplit("-", 2)
        index = {"name": name, "version": version, "build": build, "depends": depends}
        index |= {"build_number": int(build.rpartition("_")[2]), "subdir": "linux-64", **keys}
        package = self.dist.with_name(f"{stem}.tar.bz2")
        package.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(package, "w:bz2") as tar:
            contents = {"info/index.json": json.dumps(index).encode(), **(files or {})}
            for path, content in contents.items():
                member = tarfile.TarInfo(path)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        Dist(self.dist / "linux-64").add([package])
        return self

    def publish(self, fixed_names=False):
        to = FolderStorage(self.channel)
        return publish(self.dist, to, fixed_names=fixed_names, dry_run=False)

    def withdraw(self, *globs):
        return withdraw(self.dist, FolderStorage(self.channel), globs, dry_run=False)

    def listed(self):
        return sorted(json.loads(self.index.read_text())["packages"])

    def write(self, name, content):
        (path := self.channel / "linux-64" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    def contents(self):
        return {path: path.read_bytes() for path in self.channel.rglob("*") if path.is_file()}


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
