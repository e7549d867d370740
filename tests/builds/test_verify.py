"""A build whose binaries differ from the plan never reaches the channel."""

import json
import shutil

import pytest
from support.projects import TINY, package_files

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


def as_script(project, script):
    """Its lock is the usual one, as the script needs no Make."""
    project.set({"build.system": "script", "build.commands": [["sh", "-ec", script]]})
    project.replace("recipes/tiny/cuda130.lock", "requires = []", 'requires = ["make"]')


def test_a_preset_of_nvccs_is_stopped_before_the_compile(project):
    project.add_small("set_target_properties(tiny PROPERTIES CUDA_ARCHITECTURES all-major)")
    failed = project.build(status=1)
    assert "not asked for: 7.5" in failed["error"] and "`all-major`" in failed["error"]
    assert sum(failed["compiled"].values()) == 0


SEPARABLE = "set_target_properties(tiny PROPERTIES CUDA_SEPARABLE_COMPILATION ON)\n"
ITS_TEST = "add_executable(main main.cu)\ntarget_link_libraries(main tiny)\n"
MESON = """project('tiny', 'cuda')
inner = static_library('inner', 'k.cu', cuda_args: ['-rdc=true'])
shared_library('tiny', 'main.cu', link_with: inner, install: true)
"""


def held_by(project, built):
    return json.loads(project.files(built)["info/depbuild.json"])["gpu_targets"]


@pytest.mark.parametrize(
    "system", ["cmake", *(pytest.param(one, marks=pytest.mark.slow) for one in ("meson", "script"))]
)
def test_ptx_that_a_device_link_would_drop_is_refused_before_the_compile(project, system):
    project.add_small(SEPARABLE, {"meson.build": MESON, "main.cu": ""}).set({"archs": "8.0+PTX"})
    if system == "script":
        as_script(project, "nvcc -rdc true -shared k.cu -o libtiny.so")
    elif system == "meson":
        project.set({"build.system": "meson"})
        project.run("lock", "tiny-cuda130")
    failed = project.build(status=1)
    assert failed["error"].startswith("libtiny.so uses separable compilation")
    assert "optional_ptx = true" in failed["error"]
    assert sum(failed["compiled"].values()) == 0


def test_a_device_link_may_drop_ptx_that_was_not_spelt_out(project):
    project.add_small(SEPARABLE).set({"archs": "Turing"})  # which is 7.5+PTX
    built = project.build()
    assert "dropped the PTX, so the package does not run on 8.0 (A100)" in built["stderr"]
    held = held_by(project, built)
    assert (held["cubins"], held["ptx"], held["runs_on"]["8.0"]) == (["75"], [], "none")


@pytest.mark.slow
def test_a_static_library_keeps_its_ptx_for_a_later_device_link(project):
    main = 'extern "C" int tiny(float *); int main() { return tiny(0); }'
    project.add_small(SEPARABLE + ITS_TEST, {"main.cu": main}, kind="STATIC")
    for archs in ("7.5+PTX", "Turing"):
        project.set({"archs": archs})
        assert held_by(project, project.build())["ptx"] == ["75"]
    project.append("tiny/CMakeLists.txt", "install(TARGETS main)\n")
    built = project.build()
    assert held_by(project, built)["ptx"] == []
    assert "identical" in project.run("rebuild", built["artifacts"][0]).stdout
    project.set({"archs": "7.5+PTX"})
    assert project.build(status=1)["error"].startswith("main uses separable compilation")


@pytest.mark.slow
def test_a_dependent_may_not_serve_gpus_that_a_dependency_lost_with_its_ptx(project):
    project.add_small(SEPARABLE).set({"archs": "Turing", "cpu": "x86-64-v2"})
    project.add_tiny("top")
    shutil.copytree(TINY, project.root / "top")
    project.set({"archs": "Turing", "requires": ["tiny-cuda130"], "source.path": "top"}, "top")
    failed = project.run("build", "top-cuda130", status=1)
    assert "but it requires tiny-cuda130, which does not" in failed.stderr
    project.set({"archs": "7.5"}, "top")
    project.run("build", "top-cuda130")
    (package,) = project.channel.glob("top-*.conda")
    depends = json.loads(package_files(package)["info/index.json"])["depends"]
    assert "_x86_64-microarch-level >=2" in depends  # it may hold the other's code
