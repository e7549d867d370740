"""Whatever was edited and built before, a build gives the files of a clean one."""

import os
import random
import shutil

import pytest
from support.projects import NAME, TestProject, clean_build_of

MORE_CMAKE = """
target_include_directories(tiny BEFORE PRIVATE early "${CMAKE_BINARY_DIR}/generated")
target_compile_options(tiny PRIVATE $<$<COMPILE_LANGUAGE:CXX>:@${CMAKE_SOURCE_DIR}/flags.rsp>)
target_compile_options(tiny PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-optf=${CMAKE_SOURCE_DIR}/flags.rsp>)
add_custom_target(generate sh "${CMAKE_SOURCE_DIR}/generate.sh" "${CMAKE_SOURCE_DIR}")
add_dependencies(tiny generate)
install(DIRECTORY share DESTINATION .)
"""
# It makes a header only if asked, and leaves a file in the source that it never makes twice.
GENERATE = """\
mkdir -p generated
if [ -e "$1/template" ]; then cp "$1/template" generated/made.def; fi
[ -e "$1/share/left" ] || echo first > "$1/share/left"
"""
VALUES = """\
#include "made.def"
#include "removed.h"
#include "linked.h"
#if __has_include("optional.h")
int has_optional = 1;
#endif
int values[] = {MADE, REMOVED, LINKED, FLAG};
"""
MORE_FILES = {
    "flags.rsp": "-DFLAG=1\n",
    "generate.sh": GENERATE,
    "src/values.cpp": VALUES,
    "include/made.def": "#define MADE 1\n",
    "include/removed.h": "#define REMOVED 1\n",
    "early/removed.h": "#define REMOVED 2\n",
    "early/one.h": "#define LINKED 1\n",
    "early/two.h": "#define LINKED 2\n",
    "share/notes": "a file\n",
}


def toggle_text(name, one, other):
    def toggle(project, on):
        project.replace(name, *((one, other) if on else (other, one)))

    return toggle


def toggle_file(name, text, there=True):
    def toggle(project, on):
        project.write(name, text) if on == there else (project.root / name).unlink()

    return toggle


def toggle_keeping_size_and_time(project, on):
    before = (project.source / "src/shift.cu").stat()
    toggle_text("tiny/src/shift.cu", "+= 5", "+= 7")(project, on)
    os.utime(project.source / "src/shift.cu", ns=(before.st_atime_ns, before.st_mtime_ns))


def toggle_patch(project, on):
    if on:
        project.patch_top("src/scale.cu", "__device__ int patched = 1;")
    else:
        project.set({"patches": None})


def toggle_link(project, on):
    link = project.source / "early/linked.h"
    link.unlink(missing_ok=True)
    link.symlink_to("two.h" if on else "one.h")


def toggle_folder(project, on):
    notes = project.source / "share/notes"
    notes.unlink() if on else shutil.rmtree(notes)
    project.write("tiny/share/notes/inner" if on else "tiny/share/notes", "a file\n")


EDITS = {
    "patch": toggle_patch,
    "targets": lambda project, on: project.set({"archs": "8.0;9.0+PTX" if on else "8.0"}),
    "define": lambda project, on: project.set({"cmake.defines": {"TINY_EXTRA": 1} if on else None}),
    "default": toggle_text("tiny/CMakeLists.txt", '"none"', '"other"'),
    "header": toggle_text("tiny/include/made.def", "MADE 1", "MADE 1\nint in_header = 1;"),
    "same size and time": toggle_keeping_size_and_time,
    "new source": toggle_file("tiny/src/more.cpp", "int tiny_more() { return 1; }\n"),
    "hiding header": toggle_file("tiny/early/factor.cuh", "#define FACTOR 13\n"),
    "asked-for header": toggle_file("tiny/include/optional.h", ""),
    "removed header": toggle_file("tiny/early/removed.h", MORE_FILES["early/removed.h"], False),
    "generated header": toggle_file("tiny/template", "#include_next <made.def>\nint made = 1;\n"),
    "link": toggle_link,
    "response file": toggle_text("tiny/flags.rsp", "=1", "=2"),
    "custom command": toggle_text("tiny/generate.sh", "first", "second"),
    "file to folder": toggle_folder,
}


def payload(files):
    return {name: content for name, content in files.items() if not name.startswith("info/")}


@pytest.mark.parametrize(
    ("seed", "edits", "compare_every"),
    [(1, 3, 4), *((n, len(EDITS), 2) for n in (2, 3))],
)
@pytest.mark.slow
def test_random_edits_and_undos_end_as_a_clean_build_does(
    cold, tmp_path, seed, edits, compare_every
):
    for name, text in MORE_FILES.items():
        cold.write(f"tiny/{name}", text)
    cold.append("tiny/CMakeLists.txt", MORE_CMAKE)
    toggle_link(cold, False)

    chance = random.Random(seed)
    sequence = chance.sample(sorted(EDITS), edits)
    sequence += chance.sample(sequence, edits // 3)  # a name's second turn undoes it
    chance.shuffle(sequence)
    active = frozenset()
    seen = {active: cold.files(cold.build())}
    for turn, name in enumerate(sequence, 1):
        before = seen[active]
        active ^= {name}
        EDITS[name](cold, name in active)
        files = cold.files(cold.build())
        assert payload(files) != payload(before), sequence[:turn]  # every edit shows
        assert seen.setdefault(active, files) == files, sequence[:turn]
        if turn % compare_every == 0 or turn == len(sequence):
            assert files == clean_build_of(cold, tmp_path / f"clean-{turn}"), sequence[:turn]


def test_nothing_that_a_build_wrote_or_a_person_left_reaches_the_next(project):
    """A copied header, a source edited in place, a dropped target, and an editor's backup."""
    for mode in "12":
        project.write(f"tiny/mode{mode}/mode.h", f"// {mode}\n")
    project.write("tiny/include/version.h", "// @MODE@\n")
    project.append(
        "tiny/CMakeLists.txt",
        """
file(COPY mode${MODE}/mode.h DESTINATION include)
configure_file(include/version.h "${CMAKE_SOURCE_DIR}/include/version.h")
file(WRITE "${CMAKE_SOURCE_DIR}/include/only-${MODE}.h" "")
add_custom_target(machine ALL sh -c "c++ -dumpmachine > include/machine" VERBATIM)
add_library(second src/answer.cpp)
target_include_directories(second PRIVATE include "${CMAKE_BINARY_DIR}")
install(DIRECTORY include/ "${CMAKE_BINARY_DIR}/include/" DESTINATION all)
install(TARGETS second OPTIONAL)
""",
    )
    project.set({"cmake.defines": {"MODE": 1}})
    files = project.files(project.build())
    assert {"all/only-1.h", "lib/libsecond.a"} <= files.keys()
    assert b"-conda-" in files["all/machine"]

    project.write(f"build/{NAME}/src/include/tiny.h.orig", "")
    project.set({"cmake.defines": {"MODE": 2}, "cmake.targets": ["tiny"]})
    files = project.files(project.build())
    assert files["all/mode.h"] == files["all/version.h"] == b"// 2\n"
    assert not {"all/only-1.h", "all/machine", "all/tiny.h.orig", "lib/libsecond.a"} & files.keys()


def test_a_library_sees_no_time_of_its_files_but_that_patched_ones_are_newer(tmp_path):
    project = TestProject(tmp_path, "off").add_tiny()
    times = "stat -c '%n %Y' LICENSE src src/answer.cpp > include/tiny.h.times"
    project.set({"prepare": [["sh", "-c", times]]})
    project.patch_top("src/answer.cpp", "// patched")
    project.add_doit().doit(f"{NAME}:patch")
    told = (project.work / "src/include/tiny.h.times").read_text()
    assert told == "LICENSE 315619200\nsrc 315619200\nsrc/answer.cpp 315619201\n"

    project.set({"prepare": [["sh", "-c", "echo $SOURCE_DATE_EPOCH > epoch"]]})
    for epoch in ("1000", "2000"):
        project.env["SOURCE_DATE_EPOCH"] = epoch
        project.doit(f"{NAME}:patch")
        assert (project.work / "src/epoch").read_text() == f"{epoch}\n"
