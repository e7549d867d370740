"""`depbuild test`, and the packages that a recipe's test requires."""

import json
import shutil

import pytest
from support.projects import REPOSITORY, TestProject

from depbuild.arch.vendor import CUDA
from depbuild.cli import main

TESTS = """\
cmake_minimum_required(VERSION 3.25)
project(t NONE)
enable_testing()
add_test(NAME plain COMMAND true)
add_test(NAME shy COMMAND sh -c "exit 77")
add_test(NAME kernel COMMAND false)
set_tests_properties(shy PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties(kernel PROPERTIES LABELS gpu)
"""


@pytest.fixture
def with_gpu(tmp_path, monkeypatch, capsys):
    """The command's status and tests, on a machine that claims a GPU."""

    def run(capability, *words):
        (program := tmp_path / "bin/nvidia-smi").parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\necho {capability}\n")
        program.chmod(0o755)
        with monkeypatch.context() as patch:
            patch.setenv("PATH", str(program.parent), prepend=":")
            patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
            patch.setitem(vars(CUDA), "device_files", (tmp_path,))
            status = main(["test", "--json", *map(str, words)])
        return status, {one["name"]: one for one in json.loads(capsys.readouterr().out)["tests"]}

    return run


def test_it_says_what_ran_and_why_the_rest_did_not(project, tmp_path, with_gpu):
    project.write("recipes/tiny/test/CMakeLists.txt", TESTS)
    project.set({"test": "test", "formats": ["tar.bz2"]})
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    package = shutil.move(
        project.root / project.build()["artifacts"][0], tmp_path / "any name.tar.bz2"
    )
    shutil.rmtree(project.root)

    elsewhere = TestProject(tmp_path / "elsewhere", "off")
    elsewhere.env["CUDA_VISIBLE_DEVICES"] = "-1"
    refused = elsewhere.run("test", package, "--require-gpu", "--offline", status=1)
    assert [" ".join(line.split()) for line in refused.stdout.splitlines()] == [
        "passed it installs and loads",
        "passed plain",
        "skipped shy the test's own choice (SKIP_RETURN_CODE=77)",
        "skipped kernel CUDA_VISIBLE_DEVICES hides every GPU",
    ]
    assert "--require-gpu: kernel did not run" in refused.stderr

    status, tests = with_gpu("7.5", package)
    assert (status, tests["kernel"]["why"]) == (
        0,
        "the package has no code for this machine's GPU, 7.5",
    )
    assert "choose another" in with_gpu("8.6 7.5", package)[1]["kernel"]["why"]
    status, tests = with_gpu("8.6", package)
    assert (status, tests["kernel"]["status"], tests["plain"]["status"]) == (1, "failed", "passed")


@pytest.mark.slow
def test_magmas_solve_checks_its_residual(tmp_path, shared_compiler_cache, with_gpu):
    """The stand-in solves with the test's LAPACK, so the check itself runs without a GPU."""
    project = TestProject(tmp_path / "project", shared_compiler_cache).add_shipped("magma")
    source = shutil.copytree(REPOSITORY / "tests/data/magma-stand-in", project.root / "source")
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    project.append(
        "source/CMakeLists.txt", "find_library(L lapack)\nif(L)\nmessage(FATAL_ERROR)\nendif()\n"
    )

    def built(status=0):
        return project.build(
            "--source", source, "--archs", "9.0", name="magma-cuda130", status=status
        )

    right = built()
    assert not any(
        "lapack" in spec for spec in json.loads(project.files(right)["info/index.json"])["depends"]
    )
    _, tests = with_gpu("9.0", project.root / right["artifacts"][0], "--require-gpu")
    assert tests["solve"]["status"] == "passed"  # batched_lu would need a real GPU
    project.replace("source/src/gesv.cpp", "return *info;", "b[7] *= 1.000001;\n  return *info;")
    status, tests = with_gpu("9.0", project.root / built()["artifacts"][0])
    assert (status, tests["solve"]["status"], tests["version"]["status"]) == (1, "failed", "passed")

    project.replace("recipes/magma/recipe.toml", "OpenMP = true", "OpenMP = false")
    assert "undefined reference to `omp_get_max_threads'" in built(status=1)["error"]


def test_packages_that_it_cannot_test_are_named(tmp_path):
    elsewhere = TestProject(tmp_path, "off")
    (old,) = REPOSITORY.glob("tests/data/release-0.1.0/project/dist/linux-64/*.conda")
    assert "is from depbuild 0.1.0" in elsewhere.run("test", old, status=2).stderr
    elsewhere.write("cut.conda", old.read_bytes()[:300])
    assert "not a readable conda package" in elsewhere.run("test", "cut.conda", status=2).stderr
    assert "no such file" in elsewhere.run("test", "absent.conda", status=2).stderr
