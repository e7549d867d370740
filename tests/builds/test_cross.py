"""NVIDIA's wheels as the toolkit, and with them builds for Arm on x86-64."""

import io
import json
import os
import shutil
import zipfile

import pytest
from elftools.elf.elffile import ELFFile
from support import kinds, python_projects
from support.projects import KERNEL, REPOSITORY, TestProject, package_files
from support.stacks import StackProject

from depbuild.base.settings import host_platform
from depbuild.sandbox import emulator

NAME, ARM = "tiny-cuda135", ("--platform", "linux-aarch64")
pytestmark = pytest.mark.skipif(
    host_platform() != "linux-64" or not emulator.find(), reason="needs x86-64 and qemu-user"
)
CHECK = """\
cmake_minimum_required(VERSION 3.25)
project(check C)
enable_testing()
find_library(TINY tiny REQUIRED)
add_executable(check check.c)
target_link_libraries(check ${TINY})
add_test(NAME check COMMAND $<TARGET_FILE:check>)  # CMake adds no emulator to this
"""
# Only Arm's `char` is unsigned.
CHECK_C = "int tiny(float *); int main() { return tiny(0) != 7 || (char)-1 < 0; }"
# It starts itself again, in the way that its first word names.
PROBE = r"""
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#define FIVE(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
#define TEN(...) FIVE(__VA_ARGS__), FIVE(__VA_ARGS__)
int main(int count, char **words) {
  extern char **environ;
  char *again[] = {"probe", 0};
  int status = 0, child;
  if (count == 1) return (char)-1 < 0 ? 1 : 42;
  if (count > 2) return count == 301 ? 42 : 2;
  if (*words[1] == 'e') execlp("probe", "probe", (char *)0);
  if (*words[1] == 'l') execl("probe", "probe", TEN(TEN("a", "b", "c")), (char *)0);
  if (*words[1] == 'v') execle("probe", "probe", (char *)0, environ);
  if (*words[1] == 's') status = system("./probe");
  if (*words[1] == 'p' && !posix_spawn(&child, "probe", 0, 0, again, environ)) wait(&status);
  return WEXITSTATUS(status);
}
"""
TRIES = """\
include(CheckCSourceRuns)
check_c_source_runs("int main() { return (char)-1 < 0; }" IS_ARM)
try_compile(MADE SOURCES ${CMAKE_SOURCE_DIR}/probe.c COPY_FILE ${CMAKE_BINARY_DIR}/probe)
set(ENV{PATH} "$ENV{PATH}:${CMAKE_BINARY_DIR}")
foreach(command "./probe" "sh;-c;probe" "probe;execlp" "probe;system" "probe;posix_spawn"
                "probe;long list" "probe;variables")
  execute_process(COMMAND ${command} RESULT_VARIABLE status WORKING_DIRECTORY ${CMAKE_BINARY_DIR})
  if(NOT IS_ARM OR NOT status EQUAL 42)
    message(FATAL_ERROR "${command} gave ${status}")
  endif()
endforeach()
"""
OPTIONAL = """\
try_compile(MADE SOURCES ${CMAKE_SOURCE_DIR}/probe.c COPY_FILE ${CMAKE_BINARY_DIR}/probe)
execute_process(COMMAND ${CMAKE_BINARY_DIR}/probe RESULT_VARIABLE has_feature)
"""


@pytest.fixture
def tested(project):
    project.add_small().add_from_pypi().set({"test": "check"})
    project.write("recipes/tiny/check/CMakeLists.txt", CHECK)
    project.write("recipes/tiny/check/check.c", CHECK_C)
    return project


def processor_of(binary):
    return ELFFile(io.BytesIO(binary)).get_machine_arch()


def without_qemu(project, folder):
    folder.mkdir()
    for name in ("git", "sh"):
        (folder / name).symlink_to(shutil.which(name))
    project.env["PATH"] = str(folder)


def test_a_library_is_built_for_arm_and_its_test_runs_there(tested, tmp_path):
    without_qemu(tested, tmp_path / "bin")
    untested = tested.build(*ARM, name=NAME)
    (path,) = untested["artifacts"]
    assert path.startswith("dist/linux-aarch64/") and "were skipped: qemu" in untested["note"]
    files = tested.files(untested)
    assert processor_of(files["lib/libtiny.so"]) == "AArch64"
    index = json.loads(files["info/index.json"])
    assert index["subdir"] == "linux-aarch64" and "cuda-version >=13.5,<14" in index["depends"]
    assert "were skipped" in tested.build(*ARM, name=NAME)["note"]

    del tested.env["PATH"]
    passed = tested.build(*ARM, name=NAME)
    assert (passed["ran"][0], passed["note"], passed["artifacts"]) == ("test", "", [path])
    log = tested.root / "build/linux-aarch64" / NAME / "logs/test.log"
    assert "100% tests passed" in log.read_text()
    tested.append("tiny/CMakeLists.txt", "# The object comes from the cache.")
    assert tested.build(*ARM, name=NAME)["compiled"]["cached"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("cuda", ["13.3", "13.4", "13.5"])
def test_the_newest_toolkits_work_with_the_cache(cold, tmp_path, cuda):
    cold.add_small().write(f"recipes/tiny/cuda{cuda.replace('.', '')}.toml", f'cuda = "{cuda}"')
    cold.set({"toolchain": "pypi"})
    name = f"tiny-cuda{cuda.replace('.', '')}"
    cold.build(name=name)
    assert cold.build("--always-execute", name=name)["compiled"]["cached"] == 1
    cold.set({"archs": "8.0;9.0"})
    more = cold.build(name=name)
    assert more["target_steps_reused"] == 2
    assert "identical, byte for byte" in cold.run("rebuild", more["artifacts"][0]).stdout


@pytest.mark.slow
def test_each_platform_has_its_own_state_and_a_failure_under_qemu_counts(tested):
    (arm,) = tested.build(*ARM, name=NAME)["artifacts"]
    assert "check" in tested.build(name=NAME, status=1)["error"]  # `char` is signed here
    tested.replace("recipes/tiny/check/check.c", "< 0", "> 0")
    assert processor_of(tested.files(tested.build(name=NAME))["lib/libtiny.so"]) == "x64"
    assert "check" in tested.build(*ARM, name=NAME, status=1)["error"]

    results = json.loads(tested.run("test", arm, "--json").stdout)["tests"]
    assert [one["status"] for one in results] == ["passed", "passed"]
    assert "identical, byte for byte" in tested.run("rebuild", arm).stdout


@pytest.mark.slow
def test_a_symbol_that_nothing_defines_is_found_under_qemu(tested):
    tested.append("tiny/k.cu", 'extern "C" int absent(); int uses() { return absent(); }')
    tested.set({"test": None})
    assert "absent" in tested.build(*ARM, name=NAME, status=1)["error"]


@pytest.mark.slow
def test_a_configure_runs_its_trial_programs_or_stops(tested, tmp_path):
    tested.write("tiny/probe.c", PROBE)
    tested.append("tiny/CMakeLists.txt", OPTIONAL)
    without_qemu(tested, tmp_path / "bin")
    assert "Install qemu-user" in tested.build(*ARM, name=NAME, status=1)["error"]
    del tested.env["PATH"]
    tested.append("tiny/CMakeLists.txt", TRIES)
    tested.build(*ARM, name=NAME)
    assert tested.build(*ARM, "--always-execute", name=NAME)["compiled"]["cached"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["linux-64", "linux-aarch64"])
@pytest.mark.parametrize("kind", kinds.KINDS)
def test_each_build_system(tested, kind, platform):
    kinds.lay_out(tested, kind)
    if platform == "linux-64":
        tested.replace("recipes/tiny/check/check.c", "< 0", "> 0")
    tested.run("lock", NAME, "--platform", platform)
    built = tested.build("--platform", platform, name=NAME)
    assert (sum(built["compiled"].values()), built["warnings"], built["note"]) == (2, [], "")


@pytest.mark.slow
def test_nvidias_libraries_are_required_by_their_names_in_conda(tested):
    uses = "#include <cub/cub.cuh>\n#include <cuda.h>\n#include <curand.h>\n#include <nvrtc.h>\n"
    uses += "void *used[] = {(void *)curandGetVersion, (void *)nvrtcVersion, (void *)cuInit};\n"
    tested.write("tiny/k.cu", uses + KERNEL)
    links = "find_package(CUDAToolkit REQUIRED)\nfind_package(CUB CONFIG REQUIRED)\n"
    links += "set_property(TARGET tiny PROPERTY CUDA_STANDARD 17)\n"
    links += "target_link_libraries(tiny PRIVATE CUDA::curand CUDA::nvrtc CUDA::cuda_driver)"
    tested.append("tiny/CMakeLists.txt", links)
    tested.set({"requires": ["libcurand-dev", "cuda-nvrtc-dev"], "test": None})
    tested.run("lock", NAME, *ARM)
    index = json.loads(tested.files(tested.build(*ARM, name=NAME))["info/index.json"])
    assert {"libcurand", "cuda-nvrtc"} <= {spec.split()[0] for spec in index["depends"]}


@pytest.mark.slow
def test_a_stack_is_built_for_arm_from_the_bottom_up(tmp_path, shared_compiler_cache):
    project = StackProject(tmp_path / "project", shared_compiler_cache).add_layers({"13.5": None})
    for name in ("base", "mid", "top"):
        project.append(f"recipes/{name}/cuda135.toml", 'toolchain = "pypi"\n')
    built = project.outcomes("build", "top-cuda135", *ARM)
    assert list(built) == ["base-cuda135", "mid-cuda135", "top-cuda135"]
    top = package_files(project.root / built["top-cuda135"]["artifacts"][0])
    assert processor_of(top["lib/libtop.so"]) == "AArch64"
    assert any("mid-cuda135" in spec for spec in json.loads(top["info/index.json"])["depends"])
    assert not (project.root / "dist/linux-64").exists()


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["scikit-build-core", "setuptools", "meson-python"])
def test_a_python_project_becomes_a_wheel_for_arm(tmp_path, shared_compiler_cache, backend):
    op = python_projects.add_op(TestProject(tmp_path / "project", shared_compiler_cache))
    if backend != "scikit-build-core":
        python_projects.with_backend(op, backend)
    os.remove(op.root / "recipes/op/cuda130.toml")
    shutil.copy(REPOSITORY / "recipes/demo/cuda135.toml", op.root / "recipes/op")
    op.set({"requires": ["gxx_linux-aarch64 14.*"]}, "op")
    (path,) = op.build(*ARM, name="op-*")["artifacts"]
    assert path.endswith("_aarch64.whl")
    with zipfile.ZipFile(op.root / path) as wheel:
        (module,) = (name for name in wheel.namelist() if "/_op" in name)
        assert processor_of(wheel.read(module)) == "AArch64" and "x86" not in module
    results = json.loads(op.run("test", path, "--json").stdout)["tests"]
    assert [(one["name"], one["status"]) for one in results][-1] == ("it imports", "passed")


@pytest.mark.slow
def test_a_plain_library_becomes_a_wheel_for_arm(tested):
    tested.set({"formats": ["wheel"], "requires": ["gxx_linux-aarch64 14.*"]})
    tested.run("lock", NAME, *ARM)
    (path,) = tested.build(*ARM, name=NAME)["artifacts"]
    assert path.endswith("_aarch64.whl")


@pytest.mark.slow
def test_a_night_for_arm_skips_what_it_cannot_build_and_is_merged(tested, tmp_path):
    jobs, words = tmp_path / "jobs", ("nightly", "--no-outdated", "--json", *ARM)
    night = json.loads(tested.run(*words, "--report", jobs / "cuda135").stdout)
    assert [one["status"] for one in night["recipes"]] == ["skipped", "built"]
    assert "pypi" in night["recipes"][0]["note"] and night["platform"] == "linux-aarch64"
    shutil.move(tested.root / "dist", jobs / "cuda135")
    wrong = tested.run(*words[:3], NAME, "--merge", jobs, status=1).stdout
    assert "is not for linux-64" in wrong and not (tested.root / "dist").exists()
    (merged,) = json.loads(tested.run(*words, NAME, "--merge", jobs).stdout)["recipes"]
    assert merged["published"] and (tested.root / merged["artifacts"][0]).exists()


def test_a_toolchain_that_cannot_cross_build_names_the_one_that_can(project):
    assert 'Set toolchain = "pypi"' in project.run("plan", "tiny-cuda130", *ARM, status=2).stderr
    project.add_from_pypi().set(
        {"archs": {"linux-aarch64": "9.0"}, "requires": ["cuda-nvcc 13.0.*"]}
    )
    assert "archs has no list for linux-64" in project.run("plan").stderr
    assert "the key cuda chooses" in project.run("lock", NAME, *ARM, status=2).stderr
    project.write("recipes/tiny/cuda129.toml", 'cuda = "12.9"\ntoolchain = "pypi"\n')
    assert "start with CUDA 13.0" in project.run("plan", "tiny-cuda129", status=2).stderr
