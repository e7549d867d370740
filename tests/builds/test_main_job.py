"""From a recipe to a channel, with the shipped recipes and real nvcc."""

import hashlib
import json
import os
import re
import shutil
import subprocess

import pytest
from support.http_server import Server
from support.magma import add_mocked_launches
from support.projects import (
    NAME,
    REPOSITORY,
    TestProject,
    finish,
    outcome,
    package_files,
    system_lock,
)

from depbuild.conda import installer

ALL_STEPS = ["fetch", "patch", "toolchain", "compile", "verify", "package", "test", "channel"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory, shared_compiler_cache):
    project = TestProject(tmp_path_factory.mktemp("demo"), shared_compiler_cache)
    project.add_shipped("demo")
    return project, outcome(project.doit("build", "demo-cuda130", "--json"))


def machine_code(toolchain, library):
    listing = subprocess.check_output([toolchain("13.0") / "bin/cuobjdump", "--list-elf", library])
    return sorted({int(number) for number in re.findall(rb"sm_(\d+)", listing)})


def test_the_demo_runs_every_step_and_then_none(demo):
    project, first = demo
    assert (first["status"], first["ran"]) == ("built", ALL_STEPS)
    again = outcome(project.doit("-n", "2", "build", "demo-cuda1?0", "--json"))
    assert (again["status"], again["ran"]) == ("up-to-date", [])
    assert again["artifacts"] == first["artifacts"]


def test_the_package_describes_itself(demo):
    project, built = demo
    files = project.files(built)
    assert files == package_files(project.root / built["artifacts"][1])
    index = json.loads(files["info/index.json"])
    names = [spec.split()[0] for spec in index["depends"]]
    assert names == ["__glibc", "cuda-version", "libgcc", "libstdcxx"]
    assert "cuda-version >=13.0,<14" in index["depends"]
    listed = {row["_path"]: row for row in json.loads(files["info/paths.json"])["paths"]}
    assert listed.keys() == {name for name in files if not name.startswith("info/")}
    for name, row in listed.items():
        if row["path_type"] == "hardlink":
            assert row["sha256"] == hashlib.sha256(files[name]).hexdigest()
    targets = json.loads(files["info/depbuild.json"])["gpu_targets"]
    assert (targets["cubins"], targets["ptx"]) == (["75", "80", "90", "100", "120"], ["120"])
    assert files["info/licenses/LICENSE"] == (REPOSITORY / "examples/demo/LICENSE").read_bytes()
    rendered = project.run("render", "demo-cuda130").stdout
    assert files["info/recipe/patches/cmakelists.patch"].decode() == rendered
    assert "code=sm_120" in rendered


def test_the_package_names_no_path_of_the_build(demo):
    project, built = demo
    for name, content in project.files(built).items():
        for path in (project.root, "/toolchains/", "_placehold"):
            assert str(path).encode() not in (content if isinstance(content, bytes) else b""), name


def test_the_source_folder_is_never_written_to(demo):
    project, _ = demo
    assert (
        subprocess.run(
            ["diff", "-r", project.root / "examples", REPOSITORY / "examples"]
        ).returncode
        == 0
    )


def test_doit_lists_explains_and_cleans(project):
    project.add_doit()
    assert re.search(rf"{NAME} +tiny 1.0 for CUDA 13.0: 8.0", project.doit("list").stdout)
    assert f"{NAME}:compile" in project.doit("list", "--all").stdout
    project.doit(f"{NAME}:patch")
    assert (project.work / "src/LICENSE").exists()
    assert not project.channel.exists()
    artifact = project.root / project.doit(NAME).stdout.strip()
    assert "up-to-date" in project.doit("info", NAME).stdout

    project.set({"archs": "9.0"})
    told = project.doit("info", f"{NAME}:compile", status=1).stdout
    assert "archs changed from 8.0 to 9.0" in told

    notes = project.write(f"build/{NAME}/notes.txt", "mine")
    project.doit("clean", "--dry-run")
    assert (project.work / "stage").exists()
    project.doit("clean")
    assert list(project.work.iterdir()) == [notes]
    assert artifact.exists()
    assert "no recipe matches 'magma-*'" in project.doit("build", "magma-*", status=2).stderr


def test_magma_builds_from_a_stand_in(tmp_path, shared_compiler_cache, toolchain):
    project = TestProject(tmp_path / "project", shared_compiler_cache).add_shipped("magma")
    add_mocked_launches(project)
    stand_in = tmp_path / "magma=stand in"  # doit takes a word with an = for a variable
    stand_in.symlink_to(REPOSITORY / "tests/data/magma-stand-in")
    built = outcome(project.doit("build", "magma-cuda130", "--source", stand_in, "--json"))

    package, tarball = built["artifacts"]
    assert re.fullmatch(r"dist/trial/linux-64/magma-cuda130-2\.10\.0-h\w+_0\.conda", package)
    assert tarball == package.replace(".conda", ".tar.bz2")
    assert not project.channel.exists()
    files = package_files(project.root / tarball)
    for library in ("lib/libmagma.a", "lib/libmagma_sparse.a"):
        (tmp_path / "lib.a").write_bytes(files[library])
        assert machine_code(toolchain, tmp_path / "lib.a") == [75, 80, 86, 90, 100, 120]
    depends = {spec.split()[0] for spec in json.loads(files["info/index.json"])["depends"]}
    assert depends >= {"libcublas", "libcusparse", "cuda-cudart", "cuda-version"}
    pkg_config = files["lib/pkgconfig/magma.pc"].decode()
    assert "prefix=${pcfiledir}/../..\n" in pkg_config
    assert not re.search(r"(^|[\s=]|-[IL])/\w", pkg_config), pkg_config


@pytest.mark.slow
@pytest.mark.parametrize("cuda", ["130", "134"])
def test_shared_magma_compiles_nothing_after_the_static_one(tmp_path, shared_compiler_cache, cuda):
    project = TestProject(tmp_path / "project", shared_compiler_cache).add_shipped("magma")
    trial = "--source", REPOSITORY / "tests/data/magma-stand-in", "--archs", "9.0"
    project.build(*trial, name=f"magma-cuda{cuda}")
    shared = project.build(*trial, name=f"magma-cuda{cuda}-shared")
    wheel = project.build(*trial, name=f"magma-cuda{cuda}-openblas")
    assert shared["compiled"]["local"] == wheel["compiled"]["local"] == 0
    runtime = package_files(project.root / shared["artifacts"][1])
    index = json.loads(runtime["info/index.json"])
    assert "lib/libmagma.so.2" in runtime and "liblapack.so.3" in index["depbuild_needed"]
    assert not [spec for spec in index["depends"] if "-dev" in spec or "netlib" in spec]
    assert f"magma-2.10.0+cu{cuda}.openblas-py3-none-manylinux" in wheel["artifacts"][0]


@pytest.mark.slow
def test_other_targets_compile_only_the_cpp_file_of_magma_that_names_them(tmp_path):
    project = TestProject(tmp_path / "project", tmp_path / "cache").add_shipped("magma")
    stand_in = REPOSITORY / "tests/data/magma-stand-in"
    project.build("--source", stand_in, "--archs", "7.5;8.0;9.0", name="magma-cuda130")
    other = project.build("--source", stand_in, "--archs", "7.5;9.0", name="magma-cuda130")
    assert [one["file"] for one in other["slowest"] if one["file"].endswith(".cpp")] == [
        "interface_cuda/interface.cpp"
    ]
    assert b'ARCH "75-real;90-real"' in project.files(other)["include/magma_config.h"]


@pytest.mark.slow
def test_magma_for_older_pytorch_gets_cmake_3_and_its_patch(tmp_path, shared_compiler_cache):
    project = TestProject(tmp_path, shared_compiler_cache).add_shipped("magma")
    stand_in = REPOSITORY / "tests/data/magma-stand-in"
    built = project.build("--source", stand_in, "--archs", "9.0", name="magma-cuda130-v29")
    assert "/magma-cuda130-2.9.0-" in built["artifacts"][0]
    assert b"stand_in_megahertz" in project.files(built)["lib/libmagma.a"]


@pytest.mark.slow
@pytest.mark.parametrize("cuda", ["126", "126-v29", "128", "129", "132"])
def test_the_other_magma_recipes_build_from_the_stand_in(tmp_path, shared_compiler_cache, cuda):
    project = TestProject(tmp_path, shared_compiler_cache).add_shipped("magma")
    stand_in = REPOSITORY / "tests/data/magma-stand-in"
    built = project.build("--source", stand_in, name=f"magma-cuda{cuda}")
    assert (len(built["artifacts"]), built["runs_on"]["9.0"]) == (2, "cubin")


def test_a_downloaded_source_is_fetched_once_and_its_password_kept_out(project, tmp_path):
    archive = tmp_path / "served/tiny-1.0.tar.gz"
    archive.parent.mkdir()
    project.write("tiny/unique.txt", str(tmp_path))  # so that no cache has it
    subprocess.run(["tar", "czf", archive, "-C", project.root, "tiny"], check=True)
    with Server(archive.parent) as server:
        url = server.url("/tiny-{{ version }}.tar.gz").replace("//", "//me:hunter2@")
        sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
        project.set({"source": {"url": url, "sha256": sha256}})
        assert "tiny-1.0.tar.gz" in project.build("--offline", status=1)["error"]
        built = project.build()
        project.write(f"build/{NAME}/pristine/src/shift.cu", "damaged")
        assert project.build("--offline")["ran"] == ["fetch"]
        assert len(server.requests) == 1
    assert "hunter2" not in built["stderr"] + repr(project.files(built))
    assert not any(b"hunter2" in log.read_bytes() for log in project.work.glob("logs/*"))


def test_a_package_that_fails_its_test_stays_out_of_the_channel(project):
    project.set({"test": "check"})
    project.write(
        "recipes/tiny/check/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.24)\nproject(check CXX)\nenable_testing()\n"
        "find_library(TINY tiny REQUIRED)\nadd_executable(check check.cpp)\n"
        "target_link_libraries(check ${TINY})\nadd_test(answer check)\n",
    )
    program = 'extern "C" int tiny_answer();\nint main() { return tiny_answer() != 41; }\n'
    project.write("recipes/tiny/check/check.cpp", program)
    assert "the test failed" in project.build(status=1)["error"]
    assert not (project.root / "dist").exists()
    shutil.rmtree(project.work / "stage")
    assert "1/1 Test #1: answer" in project.build(status=1)["error"]  # it runs again
    project.replace("recipes/tiny/check/check.cpp", "41", "42")
    assert project.build()["ran"] == ["package", "test", "channel"]


def test_a_library_that_no_run_dependency_provides_is_caught(project):
    defines = {"BUILD_SHARED_LIBS": True, "CMAKE_CUDA_RUNTIME_LIBRARY": "Shared"}
    project.set({"cmake.defines": defines})
    assert "lib/libtiny.so needs libcudart.so.13" in project.build(status=1)["error"]
    project.set({"run_requires": ["cuda-cudart"]})
    assert "depbuild lock tiny-cuda130" in project.build(status=2)["error"]
    project.replace("recipes/tiny/cuda130.lock", "requires = []", 'requires = ["cuda-cudart"]')
    built = project.build()
    dynamic = subprocess.check_output(["readelf", "-d", project.work / "stage/lib/libtiny.so"])
    assert b"Library rpath: [$ORIGIN]" in dynamic
    assert built["compiled"]["local"] == 0


def test_the_shell_does_not_leak_in_and_values_stay_text(project):
    clean = project.files(project.build())
    note = "'a; $(touch x) `b` ${CMAKE_HOME_DIRECTORY} é\\n' "
    project.set({"cmake.defines": {"TINY_NOTE": note}})
    project.env |= {"CXXFLAGS": "-bad", "CUDAARCHS": "1", "NVCC_APPEND_FLAGS": "-bad", "CC": "no"}
    files = project.files(project.build())
    assert files["include/tiny_config.h"].decode().endswith(f"// {note}\n")
    assert files["lib/libtiny.a"] == clean["lib/libtiny.a"]


def test_the_system_toolchain(project, toolchain):
    project.set({"toolchain": "system"})
    project.write("recipes/tiny/cuda130.lock", system_lock())
    compilers = toolchain("13.0") / "bin/x86_64-conda-linux-gnu"
    project.env |= {"CC": f"{compilers}-gcc", "CXX": f"{compilers}-g++"}

    project.env["CUDA_HOME"] = str(toolchain("12.6"))
    wrong = project.build(status=2)
    assert re.search(r"cuda130.toml: cuda: is 13.0, but .*nvcc is CUDA 12.6", wrong["error"])
    assert wrong["ran"] == ["toolchain"]

    project.env["CUDA_HOME"] = str(toolchain("13.0"))
    index = json.loads(project.files(project.build())["info/index.json"])
    glibc = os.confstr("CS_GNU_LIBC_VERSION").split()[1]  # a static library has no symbol versions
    assert index["depends"] == [f"__glibc >={glibc}", "cuda-version >=13.0,<14", "libstdcxx >=15"]
    assert project.build()["status"] == "up-to-date"


def test_a_missing_lock_is_solved_and_names_no_host(project):
    lock = project.root / "recipes/tiny/cuda130.lock"
    lock.unlink()
    assert "has no toolchain" in project.build("--offline", status=1)["error"]
    project.add_doit()
    finish(project.start(f"{NAME}:toolchain", program="doit"))
    assert 'name = "cuda-nvcc", version = "13.0.' in lock.read_text()
    assert "://" not in lock.read_text()
    steps = json.loads(project.run("plan", "--json").stdout)["recipes"][0]["steps"]
    assert [step["status"] for step in steps[:4]] == ["up-to-date"] * 3 + ["run"]


@pytest.mark.parametrize("at_once", ["1", "2"])
def test_continue_builds_the_other_recipes_after_a_failure(project, at_once):
    project.add_tiny("broken").set({"license_file": "NONE"}, "broken")
    project.add_tiny("mistaken").set({"version": None}, "mistaken")

    def statuses(*words):
        done = project.run("build", "--json", *words, status=2)
        assert done.stderr.count("recipes/mistaken/recipe.toml: version") == ("*" in words)
        return [recipe["status"] for recipe in json.loads(done.stdout)["recipes"]]

    assert statuses("broken-*", NAME) == ["failed", "skipped"]
    assert statuses("*") == ["skipped", "failed", "skipped"]
    assert not project.channel.exists()
    assert statuses("*", "--continue", "-n", at_once) == ["failed", "failed", "built"]
    assert len(list(project.channel.glob("tiny-*"))) == 1


def test_an_installer_fills_in_the_prefix_in_text_and_in_binaries(project, tmp_path):
    project.write(
        "tiny/where.c", "#include <stdio.h>\nint main(void) { return puts(WHERE) < 0; }\n"
    )
    project.append(
        "tiny/CMakeLists.txt",
        """
enable_language(C)
add_executable(where where.c)
target_compile_definitions(where PRIVATE "WHERE=\\"${CMAKE_INSTALL_PREFIX}/share\\"")
install(TARGETS where)
file(WRITE "${CMAKE_BINARY_DIR}/where.txt" "${CMAKE_INSTALL_PREFIX}/share")
install(FILES "${CMAKE_BINARY_DIR}/where.txt" DESTINATION share)
""",
    )
    built = project.build()
    rows = json.loads(project.files(built)["info/paths.json"])["paths"]
    modes = {row["_path"]: row["file_mode"] for row in rows if "prefix_placeholder" in row}
    assert modes == {"bin/where": "binary", "share/where.txt": "text"}
    prefix = tmp_path / "installed here"
    installer.install([project.root / built["artifacts"][0]], prefix)
    assert (prefix / "share/where.txt").read_text() == f"{prefix}/share"
    assert subprocess.check_output([prefix / "bin/where"], text=True) == f"{prefix}/share\n"


def test_a_build_with_nothing_to_do_imports_nothing_heavy(project):
    project.build()
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"

    def heavy(*words):
        imported = re.findall(r"(?m)\| +(\w+)$", project.run(*words).stderr)
        return {"pydantic", "jinja2", "requests", "rattler", "psutil", "tqdm"} & {*imported}

    assert heavy("build", NAME) == set()
    project.set({"archs": "9.0"})
    assert "pydantic" in heavy("plan")


@pytest.mark.slow
def test_a_task_of_the_users_may_follow_recipes_in_doits_own_processes(project):
    project.add_doit().add_tiny("other")
    own = '"actions": ["ls dist/linux-64 > listed"], "task_dep": ["tiny-cuda130", "other-cuda130"]'
    project.append("dodo.py", f"def task_own():\n    return {{{own}}}\n")
    project.doit("-n", "2", "own")
    assert (project.root / "listed").read_text().count(".conda") == 2
    assert project.build()["status"] == "up-to-date"
    project.replace("tiny/src/answer.cpp", "42", "no_such_name")
    assert "'no_such_name' was not declared" in project.doit("-n", "2", "own", status=1).stdout
