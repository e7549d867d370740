"""The advice for a failed command fits its cause."""

import os

import pytest

from depbuild.base.errors import BuildError
from depbuild.builders.failure import run_or_explain
from depbuild.sandbox import layout

NO_HEADER = "../src/f.c:1:10: fatal error: {}: No such file or directory"
KILLED = "the compiler was killed"


@pytest.fixture
def told(tmp_path):
    """The error for a command that prints these lines, in a sandbox with these files."""
    (tmp_path / layout.LOCKED).symlink_to(tmp_path)
    (tmp_path / "build").mkdir()

    def error(output, *files, kind="build"):
        for name in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        command = ["sh", "-c", 'echo "$0"; false', output]
        log, cwd = tmp_path / "log", tmp_path / "build"
        with pytest.raises(BuildError) as failed:
            run_or_explain("it", command, log=log, cwd=cwd, env=os.environ, kind=kind)
        return str(failed.value)

    return error


@pytest.mark.parametrize(
    ("header", "file", "advice"),
    [
        ("own.h", "src/feature/own.h", "in the library's own source, as feature/own.h"),
        ("../api/own.h", "src/a/api/own.h", "in the library's own source, as a/api/own.h"),
        ("made.h", "build/gen/made.h", "in the build folder, as gen/made.h"),
        ("lib/config.h", "src/cmake/config.h.in", "yet to be made from cmake/config.h.in"),
        ("Eigen/Core", "toolchain/include/eigen3/Eigen/Core", "include/, as eigen3/Eigen/Core"),
        ("other/own.h", "src/feature/own.h", "Add the conda package that has other/own.h"),
        ("own.h", "src/unknown.h", "Add the conda package that has own.h"),
        ("cufft.h", "src/hip/cufft.h", '"libcufft-dev"'),
    ],
)
def test_a_missing_header(told, header, file, advice):
    assert advice in told(NO_HEADER.format(header), file)


def test_a_header_that_the_test_lacks_may_be_one_that_was_not_installed(told):
    error = told(NO_HEADER.format("api.h"), kind="test build")
    assert "[install]" in error and "test_requires" in error


@pytest.mark.parametrize(
    ("output", "is_named"),
    [
        ("b.cpp:(.text+0xa4): undefined reference to `void fill<float>(float*)'", True),
        ("ld.lld: error: undefined hidden symbol: void ns::fill<float>(float*)", True),
        ("b.cpp:(.text+0xa4): undefined reference to `int count<float>(float*)'", False),
        ("b.cpp:(.text+0xa4): undefined reference to `fill(std::vector<int>)'", False),
    ],
)
def test_a_kernel_templates_stub(told, output, is_named):
    assert ("-static-global-template-stub=false" in told(output)) == is_named


@pytest.mark.parametrize(
    "output",
    [
        "cc1plus: out of memory allocating 65536 bytes",
        "x86_64-conda-linux-gnu-g++: fatal error: Killed signal terminated program cc1plus",
        "nvcc error   : 'cicc' died due to signal 9 (Kill signal)",
        "ptxas fatal   : Memory allocation failure",
        "virtual memory exhausted: Cannot allocate memory",
        "instance of 'std::bad_alloc'\n  what():  x\ndepbuild: error: cicc was killed by signal 6",
        "Killed\nmake: *** [Makefile:2: k.o] Error 137",
    ],
)
def test_a_compiler_that_lacks_memory(told, output):
    assert KILLED in told(output)
    assert KILLED not in told(output, kind="test")


def test_a_test_that_a_script_runs_is_no_compiler(told):
    error = told("CUDA error: out of memory\nmake: *** [Makefile:9: check] Error 1")
    assert "CUDA error: out of memory" in error and KILLED not in error
