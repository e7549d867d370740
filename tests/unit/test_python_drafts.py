"""What is guessed from the files of a Python project."""

import sys
from types import SimpleNamespace

import pytest

from depbuild.recipe.project import Project, RecipeFiles
from depbuild.scaffold import origins
from depbuild.scaffold.new_library import draft_of, recipe_text
from depbuild.scaffold.new_version import checked

OURS = f"3.{sys.version_info.minor}"
LIBRARY = "project(x LANGUAGES CUDA)\nadd_library(x SHARED k.cu)\ninstall(TARGETS x)\n"
EXTENSION = "import os\nfrom torch.utils.cpp_extension import CUDAExtension\n"


def backend(name, *requires):
    return f"[build-system]\nbuild-backend = {name!r}\nrequires = {list(requires)}\n"


@pytest.fixture
def draft(tmp_path):
    """Every draft must load and plan."""

    def of(files, wheel=None):
        source = tmp_path / "source"
        for name, text in ({"k.cu": ""} | files).items():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            if text is not None:
                (source / name).write_text(text)
        origin = origins.from_path(source, None, tmp_path)
        found = draft_of(Project(tmp_path), origin, origin.obtain(None), "MIT", wheel)
        recipe, own = RecipeFiles(tmp_path, "x", "cuda130"), b'cuda = "13.0"\narchs = "8.0;9.0+PTX"'
        text = recipe_text(found.guesses).encode()
        [plan] = checked(recipe, {recipe.shared: text, recipe.own: own})
        notes = {"to_do": "\n".join(found.to_do), "first": "\n".join(found.first)}
        return SimpleNamespace(
            **vars(plan.recipe), **notes, values=plan.values, with_torch=found.with_torch
        )

    return of


def test_a_pytorch_extension_that_would_download_its_wheel(draft, tmp_path):
    script = f"""{EXTENSION}
import numpy, helpers, urllib.request
open({str(tmp_path / "ran")!r}, "w")
FORCE = os.getenv("OP_FORCE_BUILD", "FALSE") == "TRUE"
SKIP = os.getenv("OP_SKIP_CUDA", "0") == "1" or os.getenv("FORCE_CUDA") or os.getenv("NVCC_FLAGS")
flags = ["-gencode", "arch=compute_70,code=sm_70"]
if not FORCE:
    urllib.request.urlretrieve(url)
needs = ["torch<9", "einops >= 0.7", "not one!"]
setup(version="1.2", install_requires=needs, keywords=["cudnn"], libraries=["cufft"])
"""
    code = "#include <cublas_v2.h>\n#include <nvjpeg.h>"
    others = {"helpers.py": "import psutil, stranger", "k.cu": code, "CMakeLists.txt": LIBRARY}
    found = draft({"setup.py": script, **others})
    assert (found.version, found.formats, found.build.system) == ("1.2", ("wheel",), "python")
    assert found.build.env == {"OP_FORCE_BUILD": "TRUE"} and found.build.force_archs
    assert found.python.requires == ("einops>=0.7", "numpy", "psutil")
    assert found.matrix.python == (OURS,) and "torch<9" in found.with_torch
    assert (found.requires, found.run_requires) == (("libcufft-dev", "libnvjpeg-dev"), ())
    assert "imports stranger:" in found.to_do and "NVCC_FLAGS" not in found.to_do
    assert not found.first and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("line", "env"),
    [
        ('os.environ.get("OP_WITH_CUDA", "0") == "1"', {"OP_WITH_CUDA": "1"}),
        ('os.getenv("USE_CUDA", "").lower() in ("on", "yes")', {"USE_CUDA": "on"}),
        ('ON = os.getenv("BUILD_CUDA_EXT", "False")', {"BUILD_CUDA_EXT": "True"}),
        ('os.getenv("USE_CUDA", "1"), os.getenv("BUILD_NO_CUDA", "0")', {}),
        ('os.environ["USE_CUDA"] = "0"', {}),
        ('os.getenv("OP_CUDA_ARCHS", "80;90")', {"OP_CUDA_ARCHS": "80;90"}),
        ('os.getenv("OP_CUDA_ARCHS", "7.0 7.5")', {"OP_CUDA_ARCHS": "8.0 9.0+PTX"}),
        ('os.environ["OP_CUDA_ARCH_LIST"]', {"OP_CUDA_ARCH_LIST": "8.0;9.0+PTX"}),
        ('os.getenv("CUDAARCHS")', {"CUDAARCHS": "80-real;90"}),
        ('os.getenv("TORCH_CUDA_ARCH_LIST", "7.0"), ["-arch", "arm64"]', {}),
    ],
)
def test_variables_of_the_environment(draft, line, env):
    found = draft({"setup.py": EXTENSION + line})
    assert (found.values.env, found.build.force_archs) == (env, False)


def test_a_variable_for_one_gpu_is_overruled(draft):
    found = draft({"setup.py": """flag = f"-arch=sm_{os.getenv('CUDA_ARCH', '70')}" """})
    assert found.build.force_archs and not found.build.env and "reads CUDA_ARCH" in found.to_do


def test_scikit_build_core(draft):
    lists = """
        project(x CXX)
        option(X_USE_CUDA "" OFF)
        option(X_BUILD_PYTHON "" ON)
        set(GPU_ARCHS "70;80" CACHE STRING "")
        find_package(Python REQUIRED)
        find_package(nanobind CONFIG REQUIRED)
        if(X_USE_CUDA)
          link_libraries(CUDA::cudart CUDA::cublas)
        endif()
        nanobind_add_module(x k.cu)
        if(X_BUILD_PYTHON)
          install(TARGETS x)
        endif()
    """
    project = backend("scikit_build_core.build", "scikit-build-core", "nanobind")
    found = draft({"pyproject.toml": project, "CMakeLists.txt": lists})
    assert found.values.defines == {"X_USE_CUDA": True, "GPU_ARCHS": "80;90"}
    assert (found.build.system, found.requires) == ("python", ("libcublas-dev",))
    assert not (found.run_requires or found.python.requires or found.with_torch or found.first)


def test_meson_python(draft):
    build = "project('x')\npy = import('python')\nif get_option('cuda')\nsrc = 'k.cu'\nendif"
    files = {"meson.build": build, "meson.options": "option('cuda', type: 'boolean', value: false)"}
    found = draft({"pyproject.toml": backend("mesonpy", "meson-python"), **files})
    assert (found.build.system, found.values.options) == ("python", {"cuda": True})


def test_a_setup_script_that_runs_cmake_itself(draft):
    files = {
        "setup.py": 'run(["cmake", "."])',
        "CMakeLists.txt": LIBRARY + "pybind11_add_module(m)",
    }
    found = draft({f"python/{name}": text for name, text in files.items()})
    assert (found.build.system, found.build.directory) == ("python", "python")
    assert found.build.force_archs


def test_a_library_with_python_bindings_stays_a_library_unless_asked(draft):
    files = {"CMakeLists.txt": LIBRARY, "pyproject.toml": backend("scikit_build_core.build")}
    found = draft(files)
    assert (found.build.system, found.formats) == ("cmake", ("conda",)) and "--wheel" in found.to_do
    assert draft(files, wheel=True).build.system == "python"
    assert draft({"setup.py": EXTENSION}, wheel=False).build.system == "cmake"


def test_settings_of_tools_make_no_python_project(draft):
    found = draft({"pyproject.toml": "[tool.ruff]", "tests/setup.py": ""})
    assert found.build.system == "cmake" and "no CMakeLists.txt" in found.first


@pytest.mark.parametrize(
    ("files", "python"),
    [
        ({"PKG-INFO": "Requires-Python: <3.11"}, "3.10"),
        ({"pyproject.toml": 'project.requires-python = ">=3.14.1"'}, "3.14"),
        ({"setup.py": 'setup(python_requires="==3.9.*")'}, "3.9"),
        ({"PKG-INFO": "Requires-Python: any", "setup.py": "print 'old'"}, OURS),
        ({"setup.py": "(" * 9999 + "\0", "pyproject.toml": "["}, OURS),
    ],
)
def test_the_python(draft, files, python):
    assert draft({"setup.py": ""} | files).matrix.python == (python,)


@pytest.mark.parametrize(
    ("files", "first"),
    [
        ({"setup.py": EXTENSION, "k.cu": None}, "no .cu file"),
        ({"setup.py": "urlretrieve(url)"}, "setup.py:1 may download"),
        ({"setup.py": 'flags = ["-march=native"]'}, "setup.py:1 has -march=native"),
        ({"setup.py": 'setup(python_requires="<3.7")'}, "set matrix.python"),
        ({"CMakeLists.txt": "project(x C)\ninstall(TARGETS x)"}, "no use of CUDA"),
        ({"CMakeLists.txt": "project(x CUDA)"}, "list its files in [install]"),
        ({"CMakeLists.txt": LIBRARY + "find_package(Rare REQUIRED)"}, "need Rare"),
    ],
)
def test_what_must_be_done_first(draft, files, first):
    assert first in draft(files).first


def test_what_may_never_be_reached_is_only_a_warning(draft):
    lines = "if(NOT cub_FOUND)\nFetchContent_Declare(cub)\nendif()"
    found = draft({"CMakeLists.txt": LIBRARY + lines})
    assert "may download" in found.to_do and not found.first
