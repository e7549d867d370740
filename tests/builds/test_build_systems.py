"""Libraries as they come: a Makefile, Meson, FindCUDA, a subfolder, no install rules."""

import ctypes
import json
import subprocess
from dataclasses import replace

import pytest
from support.dask_cluster import DaskCluster
from support.kinds import KINDS, lay_out
from support.projects import NAME, TestProject, clean_build_of

from depbuild.base import settings
from depbuild.conda import installer
from depbuild.recipe.load import load_recipe
from depbuild.recipe.lock import Needs, dump_lock
from depbuild.recipe.project import RecipeFiles
from depbuild.toolchain.locking import solve_section

SLOW_KINDS = ("meson", "findcuda", "subfolder")


@pytest.fixture(scope="session")
def tools():
    """One toolchain for Make and Meson, since each takes a while to install."""
    needs = Needs("13.0", "conda", ("make", "meson", "pkg-config"))
    return solve_section(needs, settings.host_platform())


def as_kind(project, tools, kind):
    lay_out(project, kind)
    recipe = RecipeFiles(project.root, "tiny", "cuda130")
    if (needs := Needs.of(load_recipe(recipe).recipe, "13.0")).requires:
        recipe.lock.write_text(dump_lock({settings.host_platform(): replace(tools, needs=needs)}))
    return project


def assert_it_works(project, built, prefix):
    installer.install([project.root / built["artifacts"][0]], prefix)
    library = ctypes.CDLL(prefix / "lib/libtiny.so")
    assert (library.answer(), library.tiny(None)) == (42, 7)


@pytest.mark.parametrize(
    "kind",
    [pytest.param(one, marks=[pytest.mark.slow] * (one != "findcuda")) for one in SLOW_KINDS],
)
def test_the_library_is_built_through_the_launcher(project, tools, tmp_path, kind):
    built = as_kind(project, tools, kind).build()
    assert (sum(built["compiled"].values()), built["warnings"]) == (2, [])
    assert_it_works(project, built, tmp_path / "env")


@pytest.mark.parametrize(
    "kind", [pytest.param(one, marks=[pytest.mark.slow] * (one in SLOW_KINDS)) for one in KINDS]
)
def test_a_second_target_reuses_the_first_and_equals_a_clean_build(cold, tools, tmp_path, kind):
    first = as_kind(cold, tools, kind).build()
    assert (first["compiled"]["local"], first["warnings"]) == (2, [])
    assert cold.build("--jobs", "1")["status"] == "up-to-date"

    cold.set({"archs": "8.0;9.0"})
    second = cold.build()
    assert second["compiled"] == {"local": 1, "remote": 0, "cached": 1}
    assert second["target_steps_reused"] == 2  # cicc and ptxas for 8.0
    files = cold.files(second)
    assert json.loads(files["info/depbuild.json"])["gpu_targets"]["cubins"] == ["80", "90"]
    assert files == clean_build_of(cold, tmp_path / "a longer/path")
    assert_it_works(cold, second, tmp_path / "env")


@pytest.mark.slow
def test_a_makefile_hits_the_cache_of_another_folder_and_uses_the_cluster(cold, tools, tmp_path):
    with DaskCluster(tmp_path / "dask") as cluster:
        cluster.add_worker()
        remote = as_kind(cold, tools, "make").build("--cluster", cluster.address)
    assert remote["compiled"] == {"local": 0, "remote": 2, "cached": 0}
    other = TestProject(tmp_path / "other", cold.env["DEPBUILD_COMPILER_CACHE"]).add_tiny()
    again = as_kind(other, tools, "make").build("--jobs", "1")
    assert again["compiled"] == {"local": 0, "remote": 0, "cached": 2}
    assert again["artifacts"] == remote["artifacts"]


@pytest.mark.parametrize("variable", ["GENCODE", "NVCC_APPEND_FLAGS"])
def test_the_first_wrong_command_stops_a_script(project, tools, variable):
    as_kind(project, tools, "make").set(
        {"build.env": {variable: "-arch=sm_90"}, "build.commands": [["make", "--keep-going"]]}
    )
    project.replace("tiny/Makefile", "k.o host.o", "k.o second.o")
    project.append("tiny/Makefile", "second.o:\n\tnvcc -DANSWER=1 -c host.cpp -o $@\n")
    failed = project.build(status=1)
    assert "k.cu:\n    missing: 8.0 (sm_80)" in failed["error"]
    assert sum(failed["compiled"].values()) == 0


def test_a_configure_script_may_try_other_targets_and_its_prefix_is_filled_in(project, tools):
    configure = """#!/bin/sh
echo '__global__ void k() {}' > conftest.cu
nvcc -arch=sm_90 -ptx conftest.cu && cc -march=native -x c -c /dev/null -o /dev/null || exit 1
test -f "$(dirname "$(command -v nvcc)")/../include/cuda.h" || exit 2
echo 'int rhash_count(); int main() { return !rhash_count(); }' > conftest.c
$CC conftest.c -lrhash && ldd a.out | grep 'toolchain/lib/librhash' && ./a.out || exit 3
echo "#define WHERE \\"$1\\"" > where.h
echo "PREFIX = $1" >> Makefile
"""
    commands = [["./configure", "{{ prefix }}"], ["make", "install"]]
    as_kind(project, tools, "make").set({"build.env": None, "build.commands": commands})
    project.write("tiny/configure", configure).chmod(0o755)
    project.append("tiny/host.cpp", '#include "where.h"\nconst char *where = WHERE;')
    built = project.build()
    assert sum(built["compiled"].values()) == 2
    (row,) = json.loads(project.files(built)["info/paths.json"])["paths"]
    assert (row["_path"], row["file_mode"]) == ("lib/libtiny.so", "binary")


def test_an_nvcc_that_is_named_by_its_path_is_refused(project, tools):
    as_kind(project, tools, "make").set({"build.env.NVCC_CCBIN": "g++"})
    project.replace("tiny/Makefile", "\tnvcc", "\t../toolchain/bin/nvcc -Xcompiler=-fPIC")
    assert "never ran depbuild's nvcc" in project.build(status=1)["error"]


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("subfolder", {"install": None}),
        pytest.param("meson", {"meson.options.installs": False}, marks=pytest.mark.slow),
    ],
)
def test_what_will_install_nothing_is_not_compiled(project, tools, kind, keys):
    as_kind(project, tools, kind).set(keys)
    failed = project.build(status=1)
    assert "installs no files" in failed["error"] and "[install]" in failed["error"]
    assert sum(failed["compiled"].values()) == 0


def test_a_build_file_in_another_place_is_pointed_to(project, tools):
    as_kind(project, tools, "subfolder").set({"build": None})
    assert "It has cpp/CMakeLists.txt. Set system and directory" in project.build(status=2)["error"]
    project.set({"build.directory": "src"})
    assert "build.directory: the source has no src" in project.build(status=2)["error"]


def test_the_shell_opens_where_the_build_failed(project):
    project.add_small("", {"z.c": "wrong"}, sources="z.c")
    error = project.build("--archs", "8.0", status=1)["error"]
    assert f"`depbuild shell {NAME} --archs 8.0` opens a shell where it failed." in error

    def shell(*words, **options):
        return project.run("shell", NAME, "--archs", "8.0", *words, **options)

    sandbox = project.root / "build/trial" / NAME / "compile"
    assert shell("--", "pwd", "-P").stdout == f"{sandbox}/build\n"
    assert "z.c:1:1: error" in shell("--", "ninja", "-j", "1", status=1).stdout
    refused = shell("--", "nvcc", "-arch=sm_90", "-c", "../src/k.cu", status=1)
    assert "missing: 8.0" in refused.stderr
    (sandbox / "src/z.c").write_text("int z;")
    shell("--", "ninja")
    assert "cannot run no-such" in shell("--", "no-such", status=2).stderr

    project.env["SHELL"] = "/bin/sh"
    typing = project.start("shell", NAME, "--archs", "8.0", "--fresh", stdin=subprocess.PIPE)
    printed, _ = typing.communicate("cat ../src/z.c; ls build.ninja; exit 7")
    assert (printed, typing.returncode) == ("wrongbuild.ninja\n", 7)


def test_meson_takes_the_locked_toolkit_when_a_c_project_asks_for_a_version(project, tools):
    """Without a version that it can read, it would look for the machine's toolkit."""
    as_kind(project, tools, "meson").write(
        "tiny/meson.build",
        "project('tiny', 'c')\ncuda = dependency('cuda', version: '>=10')\n"
        "assert(cuda.version().startswith('13.0'))\nerror('found ' + cuda.version())\n",
    )
    assert "Problem encountered: found 13.0" in project.build(status=1)["error"]
    assert (
        "/usr/local/cuda"
        not in (project.work / "compile/build/meson-logs/meson-log.txt").read_text()
    )
