"""A build whose binaries differ from the plan never reaches the channel."""

import json

import pytest

ONE_FILE_FOR = """
get_target_property(kept tiny SOURCES)
list(FILTER kept EXCLUDE REGEX shift)
set_target_properties(tiny PROPERTIES SOURCES "${kept}")
"""
OWN_TARGET = f"""{ONE_FILE_FOR}
add_library(part OBJECT src/shift.cu)
set_target_properties(part PROPERTIES CUDA_ARCHITECTURES 80-real)
target_sources(tiny PRIVATE $<TARGET_OBJECTS:part>)
"""
CUSTOM_COMMAND = f"""{ONE_FILE_FOR}
add_custom_command(OUTPUT shift.o
  COMMAND "${{CMAKE_CUDA_COMPILER}}" -ccbin "${{CMAKE_CXX_COMPILER}}"
  -gencode arch=compute_80,code=sm_80 -c "${{CMAKE_SOURCE_DIR}}/src/shift.cu" -o shift.o)
target_sources(tiny PRIVATE "${{CMAKE_BINARY_DIR}}/shift.o")
"""
PAST_THE_LAUNCHER = CUSTOM_COMMAND.replace("${CMAKE_CUDA_COMPILER}", "../toolchain/bin/nvcc")
EVERY_FILE = "set_target_properties(tiny PROPERTIES CUDA_ARCHITECTURES 80-real)\n"


@pytest.mark.parametrize(
    ("cmake", "named", "stopped_in"),
    [
        (EVERY_FILE, "scale.cu", "compile"),
        (OWN_TARGET, "shift.cu", "compile"),
        (CUSTOM_COMMAND, "shift.cu", "compile"),
        (PAST_THE_LAUNCHER, "libtiny.a(shift.o)", "verify"),
    ],
    ids=["all files", "one file", "custom command", "nvcc by its path"],
)
def test_a_build_that_forgets_hopper_is_stopped(project, cmake, named, stopped_in):
    project.set({"archs": "8.0;9.0"})
    project.append("tiny/CMakeLists.txt", cmake)
    failed = project.build(status=1)
    assert named in failed["error"]
    assert "9.0 (H100)" in failed["error"]
    assert failed["ran"][-1] == stopped_in
    if "add_custom_command" not in cmake:  # the others can be read before anything is compiled
        assert sum(failed["compiled"].values()) == 0
    assert not (project.root / "dist").exists()


def test_a_recipe_can_except_a_file(project):
    exceptions = [{"files": ["shift.cu"], "archs": "8.0"}]
    project.set({"archs": "8.0;9.0", "verify.exceptions": exceptions})
    project.append("tiny/CMakeLists.txt", OWN_TARGET)
    record = json.loads(project.files(project.build())["info/depbuild.json"])
    assert record["gpu_targets"]["cubins"] == ["80", "90"]


def test_an_exception_can_name_a_library_and_holds_for_no_other(project):
    exceptions = [{"files": ["libpart.a"], "archs": "8.0"}]
    project.set({"archs": "8.0;9.0", "verify.exceptions": exceptions})
    project.append("tiny/CMakeLists.txt", OWN_TARGET)
    project.append(
        "tiny/CMakeLists.txt",
        "add_library(own STATIC $<TARGET_OBJECTS:part>)\n"
        "set_target_properties(own PROPERTIES OUTPUT_NAME part)\ninstall(TARGETS own)\n",
    )
    failed = project.build(status=1)
    assert failed["ran"][-1] == "verify"
    assert "libtiny.a(shift.cu.o)" in failed["error"]
    assert "libpart.a" not in failed["error"]


def test_a_library_without_gpu_code_is_stopped(project):
    for source in project.source.glob("src/*.cu"):
        source.unlink()
    assert "no GPU code" in project.build(status=1)["error"]


def test_the_real_nvcc_decides_for_a_toolkit_newer_than_our_data(project):
    """The lock holds CUDA 13.0, which stands for a new toolkit that has dropped the target."""
    folder = project.root / "recipes/tiny"
    lock = (folder / "cuda130.lock").read_text().replace('cuda = "13.0"', 'cuda = "19.0"')
    project.write("recipes/tiny/cuda190.lock", lock)
    project.write("recipes/tiny/cuda190.toml", 'cuda = "19.0"\narchs = "10.7"\n')
    failed = project.build(name="tiny-cuda190", status=2)
    assert "refuses 10.7" in failed["error"]
    assert "nvcc fatal" in failed["error"]
    assert list((project.root / "build/tiny-cuda190/compile/build").iterdir()) == []
