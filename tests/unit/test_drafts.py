"""What is guessed from a source's files."""

import os
import tomllib
from types import SimpleNamespace

import pytest

from depbuild.recipe.project import Project, RecipeFiles
from depbuild.scaffold import origins
from depbuild.scaffold.guess import source_files
from depbuild.scaffold.new_library import draft_of, recipe_text
from depbuild.scaffold.new_version import checked
from depbuild.scaffold.upstream import name_in, releases_among

CUDA = "project(x LANGUAGES CXX CUDA)\nadd_library(x SHARED x.cu)\ninstall(TARGETS x)\n"
MAKE = ["make", "-j{{ jobs }}"]
BSD = "Redistribution and use in source and binary forms ... provided with the\ndistribution. "


@pytest.fixture
def draft(tmp_path):
    """Every draft must load and plan."""

    def of(files):
        (source := tmp_path / "source").mkdir(exist_ok=True)
        for name, content in files.items():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_bytes(content.encode() if isinstance(content, str) else content)
        origin = origins.from_path(source, None, tmp_path)
        found = draft_of(Project(tmp_path), origin, origin.obtain(None), None)
        text, recipe = recipe_text(found.guesses), RecipeFiles(tmp_path, "x", "cuda130")
        own = b'cuda = "13.0"\narchs = "8.0;9.0+PTX"'
        [plan] = checked(recipe, {recipe.shared: text.encode(), recipe.own: own})
        return SimpleNamespace(
            **vars(plan.recipe),
            text=text,
            values=plan.values,
            to_do="\n".join(found.to_do + found.first),
        )

    return of


def test_a_findcuda_library_in_a_subfolder_with_no_install_rules(draft):
    top = """
        PROJECT(grid VERSION 1.2)
        FIND_PACKAGE(CUDA REQUIRED)
        SET(GEN_PYTHON_FILES ON CACHE BOOL "")
        list(APPEND CUDA_NVCC_FLAGS -gencode=arch=compute_75,code=sm_75)
        set(NAME ${PROJECT_NAME}_f)  # add_library(commented SHARED)
        add_subdirectory(src)
        if(GEN_PYTHON_FILES)
          add_subdirectory(python)
        endif()
    """
    found = draft(
        {
            "LICENSE": "SPDX-License-Identifier: mit",
            "gpu/CMakeLists.txt": top,
            "gpu/src/CMakeLists.txt": "CUDA_ADD_LIBRARY(${NAME} a.cu SHARED)\n"
            "CUDA_ADD_CUFFT_TO_TARGET(${NAME})\nlink_libraries(${CUDA_curand_LIBRARY})",
            "gpu/python/CMakeLists.txt": "find_package(Python3 REQUIRED)\nadd_library(py SHARED)",
            "gpu/python/bind.cpp": "#include <nccl.h>",
            "gpu/inc/grid/a.hpp": "",
        }
    )
    assert found.text.splitlines() == [
        'version = "1.2"  # guess: gpu/CMakeLists.txt says so',
        'license = "MIT"  # guess: the SPDX tag in LICENSE',
        'license_file = "LICENSE"',
        'requires = ["libcufft-dev", "libcurand-dev"]  # guess: uses cufft, curand',
        "",
        "[source]",
        'path = "source"',
        "",
        "[build]",
        'directory = "gpu"  # guess: gpu/CMakeLists.txt builds the library',
        "force_archs = true  # guess: gpu/CMakeLists.txt:5 sets its own targets",
        "",
        "[cmake.defines]",
        "GEN_PYTHON_FILES = false  # guess: leaves out Python bindings",
        "",
        "[install]",
        'lib = ["**/libgrid_f.so*"]  # guess: it has no install rules',
        'include = ["inc/**/*.hpp"]  # guess: these look like its public headers',
    ]
    assert not found.to_do


def test_switches_and_what_lies_behind_them(draft):
    top = """
        project(x CXX)
        option(USE_GPU "OpenCL" OFF)
        option(X_USE_CUDA "" OFF)
        option(USE_NCCL "" OFF)
        option(X_NATIVE "" ON)
        option(X_BUILD_TESTS "" ON)
        option(X_BUILD_EXAMPLES "changes nothing" ON)
        function(link_gpu)
          target_link_libraries(x CUDA::cudart CUDA::cublas_static)
        endfunction()
        if(X_USE_CUDA AND NOT (WIN32 OR APPLE))
          enable_language(CUDA)
          link_gpu()
        elseif(UNIX)
          find_package(OpenMP)
        endif()
        if(USE_NCCL)
          find_package(NCCL REQUIRED)
        endif()
        if(X_NATIVE)
          add_compile_options(-march=native)
        endif()
        if(X_BUILD_TESTS)
          find_package(GTest REQUIRED)
        endif()
        if(NOT DISABLE_PYTHON)
          find_package(PythonLibs REQUIRED)
        endif()
        find_package(ZLIB REQUIRED)
        find_package(Rare REQUIRED)
        install(TARGETS x)
    """
    code = "#ifdef X_USE_NCCL\n#include <nccl.h>\n#else\n# include <cusparse.h>\n#endif\n"
    found = draft({"CMakeLists.txt": top, "a.cu": code, "tests/t.cu": "#include <cufft.h>"})
    assert found.cmake.defines == {
        "X_USE_CUDA": True,
        "X_NATIVE": False,
        "X_BUILD_TESTS": False,
        "DISABLE_PYTHON": True,
    }
    assert found.requires == ("libcublas-static", "libcusparse-dev", "zlib")
    assert (found.run_requires, found.install) == (("cuda-cudart",), {})
    assert "may also need Rare:" in found.to_do and "native" not in found.to_do


@pytest.mark.parametrize(
    ("lines", "value"),
    [
        ('set(GPU_ARCHS "70;80" CACHE STRING "")', "80;90"),
        ('set(GPU_ARCHS "70-real" CACHE STRING "")', "80-real;90"),
        ('set(GPU_ARCHS "7.0 8.0" CACHE STRING "")', "8.0 9.0+PTX"),
        ('set(GPU_ARCHS "sm_70 sm_80" CACHE STRING "")', "sm_80 sm_90"),
        (
            "if(NOT GPU_ARCHS)\nset(GPU_ARCHS 70)\nendif()\n"
            "set_property(TARGET x PROPERTY CUDA_ARCHITECTURES ${GPU_ARCHS})",
            "80-real;90",
        ),
        ('set(GPU_ARCHS 61 CACHE STRING "")\nset(FLAGS "-arch sm_${GPU_ARCHS}")', "forced"),
        (
            'set(GPU_ARCHS 7.0 CACHE STRING "")\ncuda_select_nvcc_arch_flags(F ${GPU_ARCHS})',
            "forced",
        ),
        ('set_target_properties(x PROPERTIES CUDA_ARCHITECTURES "70;75")', "forced"),
        ("set(CMAKE_CUDA_ARCHITECTURES 70)", "forced"),
        ('set(CMAKE_CUDA_ARCHITECTURES 70 CACHE STRING "")', None),
        (
            "if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)\nset(CMAKE_CUDA_ARCHITECTURES 70)\nendif()",
            None,
        ),
    ],
)
def test_the_gpu_list(draft, lines, value):
    found = draft({"CMakeLists.txt": CUDA + lines})
    assert found.build.force_archs == (value == "forced")
    assert found.values.defines == ({} if value in ("forced", None) else {"GPU_ARCHS": value})


@pytest.mark.parametrize(
    ("offer", "test", "value"),
    [
        ('set(B cpu CACHE STRING "cpu or cuda")', '${B} STREQUAL "cuda"', "cuda"),
        (
            'set(B OFF CACHE STRING "")\nset_property(CACHE B PROPERTY STRINGS OFF ROCM CUDA)',
            'UNIX AND (B STREQUAL "CUDA")',
            "CUDA",
        ),
    ],
)
def test_cuda_as_one_choice_of_a_string(draft, offer, test, value):
    lists = f"project(x CXX)\n{offer}\nif({test})\nenable_language(CUDA)\nendif()"
    assert draft({"CMakeLists.txt": lists}).cmake.defines == {"B": value}


def test_common_requirements(draft):
    lines = "find_package(MPI REQUIRED)\nlink_libraries(-lfftw3f)\nfind_package(HDF5)\n"
    found = draft({"CMakeLists.txt": CUDA + lines + "add_library(z z.c)\nlink_libraries(-lz)"})
    assert found.requires == ("fftw", "openmpi")


def test_the_library_wins_over_its_python_wrapper_and_bundled_code(draft):
    wrapper = "project(w LANGUAGES NONE)\nadd_subdirectory(src/cpp)"
    others = dict.fromkeys(["third_party/a/CMakeLists.txt", "examples/CMakeLists.txt"], CUDA)
    found = draft({"CMakeLists.txt": wrapper, "src/cpp/CMakeLists.txt": CUDA, **others})
    assert found.build.directory == "src/cpp"


def test_what_will_stop_the_build_is_pointed_at(draft):
    found = draft({"CMakeLists.txt": CUDA + 'set(F "-march=native")\nFetchContent_Declare(a)'})
    assert "CMakeLists.txt:4 has -march=native" in found.to_do and not found.allow_native_cpu
    assert "CMakeLists.txt:5 may download" in found.to_do


def test_a_makefile_that_installs(draft):
    makefile = (
        "include flags.mk\nall: libx.so\nifeq ($(USE_CUDA), yes)\n"
        "libx.so: x.cu\n\tnvcc $(GENCODE) -lcublas \\\n -lcudart\nelse\nLIBS = -fopenmp\nendif\n"
        "install:\n\tcp libx.so $(PREFIX)/lib\n"
    )
    flags = "USE_CUDA ?= no\nGENCODE := -gencode arch=compute_60,code=sm_60  # old\n"
    found = draft({"Makefile": makefile, "flags.mk": flags})
    words = ["USE_CUDA=yes", "GENCODE={{ nv_sm | join(' ') }}", "PREFIX={{ prefix }}"]
    assert found.build.commands == ((*MAKE, *words), ("make", *words, "install"))
    assert (found.build.system, found.build.force_archs, found.install) == ("script", False, {})
    assert (found.requires, found.run_requires) == (("libcublas-dev",), ("cuda-cudart",))


def test_a_variable_for_one_target_gets_no_list_of_flags(draft):
    makefile = "GPU_ARCH =\nlibx.so:\n\tnvcc --gpu-architecture=$(GPU_ARCH) x.cu\n"
    found = draft({"Makefile": makefile})
    assert found.build.commands == (tuple(MAKE),) and found.build.force_archs


def test_a_makefile_that_does_not_install(draft):
    makefile = (
        "LIB = out/libx\nall: $(LIB).a\ngpu: $(LIB)_gpu.so.1\n$(LIB).a:\nlibother.so:\n"
        "$(LIB)_gpu.so.1: x.cu\n\tnvcc -O3 -arch=sm_60 $<\n"
    )
    found = draft({"src/Makefile": makefile, "src/x_gpu.h": "", "docs/Makefile": "html:"})
    assert (found.build.directory, found.build.commands) == ("src", ((*MAKE, "gpu"),))
    assert found.build.force_archs
    assert found.install == {"lib": ("**/libx_gpu.so*",), "include": ("x_gpu.h",)}


@pytest.mark.parametrize("name", ["configure", "configure.ac"])
def test_autotools(draft, name):
    found = draft({name: "echo [--enable-cuda] nvcc", "Makefile.am": "LIBS = -lcufft"})
    configure = ("./configure", "--prefix={{ prefix }}", "--enable-cuda")
    start = [("sh", *configure)] if name == "configure" else [("autoreconf", "-fi"), configure]
    assert found.build.commands == (*start, tuple(MAKE), ("make", "install"))
    tools = set() if name == "configure" else {"autoconf", "automake", "libtool"}
    assert set(found.requires) == {"libcufft-dev"} | tools


def test_meson(draft):
    options = """
        option('cuda', type: 'feature', value: 'disabled')
        option('tests', type: 'boolean')
        option('gpu_archs', type: 'array', value: ['70', '80'])
    """
    build = """
        project('x', 'cpp', version: '2.1')
        if get_option('cuda').enabled()
          gpu = dependency('cuda', modules: ['cublas'])
        endif
        if get_option('tests')
          dependency('openmp')
        endif
        shared_library('x', 'x.cpp', install: true)
    """
    found = draft({"meson.build": build, "meson.options": options})
    assert (found.version, found.build.system, found.install) == ("2.1", "meson", {})
    assert found.values.options == {"cuda": "enabled", "tests": False, "gpu_archs": "80,90"}
    assert (found.requires, found.run_requires) == (("libcublas-dev",), ())


@pytest.mark.parametrize(
    ("files", "licence"),
    [
        ({"PKG-INFO": "License-Expression: MIT OR Zlib", "LICENSE": BSD}, "MIT OR Zlib"),
        ({"pyproject.toml": "project.license.text = 'GPL-3.0'"}, "GPL-3.0-only"),
        ({"PKG-INFO": "License: UNKNOWN\nClassifier: License :: GNU (GPLv3+)"}, "GPL-3.0-or-later"),
        ({"COPYING": BSD + "Nor endorse or\npromote"}, "BSD-3-Clause"),
        ({"COPYING": BSD + "THIS SOFTWARE IS PROVIDED"}, "BSD-2-Clause"),
        ({"LICENSE": "Apache License\n Version 2.0\n" + BSD + "endorse or promote"}, "Apache-2.0"),
        ({"LICENSE": "\ufeffGNU LESSER GENERAL PUBLIC LICENSE\r\nVersion 3"}, "LGPL-3.0-only"),
        ({"PKG-INFO": "License: BSD", "LICENSE": "Ask us first."}, "LicenseRef-unknown"),
        ({"pyproject.toml": "project = [", "PKG-INFO": b"License: \xff\0"}, "LicenseRef-unknown"),
    ],
)
def test_the_licence(draft, files, licence):
    assert draft(files).license == licence


def test_a_licence_that_is_not_in_utf8_is_left_to_the_user(draft):
    found = draft({"LICENSE": "Apache License Version 2.0".encode("utf-16")})
    assert (found.license, found.license_file) == ("LicenseRef-unknown", "LICENSE")
    assert "read LICENSE" in found.to_do and "UTF-8" in found.to_do


def test_odd_text_stays_text(draft):
    folder = 'a "b" #{{ c }}\\'
    odd = b'project(x CUDA)\nadd_library("{{ x }}*\n[y]" SHARED x.cu)\n' + b"\xff\0"
    found = draft({f"{folder}/CMakeLists.txt": odd, "new\nline/CMakeLists.txt": CUDA})
    assert tomllib.loads(found.text)["build"] == {"directory": folder}
    assert found.install == {"lib": ("**/lib*.so*",)}


def test_endless_sources_end(draft, tmp_path, monkeypatch):
    monkeypatch.setattr(source_files, "MAX_WORK", 500_000)
    (source := tmp_path / "source").mkdir()
    (source / "loop").symlink_to(".")
    (source / "PKG-INFO").symlink_to("PKG-INFO")
    os.mkfifo(source / "LICENSE")
    with (source / "huge.cu").open("wb") as huge:
        huge.truncate(2**33)
    cmake = (
        CUDA + f"if({'(' * 2000}{')' * 2000})\nset(A ${{A}}${{A}}a)\n" + "add_subdirectory(.)\n" * 9
    )
    found = draft({"CMakeLists.txt": cmake + 'set("'})
    assert (found.version, found.license_file) == ("0", None)
    assert "set it there" in found.to_do


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("f/my-lib-1.2.tar.gz", "my-lib"),
        ("us/Solver/archive/refs/tags/v1.2.zip", "Solver"),
        ("group/sub/solver/-/archive/v1.2/x.zip", "solver"),
        ("v1.2.zip", ""),
    ],
)
def test_the_name_in_a_url(path, name):
    assert name_in(f"https://example.org/{path}") == name


def test_the_order_of_tags():
    tags = ["v1.9", "v2.0-rc1", "v1.10", "nightly-2024.1", "v3.0-docs", "latest", "v4.0{{x}}"]
    assert list(releases_among(tags)) == ["v1.10", "v1.9", "nightly-2024.1", "v2.0-rc1"]
