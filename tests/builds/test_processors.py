"""A package uses only the instructions of the processors that can install it."""

import json
import os
import shlex
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from support.projects import TestProject

from depbuild.base import settings
from depbuild.base.errors import BuildError
from depbuild.compiler.command import Command
from depbuild.compiler.compile_commands import CompileCommand
from depbuild.compiler.flag_check import FlagCheck
from depbuild.compiler.instructions import Instructions
from depbuild.plan.make import make_plan
from depbuild.plan.model import Request
from depbuild.recipe.lock import Needs, Section
from depbuild.recipe.project import RecipeFiles
from depbuild.sandbox.folder import Sandbox
from depbuild.toolchain.model import Compilers, Hip, Toolchain

pytestmark = pytest.mark.skipif(settings.host_platform() != "linux-64", reason="flags for x86-64")
CLANG = shutil.which("clang++-15")
needs_clang = pytest.mark.skipif(not CLANG, reason="needs Debian's hipcc")
V3 = "_x86_64-microarch-level >=3"


def plan_of(project):
    return make_plan(Request(RecipeFiles(project.root, "tiny", "cuda130")))


@pytest.fixture
def checking(tmp_path, toolchain, locked):
    """`checking(keys)` is the flag check of a recipe with those keys, and its sandbox."""
    project = TestProject(tmp_path / "project", "off").add_tiny()
    sandbox = Sandbox(tmp_path / "compile", Toolchain(locked("13.0"), "linux-64", "one"), 1)
    sandbox.src.mkdir(parents=True)
    sandbox.prefix.symlink_to(toolchain("13.0"))
    for name in ("f.c", "f_avx2.c", "k.cu"):
        (sandbox.src / name).write_text(f"// {name}\n")
    (sandbox.src / "flags.rsp").write_text("-O2 '-mavx2'")
    (sandbox.src / "nvcc.rsp").write_text("-Xcompiler -mavx2")

    def make(keys=()):
        project.set(dict(keys))
        check = FlagCheck(plan_of(project), sandbox, is_final=True)
        reals = {"cc": sandbox.real_cc, "nvcc": sandbox.program("nvcc")}

        def refusal(line):
            name, *words = shlex.split(line)
            answer = check.judge(str(sandbox.src), [str(reals[name]), *words])
            return answer if isinstance(answer, str) else None

        return SimpleNamespace(check=check, refusal=refusal, sandbox=sandbox)

    return make


@pytest.mark.parametrize(
    ("line", "enables", "fix"),
    [
        ("cc -msse4.2 -maes -c f.c", "AES, CRC32, POPCNT, SSE4_1, SSE4_2, SSSE3", "allow_native"),
        ("cc -mpopcnt f.c -o program", "POPCNT", 'cpu = "x86-64-v2"'),
        ("cc -mavx2 -march=x86-64 -c f.c", "AVX2", 'cpu = "x86-64-v3"'),
        ("cc -march=x86-64-v4 -S f.c", "AVX512BW", 'cpu = "x86-64-v4"'),
        ("cc -march=native -c f.c", "x86-64 lacks", "allow_native_cpu"),
        ("cc -Wp,-DA,-mbmi2 -c f.c", "BMI2", "x86-64-v3"),
        ("cc -Xpreprocessor -mbmi2 -c f.c", "BMI2", "x86-64-v3"),
        ("cc --machine-bmi2 -c f.c", "BMI2", "x86-64-v3"),
        ("cc @flags.rsp -c f.c", "AVX2", "x86-64-v3"),
        ("cc -Wp,@flags.rsp -c f.c", "AVX2", "x86-64-v3"),
        ("nvcc -Xcompiler=-O2,-mavx2 -c k.cu", "AVX2", "x86-64-v3"),
        ("nvcc --compiler-options '-O2 -mavx2' -c k.cu", "AVX2", "x86-64-v3"),
        ("nvcc -Xcompiler @flags.rsp -c k.cu", "AVX2", "x86-64-v3"),
        ("nvcc --options-file nvcc.rsp -c k.cu", "AVX2", "x86-64-v3"),
        ("nvcc -forward-unknown-to-host-compiler -mavx2 -c k.cu", "AVX2", "x86-64-v3"),
    ],
)
def test_instructions_beyond_the_baseline_are_refused(checking, line, enables, fix):
    refusal = checking().refusal(line)
    assert "so it may crash on another processor" in refusal
    assert enables in refusal and fix in refusal


@pytest.mark.parametrize(
    ("cpu", "line"),
    [
        ("x86-64", "cc -march=nocona -mtune=native -m64 -mfpmath=sse -mcmodel=large -c f.c"),
        ("x86-64", "cc -march=native -march=x86-64 -mbmi -mno-bmi -mlong-double-64 -c f.c"),
        ("x86-64", "cc -DFLAGS=-mavx2 -Xlinker -melf_x86_64 f.c"),
        ("x86-64", "cc -mavx2 -shared f_avx2.o -o libf.so"),
        ("x86-64", "nvcc -m64 -maxrregcount=32 -Xptxas -maxrregcount=32 -c k.cu"),
        ("x86-64-v2", "cc -march=x86-64-v2 -c f.c"),
        ("x86-64-v3", "cc -march=x86-64-v3 -c f.c"),
        ("x86-64-v4", "cc -march=x86-64-v4 -c f.c"),
    ],
)
def test_what_the_level_has_is_allowed(checking, cpu, line):
    assert checking({"cpu": cpu}).refusal(line) is None


def test_a_level_allows_no_more_and_adds_no_flag(checking):
    one = checking({"cpu": "x86-64-v3"})
    plain = [str(one.sandbox.real_cc), "-c", "f.c"]
    assert one.check.judge(str(one.sandbox.src), plain) == plain
    refusal = one.refusal("cc -mavx512f -c f.c")
    assert "enables AVX512F" in refusal and "which x86-64-v3 lacks" in refusal


def test_only_the_files_of_cpu_dispatch_may_use_more(checking):
    one = checking({"verify.cpu_dispatch": ["*_avx2.c", "*_fma.o"]})
    assert one.refusal("cc -mavx2 -c f_avx2.c") is None
    assert one.refusal("cc -mfma -c f.c -o f_fma.o") is None
    assert one.check.cpu.level == "x86-64"
    assert one.refusal("cc -mavx2 -c f_avx2.c f.c").startswith("f.c is compiled with -mavx2")


def test_allow_native_cpu_allows_all_and_learns_the_level(checking):
    one = checking({"allow_native_cpu": True})
    assert one.refusal("cc -mavx2 -maes -c f.c") is None
    assert one.refusal("cc -msse4.2 -c f.c") is None
    assert (one.check.cpu.level, one.check.cpu.beyond_all_levels) == ("x86-64-v3", {"AES"})


def test_a_trial_fails_alone_but_a_copy_of_the_librarys_file_ends_the_build(checking):
    one = checking()
    (one.sandbox.src / "trial").mkdir()
    (one.sandbox.src / "trial/f.c").write_text("int main() {}")
    assert "AVX2" in one.refusal("cc -mavx2 -c trial/f.c")
    assert "-mno-such-flag" in one.refusal("cc -mno-such-flag -c f.c")
    assert one.refusal("cc -c f.c") is None
    shutil.copy(one.sandbox.src / "f.c", one.sandbox.src / "trial")
    assert "AVX2" in one.refusal("cc -mavx2 -c trial/f.c")
    assert one.refusal("cc -c f.c").startswith("trial/f.c is compiled with -mavx2")


def test_listed_commands_cost_one_question_for_each_set_of_flags(checking, monkeypatch):
    one, asked, run = checking({"cpu": "x86-64-v2"}), [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *a, **k: asked.append(a) or run(*a, **k))

    def listed(flags, count):
        files = (f"{one.sandbox.src}/{number}.c" for number in range(count))
        line = f"{one.sandbox.cc} {flags} -DFILE={{0}} -c {{0}}"
        return [CompileCommand(file, "x.o", line.format(file)) for file in files]

    one.check.check(listed("-msse4.1", 50) + listed("", 50))
    assert len(asked) == 4  # and two are for the levels
    with pytest.raises(BuildError, match=r"0\.c is compiled with -mavx,"):
        one.check.check(listed("-mavx", 1))


def beyond_baseline(folder, platform, compilers, line):
    locked = Section(Needs("13.0", "system", ()), ())
    sandbox = Sandbox(folder / "compile", Toolchain(locked, platform, "one", compilers), 1)
    command = Command(shlex.split(line), str(folder))
    return next(Instructions(sandbox).beyond_each_level(command))[1]


def script(path, text):
    path.write_text(f'#!/bin/sh\nexec {text} "$@"\n')
    path.chmod(0o755)
    return str(path)


def test_a_compilers_own_default_counts(tmp_path):
    cc = script(tmp_path / "cc", "gcc -mssse3")
    compilers = Compilers("/nvcc", cc, cc, "/")
    assert beyond_baseline(tmp_path, "linux-64", compilers, f"{cc} -c f.c") == {"SSSE3"}


@needs_clang
@pytest.mark.parametrize(
    ("flags", "beyond"),
    [
        ("-mbmi2", {"BMI2"}),
        ("-Xarch_host -mbmi2", {"BMI2"}),
        ("-Xclang -target-feature -Xclang +bmi2", {"BMI2"}),
        ("-mllvm -amdgpu-early-inline-all=true -mcumode -munsafe-fp-atomics -mcpu=gfx906", set()),
    ],
)
def test_hipcc_is_asked_about_its_host_code(tmp_path, flags, beyond):
    compilers = Compilers("/usr/bin/hipcc", "/usr/bin/gcc", "/usr/bin/g++", "/usr", Hip(CLANG, ()))
    line = f"/usr/bin/hipcc --offload-arch=gfx906 {flags} -c k.hip"
    assert beyond_baseline(tmp_path, "linux-64", compilers, line) == beyond


@needs_clang
@pytest.mark.parametrize(
    ("flags", "beyond"),
    [
        ("-mtune=neoverse-n1 -mbranch-protection=standard", set()),
        ("-march=armv8.1-a", {"ATOMICS", "CRC32", "QRDMX"}),
    ],
)
def test_on_aarch64_the_baseline_is_armv8(tmp_path, flags, beyond):
    cc = script(tmp_path / "cc", f"{CLANG} --target=aarch64-linux-gnu")
    compilers = Compilers("/nvcc", cc, cc, "/")
    assert beyond_baseline(tmp_path, "linux-aarch64", compilers, f"{cc} {flags} -c f.c") == beyond


def test_the_plan_names_what_a_level_requires(project):
    assert list(map(plan_of(project).requires_for, ["x86-64", "x86-64-v3"])) == [(), (V3,)]


TRIES_AND_USES = """include(CheckCCompilerFlag)
check_c_compiler_flag(-mavx512f HAS_AVX512)
if(HAS_AVX512)
  set_source_files_properties(f.c PROPERTIES COMPILE_OPTIONS -mavx2)
endif()
"""
TEST = """cmake_minimum_required(VERSION 3.25)
project(t C)
add_library(unused t.c)
target_compile_options(unused PRIVATE -mavx512f)
enable_testing()
add_test(NAME t COMMAND true)
"""


@pytest.mark.slow
def test_a_solver_refuses_a_processor_below_what_was_built(project, conda_forge, tmp_path):
    def depends(built):
        return json.loads(project.files(built)["info/index.json"])["depends"]

    def installs_on(processor):
        command = [conda_forge("micromamba"), "create", "--dry-run", "-p", tmp_path / "env"]
        command += ["-c", project.channel.parent, "-c", "conda-forge", "tiny-cuda130"]
        env = {"CONDA_OVERRIDE_ARCHSPEC": processor, "MAMBA_ROOT_PREFIX": str(tmp_path / "mamba")}
        return subprocess.call(command, env=os.environ | env) == 0

    project.add_small(TRIES_AND_USES, {"f.c": "int f;"}, sources="f.c")
    refused = project.build(status=1)
    assert refused["error"].startswith("f.c is compiled with -mavx2")
    assert sum(refused["compiled"].values()) == 0

    project.write("recipes/tiny/test/CMakeLists.txt", TEST)
    project.write("recipes/tiny/test/t.c", "int t;")
    project.set({"cpu": "x86-64-v3", "test": "test"})
    assert V3 in depends(project.build())
    assert [installs_on(f"x86_64_v{level}") for level in (2, 3, 4)] == [False, True, True]

    project.set({"cpu": None, "test": None, "allow_native_cpu": True})
    assert V3 in depends(project.build())
    project.set({"verify.cpu_dispatch": ["f.c"]})
    assert V3 not in depends(project.build())


@pytest.mark.slow
@pytest.mark.parametrize("wrapper", ["mpicc", "mpicxx"])
def test_a_compile_through_mpis_wrapper_is_judged_too(project, wrapper):
    cmake = f"add_custom_target(mpi ALL {wrapper} -mavx2 -c ${{CMAKE_SOURCE_DIR}}/f.c)\n"
    project.add_small(cmake, {"f.c": "int f;"}).set({"requires": ["openmpi"]})
    project.run("lock", "tiny-cuda130")
    assert "f.c is compiled with -mavx2" in project.build(status=1)["error"]
