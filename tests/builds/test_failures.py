"""A build that fails shows why on its first screen, and fails early."""

import pytest
from support.sandboxes import TestSandbox

from depbuild.base.errors import BuildError
from depbuild.builders.failure import run_or_explain

NOISE = "".join(f"echo warning: noise {number}; " for number in range(30))
FILES = {
    "a.c": "int twice_defined = 1;",
    "b.c": "int twice_defined = 2;",
    "main.c": "int gone(void); int main() { return gone(); }",
    "far.cu": "__device__ int far(); __global__ void k(int *p) { *p = far(); }",
    "new.cu": '__global__ void k() { asm("setmaxnreg.inc.sync.aligned.u32 240;"); }',
    "fft.c": "#include <cufft.h>",
    "odd.c": "#include <odd.h>",
    "quoted.c": 'void f() { char *unused = "error: out of memory"; }',
    "many.c": "".join(f"int f{n}() {{ return undeclared_{n}; }}\n" for n in range(200)),
    "gen.py": "def deep(n):\n    deep(n - 1) if n else {}['the key']\ndeep(3)",
}
# A command, what the error must show, and what it must advise.
FAILURES = [
    ("cc -shared a.c b.c", "multiple definition of `twice_defined'", "Two files define"),
    ("cc main.c", "undefined reference to `gone'", "missing from the link"),
    ("cc main.c -lcublas_static", "cannot find -lcublas_static", '"libcublas-static"'),
    ("cc -c fft.c", "cufft.h: No such file", '"libcufft-dev"'),
    ("cc -c odd.c", "odd.h: No such file", "package that has odd.h"),
    ("cc -c many.c", "'undeclared_0' undeclared", ""),
    ("nvcc -c far.cu", "Unresolved extern function '_Z3farv'", "separable compilation"),
    ("nvcc -dc far.cu && nvcc -dlink far.o", "Undefined reference to '_Z3farv'", "device link"),
    ("nvcc -c -arch=sm_80 new.cu", "setmaxnreg", "does not fit one of the GPU targets"),
    ("nvcc -c -arch=sm_35 new.cu", "Unsupported gpu architecture", "a GPU target of its own"),
    ("no-such-tool", "no-such-tool", "Add the conda package"),
    ("echo The schema is odd; exit 3", "The schema is odd", ""),
    ("echo error: see below; " + NOISE + "python gen.py", "KeyError: 'the key'", ""),
    ("cc -Wall -c quoted.c; " + NOISE + "cc -c many.c", "'undeclared_0' undeclared", ""),
    ("make -f /dev/null absent; cc -c many.c", "'undeclared_0' undeclared", ""),
    ("make -f /dev/null absent.h", "No rule to make target 'absent.h'", "add its command to"),
]


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory, locked):
    return TestSandbox(tmp_path_factory.mktemp("failures") / "sandbox", locked("13.0"), None, FILES)


@pytest.mark.parametrize("runner", ["ninja", "make"])
@pytest.mark.parametrize(("command", "cause", "advice"), FAILURES, ids=lambda text: text[:24])
def test_the_cause_is_shown(sandbox, runner, command, cause, advice):
    rules = f"rule r\n  command = {NOISE}{command}\nbuild out: r\n"
    sandbox.write("build.ninja", rules)
    sandbox.write("Makefile", f"out:\n\t@{NOISE}{command}\n")
    log, program = (
        sandbox.cwd / "log",
        sandbox.sandbox.program("ninja") if runner == "ninja" else runner,
    )
    with pytest.raises(BuildError) as failed:
        run_or_explain("compiling", [program], log=log, cwd=sandbox.src, env=sandbox.env)
    *shown, last = str(failed.value).splitlines()
    assert shown[0].startswith("compiling failed") and "memory" not in shown[0]
    assert len(shown) <= 20
    assert cause in "\n".join(shown)
    assert advice in shown[-1]
    assert last == f"  The full log is {log}"


@pytest.mark.slow
def test_cmakes_own_error_counts_over_an_earlier_one_that_it_survived(project):
    project.add_small(
        'execute_process(COMMAND sh -c "echo fatal: not a repository; seq 30")\n'
        "find_package(CUDAToolkit)\ntarget_link_libraries(tiny CUDA::cusolver)"
    )
    error = project.build(status=1)["error"]
    assert "not a repository" not in error
    assert 'cusolver is in conda\'s "libcusolver-dev"' in error


def test_a_file_that_names_a_missing_cuda_header_is_compiled_first(cold):
    files = {
        "z.c": '#include "sub/outer.h"',
        "sub/outer.h": '#include "inner.h"',
        "sub/inner.h": "#include <cuda_profiler_api.h>",
    }
    failed = cold.add_small("", files, sources="z.c").build("--jobs", "1", status=1)
    assert 'cuda_profiler_api.h is in conda\'s "cuda-profiler-api"' in failed["error"]
    assert sum(failed["compiled"].values()) == 0


def test_a_file_that_failed_last_time_is_compiled_first(cold):
    cold.add_small("", {"z.c": "wrong"}, sources="z.c")
    assert cold.build("--jobs", "1", status=1)["compiled"]["local"] == 1
    cold.append("tiny/k.cu", "int changed;")
    assert sum(cold.build("--jobs", "1", status=1)["compiled"].values()) == 0


def test_a_failure_does_not_wait_for_what_is_running(project):
    project.add_small("add_custom_target(a ALL sleep 1000)\nadd_custom_target(b ALL false)")
    assert "compiling failed at CMakeFiles/b" in project.build("--jobs", "2", status=1)["error"]


@pytest.mark.slow
def test_a_kernel_template_from_another_file_needs_the_flag_that_is_named(project):
    kernel = "template <class X> __global__ void fill(X *x)"
    files = {
        "a.cu": f"{kernel} {{ *x = 1; }}\ntemplate __global__ void fill<float>(float *);",
        "k.cu": f"{kernel};\nvoid go(float *x) {{ fill<float><<<1, 1>>>(x); }}",
    }
    flag = "-static-global-template-stub=false"
    assert f"Add {flag}" in project.add_small("", files, sources="a.cu").build(status=1)["error"]
    project.set({"cmake.defines.CMAKE_CUDA_FLAGS": flag})
    project.build()


@pytest.mark.slow
def test_a_test_that_runs_out_of_memory_is_a_failed_test(project):
    project.add_small().set({"test": "test"})
    project.write(
        "recipes/tiny/test/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.25)\nproject(t NONE)\nenable_testing()\n"
        'add_test(NAME big COMMAND sh -c "echo nvcc: out of memory && false")',
    )
    error = project.build(status=1)["error"]
    assert error.startswith("the test failed\n") and "--jobs" not in error
