"""Recipes that require recipes, really built."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from support.dask_cluster import DaskCluster
from support.projects import REPOSITORY, TestProject, system_lock
from support.stacks import StackProject

from depbuild.conda import installer
from depbuild.conda.info import read_json
from depbuild.recipe.lock import Needs, dump_lock

NAMES = ["base-cuda130", "mid-cuda130", "top-cuda130"]


@pytest.fixture(scope="module")
def first(tmp_path_factory, locked):
    """Three layers for two toolkits, and what the one command that built them said."""
    folder = tmp_path_factory.mktemp("stack")
    project = StackProject(folder / "project", folder / "compiler-cache")
    project.add_layers({cuda: locked(cuda) for cuda in ("12.6", "13.0")})
    return project, project.outcomes("build", "top-*")


@pytest.fixture
def stack(first, tmp_path):
    """A copy of that project, built."""
    shutil.copytree(first[0].root, tmp_path / "project", symlinks=True)
    project = StackProject(tmp_path / "project", first[0].env["DEPBUILD_COMPILER_CACHE"])
    project.run("build", "top-*")  # to take note of the sources' new place
    return project


@pytest.fixture
def micromamba(conda_forge, tmp_path):
    def create(project, *specs, dry_run=False, **env):
        channels = ["--override-channels", "-c", project.root / "dist", "-c", "conda-forge"]
        words = ["create", "-y", "-p", tmp_path / "env", *channels, *["--dry-run"] * dry_run]
        env |= {"MAMBA_ROOT_PREFIX": str(tmp_path / "mamba")}
        command = [conda_forge("micromamba"), *words, *specs]
        return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)

    return create


def work_of(outcomes):
    """For each recipe that was built, how many files it compiled."""
    return {n: one["compiled"]["local"] for n, one in outcomes.items() if one["status"] == "built"}


def answer_in(prefix):
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).top())"
    return int(subprocess.check_output([sys.executable, "-c", code, prefix / "lib/libtop.so"]))


def test_one_command_builds_all_layers_and_they_install_and_run(first, micromamba, tmp_path):
    project, outcomes = first
    order = [f"{name}-cuda{cuda}" for cuda in (126, 130) for name in ("base", "mid", "top")]
    assert list(work_of(outcomes).items()) == [(name, 1) for name in order]
    for toolkit in ("cuda126", "cuda130"):
        shutil.rmtree(tmp_path / "env", ignore_errors=True)
        assert micromamba(project, f"top-{toolkit}").returncode == 0
        assert answer_in(tmp_path / "env") == 721
        assert list(tmp_path.glob(f"env/conda-meta/base-{toolkit}-*"))
    assert "mid-" not in (project.root / "recipes/top/cuda130.lock").read_text()
    (index,) = read_json(project.root / outcomes["top-cuda130"]["artifacts"][0], "index.json")
    assert "mid-cuda130 >=1.0,<2.0a0" in index["depends"]
    assert index["depbuild_libraries"] == ["libtop.so"]
    assert "libmid.so" in index["depbuild_needed"]


@pytest.mark.slow
def test_a_published_dependent_keeps_the_library_that_it_links(stack, micromamba, tmp_path):
    """top links base too, though it requires only mid. base keeps its library outside lib/."""
    stack.replace("base/CMakeLists.txt", "EXPORT baseConfig)", "EXPORT baseConfig DESTINATION opt)")
    stack.append("base/CMakeLists.txt", "set_target_properties(base PROPERTIES SOVERSION 7)\n")
    stack.append(
        "top/CMakeLists.txt", "find_package(base)\ntarget_link_libraries(top PRIVATE base)"
    )
    stack.append("top/top.cu", 'extern "C" int base();\nint (*used)() = base;\n')
    built = stack.outcomes("build", "top-cuda130")["top-cuda130"]
    assert "base-cuda130 ==1.0" in json.loads(stack.files(built)["info/index.json"])["depends"]
    stack.set({"version": "1.1"}, "base")
    stack.replace("base/CMakeLists.txt", "SOVERSION 7", "SOVERSION 8")
    stack.outcomes("build", "base-cuda130")
    assert micromamba(stack, "top-cuda130").returncode == 0
    assert answer_in(tmp_path / "env") == 721


@pytest.mark.slow
def test_an_edit_at_the_bottom_rebuilds_what_it_reaches(stack, micromamba, tmp_path):
    assert work_of(stack.outcomes("build", "top-cuda130")) == {}
    stack.replace("base/base.cu", "return 1", "return 2")
    planned = stack.outcomes("plan", "top-cuda130")
    assert planned["top-cuda130"]["requires"] == ["mid-cuda130"]
    assert planned["top-cuda130"]["steps"][2]["reasons"] == ["if the result of mid-cuda130 changes"]
    edited = stack.outcomes("build", "top-cuda130")
    assert work_of(edited) == dict(zip(NAMES, [1, 0, 0], strict=True))
    assert edited["mid-cuda130"]["steps"][0]["reasons"] == ["base-cuda130 changed"]
    assert micromamba(stack, "top-cuda130").returncode == 0
    assert answer_in(tmp_path / "env") == 722

    stack.append("base/base.cu", "// The same files come out.\n")
    assert work_of(stack.outcomes("build", "top-cuda130")) == {"base-cuda130": 1}

    stack.append("base/base.h", "#ifndef base_EXPORTS\n#define base() 5\n#endif\n")
    assert work_of(stack.outcomes("build", "top-cuda130")) == dict(
        zip(NAMES, [1, 1, 0], strict=True)
    )


@pytest.mark.slow
def test_an_edited_stack_equals_a_clean_build(stack, tmp_path):
    stack.append("base/base.h", "#ifndef base_EXPORTS\n#define base() 5\n#endif\n")
    last = stack.outcomes("build", "top-cuda130")
    clean = StackProject(tmp_path / "another place", "off")
    for name in ("recipes", "base", "mid", "top"):
        shutil.copytree(stack.root / name, clean.root / name)
    again = clean.outcomes("build", "top-cuda130")
    assert [again[name]["artifacts"] for name in NAMES] == [last[n]["artifacts"] for n in NAMES]


@pytest.mark.slow
def test_a_dependency_that_was_built_alone_or_cleaned_is_noticed(stack):
    stack.add_doit().doit("clean", "base-cuda130")
    assert work_of(stack.outcomes("build", "mid-cuda130")) == {"base-cuda130": 0}
    stack.set({"version": "1.1"}, "base")
    stack.outcomes("build", "base-cuda130")
    stack.doit("mid-cuda130:package")
    (index,) = read_json(min(stack.root.glob("build/mid-cuda130/packages/*")), "index.json")
    assert "base-cuda130 >=1.1,<2.0a0" in index["depends"]


def test_a_failure_skips_the_dependents_and_the_report_says_why(stack):
    stack.set({"nightly": False}, "base")
    stack.append("base/base.cu", "#if __CUDACC_VER_MAJOR__ > 12\n#error broken\n#endif\n")
    night = stack.outcomes("nightly", "--no-outdated", status=1)
    assert [night[name]["status"] for name in NAMES] == ["failed", "skipped", "skipped"]
    assert night["top-cuda126"]["status"] == "up-to-date"
    why = "it requires base-cuda130, which failed"
    assert (night["top-cuda130"]["note"], night["top-cuda130"]["steps"]) == (why, [])
    assert why in (stack.root / "build/report/report.md").read_text().replace("\\", "")


@pytest.mark.slow
def test_a_trial_uses_trials(stack, tmp_path):
    before = {path: path.stat().st_mtime for path in stack.channel.iterdir()}
    tried = stack.outcomes("build", "mid-cuda130", "--archs", "8.0;9.0")
    assert [one["runs_on"]["9.0"] for one in tried.values()] == ["cubin", "cubin"]
    tried = stack.outcomes("build", "mid-cuda130", "--source", stack.root / "mid")
    assert work_of(tried) == {"base-cuda130": 0, "mid-cuda130": 0}
    assert all(one["artifacts"][0].startswith("dist/trial/") for one in tried.values())
    assert before == {path: path.stat().st_mtime for path in stack.channel.iterdir()}


@pytest.mark.slow
def test_what_a_dependency_runs_with_needs_no_new_lock(stack, locked):
    """As if base had been locked later, with a package that the others' locks lack."""
    section = locked("13.0")
    extra = [one for one in installer.solve(["lzo"], "linux-64") if one.name == "lzo"]
    needs = Needs("13.0", "conda", ("lzo",))
    later = replace(section, needs=needs, packages=(*section.packages, *extra))
    stack.write("recipes/base/cuda130.lock", dump_lock({"linux-64": later}))
    stack.set({"run_requires": ["lzo"]}, "base")
    stack.append("base/CMakeLists.txt", "target_link_libraries(base PRIVATE lzo2)")
    stack.append("base/base.cu", 'extern "C" int lzo_version();\nint (*used)() = lzo_version;\n')
    assert list(work_of(stack.outcomes("build", "top-cuda130"))) == NAMES

    stack.set({"run_exports": ["base-{{ toolkit }}", "libstdcxx <1"]}, "base")
    failed = stack.outcomes("build", "mid-cuda130", status=1)["mid-cuda130"]
    assert "no locked package meets the run dependency 'libstdcxx <1'" in failed["error"]


@pytest.mark.slow
def test_rebuild_the_shell_and_the_cluster_get_the_dependencies(stack, first, tmp_path):
    package = first[1]["top-cuda130"]["artifacts"][0]
    assert "identical" in stack.run("rebuild", package, "--cached").stdout
    stack.append("top/top.h", "// So that the shell has steps to run.\n")
    shown = stack.run("shell", "top-cuda130", "--", "cat", "../toolchain/include/base.h").stdout
    assert "int base()" in shown

    stack.replace("mid/mid.cu", "20", "30")
    with DaskCluster(tmp_path / "dask") as cluster:
        cluster.add_worker()
        built = stack.outcomes("build", "mid-cuda130", "--cluster", cluster.address)
    assert built["mid-cuda130"]["compiled"] == {"local": 0, "remote": 1, "cached": 0}

    for path in stack.channel.glob("base-*"):
        path.unlink()
    assert (
        "a build of base-cuda130 that is not in" in stack.run("rebuild", package, status=2).stderr
    )


@pytest.mark.slow
def test_variants_share_a_name_or_refuse_each_other(stack, micromamba):
    variants = {
        "old": {"version": "0.9", "name": "base-{{ toolkit }}", "toolkits": ["cuda130"]},
        "lean": {"constrains": ["zlib <1"], "run_exports": [], "toolkits": ["cuda130"]},
    }
    stack.set({"variants": variants}, "base")
    for name in variants:
        shutil.copy(
            stack.root / "recipes/base/cuda130.lock",
            stack.root / f"recipes/base/cuda130-{name}.lock",
        )
    built = stack.outcomes("build", "base-cuda130*")
    assert work_of(built) == {"base-cuda130-old": 0, "base-cuda130-lean": 0}
    assert "/base-cuda130-0.9-" in built["base-cuda130-old"]["artifacts"][0]
    assert "info/run_exports.json" not in stack.files(built["base-cuda130-lean"])
    assert work_of(stack.outcomes("build", "base-cuda130*")) == {}
    assert stack.run("prune", "--keep", "1").stdout == ""
    old = built["base-cuda130-old"]["artifacts"][0]
    assert "identical" in stack.run("rebuild", old, "--cached").stdout

    def solves(*specs):
        return micromamba(stack, *specs, dry_run=True).returncode == 0

    assert solves("base-cuda130 <1") and solves("base-cuda130-lean")
    assert not solves("base-cuda130", "base-cuda130-lean")
    assert not solves("base-cuda130-lean", "zlib")
    index = json.loads(stack.files(built["base-cuda130"])["info/index.json"])
    assert {"base-cuda126 <0.0a0", "base-cuda132 <0.0a0"} < {*index["constrains"]}


def test_inspect_says_which_gpus_a_file_does_not_cover(first):
    project, outcomes = first
    base, top = (outcomes[name]["artifacts"][0] for name in ("base-cuda130", "top-cuda126"))
    project.run("inspect", base, "--covers", top)
    project.run("inspect", base, "--covers", "8.6")
    done = project.run("inspect", base, "--covers", "8.0;9.0", "--json", status=1)
    assert "8.0;9.0 serves 9.0 (H100), and" in done.stderr
    assert json.loads(done.stdout)["uncovered"] == ["9.0"]
    assert "12.0 (RTX" in project.run("inspect", base, "--covers", "8.0+PTX", status=1).stderr
    assert "absent.so" in project.run("inspect", base, "--covers", "absent.so", status=2).stderr


@pytest.mark.slow
def test_each_pytorch_extension_takes_its_own_pytorch_alone(tmp_path, micromamba):
    example = REPOSITORY / "examples/torch-extension"
    project = TestProject(tmp_path / "project", tmp_path / "compiler-cache")
    for name in ("recipes", "saxpy"):
        shutil.copytree(example / name, project.root / name)
    code = (
        "import torch, saxpy; y = torch.ones(2); saxpy.saxpy(2, torch.ones(2), y);"
        "print(y.tolist(), saxpy.built_for()[:4], torch.__version__[:4])"
    )
    for own, other in (("2.5", "2.10"), ("2.10", "2.5")):
        name = f"saxpy-cuda129-torch{own.replace('.', '')}"
        project.build(name=name)
        gpu = {"CONDA_OVERRIDE_CUDA": "12.9"}
        assert micromamba(project, name, f"pytorch {other}.*", dry_run=True, **gpu).returncode
        assert micromamba(project, name, f"pytorch {own}.* cuda*", **gpu).returncode == 0
        told = subprocess.check_output([tmp_path / "env/bin/python", "-c", code], text=True)
        assert told == "[3.0, 3.0] {0} {0}\n".format(f"{own}."[:4])
        shutil.rmtree(tmp_path / "env")


@pytest.mark.slow
def test_static_layers_pass_on_what_they_link_and_the_prefix(stack, micromamba, tmp_path):
    stack.replace("mid/CMakeLists.txt", "SHARED", "STATIC")
    stack.replace("top/CMakeLists.txt", "find_package", "find_package(base)\nfind_package")
    stack.append(
        "mid/CMakeLists.txt",
        'file(WRITE where.h "#define WHERE \\"${CMAKE_INSTALL_PREFIX}/share\\"")\n'
        "install(FILES where.h DESTINATION include)\n",
    )
    stack.append("top/top.cu", "#include <where.h>\nconst char *where = WHERE;\n")
    stack.set({"requires": ["base-{{ toolkit }} <2"]}, "mid")
    done = stack.run("build", "top-cuda130")
    assert "holds a path of this build" not in done.stderr
    (index,) = read_json(min(stack.root.glob("build/mid-cuda130/packages/*")), "index.json")
    assert "base-cuda130 <2" in index["depends"]
    assert (
        micromamba(stack, "top-cuda130 * " + done.stdout.split("-")[-1].split(".")[0]).returncode
        == 0
    )
    assert answer_in(tmp_path / "env") == 721
    assert f"{tmp_path}/env/share\0".encode() in (tmp_path / "env/lib/libtop.so").read_bytes()


@pytest.mark.slow
def test_a_layer_may_have_no_gpu_code_and_its_constraints_hold(stack):
    stack.set({"verify.gpu_code": False, "archs": "7.5", "constrains": ["mid-cuda130 >1"]}, "base")
    assert (
        "has GPU code" in stack.outcomes("build", "mid-cuda130", status=1)["base-cuda130"]["error"]
    )
    stack.replace("base/base.cu", "__global__ ", "")
    failed = stack.outcomes("build", "mid-cuda130", status=1)["mid-cuda130"]
    assert "allows only mid-cuda130 >1" in failed["error"]


@pytest.mark.slow
def test_a_merge_takes_a_package_only_with_what_it_was_built_with(stack):
    def job(name):
        stack.run("nightly", "--no-outdated", name, "--report", f"jobs/{name}")
        shutil.copytree(stack.root / "dist", stack.root / f"jobs/{name}/dist")

    def merged(status, *more):
        night = stack.outcomes(
            "nightly", "--no-outdated", "mid-cuda130", *more, "--merge", "jobs", status=status
        )
        return night["mid-cuda130"]

    job("mid-cuda130")
    assert merged(0)["artifacts"]  # base is in the channel
    assert merged(1, "base-cuda130")["note"] == "it requires base-cuda130, which failed"
    job("base-cuda130")
    assert merged(0)["artifacts"]
    shutil.rmtree(stack.root / "jobs/base-cuda130")
    stack.append("base/base.h", "// Another header.\n")
    job("base-cuda130")
    assert "its job built another base-cuda130" in merged(1)["error"]


@pytest.mark.slow
def test_a_diamond_on_the_system_toolchain_is_the_same_in_any_folder(tmp_path, toolchain):
    compilers = toolchain("13.0") / "bin/x86_64-conda-linux-gnu"

    def built_in(folder):
        project = StackProject(tmp_path / folder, tmp_path / "cache").add_layers({"13.0": None})
        project.env |= {"CC": f"{compilers}-gcc", "CXX": f"{compilers}-g++"}
        project.env["CUDA_HOME"] = str(toolchain("13.0"))
        for name in ("base", "mid", "top"):
            project.set({"toolchain": "system"}, name)
            project.write(f"recipes/{name}/cuda130.lock", system_lock())
        project.set({"requires": ["base-cuda130", "mid-cuda130"]}, "top")
        return project.run("build", "top-cuda130").stdout

    assert built_in("one") == built_in("a-longer-name")


def test_the_programs_that_a_build_runs_can_load_what_it_requires(stack):
    stack.write("mid/trial.cpp", "#include <base.h>\nint main() { return base() != 1; }\n")
    stack.append(
        "mid/CMakeLists.txt",
        'try_run(status compiled SOURCES "${CMAKE_SOURCE_DIR}/trial.cpp" LINK_LIBRARIES -lbase)\n'
        "install(FILES trial.cpp DESTINATION share RENAME status-${status})\n"
        "add_executable(generator trial.cpp)\ntarget_link_libraries(generator -lbase)\n"
        "add_custom_target(generate ALL generator)\n",
    )
    built = stack.outcomes("build", "mid-cuda130")["mid-cuda130"]
    assert "share/status-0" in stack.files(built)
