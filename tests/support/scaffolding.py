"""A small conda channel, source archives, and commands run in this process."""

import hashlib
import io
import json
import tarfile

from support.projects import TestProject

from depbuild.cli import main
from depbuild.recipe.load import load_recipe
from depbuild.recipe.project import Project

PACKAGES = {
    "cmake": ["4.1.0"],
    "ninja": ["1.13.0"],
    "patchelf": ["0.17"],
    "zlib": ["1.3"],
    "cuda-version": ["12.0", "12.3", "12.8", "13.0", "13.2"],
    "cuda-nvcc": ["12.0.76", "12.8.93", "13.0.88", "13.2.51"],
    "cuda-cuobjdump": ["13.0.85"],
    "gxx_linux-64": ["12.4.0", "14.3.0", "15.2.0"],
    "sysroot_linux-64": ["2.28"],
}


class Scaffolding(TestProject):
    """The recipe tiny-cuda130 with no lock, and a channel that has an index but no packages."""

    def __init__(self, tmp_path, monkeypatch, capsys):
        super().__init__(tmp_path / "project", tmp_path / "compiler-cache")
        self.add_tiny()
        (self.root / "recipes/tiny/cuda130.lock").unlink()
        self.capsys, self.conda = capsys, tmp_path / "channel"
        self.offer({})
        monkeypatch.setenv("DEPBUILD_CONDA_CHANNEL", self.conda.as_uri())
        monkeypatch.setenv("DEPBUILD_CACHE", str(tmp_path / "cache"))

    def offer(self, changes):
        records = {
            f"{name}-{version}-0.conda": {
                "name": name,
                "version": version,
                "build": "0",
                "build_number": 0,
                "sha256": sha256(f"{name}{version}".encode()),
            }
            for name, versions in (PACKAGES | changes).items()
            for version in versions
        }
        for subdir in ("noarch", "linux-64", "linux-aarch64"):
            index = {
                "info": {"subdir": subdir},
                "packages.conda": {} if subdir == "noarch" else records,
            }
            (self.conda / subdir).mkdir(parents=True, exist_ok=True)
            (self.conda / subdir / "repodata.json").write_text(json.dumps(index))

    def call(self, *words, status=0):
        """What the command printed, as `out` and `err`."""
        found = main(["-C", str(self.root), *map(str, words)])
        printed = self.capsys.readouterr()
        assert found == status, printed.err
        return printed

    def refused(self, *words, status=2):
        """The message of a command that must fail and change nothing."""
        before = snapshot(self.root)
        printed = self.call(*words, status=status)
        assert snapshot(self.root) == before
        return printed.out + printed.err

    def recipe(self, name):
        [files] = Project.at(self.root).select([name])
        return load_recipe(files).recipe

    def read(self, name):
        return (self.root / name).read_bytes().decode()


def snapshot(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"top/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def rows(text):
    """An indented two-column table as a dict."""
    cells = (line.strip().split("  ", 1) for line in text.splitlines() if line.startswith("  "))
    return {head: value.strip() for head, value in cells}
