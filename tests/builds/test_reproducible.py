"""The same inputs give the same bytes, and `depbuild rebuild` shows whether they did."""

import json
import re
import time

import pytest
from support.projects import TestProject, clean_build_of

SEPARABLE = {"BUILD_SHARED_LIBS": True, "CMAKE_CUDA_SEPARABLE_COMPILATION": True}


def packages_of(project, built):
    return {name: (project.root / name).read_bytes() for name in built["artifacts"]}


def test_the_demo_is_the_same_in_any_folder_and_setting(tmp_path, shared_compiler_cache):
    here = TestProject(tmp_path / "a", shared_compiler_cache).add_shipped("demo")
    there = TestProject(tmp_path / "another folder/a=<é>", "off").add_shipped("demo")
    here.env |= {"TZ": "UTC", "PYTHONHASHSEED": "1"}
    there.env |= {"TZ": "Pacific/Kiritimati", "PYTHONHASHSEED": "2"}
    for text in (*there.root.glob("recipes/demo/*.*"), *there.root.glob("patches/demo/*")):
        text.write_bytes(b"\xef\xbb\xbf" + text.read_bytes().replace(b"\n", b"\r\n"))
    one = packages_of(here, here.build(name="demo-cuda130", umask=0o022))
    other = packages_of(there, there.build(name="demo-cuda130", umask=0o077))
    assert len(one) == 2
    assert one == other


@pytest.mark.slow
def test_a_device_linked_library_rebuilds_to_the_same_bytes(project):
    project.set({"cmake.defines": SEPARABLE, "formats": ["conda", "tar.bz2"]})
    project.patch_top("src/answer.cpp", "// for {{ torch_archs }}", "top.patch.j2")
    project.env["SOURCE_DATE_EPOCH"] = "1700000000"
    built = project.build()
    conda, tarball = built["artifacts"]
    assert json.loads(project.files(built)["info/index.json"])["timestamp"] == 1700000000_000
    del project.env["SOURCE_DATE_EPOCH"]
    project.set({"archs": "9.0", "patches": None})  # the project has moved on
    assert "identical, byte for byte" in project.run("rebuild", conda).stdout
    assert "identical, byte for byte" in project.run("rebuild", tarball, "--cached").stdout


@pytest.mark.slow
def test_a_static_library_does_not_record_when_it_was_made(project):
    built = project.build()
    time.sleep(1)  # the archive's clock counts seconds
    assert project.build("--always-execute", umask=0o077)["artifacts"] == built["artifacts"]


def test_rebuild_names_the_files_that_differ(project):
    (package,) = project.build("--source", project.source)["artifacts"]
    assert "--source DIR" in project.run("rebuild", package, status=2).stderr
    project.replace("tiny/src/answer.cpp", "42", "43")
    done = project.run("rebuild", package, "--source", "tiny", "--cached", "--json", status=1)
    assert "is not the source" in done.stderr
    changed = json.loads(done.stdout)["files"]
    assert [name for name in changed if not name.startswith("info/")] == ["lib/libtiny.a"]


@pytest.mark.parametrize(
    "defines",
    [
        pytest.param(
            {"CMAKE_CXX_FLAGS": "-gsplit-dwarf --coverage", "CMAKE_CUDA_FLAGS": "-lineinfo"},
            marks=pytest.mark.slow,
        ),
        {**SEPARABLE, "CMAKE_CXX_FLAGS": "-flto"},
    ],
    ids=["static", "shared"],
)
@pytest.mark.slow
def test_a_debug_build_is_the_same_in_any_folder(project, tmp_path, defines):
    project.write("tiny/src/when.cpp", "const char *when = __TIMESTAMP__ __FILE__;\n")
    project.set({"cmake.defines": {"CMAKE_BUILD_TYPE": "RelWithDebInfo", **defines}})
    built = project.build()
    assert "bytes" not in built["stderr"]
    assert project.files(built) == clean_build_of(project, tmp_path / "x=y z é")


@pytest.mark.slow
def test_what_would_change_the_bytes_is_named(project):
    project.write("tiny/main.cpp", 'extern "C" int tiny_answer();\nint main() { tiny_answer(); }\n')
    project.write("tiny/src/path.cpp", "const char *path = PATH;\n")
    project.append(
        "tiny/CMakeLists.txt",
        """
set_source_files_properties(src/shift.cu PROPERTIES COMPILE_OPTIONS --verbose)
set_source_files_properties(src/path.cpp PROPERTIES
  COMPILE_DEFINITIONS "PATH=\\"${CMAKE_SOURCE_DIR}\\"")
set_target_properties(tiny PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_SOURCE_DIR}")
add_executable(program main.cpp)
target_link_libraries(program tiny)
install(TARGETS program)
""",
    )
    project.set({"cmake.defines": {"BUILD_SHARED_LIBS": True}})
    project.set({"verify.harmless_paths": "lib/libtiny.so"})
    told = project.build()["stderr"]
    assert "src/shift.cu: nvcc ran without" in told
    assert "program: was linked with a path of this build" in told
    project.set({"verify.harmless_paths": None})
    error = project.build(status=1)["error"]
    assert re.match(r"lib/libtiny.so \(.*\): holds a path of this build", error)
