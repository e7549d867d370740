"""A small Python extension, under each backend."""

import shutil
import sys

from support.projects import REPOSITORY

PYTHON = "{}.{}".format(*sys.version_info)
NAME = f"op-cuda130-python{PYTHON.replace('.', '')}"
RECIPE = f"""\
version = "1.0"
license = "MIT"
archs = "8.0"
formats = ["wheel"]

[source]
path = "op"

[build]
system = "python"

[matrix]
python = ["{PYTHON}"]
"""
SETUP = """\
import os, subprocess, setuptools
from setuptools.command.build_ext import build_ext

class WithKernels(build_ext):
    def run(self):
        target = os.environ["TORCH_CUDA_ARCH_LIST"].replace(".", "")
        subprocess.check_call(["nvcc", f"-gencode=arch=compute_{target},code=sm_{target}", "-c", "k.cu"])
        super().run()

module = setuptools.Extension(
    "tiny_op._op", ["op.c"], extra_objects=["k.o"], libraries=["cudart", "gomp", "stdc++"]
)
setuptools.setup(ext_modules=[module], cmdclass={"build_ext": WithKernels})
"""  # noqa: E501
MESON = """\
project('op', 'c', 'cpp', 'cuda')
python = import('python').find_installation(pure: false)
python.extension_module('_op', 'op.c', 'k.cu', link_args: '-lgomp', subdir: 'tiny_op', install: true)
python.install_sources('src/tiny_op/__init__.py', subdir: 'tiny_op')
"""  # noqa: E501


def add_op(project):
    shutil.copytree(REPOSITORY / "tests/data/tiny-python", project.root / "op")
    project.write("recipes/op/recipe.toml", RECIPE)
    project.write("recipes/op/cuda130.toml", 'cuda = "13.0"\n')
    return project


def with_backend(project, backend):
    names = {"setuptools": "setuptools.build_meta", "meson-python": "mesonpy"}
    project.replace("op/pyproject.toml", "scikit-build-core", backend)
    project.replace("op/pyproject.toml", "scikit_build_core.build", names[backend])
    project.write(
        *(("op/setup.py", SETUP) if backend == "setuptools" else ("op/meson.build", MESON))
    )
