"""Only what changed is compiled again, and the slowest of it first."""

import json
import os

import pytest
from support.projects import NAME

from depbuild.base import settings
from depbuild.base.files import write_state


def compiled(built):
    return sorted(file["file"] for file in built["slowest"])


def started(project, name):
    log = (project.root / f"build/{name}/logs/compile.log").read_text()
    return [line.rpartition("/")[2] for line in log.splitlines() if "] Building" in line]


def record_times(library, seconds):
    write_state(settings.cache_folder() / f"times/{library}.json", seconds)  # the tests' own cache


def test_each_change_compiles_only_its_files(cold):
    first = cold.build()
    assert first["compiled"] == {"local": 3, "remote": 0, "cached": 0}

    cold.patch_top("src/answer.cpp", "int tiny_patched = 1;")
    plan = json.loads(cold.run("plan", NAME, "--json").stdout)["recipes"][0]["steps"]
    assert [step["status"] for step in plan[:4]] == ["up-to-date", "run", "up-to-date", "maybe"]
    assert "patches/tiny/top.patch was added" in plan[1]["reasons"]
    patched = cold.build()
    assert patched["compiled"] == {"local": 1, "remote": 0, "cached": 2}
    assert patched["artifacts"] != first["artifacts"]

    cold.set({"patches": None})
    undone = cold.build()
    assert undone["compiled"] == {"local": 0, "remote": 0, "cached": 3}
    assert undone["artifacts"] == first["artifacts"]

    cold.set({"summary": "New words"})
    assert cold.build()["ran"] == ["package", "test", "channel"]
    cold.write("tiny/README", "no source file")
    assert compiled(cold.build()) == []
    os.utime(cold.source / "src/scale.cu")
    cold.write("recipes/tiny/cuda130.toml", "cuda = 13.0  # as before\r\n")
    assert cold.build()["ran"] == []


@pytest.mark.slow
def test_a_target_that_did_not_change_is_not_compiled_again(cold):
    cold.set({"archs": "8.0;9.0"})
    assert cold.build()["target_steps_reused"] == 0
    cold.set({"archs": "7.5;8.0;9.0"})
    assert cold.build()["target_steps_reused"] == 2 * 2 * 2  # files, targets, cicc and ptxas
    cold.set({"archs": "9.0"})
    assert cold.build()["target_steps_reused"] == 2 * 1 * 2


def test_a_failed_build_shows_its_first_error_and_resumes(cold):
    cold.replace("tiny/src/answer.cpp", "42", "no_such_name")
    record_times("tiny", {"src/answer.cpp": 0.1, "src/scale.cu": 9.0, "src/shift.cu": 9.0})
    failed = cold.build("--jobs", "1", status=1)
    assert "answer.cpp:4:28: error: 'no_such_name' was not declared" in failed["error"]
    assert str(cold.work / "logs/compile.log") in failed["error"]
    assert len(failed["error"].splitlines()) < 12
    assert failed["compiled"]["local"] == 2
    assert (cold.work / "compile/build/build.ninja").exists()  # to be looked at
    cold.replace("tiny/src/answer.cpp", "no_such_name", "42")
    assert compiled(cold.build()) == ["src/answer.cpp"]


def test_the_slowest_file_starts_first(project):
    project.add_tiny("ordered")
    seconds = {"src/shift.cu": 1.0, "src/answer.cpp": 9.0, "src/scale.cu": 0.5}
    record_times("ordered", seconds)
    project.build("--jobs", "1", name="ordered-cuda130")
    assert started(project, "ordered-cuda130") == ["answer.cpp.o", "shift.cu.o", "scale.cu.o"]


@pytest.mark.slow
def test_a_recipe_carries_times_for_a_first_build(project):
    project.add_tiny("carried")
    name, file = "carried-cuda130", project.root / "recipes/carried/times.json"
    assert "no compile times for carried" in project.run("times", name, status=2).stderr
    for text, cause in (("{", "is not JSON"), ("[]", "must be a table"), ('{"a": -1}', "a: -1.0")):
        file.write_text(text)
        error = project.build(name=name, status=2)["error"]
        assert f"recipes/carried/times.json: {cause}" in error
    os.truncate(file, 2**30)
    assert "times.json: larger than" in project.build(name=name, status=2)["error"]
    file.unlink()
    os.mkfifo(file)
    assert "times.json: is a pipe" in project.build(name=name, status=2)["error"]
    file.unlink()

    others = "".join(f'"src/of/a/large/library/{number}.cu": 1,\r\n' for number in range(9000))
    ours = '"src/shift.cu": 1, "src/answer.cpp": 9, "src/scale.cu": 0.5'
    file.write_text(f"\ufeff{{{others}{ours}}}")
    project.build("--jobs", "1", name=name)
    assert started(project, name) == ["answer.cpp.o", "shift.cu.o", "scale.cu.o"]

    assert project.run("times", name).stdout == "recipes/carried/times.json\n"
    saved = json.loads(file.read_text())
    assert list(saved) == ["src/answer.cpp", "src/scale.cu", "src/shift.cu"]
    assert 0 < saved["src/answer.cpp"] < saved["src/scale.cu"]
    assert project.build(name=name)["ran"] == []


def test_a_recipes_flags_are_added_to_ours_and_true_is_not_1(project):
    project.write("tiny/src/uses_toolchain.cpp", "#include <zstd.h>\nint set = FROM_RECIPE;\n")
    defines = {"CMAKE_CXX_FLAGS": "-DFROM_RECIPE=1", "TINY_NOTE": True}
    project.set({"cmake.defines": defines})
    assert project.files(project.build())["include/tiny_config.h"].endswith(b"// ON\n")
    project.set({"cmake.defines": None})
    project.set({"cmake.defines": {**defines, "TINY_NOTE": 1}})
    assert project.files(project.build())["include/tiny_config.h"].endswith(b"// 1\n")


@pytest.mark.slow
def test_a_sub_build_and_a_custom_command_get_the_caches(cold):
    cold.write("tiny/part/part.c", "int part;\n")
    cold.write("tiny/part/part.cu", "__global__ void part() {}\n")
    cold.write("tiny/part/CMakeLists.txt", "project(part C)\nadd_library(part part.c)\n")
    cold.append(
        "tiny/CMakeLists.txt",
        """
include(ExternalProject)
ExternalProject_Add(part SOURCE_DIR "${CMAKE_SOURCE_DIR}/part" INSTALL_COMMAND "")
get_filename_component(beside "${CMAKE_CUDA_COMPILER}" DIRECTORY)
add_custom_target(kernel ALL "${beside}/ptxas" --version
  COMMAND nvcc -c "${CMAKE_SOURCE_DIR}/part/part.cu")
""",
    )
    assert cold.build()["compiled"] == {"local": 5, "remote": 0, "cached": 0}
    cold.write("tiny/README", "")
    assert cold.build()["compiled"] == {"local": 0, "remote": 0, "cached": 5}


def test_flags_reach_the_compiler_whole_and_the_toolkits_folders_can_be_exported(project):
    project.write("tiny/src/on.cpp", "int on = ON;\n")
    project.append(
        "tiny/CMakeLists.txt",
        """
target_compile_options(tiny PRIVATE -I${CMAKE_BINARY_DIR}/ -DON=1)
target_include_directories(tiny PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
install(TARGETS tiny EXPORT all)
install(EXPORT all FILE tinyConfig.cmake DESTINATION lib/cmake/tiny)
""",
    )
    exported = project.files(project.build())["lib/cmake/tiny/tinyConfig.cmake"].decode()
    assert '"${CMAKE_CURRENT_LIST_DIR}/../../../' in exported
    assert str(project.root) not in exported
