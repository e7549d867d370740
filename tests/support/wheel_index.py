"""Made-up wheels, and real installers that keep their caches."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from html import unescape
from urllib.parse import unquote

from uv import find_uv_bin

from depbuild.channel.builds import add_build


def make_wheel(
    folder,
    text="",
    *,
    project="tiny",
    version="1.0+cu130",
    tag="py3-none-any",
    recipe="tiny-cuda130",
    subdir="linux-64",
    python=">=3.9",
):
    """`text` is all of its one module."""
    info = f"{project}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {project}\nVersion: {version}\n"
    index = {"name": recipe, "version": "1.0", "build": "h1_0", "subdir": subdir}
    facts = {"source": {"commit": text}, "compilers": "", "source_date_epoch": 0}
    files = {
        f"{project}.py": text,
        f"{info}/METADATA": f"{metadata}Requires-Python: {python}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
        f"{info}/depbuild/index.json": json.dumps(index),
        f"{info}/depbuild/depbuild.json": json.dumps(facts),
        f"{info}/depbuild/recipe/recipe.toml": "[source]",
        f"{info}/depbuild/recipe/recipe.lock": "",
    }
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel := folder / f"{project}-{version}-{tag}.whl", "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return wheel


def add_wheel(dist, text="", **how):
    """Returns its path below dist/."""
    (place,), _ = add_build(dist, "linux-64", [make_wheel(dist.with_name("made"), text, **how)])
    return str(place.relative_to(dist))


def listed(top, project="tiny"):
    """The wheels on a page that have a hash, each checked against its file."""
    page, names = top / f"simple/{project}/index.html", set()
    for path, digest in re.findall(r'href="([^"]+)#sha256=(\w+)"', page.read_text()):
        file = page.parent / unquote(unescape(path))
        assert hashlib.sha256(file.read_bytes()).hexdigest() == digest
        names.add(str(file.relative_to(top)))
    return names


class Installer:
    def __init__(self, name, folder, url):
        self.target = folder / name / "installed"
        pip = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check"]
        uv = [find_uv_bin(), "pip", "install", "--no-config", "--python", sys.executable]
        self.command = [*(pip if name == "pip" else uv), "--index-url", url]
        self.command += ["--cache-dir", folder / name / "cache", "--target", self.target]
        if name == "pip" and url.startswith("http:"):
            self.command += ["--trusted-host", "127.0.0.1"]  # or it caches nothing
        self.env = {"HOME": str(folder), "PIP_CONFIG_FILE": os.devnull}

    def install(self, *words):
        """The text of the module that it installs."""
        shutil.rmtree(self.target, ignore_errors=True)
        command = [*self.command, *(words or ["tiny"])]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return (self.target / "tiny.py").read_text()
