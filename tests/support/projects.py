"""Throw-away projects around the library in tests/data/tiny, driven through the real commands."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from conda_package_streaming.package_streaming import stream_conda_component

from depbuild.recipe.write import edited

REPOSITORY = Path(__file__).parents[2]
TINY = REPOSITORY / "tests/data/tiny"
NAME = "tiny-cuda130"
RECIPE = """\
version = "1.0"
license = "MIT"
license_file = "LICENSE"
archs = "8.0"

[source]
path = "tiny"
"""
KERNEL = """\
__global__ void twice(float *x) { x[threadIdx.x] *= 2; }
extern "C" int tiny(float *x) { if (x) twice<<<1, 1>>>(x); return 7; }
"""


class TestProject:
    __test__ = False

    def __init__(self, root, compiler_cache):
        """`env` holds the variables that its commands get on top of ours."""
        self.root = root
        # With a TMPDIR of its own it has its own job slots, and waits for no other build.
        self.env = {"DEPBUILD_COMPILER_CACHE": str(compiler_cache), "TMPDIR": str(root / ".tmp")}
        (root / ".tmp").mkdir(parents=True, exist_ok=True)
        self.source = root / "tiny"
        self.work = root / "build" / NAME
        self.channel = root / "dist/linux-64"

    def add_tiny(self, library="tiny"):
        if not self.source.exists():
            shutil.copytree(TINY, self.source)
        self.write(f"recipes/{library}/recipe.toml", RECIPE)
        self.write(f"recipes/{library}/cuda130.toml", 'cuda = "13.0"\n')
        shutil.copy(REPOSITORY / "recipes/demo/cuda130.lock", self.root / "recipes" / library)
        return self

    def add_small(self, cmake="", files=(), *, kind="SHARED", sources=""):
        """In place of tiny's source: one kernel, these other sources, then these lines of CMake."""
        shutil.rmtree(self.source)
        self.set({"license_file": None})
        head = "cmake_minimum_required(VERSION 3.25)\nproject(tiny C CXX CUDA)\n"
        head += "set(CMAKE_CUDA_STANDARD 14)\n"  # for speed, as in tiny
        head += f"add_library(tiny {kind} k.cu {sources})\ninstall(TARGETS tiny)\n"
        for name, text in {"k.cu": KERNEL, "CMakeLists.txt": head + cmake, **dict(files)}.items():
            self.write(f"tiny/{name}", text)
        return self

    def add_from_pypi(self):
        """tiny-cuda135, on NVIDIA's wheels, with a lock for both processors."""
        for ending in ("toml", "lock"):
            shutil.copy(REPOSITORY / f"recipes/demo/cuda135.{ending}", self.root / "recipes/tiny")
        return self

    def add_shipped(self, library):
        """One of the repository's own libraries, with doit's files."""
        for folder in (f"recipes/{library}", f"patches/{library}", "examples"):
            shutil.copytree(REPOSITORY / folder, self.root / folder, dirs_exist_ok=True)
        return self.add_doit()

    def add_doit(self):
        for name in ("dodo.py", "pyproject.toml"):
            shutil.copy(REPOSITORY / name, self.root)
        return self

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def append(self, name, text):
        self.write(name, (self.root / name).read_text() + text)

    def replace(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def set(self, changes, library="tiny"):
        """Set dotted keys of the shared recipe; None removes one."""
        path = self.root / "recipes" / library / "recipe.toml"
        path.write_bytes(edited(path, changes))

    def patch_top(self, file, text, name="top.patch"):
        """Make the recipe's one patch add lines at the top of a file."""
        lines = text.splitlines()
        added = "".join(f"+{line}\n" for line in lines)
        header = f"--- a/{file}\n+++ b/{file}\n@@ -0,0 +1,{len(lines)} @@\n"
        self.write(f"patches/tiny/{name}", header + added)
        self.set({"patches": [name]})

    def start(self, *words, program="depbuild", **options):
        return subprocess.Popen(
            [sys.executable, "-m", program, *map(str, words)],
            cwd=self.root,
            env=os.environ | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def run(self, *words, status=0, **options):
        return finish(self.start(*words, **options), status)

    def doit(self, *words, status=0):
        return self.run(*words, program="doit", status=status)

    def build(self, *words, name=NAME, status=0, **options):
        """The recipe's JSON, with `stderr`, the steps that `ran`, and any unusual `warnings`."""
        return outcome(self.run("build", name, "--json", *words, status=status, **options))

    def files(self, built):
        """What the built .conda holds, info/ included."""
        return package_files(self.root / built["artifacts"][0])


def clean_build_of(project, folder):
    """The files that the project gives in a new folder with no compiler cache."""
    clean = TestProject(folder, "off")
    for name in ("recipes", "patches", "tiny"):
        if (project.root / name).exists():
            shutil.copytree(project.root / name, clean.root / name, symlinks=True)
    return clean.files(clean.build())


def finish(process, status=0):
    try:
        stdout, stderr = process.communicate(timeout=600)
    finally:
        process.kill()
    assert "Traceback" not in stderr, stderr
    assert process.returncode == status, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def outcome(done):
    (recipe,) = json.loads(done.stdout)["recipes"]
    ran = [step["name"] for step in recipe["steps"]]
    warnings = re.findall(r"(?m)^warning: (?!.*nothing in the list runs on)(.*)", done.stderr)
    return {**recipe, "stderr": done.stderr, "ran": ran, "warnings": warnings}


def package_files(package):
    found = {}
    for component in ("pkg", "info") if package.suffix == ".conda" else ("pkg",):
        for archive, member in stream_conda_component(package, component=component):
            found[member.name] = (
                archive.extractfile(member).read() if member.isfile() else member.linkname
            )
    return found


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return found


def system_lock():
    """For CUDA 13.0 on the system toolchain: only the build tools."""
    return (
        (REPOSITORY / "recipes/demo/rocm52.lock")
        .read_text()
        .replace('rocm = "5.2"', 'cuda = "13.0"')
    )
