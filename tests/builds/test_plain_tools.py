"""What depbuild stores or lays out gives what plain CMake and Make give."""

import re
import shutil
import subprocess
from contextlib import nullcontext
from dataclasses import replace

import pytest

from depbuild.base import settings
from depbuild.base.errors import BuildError
from depbuild.base.tree import entry_for, scan
from depbuild.builders import cmake, cmake_probes
from depbuild.compiler.launcher.scripts import make_with_launcher
from depbuild.patching.patched_source import PatchedSource
from depbuild.sandbox.folder import Sandbox
from depbuild.toolchain.model import Compilers, PackageSources, Toolchain


class Configures:
    """Each is in a new sandbox, and all share a store that starts empty."""

    def __init__(self, folder, toolchain):
        self.folder, self.toolchain, self.store = folder, toolchain, folder / "store"
        self.count = 0
        self.probes = []  # those that a compiler really ran in the last configure

    def __call__(self, text="project(p C)", files=(), defines=(), env=()):
        """All that CMake found out and wrote, with the sandbox's path taken out."""
        self.count += 1
        sandbox = Sandbox(self.folder / ("s" * self.count), self.toolchain, 10**9)
        make_with_launcher(sandbox, PackageSources())
        files = {"CMakeLists.txt": f"cmake_minimum_required(VERSION 3.25)\n{text}\n", **dict(files)}
        for name, content in files.items():
            (sandbox.src / name).parent.mkdir(parents=True, exist_ok=True)
            (sandbox.src / name).write_text(content)
        (calls := sandbox.tmp / "calls").touch()
        for compiler in (sandbox.cc, sandbox.cxx, sandbox.cmake_compiler):
            real = compiler.rename(sandbox.tmp / compiler.name)
            compiler.write_text(f'#!/bin/sh\necho "$*" >> {calls}\nexec {real} "$@"\n')
            compiler.chmod(0o755)
        env = {name: value.format(sandbox=sandbox) for name, value in dict(env).items()}
        cmake.configure_project(
            sandbox,
            sandbox.src,
            {"CMAKE_CUDA_ARCHITECTURES": "80", **dict(defines)},
            env=sandbox.environment() | env,
            log=sandbox.tmp / "log",
            chosen=env,
        )
        lines = calls.read_text().splitlines()
        self.probes = [
            line for line in lines if re.search(r"CompilerId\.|CompilerABI\.|/OpenMP", line)
        ]
        patterns = ("CMakeCache.txt", "**/*.ninja", "CMakeFiles/*/CMake*.cmake")
        written = [path for pattern in patterns for path in sandbox.build.glob(pattern)]
        return {
            path.name: path.read_text().replace(str(sandbox.root), "SANDBOX") for path in written
        }

    def plainly(self, **project):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cmake_probes, "replayed", lambda *_: nullcontext())
            return self(**project)


@pytest.fixture
def configure(tmp_path, locked, monkeypatch):
    configures = Configures(tmp_path, Toolchain(locked("13.0"), settings.host_platform(), "one"))
    monkeypatch.setattr(cmake_probes, "store_of", lambda sandbox: configures.store)
    return configures


def before_project(line, languages="C"):
    return {"text": f"{line}\nproject(p {languages})"}


def with_file(variable, line, value="${CMAKE_SOURCE_DIR}/own.cmake"):
    return before_project(f"set({variable} {value})") | {"files": {"own.cmake": line}}


STATIC = "set(CMAKE_C_FLAGS -static-libgcc)"  # it changes the implicit libraries
LATER = "project(p NONE)\n{}\nenable_language(C)"
USUAL = {
    "toolchain file": with_file("CMAKE_TOOLCHAIN_FILE", STATIC),
    "flags before enable_language": {"text": LATER.format("set(CMAKE_C_FLAGS -std=c99)")},
    "variable of the compiler": {"env": {"LIBRARY_PATH": "{sandbox.bin}"}},
}
FURTHER = {
    "relative toolchain file": {
        "files": {"own.cmake": STATIC},
        "defines": {"CMAKE_TOOLCHAIN_FILE": "own.cmake"},
    },
    "toolchain file in the environment": {
        "files": {"own.cmake": STATIC},
        "env": {"CMAKE_TOOLCHAIN_FILE": "{sandbox.src}/own.cmake"},
    },
    "another system": with_file("CMAKE_TOOLCHAIN_FILE", "set(CMAKE_SYSTEM_NAME Generic)"),
    "initial flags": before_project("set(CMAKE_C_FLAGS_INIT -static-libgcc)"),
    "include before": with_file("CMAKE_PROJECT_INCLUDE_BEFORE", STATIC),
    "top-level include": with_file("CMAKE_PROJECT_TOP_LEVEL_INCLUDES", STATIC),
    "rules override": with_file("CMAKE_USER_MAKE_RULES_OVERRIDE", STATIC),
    "CFLAGS": {"env": {"CFLAGS": "-std=c99"}},
    "LDFLAGS": {"env": {"LDFLAGS": "-static-libgcc"}},
    "environment set by the project": before_project("set(ENV{CFLAGS} -std=c99)"),
    "another compiler": before_project("set(CMAKE_C_COMPILER cc)"),
    "no link": before_project("set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)"),
    "host compiler": before_project("set(CMAKE_CUDA_HOST_COMPILER c++)", "CUDA"),
    "CUDA runtime": {"text": "project(p CUDA)", "env": {"CUDAFLAGS": "-cudart shared"}},
    "nvcc's variable": {"text": "project(p CUDA)", "env": {"NVCC_APPEND_FLAGS": "-std=c++20"}},
}


@pytest.mark.parametrize(
    "project",
    [pytest.param(project, id=name) for name, project in USUAL.items()]
    + [pytest.param(project, id=name, marks=pytest.mark.slow) for name, project in FURTHER.items()],
)
def test_what_reaches_the_detection_acts_as_in_plain_cmake(configure, project):
    usual = configure("project(p CUDA)" if "CUDA" in project.get("text", "") else "project(p C)")
    plain = configure.plainly(**project)
    found = [name for name in plain if name.endswith("Compiler.cmake")]
    assert any(plain[name] != usual[name] for name in [*found, "CMakeSystem.cmake"])
    assert configure(**project) == plain
    assert configure(**project) == plain


def test_probes_are_replayed_for_another_project_and_most_for_other_targets(configure):
    text = "project(p C CXX CUDA)"
    first = configure(text)
    assert configure.probes
    assert configure(text) == first
    assert not configure.probes
    configure("option(X x ON)\nproject(other CXX)", env={"https_proxy": "http://127.0.0.1:1"})
    assert not configure.probes
    configure(text, defines={"CMAKE_CUDA_ARCHITECTURES": "90"})
    assert configure.probes
    assert all("CMakeCUDACompilerABI" in probe for probe in configure.probes)


def test_targets_after_the_first_cost_the_detection_nothing(configure):
    def project(more, architectures):
        flags = f'set(CMAKE_CUDA_FLAGS_INIT "-gencode arch=compute_75,code=sm_75 {more}")'
        defines = {"CMAKE_CUDA_ARCHITECTURES": architectures}
        return before_project(flags, "CUDA") | {"defines": defines}

    configure(**project("", "OFF"))
    longer = project("-gencode=arch=compute_80,code=sm_80 -gencode arch=compute_86,code=sm_86", 90)
    found = configure(**longer)
    assert not configure.probes
    assert found == configure.plainly(**longer)


@pytest.mark.parametrize(
    "project",
    [
        before_project('set(CMAKE_C_FLAGS "-include ${CMAKE_SOURCE_DIR}/own.h")'),
        {"env": {"CFLAGS": "-include own.h", "CPATH": "{sandbox.src}"}},
    ],
    ids=["flag", "variable"],
)
def test_a_probe_that_reads_the_source_is_not_replayed(configure, project):
    configure(**project, files={"own.h": '#include "inner.h"', "inner.h": ""})
    with pytest.raises(BuildError, match="not able to compile"):
        configure(**project, files={"own.h": '#include "inner.h"', "inner.h": "#error"})


def test_the_search_for_openmp_is_replayed_and_finds_what_plain_cmake_does(configure):
    text = "project(p C CUDA)\nfind_package(OpenMP REQUIRED)"
    first = configure(text)
    assert "OpenMP_CUDA_SPEC_DATE:INTERNAL=20" in first["CMakeCache.txt"]
    assert sum("OpenMP" in probe for probe in configure.probes) >= 8
    assert configure(text) == first
    assert not configure.probes
    assert configure.plainly(text=text) == first


OWN_SEARCH = """project(p C)
try_compile(works SOURCE_FROM_CONTENT OpenMPTryFlag.c [[#include "../../../../src/own.h"]])
"""


def test_a_librarys_own_search_for_openmp_is_not_replayed_if_it_reads_the_source(configure):
    for header, answer in (("int main(void) {}", "TRUE"), ("#error", "FALSE")):
        found = configure(OWN_SEARCH, files={"own.h": header})
        assert f"works:INTERNAL={answer}" in found["CMakeCache.txt"]


def test_a_damaged_probe_is_run_again(configure):
    first = configure()
    for file in configure.store.iterdir():
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    assert configure() == first
    assert configure.probes


def test_the_machines_compilers_are_always_detected(configure, toolchain):
    prefix = toolchain("13.0")
    cc, cxx = (str(min(prefix.glob(f"bin/*-linux-gnu-{name}"))) for name in ("gcc", "g++"))
    system = Compilers(str(prefix / "bin/nvcc"), cc, cxx, str(prefix))
    configure.toolchain = replace(configure.toolchain, system=system)
    configure()
    configure()
    assert len(configure.probes) == 3


# A real run of GCC names new temporary files, so only a replay prints the same again.
SHOW_PROBE = """
file(STRINGS ${CMAKE_BINARY_DIR}/CMakeFiles/CMakeConfigureLog.yaml lines REGEX "/cc......[.]s")
string(REGEX MATCH "/cc......[.]s" name "${lines}")
message(STATUS "temporary: ${name}")
"""


@pytest.mark.slow
def test_a_library_and_its_test_replay_their_probes_for_other_targets_and_jobs(project):
    def temporary_files(*words):
        project.build(*words)
        logs = [(project.work / f"logs/{step}.log").read_text() for step in ("compile", "test")]
        return [re.findall(r"temporary: (/\S+)", log)[-1] for log in logs]

    files = {"f.c": "int wide = WIDE;", "tools.cmake": "add_compile_definitions(WIDE=8)"}
    project.add_small(SHOW_PROBE, files, sources="f.c")
    test = "cmake_minimum_required(VERSION 3.25)\nproject(t C)\nenable_testing()\n"
    test += f"add_test(NAME t COMMAND true){SHOW_PROBE}"
    project.write("recipes/tiny/test/CMakeLists.txt", test)
    project.set({"test": "test", "cmake.defines.CMAKE_TOOLCHAIN_FILE": "tools.cmake"})
    first = temporary_files()
    shutil.rmtree(project.root / "build")
    project.set({"archs": "8.0;9.0"})
    assert temporary_files("--jobs=1") == first


MAKEFILE = """\
program: main.o libf.a libg.so
\t$(CC) main.o libf.a ./libg.so -o $@
libf.a: f.o
\t$(AR) rcs $@ $^
libg.so: g.o prebuilt.o
\t$(CC) -shared $^ -o $@
main.c: main.in
\tfalse
"""


@pytest.mark.parametrize("edited", ["f", "g", "main", "prebuilt"])
def test_make_renews_the_binaries_that_lie_in_a_source(tmp_path, toolchain, edited):
    def write(name, value):
        text = f"int {name}(void) {{ return {value}; }}"
        if name == "main":
            text = "int f(void), g(void), prebuilt(void);"
            text += f"int main(void) {{ return {value} + f() + g() + prebuilt(); }}"
        (source / f"{name}.c").write_text(text)

    def make(folder, *words):
        tools = [f"{name.upper()}={triple}-{name}" for name in ("cc", "ar")]
        subprocess.run(["make", "-C", folder, *tools, *words], check=True)

    triple = str(min(toolchain("13.0").glob("bin/*-linux-gnu-gcc"))).removesuffix("-gcc")
    (source := tmp_path / "source").mkdir()
    (source / "Makefile").write_text(MAKEFILE)
    (source / "main.in").touch()
    for name in ("f", "g", "main", "prebuilt"):
        write(name, 0)
    make(source)
    write(edited, 5)
    make(source, "-B", "prebuilt.o")
    (source / "prebuilt.c").unlink()
    if edited == "prebuilt":  # so that nothing but this object is newer than the library
        (source / "g.c").unlink()
    tree = scan(source, tmp_path / "hashes")
    PatchedSource(source, tree, tmp_path, {}).copy_to(copy := tmp_path / "copy")
    make(copy)
    assert subprocess.run(["./program"], cwd=copy).returncode == 5


def test_nvccs_outputs_are_older_than_what_they_are_made_from(tmp_path, toolchain):
    prefix = toolchain("13.0")
    (source := tmp_path / "source").mkdir()
    (source / "k.cu").write_text("__global__ void k() {}")
    nvcc = [prefix / "bin/nvcc", "-ccbin", min(prefix.glob("bin/*-linux-gnu-g++"))]
    subprocess.run([*nvcc, "--keep", "-c", "k.cu"], cwd=source, check=True)
    tree = scan(source, tmp_path / "hashes")
    PatchedSource(source, tree, tmp_path, {}).copy_to(copy := tmp_path / "copy")
    chain = [min(copy.glob(name)) for name in ("k.o", "*.fatbin", "*.cubin", "*.ptx", "k.cu")]
    times = [path.stat().st_mtime for path in chain]
    assert times == sorted(set(times))


def test_a_patched_file_is_the_newest_even_if_a_compiler_made_it(tmp_path):
    files = {"k.ptx": b"//\n// Generated by NVIDIA NVVM", "k_ptx.h": b""}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    tree = {name: entry_for(content, False) for name, content in files.items()}
    PatchedSource(tmp_path, tree, tmp_path, {"k.ptx": tree["k.ptx"]}).copy_to(tmp_path / "copy")
    ptx, header = ((tmp_path / "copy" / name).stat().st_mtime for name in files)
    assert ptx > header
