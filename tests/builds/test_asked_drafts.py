"""Drafts for which the real build system is asked. Most are then built as they stand."""

import json
import tomllib
from types import SimpleNamespace

import pytest
from support.http_server import Server, serve
from support.projects import KERNEL

from depbuild.builders.advice import advice_for
from depbuild.cli import main
from depbuild.scaffold.guess import asking, packages

slow = pytest.mark.slow
HEAD = "cmake_minimum_required(VERSION 3.25)\nproject(x C CXX)\n"
CUDA = "enable_language(CUDA)\n"
LIBRARY = "add_library(x SHARED k.cu)\ninstall(TARGETS x)\n"
MAIN = 'extern "C" int tiny(float *);\nint main() { return tiny(0) != 7; }\n'
BROKEN = "#error this must not be built\n"
NEW = ("new", "x", "--path", "x", "--cuda", "13.0", "--archs", "8.0", "--license", "MIT")


@pytest.fixture
def draft(project):
    def of(files):
        files = {"CMakeLists.txt": HEAD + files} if isinstance(files, str) else files
        for name, text in ({"k.cu": KERNEL, "c.c": "int c(void) { return 1; }\n"} | files).items():
            if text is not None:
                project.write(f"x/{name}", text)
        said = project.run(*NEW).stderr
        assert not (project.root / "build").exists()
        keys = tomllib.loads((project.root / "recipes/x/recipe.toml").read_text())

        def built(*words):
            assert "first:" not in said
            return project.files(project.build(*words, name="x-cuda130"))

        return SimpleNamespace(keys=keys, said=said, built=built)

    return of


def test_a_backend_that_is_read_through_another_variable(draft):
    found = draft(f"""
        set(X_DEVICE "host" CACHE STRING "Where it computes")
        string(TOLOWER "${{X_DEVICE}}" device)
        add_library(x SHARED c.c)
        if(device STREQUAL "cuda")
          {CUDA}
          target_sources(x PRIVATE k.cu)
        endif()
        install(TARGETS x)
    """)
    assert found.keys["cmake"] == {"defines": {"X_DEVICE": "cuda"}}
    assert found.keys.keys().isdisjoint({"build", "install", "verify"})
    assert "next: doit build x-cuda130" in found.said


@slow
@pytest.mark.parametrize(
    ("lines", "defines"),
    [
        (
            'function(offer name)\noption(X_${name} "" OFF)\nendfunction()\noffer(CUDA)\n'
            "set(wanted ${X_CUDA})",
            {"X_CUDA": True},
        ),
        ('option(X_FAST "Compute with CUDA" OFF)\nset(wanted ${X_FAST})', {"X_FAST": True}),
        (
            'option(USE_GPU "" OFF)\nset(API OpenCL CACHE STRING "OpenCL or CUDA")\n'
            'if(USE_GPU AND API MATCHES "CUDA")\nset(wanted 1)\nendif()',
            {"USE_GPU": True, "API": "CUDA"},
        ),
    ],
    ids=["computed name", "odd name", "two settings"],
)
def test_other_switches(draft, lines, defines):
    found = draft(f"{lines}\nif(wanted)\n{CUDA}{LIBRARY}endif()")
    assert found.keys["cmake"]["defines"] == defines


@slow
def test_programs_without_their_helper_and_examples(draft):
    lines = "add_library(helper STATIC k.cu)\nadd_executable(burn m.cpp)\n"
    lines += "target_link_libraries(burn helper)\nadd_executable(show examples/e.cpp)\n"
    found = draft({"CMakeLists.txt": HEAD + CUDA + lines, "m.cpp": MAIN, "examples/e.cpp": BROKEN})
    assert [name for name in found.built() if not name.startswith("info/")] == ["bin/burn"]


@slow
def test_a_library_with_no_kernels(draft):
    lines = "find_package(CUDAToolkit REQUIRED)\nadd_library(x SHARED c.c)\n"
    lines += "target_link_libraries(x CUDA::cudart_static)\ninstall(TARGETS x)"
    found = draft({"CMakeLists.txt": HEAD + lines, "k.cu": None, "tests/k.cu": KERNEL})
    assert found.keys["verify"] == {"gpu_code": False} and "lib/libx.so" in found.built()


@slow
def test_kernels_that_no_switch_adds_are_not_given_up(draft):
    found = draft("find_package(CUDAToolkit)\nadd_library(x SHARED c.c)\ninstall(TARGETS x)")
    assert "verify" not in found.keys and "compiles none of the source's .cu" in found.said


@slow
@pytest.mark.parametrize(
    "lines",
    [
        f"{CUDA}{LIBRARY}math(EXPR n 8*10)\n"
        "set_property(TARGET x PROPERTY CUDA_ARCHITECTURES ${n}-real)",
        "cmake_policy(SET CMP0146 OLD)\nfind_package(CUDA REQUIRED)\n"
        'set(CUDA_NVCC_FLAGS "-gencode;arch=compute_50,code=sm_50")\ncuda_' + LIBRARY,
    ],
    ids=["equal to the recipe's", "FindCUDA"],
)
def test_a_list_of_its_own(draft, lines):
    found = draft(lines)
    assert found.keys["build"] == {"force_archs": True}
    record = json.loads(found.built("--archs", "9.0")["info/depbuild.json"])
    assert record["gpu_targets"]["cubins"] == ["90"]


@slow
@pytest.mark.parametrize(
    "lines",
    [
        f"set(CMAKE_CUDA_ARCHITECTURES 35 50)\n{CUDA}{LIBRARY}",
        f"{CUDA}{LIBRARY}set_target_properties(x PROPERTIES CUDA_ARCHITECTURES native)",
    ],
    ids=["too old", "native"],
)
def test_a_list_at_which_cmake_itself_stops(draft, lines):
    record = json.loads(draft(lines).built()["info/depbuild.json"])
    assert record["gpu_targets"]["cubins"] == ["80"]


@slow
def test_openmp_that_does_not_reach_the_link(draft):
    lines = 'set(CMAKE_CXX_FLAGS "-fopenmp")\ntarget_sources(x PRIVATE c.c)\n'
    code = "#include <omp.h>\nint c(void) { return omp_get_max_threads(); }\n"
    found = draft({"CMakeLists.txt": HEAD + CUDA + LIBRARY + lines, "c.c": code})
    assert b"libgomp.so" in found.built()["lib/libx.so"]


@slow
def test_a_variable_that_takes_the_list_needs_no_force(draft):
    lines = 'set(GPU_ARCHS "50" CACHE STRING "")\nset(CMAKE_CUDA_ARCHITECTURES ${GPU_ARCHS})\n'
    found = draft(lines + CUDA + LIBRARY)
    assert found.keys["cmake"]["defines"] == {"GPU_ARCHS": "{{ cmake_archs }}"}
    assert "build" not in found.keys


@slow
def test_a_configure_that_insists_on_one_target(draft):
    lines = 'if(NOT CUDA_ARCH)\nmessage(FATAL_ERROR "Set CUDA_ARCH")\nendif()\n'
    found = draft(CUDA + lines + 'set(CMAKE_CUDA_FLAGS "-arch=sm_${CUDA_ARCH}")\n' + LIBRARY)
    assert found.keys["cmake"]["defines"] == {"CUDA_ARCH": "{{ cubins[0] }}"}
    assert found.keys["build"] == {"force_archs": True} and "first:" not in found.said


@slow
def test_a_configure_that_stops_until_it_is_told_a_backend_and_a_target(draft):
    lines = """
        if(NOT DEFINED ENGINE_API)
          message(FATAL_ERROR "Choose an engine")
        endif()
        include(engines/${ENGINE_API}.cmake)
    """
    engine = """
        foreach(one GPU_ARCH)
          if(NOT DEFINED ${one})
            message(FATAL_ERROR "Set ${one}, as in sm_60")
          endif()
        endforeach()
    """
    engine += CUDA + 'set(CMAKE_CUDA_FLAGS "-arch=${GPU_ARCH}")\n' + LIBRARY
    found = draft({"CMakeLists.txt": HEAD + lines, "engines/cuda.cmake": engine})
    assert found.keys["cmake"]["defines"] == {
        "ENGINE_API": "cuda",
        "GPU_ARCH": "sm_{{ cubins[0] }}",
    }
    assert "first:" not in found.said


@slow
@pytest.mark.parametrize(
    "build",
    [
        {
            "Makefile": "burn: k.o\n\tg++ m.cpp k.o -o $@ -lcudart_static\n"
            "k.o:\n\tnvcc -arch=sm_50 -c k.cu -o $@\n"
        },
        {
            "CMakeLists.txt": f"{HEAD}set(CMAKE_CUDA_RUNTIME_LIBRARY None)\n{CUDA}"
            "add_executable(burn m.cpp k.cu)\ntarget_link_libraries(burn cudart_static)"
        },
    ],
    ids=["Make", "CMake"],
)
def test_a_static_runtime_that_counts_on_a_new_glibc(draft, build):
    assert "bin/burn" in draft({**build, "m.cpp": MAIN}).built()


@slow
def test_blas_fftw_and_mpi(draft):
    lines = """
        find_package(MPI REQUIRED COMPONENTS C)
        find_package(BLAS)
        if(NOT BLAS_FOUND)
          message(FATAL_ERROR "There is no BLAS")
        endif()
        find_package(HDF5 QUIET)
        target_sources(x PRIVATE c.c)
        target_link_libraries(x MPI::MPI_C BLAS::BLAS fftw3)
    """
    code = "#include <mpi.h>\n#include <fftw3.h>\n#ifdef X_GSL\n#include <gsl/gsl_sf.h>\n#endif\n"
    code += "void dscal_();\nint c() { dscal_(); fftw_cleanup(); return MPI_Finalize(); }\n"
    found = draft({"CMakeLists.txt": HEAD + CUDA + LIBRARY + lines, "c.c": code})
    assert found.keys["requires"] == ["fftw", "libblas", "liblapack", "openmpi"]
    depends = json.loads(found.built()["info/index.json"])["depends"]
    assert {"fftw", "libblas", "openmpi"} <= {spec.split()[0] for spec in depends}


@slow
def test_a_part_that_cannot_be_configured_is_turned_off(draft):
    lines = 'option(X_VIEWER "" ON)\nif(X_VIEWER)\nadd_subdirectory(viewer)\nendif()\n'
    viewer = {"viewer/CMakeLists.txt": "find_package(Rare REQUIRED)"}
    found = draft({"CMakeLists.txt": HEAD + CUDA + lines + LIBRARY, **viewer})
    assert found.keys["cmake"]["defines"] == {"X_VIEWER": False} and "first:" not in found.said


@slow
def test_flags_for_one_machine_and_an_old_standard(draft):
    lines = "target_sources(x PRIVATE c.c)\n"
    lines += 'set(CMAKE_C_FLAGS "-march=native -mavx2")\n'
    files = {"k.cu": "#include <thrust/version.h>\n#include <thrust/pair.h>\n" + KERNEL}
    lists = HEAD + CUDA + "set(CMAKE_CUDA_STANDARD 14)\n" + LIBRARY + lines
    found = draft({"CMakeLists.txt": lists, **files})
    assert found.keys["cpu"] == "x86-64-v3" and "lib/libx.so" in found.built()


@slow
def test_a_makefile_with_a_fixed_toolkit_and_a_subfolder(draft):
    inner = "NVCC = $(CUDA_DIR)/bin/nvcc\n../out/burn: k.o m.cpp\n\tmkdir -p ../out\n"
    inner += "\t$(NVCC) $^ -o $@\nk.o: ../k.cu\n\t$(NVCC) -arch=sm_50 -c $< -o $@\n"
    top = "export CUDA_DIR = /opt/cuda-9.0\nall:\n\t$(MAKE) -C src\n"
    found = draft({"Makefile": top, "src/Makefile": inner, "src/m.cpp": MAIN})
    assert found.keys["install"] == {"bin": ["out/burn"]} and "bin/burn" in found.built()


@slow
def test_a_makefile_that_only_asks_for_a_value(draft):
    makefile = "GPU_ARCH =\nifndef WIDTH\nask:\n\t@echo Give a WIDTH; exit 1\nendif\n"
    found = draft({"Makefile": makefile + "burn:\n\tnvcc --gpu-code=$(GPU_ARCH) k.cu -o $@\n"})
    assert found.said.count("first:") == 1 and "Give a WIDTH" in found.said
    assert found.keys["build"]["commands"] == [["make", "-j{{ jobs }}"]]


@slow
def test_a_package_that_cannot_be_solved_costs_no_other(project, monkeypatch, capsys):
    absent = packages.Common("zlib<0", "absent")
    monkeypatch.setattr(packages, "_COMMON", (*packages._COMMON, absent))
    monkeypatch.chdir(project.root)
    lines = "find_package(ZLIB REQUIRED)\ntarget_link_libraries(x CUDA::cudart absent)\n"
    lines += "add_link_options(-labsent)\n"
    project.write("x/CMakeLists.txt", f"{HEAD}{CUDA}{LIBRARY}find_package(CUDAToolkit)\n{lines}")
    project.write("x/k.cu", KERNEL)
    assert main(list(NEW)) == 0
    said = capsys.readouterr().err
    assert said.count("first:") == 1 and 'left out requires = ["zlib<0"], ' in said
    keys = tomllib.loads((project.root / "recipes/x/recipe.toml").read_text())
    assert (keys["requires"], keys["run_requires"]) == (["zlib"], ["cuda-cudart"])


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        ('identifier "uint8_t" is undefined', "may lack an #include"),
        ("'int64_t' does not name a type", "may lack an #include"),
        ('namespace "thrust" has no member "sort"', "may lack an #include"),
        ('class "cudaDeviceProp" has no member "clockRate"', "CUDA 13 has removed"),
        ("'struct cudaDeviceProp' has no member named 'computeMode'", "CUDA 13 has removed"),
        ('identifier "cudaThreadSynchronize" is undefined', "CUDA 13 has removed"),
    ],
)
def test_old_code_that_no_configure_shows_gets_advice(tmp_path, error, advice):
    assert advice in advice_for(f"k.cu(1): error: {error}", tmp_path)


@slow
def test_a_build_that_insists_on_a_static_boost(draft):
    lines = "set(Boost_USE_STATIC_LIBS ON)\n"
    lines += 'if(Boost_USE_STATIC_LIBS)\nmessage(FATAL_ERROR "None is static")\nendif()\n'
    assert "lib/libx.so" in draft(lines + CUDA + LIBRARY).built()


@slow
def test_meson(draft):
    options = "option('gpu', type: 'combo', choices: ['none', 'cuda'], value: 'none')"
    build = """
        project('x', 'cpp')
        if get_option('gpu') == 'cuda'
          add_languages('cuda')
          executable('burn', 'm.cpp', 'k.cu')
        endif
    """
    found = draft({"meson.build": build, "meson.options": options, "m.cpp": MAIN})
    assert found.keys["meson"]["options"] == {"gpu": "cuda"} and "bin/burn" in found.built()


@slow
def test_the_configure_is_sealed(draft, project):
    with Server() as server:
        server.route("/dep.tgz", serve(b""))
        lines = "execute_process(COMMAND touch ${CMAKE_SOURCE_DIR}/made)\n"
        found = draft(f"{lines}file(DOWNLOAD {server.url('/dep.tgz')} dep)\n{CUDA}{LIBRARY}")
    assert "first: recipes/x/recipe.toml: mend this: the build may not download" in found.said
    assert not server.requests and not (project.root / "x/made").exists()


@slow
def test_a_configure_that_never_ends_is_stopped(project, monkeypatch, capsys):
    monkeypatch.setattr(asking, "MAX_TRACE_BYTES", 1000)
    monkeypatch.chdir(project.root)
    project.write(
        "x/CMakeLists.txt", "cmake_minimum_required(VERSION 3.25)\nwhile(1)\nset(a 1)\nendwhile()"
    )
    assert main(list(NEW)) == 0
    assert "did not come to an end" in capsys.readouterr().err


@slow
def test_a_build_finds_its_dependencies_and_toolkit_by_variables(project):
    lines = 'if(NOT EXISTS "${DEPS}/bin/cmake" OR NOT EXISTS "${KIT}/include/cuda.h")\n'
    project.add_small(lines + 'message(FATAL_ERROR "not there")\nendif()')
    folders = {"DEPS": "{{ deps_prefix }}", "KIT": "{{ toolkit_root }}"}
    project.set({f"cmake.defines.{name}": value for name, value in folders.items()})
    assert "lib/libtiny.so" in project.files(project.build())
    assert project.build()["ran"] == []
