"""Only what changed is compiled again, and the result is that of a clean build."""

import json
import os
import random
import shutil

import pytest
from support.projects import NAME, TestProject


def compiled(built):
    return sorted(file["file"] for file in built["slowest"])


def clean_build_of(project, folder):
    clean = TestProject(folder, "off")
    for name in ("recipes", "patches", "tiny"):
        if (project.root / name).exists():
            shutil.copytree(project.root / name, clean.root / name)
    return clean.files(clean.build())


def test_each_change_compiles_only_its_files(tmp_path):
    project = TestProject(tmp_path, "off").add_tiny()  # so that no cache hides needless work
    first = project.build()
    assert first["compiled"] == {"local": 3, "remote": 0, "cached": 0}
    untouched = (project.work / "src/src/scale.cu").stat().st_mtime_ns

    project.patch_top("src/answer.cpp", "int tiny_patched = 1;")
    plan = json.loads(project.run("plan", NAME, "--json").stdout)["recipes"][0]["steps"]
    assert [step["status"] for step in plan[:4]] == ["up-to-date", "run", "up-to-date", "maybe"]
    assert "patches/tiny/top.patch was added" in plan[1]["reasons"]
    patched = project.build()
    assert patched["compiled"] == {"local": 1, "remote": 0, "cached": 2}
    assert patched["artifacts"] != first["artifacts"]

    project.set({"patches": None})
    undone = project.build()
    assert compiled(undone) == ["src/answer.cpp"]
    assert undone["artifacts"] == first["artifacts"]

    project.set({"summary": "New words"})
    assert project.build()["ran"] == ["package", "test", "channel"]
    project.write("tiny/README", "no source file")
    assert compiled(project.build()) == []
    assert (project.work / "src/src/scale.cu").stat().st_mtime_ns == untouched
    os.utime(project.source / "src/scale.cu")
    project.write("recipes/tiny/cuda130.toml", "cuda = 13.0  # as before\r\n")
    assert project.build()["ran"] == []


def test_a_target_that_did_not_change_is_not_compiled_again(cold):
    cold.set({"archs": "8.0;9.0"})
    assert cold.build()["target_steps_reused"] == 0
    cold.set({"archs": "7.5;8.0;9.0"})
    assert cold.build()["target_steps_reused"] == 2 * 2 * 2  # files, targets, cicc and ptxas
    cold.set({"archs": "9.0"})
    assert cold.build()["target_steps_reused"] == 2 * 1 * 2


def test_share_ptx_needs_a_patch_and_keeps_the_targets(project):
    project.set({"archs": "8.0;8.6;9.0", "share_ptx": True})
    assert "no patch uses nv_sm" in project.build(status=2)["error"]
    flags = 'string(APPEND CMAKE_CUDA_FLAGS_INIT " {{ nv_sm | join(" ") }}")'
    project.patch_top("CMakeLists.txt", f"set(CMAKE_CUDA_ARCHITECTURES OFF)\n{flags}", "a.patch.j2")
    record = json.loads(project.files(project.build())["info/depbuild.json"])
    assert record["gpu_targets"]["cubins"] == ["80", "86", "90"]
    assert "arch=compute_80,code=sm_90" in (project.work / "cmake/build.ninja").read_text()


def test_a_failed_build_shows_its_first_error_and_resumes(tmp_path):
    project = TestProject(tmp_path, "off").add_tiny()
    project.replace("tiny/src/answer.cpp", "42", "no_such_name")
    failed = project.build("--jobs", "1", status=1)
    assert "answer.cpp:4:28: error: 'no_such_name' was not declared" in failed["error"]
    assert str(project.work / "logs/compile.log") in failed["error"]
    assert len(failed["error"].splitlines()) < 12
    project.replace("tiny/src/answer.cpp", "no_such_name", "42")
    assert compiled(project.build()) == ["src/answer.cpp"]


def test_the_slowest_file_starts_first(project):
    from depbuild.builders.times import Times

    project.add_tiny("ordered")
    seconds = {"src/shift.cu": 1.0, "src/answer.cpp": 9.0, "src/scale.cu": 0.5}
    Times("ordered", project.root).record(seconds)
    project.build("--jobs", "1", name="ordered-cuda130")
    log = (project.root / "build/ordered-cuda130/logs/compile.log").read_text()
    order = [line.rpartition("/")[2] for line in log.splitlines() if "] Building" in line]
    assert order == ["answer.cpp.o", "shift.cu.o", "scale.cu.o"]


def toggle_text(name, one, other):
    def toggle(project, on):
        project.replace(name, *((one, other) if on else (other, one)))

    return toggle


def toggle_file(name, text):
    return lambda project, on: project.write(name, text) if on else (project.root / name).unlink()


def toggle_keeping_size_and_time(project, on):
    before = (project.source / "src/shift.cu").stat()
    toggle_text("tiny/src/shift.cu", "+= 5", "+= 7")(project, on)
    os.utime(project.source / "src/shift.cu", ns=(before.st_atime_ns, before.st_mtime_ns))


def toggle_patch(project, on):
    if on:
        project.patch_top("src/scale.cu", "__device__ int patched = 1;")
    else:
        project.set({"patches": None})


EDITS = {
    "patch": toggle_patch,
    "targets": lambda project, on: project.set({"archs": "8.0;9.0+PTX" if on else "8.0"}),
    "define": lambda project, on: project.set({"cmake.defines": {"TINY_EXTRA": 1} if on else None}),
    "default": toggle_text("tiny/CMakeLists.txt", '"none"', '"other"'),
    "header": toggle_text("tiny/include/factor.cuh", "3", "11"),
    "same size and time": toggle_keeping_size_and_time,
    "new source": toggle_file("tiny/src/more.cpp", "int tiny_more() { return 1; }\n"),
    "hiding header": toggle_file("tiny/src/factor.cuh", "#define FACTOR 13\n"),
}


@pytest.mark.parametrize(
    ("seed", "compare_every"),
    [(1, 5), *(pytest.param(n, 1, marks=pytest.mark.slow) for n in (2, 3))],
)
def test_random_edits_and_undos_end_as_a_clean_build_does(project, tmp_path, seed, compare_every):
    chance = random.Random(seed)
    sequence = [*EDITS, *chance.sample(sorted(EDITS), 7)]  # a name's second turn undoes it
    chance.shuffle(sequence)
    active, seen = frozenset(), {}
    seen[active] = project.files(project.build())
    for turn, name in enumerate(sequence, 1):
        active ^= {name}
        EDITS[name](project, name in active)
        built = project.build()
        assert built["status"] == "built", name
        files = project.files(built)
        assert seen.setdefault(active, files) == files, sequence[:turn]
        if turn % compare_every == 0:
            assert files == clean_build_of(project, tmp_path / f"clean-{turn}"), sequence[:turn]


def test_a_new_header_that_hides_another_is_noticed(project, tmp_path):
    before = project.files(project.build())["lib/libtiny.a"]
    EDITS["hiding header"](project, True)
    assert project.files(project.build())["lib/libtiny.a"] != before


def test_nothing_stale_is_left_to_install(project):
    """From a custom command, from configuring into the source, or from a dropped target."""
    more = """
add_custom_command(OUTPUT copy.cuh COMMAND cp "${CMAKE_SOURCE_DIR}/include/factor.cuh" copy.cuh
  COMMAND sh -c "c++ -dumpmachine > machine" VERBATIM)
add_library(second src/answer.cpp copy.cuh)
target_include_directories(second PRIVATE include "${CMAKE_BINARY_DIR}")
if(TINY_EXTRA)
  file(WRITE "${CMAKE_SOURCE_DIR}/include/extra.h" "")
endif()
install(DIRECTORY include/ DESTINATION all)
install(FILES "${CMAKE_BINARY_DIR}/copy.cuh" "${CMAKE_BINARY_DIR}/machine" DESTINATION all)
install(TARGETS second OPTIONAL)
"""
    project.replace("tiny/CMakeLists.txt", "install(TARGETS", f"{more}install(TARGETS")
    project.set({"cmake.defines": {"TINY_EXTRA": True}})
    files = project.files(project.build())
    assert {"all/extra.h", "lib/libsecond.a"} <= files.keys()
    assert b"-conda-" in files["all/machine"]

    project.set({"cmake.defines": None})
    project.replace("tiny/include/factor.cuh", "3", "11")
    files = project.files(project.build())
    assert files["all/copy.cuh"] == b"#define FACTOR 11\n"
    assert "all/extra.h" not in files

    project.set({"cmake.targets": ["tiny"]})
    assert "lib/libsecond.a" not in project.files(project.build())


def test_a_recipes_flags_are_added_to_ours_and_true_is_not_1(project):
    project.write("tiny/src/uses_toolchain.cpp", "#include <zstd.h>\nint set = FROM_RECIPE;\n")
    defines = {"CMAKE_CXX_FLAGS": "-DFROM_RECIPE=1", "TINY_NOTE": True}
    project.set({"cmake.defines": defines})
    assert project.files(project.build())["include/tiny_config.h"].endswith(b"// ON\n")
    project.set({"cmake.defines": None})
    project.set({"cmake.defines": {**defines, "TINY_NOTE": 1}})
    assert project.files(project.build())["include/tiny_config.h"].endswith(b"// 1\n")
