"""Python projects and plain libraries as wheels, and Python modules in conda packages."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
from support.projects import TestProject
from support.python_projects import NAME, PYTHON, add_op, with_backend
from uv import find_uv_bin


@pytest.fixture
def op(tmp_path, shared_compiler_cache):
    return add_op(TestProject(tmp_path / "project", shared_compiler_cache))


def installed(index, name, folder, installer="uv"):
    """The bin/ of a new environment. Its other packages come from the usual index."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    start = [find_uv_bin(), "pip", "install", "--system-certs", "--python", folder / "bin/python"]
    if installer == "pip":
        start = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install"]
    subprocess.run([*start, "-q", "--extra-index-url", index.as_uri(), name], check=True)
    return folder / "bin"


def test_a_python_project_becomes_a_wheel_that_is_published_and_installs(op, tmp_path):
    (path,) = op.build(name=NAME)["artifacts"]
    assert "/tiny_op-1.0+cu130-cp3" in path
    assert "://" not in (op.root / f"recipes/op/{NAME.removeprefix('op-')}.lock").read_text()
    with zipfile.ZipFile(op.root / path) as wheel:
        metadata = wheel.read("tiny_op-1.0+cu130.dist-info/METADATA").decode()
        copied = [name for name in wheel.namelist() if ".libs/" in name]
    assert "Requires-Dist: nvidia-cuda-runtime>=13.0,<14\n" in metadata
    assert [os.path.basename(name).partition("-")[0] for name in copied] == ["libgomp"]
    assert op.build(name=NAME)["status"] == "up-to-date"

    op.run("publish", (tmp_path / "www").as_uri())
    programs = installed(tmp_path / "www/simple", "tiny-op==1.0+cu130", tmp_path / "venv")
    assert subprocess.check_output([programs / "answer"]) == b"7\n"


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["scikit-build-core", "setuptools", "meson-python"])
def test_each_backend_gives_the_same_bytes_in_another_folder(op, tmp_path, backend):
    if backend != "scikit-build-core":
        with_backend(op, backend)
        op.write(
            f"op/build/lib.linux-x86_64-cpython-{PYTHON.replace('.', '')}/tiny_op/__init__.py", ""
        )
    (path,) = op.build(name=NAME)["artifacts"]
    programs = installed(op.root / "dist/simple", "tiny-op==1.0+cu130", tmp_path / "venv", "pip")
    assert subprocess.check_output([programs / "answer"]) == b"7\n"
    assert "identical, byte for byte" in op.run("rebuild", path).stdout
    tests = json.loads(op.run("test", path, "--json").stdout)["tests"]
    assert [(one["name"], one["status"]) for one in tests][-1] == ("it imports", "passed")


@pytest.mark.slow
def test_a_conda_package_gets_python_its_byte_code_and_its_scripts(op, tmp_path, conda_forge):
    op.set({"formats": ["conda"], "run_requires": ["cuda-cudart"]}, "op")
    assert "requires six, which no run dependency" in op.build(name=NAME, status=1)["error"]
    op.set({"run_requires": ["cuda-cudart", "six"]}, "op")
    op.run("lock", NAME)
    files = op.files(op.build(name=NAME))
    depends = json.loads(files["info/index.json"])["depends"]
    assert {"python", "python_abi"} <= {spec.split()[0] for spec in depends}
    assert any(name.endswith(".pyc") for name in files)
    create = [conda_forge("micromamba"), "create", "-qy", "-p", tmp_path / "env", "--no-rc", NAME]
    channels = ["-r", tmp_path / "root", "-c", (op.root / "dist").as_uri(), "-c", "conda-forge"]
    subprocess.run([*create, *channels], check=True)
    programs = tmp_path / "env/bin"
    assert subprocess.check_output([programs / "answer"], env={"PATH": programs}) == b"7\n"


@pytest.mark.slow
def test_a_plain_library_is_a_wheel_with_a_module_that_finds_it(project, tmp_path):
    check = """cmake_minimum_required(VERSION 3.25)
project(check C)
enable_testing()
find_package(tiny REQUIRED)
add_executable(check check.c)
target_link_libraries(check tiny)
add_test(NAME check COMMAND check)
"""
    project.write("recipes/tiny/check/CMakeLists.txt", check)
    project.write(
        "recipes/tiny/check/check.c", "int tiny(void *); int main() { return tiny(0) != 7; }"
    )
    project.add_small(
        "set_target_properties(tiny PROPERTIES VERSION 1.2 SOVERSION 1)\n"
        "install(TARGETS tiny EXPORT tinyConfig)\n"
        "install(EXPORT tinyConfig DESTINATION lib/cmake/tiny)"
    )
    project.set({"formats": ["conda", "wheel"], "test": "check", "build_number": 2})
    project.run("lock", "*")
    _, wheel = project.build()["artifacts"]
    assert "/tiny-1.0+cu130-2-py3-none-manylinux" in wheel
    programs = installed(project.root / "dist/simple", "tiny==1.0+cu130", tmp_path / "venv")
    use = "import tiny; (one,) = tiny.load(); print(one.tiny(None), *tiny.libraries)"
    said = subprocess.check_output([programs / "python", "-c", use], text=True)
    assert said == f"7 {tmp_path}/venv/lib/python{PYTHON}/site-packages/tiny/lib/libtiny.so.1\n"


@pytest.mark.slow
def test_what_would_fail_later_stops_before_any_compile(op):
    with_backend(op, "setuptools")
    op.run("lock", NAME)
    op.replace("op/pyproject.toml", '"six"', '"six", "idna"')
    lacking = op.build(name=NAME, status=2)
    assert "lacks idna, which the project needs to run" in lacking["error"]

    op.replace("op/pyproject.toml", ', "idna"', "")
    fetch = "try: __import__('urllib.request').request.urlopen('http://wheels.invalid/op.whl')"
    op.replace(
        "op/setup.py",
        "        target =",
        f"        {fetch}\n        except OSError: pass\n        target =",
    )
    fetching = op.build(name=NAME, status=1)
    assert "may not download by itself: http://wheels.invalid/op.whl" in fetching["error"]
    assert sum(lacking["compiled"].values()) == sum(fetching["compiled"].values()) == 0


@pytest.mark.slow
def test_a_module_that_does_not_import_is_stopped(op):
    op.append("op/src/tiny_op/__init__.py", "import pathspec\n")  # which only the build has
    assert "No module named 'pathspec'" in op.build(name=NAME, status=1)["error"]
    op.set({"python.run_requires": ["pathspec"]}, "op")
    op.run("lock", NAME)
    assert op.build(name=NAME)["status"] == "built"


@pytest.mark.slow
def test_a_pytorch_extension_is_tied_to_its_pytorch_and_copies_none_of_it(op):
    setup = """import setuptools
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
module = CUDAExtension("tiny_op._op", ["op.cpp", "k.cu", "threads.cpp"], libraries=["gomp"])
setuptools.setup(ext_modules=[module], cmdclass={"build_ext": BuildExtension})
"""
    with_backend(op, "setuptools")
    op.write("op/setup.py", setup)
    op.write("op/op.cpp", '#include <Python.h>\n#include <omp.h>\nextern "C" {\n#include "op.c"\n}')
    uses = "#include <c10/core/thread_pool.h>\nauto used = c10::ThreadPool::defaultNumThreads;"
    op.write("op/threads.cpp", uses)
    op.set({"matrix.torch": ["2.14.1"]}, "op")
    (path,) = op.build(name=f"{NAME}-torch2141")["artifacts"]
    with zipfile.ZipFile(op.root / path) as wheel:
        metadata = wheel.read("tiny_op-1.0+cu130torch2.14.dist-info/METADATA").decode()
        assert not [name for name in wheel.namelist() if ".libs/" in name]
    assert "Requires-Dist: torch==2.14.1\n" in metadata
