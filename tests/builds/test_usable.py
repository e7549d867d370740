"""A package that is published installs, loads and runs on the machines that it claims."""

import ctypes
import json
import os
import shutil
import subprocess
import sys

import pytest
from support.projects import clean_build_of

from depbuild.arch import resolve
from depbuild.arch.vendor import CUDA
from depbuild.base.reproducible import PLACEHOLDER
from depbuild.conda import installer
from depbuild.toolchain.gpus import why_no_gpu


def installed(project, built, prefix):
    installer.install([project.root / built["artifacts"][0]], prefix)
    return prefix


@pytest.mark.slow
def test_an_undefined_symbol_is_stopped_unless_it_is_the_drivers_or_a_hosts(project):
    uses = """#include <cuda.h>
namespace host { int hook(int); }
extern "C" int gettid();  // this machine's glibc may have it, but the oldest that we claim has not
template <class X> void fill(X *);  // as a kernel from another file would look
int f() { fill<int>(0); return cuInit(0) + host::hook(1) + gettid(); }
"""
    driver = "find_package(CUDAToolkit)\ntarget_link_libraries(tiny CUDA::cuda_driver)"
    project.add_small(driver, {"f.cpp": uses}, sources="f.cpp")
    error = project.build(status=1)["error"]
    assert error.splitlines()[0] == (
        "lib/libtiny.so cannot be loaded: nothing that it links defines "
        "void fill<int>(int*), host::hook(int), gettid"
    )
    assert "-static-global-template-stub=false" in error
    assert not project.channel.exists()
    project.set({"verify.external_symbols": ["host::*", "gettid", "*fill*"]})
    assert project.build()["ran"] == ["package", "test", "channel"]


def test_a_plug_in_may_need_a_library_that_its_host_brings(project):
    cmake = """add_library(host SHARED host.c)
target_link_libraries(tiny host)
"""
    files = {"host.c": "int h() { return 1; }", "f.c": "int h(); int f() { return h(); }"}
    project.add_small(cmake, files, sources="f.c")
    assert "lib/libtiny.so needs libhost.so, which no" in project.build(status=1)["error"]
    project.set({"verify.external_libraries": "libhost.so*"})
    assert project.build()["status"] == "built"


def test_a_packages_libraries_find_each_other_wherever_they_are(project, tmp_path):
    cmake = """add_library(deep SHARED deep.c)
add_library(nameless SHARED nameless.c)
set_target_properties(deep PROPERTIES VERSION 1.2 SOVERSION 1)
set_target_properties(nameless PROPERTIES NO_SONAME ON)
add_executable(tool tool.c)
target_link_libraries(tiny deep $<TARGET_FILE:nameless>)
add_dependencies(tiny nameless)
target_link_libraries(tool deep)
install(FILES $<TARGET_FILE:deep> DESTINATION lib64/private)
install(TARGETS nameless DESTINATION opt)
install(TARGETS tool DESTINATION libexec/tiny)
"""
    files = {
        "deep.c": "int deep() { return 40; }",
        "nameless.c": "int nameless() { return 2; }",
        "f.c": "int deep(), nameless(); int f() { return deep() + nameless(); }",
        "tool.c": "int deep(); int main() { return deep(); }",
    }
    built = project.add_small(cmake, files, sources="f.c").build()
    prefix = installed(project, built, tmp_path / "env")
    assert ctypes.CDLL(prefix / "lib/libtiny.so").f() == 42
    assert subprocess.call([prefix / "libexec/tiny/tool"]) == 40


def test_code_is_position_independent_unless_the_recipe_says_otherwise(project, tmp_path):
    counter = 'int counter%s; extern "C" int bump%s() { return ++counter%s; }'
    files = {"c.cpp": counter % ((1,) * 3), "d.cu": counter % ((2,) * 3)}
    cmake = "set_source_files_properties(c.cpp PROPERTIES COMPILE_OPTIONS -fno-pic)"
    project.add_small(cmake, files, kind="STATIC", sources="c.cpp d.cu")

    def links_into_a_shared_library():
        project.build()
        archive = project.work / "stage/lib/libtiny.a"
        link = ["gcc", "-shared", "-o", tmp_path / "u.so", "-Wl,--whole-archive", archive]
        return subprocess.call([*link, "-Wl,--no-whole-archive"]) == 0

    assert links_into_a_shared_library()
    project.set({"position_independent": False})
    assert not links_into_a_shared_library()


LINKS = {
    "share/folder": "real",
    "share/chain": "folder/file",
    "share/up": "..",
    "share/absolute": "${CMAKE_INSTALL_PREFIX}/share/real",
    "lib64": "lib",
}


def installing(*commands):
    """CMake that runs shell commands in the prefix, with no regard to DESTDIR."""
    lines = "\n".join(['cd "${CMAKE_INSTALL_PREFIX}" || exit 1', *commands])
    return (
        f"file(CONFIGURE OUTPUT i.sh CONTENT [[{lines}]])\n"
        'install(CODE "execute_process(COMMAND sh ${CMAKE_BINARY_DIR}/i.sh)")\n'
    )


@pytest.mark.parametrize("installer", ["micromamba", pytest.param("conda", marks=pytest.mark.slow)])
def test_links_of_every_kind_install(project, tmp_path, conda_forge, installer):
    links = [f"ln -s {target} {name}" for name, target in LINKS.items()]
    made = ["mkdir -p share/real", "echo hi > share/real/file", "ln share/real/file 'share/é x'"]
    built = project.add_small(installing(*made, *links)).build()
    url = (project.root / built["artifacts"][0]).as_uri()
    create = [conda_forge(installer), "create", "-qy", "--offline", "-p", tmp_path / "other", url]
    own = {"CONDA_PKGS_DIRS": str(tmp_path / "pkgs"), "HOME": str(tmp_path)}
    subprocess.run(create, env=os.environ | own, check=True)
    for prefix in (tmp_path / "other", installed(project, built, tmp_path / "rattler")):
        found = {name: os.readlink(prefix / name) for name in LINKS}
        assert found == LINKS | {"share/absolute": "real"}
        assert (prefix / "share/chain").read_text() == (prefix / "share/é x").read_text() == "hi\n"


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (r"touch $(printf 'caf\351')", r"installs caf\xe9, whose name is not UTF-8"),
        ("mkfifo pipe", "installs pipe, which is no file, folder or link"),
        ("ln -s ../../stage/lib lib/back", "lib/back is installed as a link to ../../stage/lib"),
        ("ln -s none lib/gone; ln -s loop loop", "lib/gone, loop: a link to nothing"),
        ("mv lib lib64; ln -s lib64 lib", "lib (libgcc), lib (libgomp), lib (libstdcxx): is in a"),
    ],
)
def test_what_would_not_install_is_refused(project, command, said):
    assert said in project.add_small(installing(command)).build(status=1)["error"]
    assert not project.channel.exists()


@pytest.mark.slow
def test_what_ignores_destdir_is_packaged_with_the_same_bytes_anywhere(project, tmp_path):
    cmake = """configure_file(where.h.in where.h)
target_include_directories(tiny PRIVATE ${CMAKE_BINARY_DIR} ${CMAKE_INSTALL_PREFIX}/include)
file(WRITE ${CMAKE_INSTALL_PREFIX}/share/early "${CMAKE_INSTALL_PREFIX}/share")
add_custom_command(OUTPUT late.c COMMAND echo "char late[] = \\"${CMAKE_INSTALL_PREFIX}\\";" > late.c VERBATIM)
target_sources(tiny PRIVATE late.c)
install(CODE "execute_process(COMMAND ln -s libtiny.so ${CMAKE_INSTALL_PREFIX}/lib/libalias.so)")
"""  # noqa: E501
    files = {
        "where.h.in": '#define WHERE "@CMAKE_INSTALL_PREFIX@/etc"',
        "f.c": '#include "where.h"\nconst char *where = WHERE;',
    }
    built = project.add_small(cmake, files, sources="f.c").build()
    assert built["warnings"] == []
    packaged = project.files(built)
    assert packaged["lib/libalias.so"] == "libtiny.so"
    assert packaged["share/early"].decode() == f"{PLACEHOLDER}/share"
    assert packaged["lib/libtiny.so"].count(PLACEHOLDER.encode()) == 2
    assert not os.path.lexists(PLACEHOLDER)
    # Unquoted, this path would have led the script to `tmp_path / "a"`.
    assert packaged == clean_build_of(project, tmp_path / "a b" / "/".join(["long" * 60] * 3))
    assert not (tmp_path / "a").exists()


def test_an_absolute_destination_is_refused_and_not_written(project, tmp_path):
    places = [f"{tmp_path}/etc", "$ENV{CUDA_HOME}/include", "${CMAKE_SOURCE_DIR}/lib"]
    project.add_small("".join(f"install(FILES k.cu DESTINATION {place})\n" for place in places))
    error = project.build(status=1)["error"]
    sandbox = project.work / "compile"
    for folder in (tmp_path / "etc", sandbox / "cuda/include", sandbox / "src/lib"):
        assert f"{folder}/k.cu" in error
        assert not (folder / "k.cu").exists()


def test_a_prefix_that_conda_would_corrupt_is_refused_or_left_out(project):
    cmake = 'target_compile_definitions(tiny PRIVATE AT="${CMAKE_INSTALL_PREFIX}")\n'
    cmake += installing(
        "objcopy --only-keep-debug lib/libtiny.so lib/libtiny.so.debug",
        'touch lib/m.py; python -m compileall -q "$PWD/lib"',
        'printf "\\0%s/data" "$PWD" > lib/table',
        'printf "\\0%s/src/h.f90\\0" "$TMPDIR" > lib/fortran',
    )
    uses = {"f.cpp": "unsigned long size = sizeof AT; const char *at = AT;"}
    assert (
        project.add_small(cmake, uses, sources="f.cpp")
        .build(status=1)["error"]
        .startswith(
            "lib/libtiny.so (the code of f.cpp depends on the prefix's length), "
            "lib/table (it is not known to be a C string): holds the install prefix"
        )
    )
    project.set({"verify.harmless_paths": ["lib/*.so", "*/table"]})
    packaged = project.files(project.build())
    assert "lib/m.py" in packaged
    assert not any(name.endswith(".pyc") for name in packaged)


@pytest.mark.slow
def test_tests_that_are_discovered_after_they_are_built_count(project):
    lister = r"""#include <stdio.h>
int tiny(float *);
int main(int count, char **words) { return tiny(0) != 7 || puts("Suite.\n  Case") < 0; }
"""
    cmake = """cmake_minimum_required(VERSION 3.25)
project(check C)
enable_testing()
include(GoogleTest)
find_library(TINY tiny REQUIRED)
add_executable(check check.c)
target_link_libraries(check ${TINY})
"""
    project.add_small().set({"test": "check"})
    project.write("recipes/tiny/check/check.c", lister)
    project.write("recipes/tiny/check/CMakeLists.txt", cmake)
    assert "recipes/tiny/check defines no test" in project.build(status=1)["error"]
    project.append("recipes/tiny/check/CMakeLists.txt", "gtest_discover_tests(check)\n")
    project.build()
    assert "Test #1: Suite.Case" in (project.work / "logs/test.log").read_text()


@pytest.mark.parametrize(
    ("visible", "usable"),
    [(None, True), ("1,0", True), ("GPU-8e", True), ("", False), ("-1", False)],
)
def test_a_hidden_gpu_is_no_gpu(monkeypatch, tmp_path, visible, usable):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 8.0\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setitem(vars(CUDA), "device_files", [tmp_path])
    assert (why_no_gpu(CUDA, resolve("8.0", "13.0").runs_on) == "") is usable


@pytest.mark.parametrize(
    ("folder", "said"),
    [
        (os.fsdecode(b"caf\xe9"), "is not UTF-8"),
        ("/".join(["long" * 50] * 11), "limit of 2048 bytes"),
    ],
    ids=["latin-1", "long"],
)
def test_a_path_that_cannot_be_built_in_is_named(project, tmp_path, folder, said):
    shutil.copytree(project.root, tmp_path / folder)
    command = [sys.executable, "-m", "depbuild", "-C", tmp_path / folder, "build", "*", "--json"]
    done = subprocess.run(command, capture_output=True)
    assert done.returncode == 2
    assert said in json.loads(done.stdout)["recipes"][0]["error"]


def test_native_code_is_refused_in_a_copy_of_the_source_too(project):
    """pip builds in TMPDIR."""
    script = "cp f.c $TMPDIR; cc -march=native -c $TMPDIR/f.c -o f.o; true"
    project.add_small(f"execute_process(COMMAND sh -c [[cd src; {script}]])", {"f.c": "int f;"})
    assert "f.c is compiled with -march=native" in project.build(status=1)["error"]
