"""The faults that MAGMA's patches mend, on a stand-in that has them too."""

import re
import shutil
import subprocess

import pytest
from support.magma import add_mocked_launches
from support.projects import REPOSITORY, TestProject

STAND_IN = REPOSITORY / "tests/data/magma-stand-in"


@pytest.fixture
def mocked(tmp_path, shared_compiler_cache):
    """test_main_job.py builds this project unharmed, and there no case is wrong."""
    project = TestProject(tmp_path, shared_compiler_cache).add_shipped("magma")
    add_mocked_launches(project)
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    return project


def wrong_cases(project, source=STAND_IN):
    project.build("--source", source, "--archs", "9.0", name="magma-cuda130", status=1)
    log = (project.root / "build/trial/magma-cuda130/logs/test.log").read_text()
    return set(re.findall(r"wrong: (.*) \(", log))


@pytest.mark.slow
def test_without_the_patch_a_launch_that_magma_gets_over_leaves_its_error(mocked):
    mocked.set({"patches": ["cmakelists.patch.j2"]}, "magma")
    assert wrong_cases(mocked) == {
        "the recipe's batched LU",
        "a second try within a function",
        "a failure that MAGMA ignores",
        "a narrower kernel, after that",
    }


@pytest.mark.slow
def test_the_recipes_batched_lu_checks_the_factors(mocked):
    source = shutil.copytree(STAND_IN, mocked.root / "source")
    mocked.replace("source/src/dgetrf_batched.cpp", "infos[i] = 0;", "infos[i] = 0, a[i][7] += i;")
    assert wrong_cases(mocked, source) == {"the recipe's batched LU"}


def test_c_before_c23_can_include_the_headers_of_2_9_0(tmp_path, toolchain):
    project = TestProject(tmp_path, "off").add_shipped("magma")
    source = shutil.copytree(STAND_IN, project.root / "source")
    project.write("made/magma_config.h", "#define AS_2_9_0\n")
    for header in ("cublas_v2.h", "cusparse.h"):
        project.write(f"made/{header}", "typedef void *cublasHandle_t, *cusparseHandle_t;\n")

    def complaints():
        gcc = toolchain("13.0") / "bin/x86_64-conda-linux-gnu-gcc"
        flags = ["-std=c17", "-fsyntax-only", "-Imade", "-Isource/include"]
        command = [gcc, *flags, "recipes/magma/test/as_pytorch.c"]
        return subprocess.run(command, cwd=project.root, capture_output=True, text=True).stderr

    assert "unknown type name" in complaints()
    patches = project.run("render", "magma-cuda126-v29").stdout
    subprocess.run(["patch", "-p1"], cwd=source, input=patches, text=True, check=True)
    assert complaints() == ""
