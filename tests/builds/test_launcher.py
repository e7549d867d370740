"""The launcher beside plain nvcc."""

import os
import re
import shutil
import subprocess
import time
from unittest.mock import Mock

import pytest
from support.sandboxes import TestSandbox, gencode, steps_in

from depbuild.arch import vendor
from depbuild.base.errors import InputError
from depbuild.compiler import protocol
from depbuild.compiler.events import read_bars
from depbuild.compiler.targeting import ask_compiler

KERNELS = """\
#include "chosen.cuh"
namespace { template <int N> __global__ void hidden(float* x) { x[threadIdx.x] *= N + VALUE; } }
__global__ void plain(float* x) { x[0] = sinf(x[1]) + __CUDA_ARCH__ * 1.0f; }
void launch(float* x) { hidden<2><<<1, 1>>>(x); }
""".replace("__CUDA_ARCH__", "ARCH")
CHOSEN = """\
#if __CUDA_ARCH__ >= 900
#include "only hopper.cuh"
#else
#define VALUE 1
#endif
#define ARCH 2
"""
NO_PUBLIC_SYMBOL = "static __global__ void k() {}\nstatic int started = (k<<<1, 1>>>(), 0);\n"


FILES = {"k.cu": KERNELS, "chosen.cuh": CHOSEN, "only hopper.cuh": "#define VALUE 9\n"}


@pytest.fixture
def sandbox(tmp_path, locked):
    return TestSandbox(
        tmp_path / "sandbox", locked("13.0"), tmp_path / "cache", FILES, objects=False
    )


def compile_kernels(sandbox, *flags, **variables):
    """The object, and how many steps came from the cache."""
    made = sandbox.make("nvcc", *flags, "-c", "{src}/k.cu", **variables)
    return made, sandbox.events[-1].steps_reused


def machine_code(sandbox, name):
    listing = sandbox.call("cuobjdump", "-sass", name).stdout
    return re.findall(r"arch = sm_\w+|/\* 0x[0-9a-f]{16} \*/", listing)


@pytest.mark.parametrize("cuda", [pytest.param("12.6", marks=pytest.mark.slow), "13.0"])
def test_machine_code_equals_plain_nvccs(tmp_path, locked, cuda):
    sandbox = TestSandbox(
        tmp_path / "sandbox", locked(cuda), tmp_path / "cache", FILES, objects=False
    )
    flags = [*gencode(80, 90), "--generate-code=arch=compute_80,code=sm_86", "-O3"]
    plain = [sandbox.sandbox.program("nvcc"), "-ccbin=../toolchain/bin/x86_64-conda-linux-gnu-g++"]
    subprocess.run([*plain, *flags, "-c", "../src/k.cu"], cwd=sandbox.cwd, check=True)
    expected = machine_code(sandbox, "k.o")
    assert len(expected) > 100
    for reused in (0, 5):  # two runs of cicc serve three of ptxas
        assert compile_kernels(sandbox, *flags)[1] == reused
        assert machine_code(sandbox, "out.o") == expected


HOST = """\
#include <cassert>
namespace { int hidden(int x) { assert(x); return x; } }
const char *told(int x) { return hidden(x) > 1 ? __FILE__ : __TIMESTAMP__ __DATE__ __TIME__; }
"""
CUDA = ["nvcc", "-arch=sm_80", "-Xcompiler=-fPIC", "-I{src}", "{src}/k.cu"]
CXX = ["c++", "-fPIC", "-I{build}/", "{src}/host.cpp"]
# Each command makes `made`, and may read the one before's as `earlier.o`.
COMMANDS = {
    "debug": [[*CXX, "-c", "-g3"], ["c++", "-shared", "earlier.o"]],
    "split debug": [[*CXX, "-c", "-g", "-gsplit-dwarf"]],
    "coverage": [[*CXX, "-c", "--coverage"]],
    "lto": [[*CXX, "-c", "-g", "-flto"], ["c++", "-g", "-flto", "-shared", "{build}/earlier.o"]],
    "kept files": [[*CXX, "-c", "-g", "-save-temps"]],
    "compiled and linked": [[*CXX, "-g", "-shared"]],
    "unity": [["c++", "-c", "-g", "{build}/unity.cpp"]],
    "cuda, debug": [[*CUDA, "-c", "-g", "-lineinfo", "--pre-include", "{src}/host.cpp"]],
    "cuda, device debug": [[*CUDA, "-c", "-G", "-Xcompiler=-gsplit-dwarf,--coverage"]],
    "cuda, kept files": [[*CUDA, "-c", "-g", "--save-temps", "--threads", "2"]],
    "cuda, unity": [["nvcc", "-arch=sm_80", "-c", "-g", "-lineinfo", "{build}/unity.cu"]],
    "cuda, compiled and linked": [[*CUDA, "-g", "-shared"]],
    "cuda, ptx": [[*CUDA, "-ptx", "-lineinfo", "-MD", "-MF", "made.d"]],
    "cuda, device link": [
        ["nvcc", "-arch=sm_80", "-dc", "-g", "{src}/private.cu"],
        ["nvcc", "-arch=sm_80", "-dlink", "-g", "-L{build}", "{build}/earlier.o"],
    ],
    "cuda, device lto": [
        [*CUDA, "-dc", "-dlto", "-lineinfo"],
        ["nvcc", "-arch=sm_80", "-dlink", "-dlto", "earlier.o"],
    ],
}


@pytest.mark.parametrize(
    ("cuda", "case"),
    [
        *(("13.0", case) for case in COMMANDS),
        ("12.6", "cuda, debug"),
        ("12.6", "cuda, device link"),
    ],
)
def test_bytes_do_not_depend_on_the_folder_the_cache_or_the_clock(tmp_path, locked, cuda, case):
    files = {**FILES, "host.cpp": HOST, "private.cu": NO_PUBLIC_SYMBOL}
    places = {"a": tmp_path / "cache", "b=<é> x/deeper": None, "cached": tmp_path / "cache"}
    results = []
    for number, (name, cache) in enumerate(places.items()):
        sandbox = TestSandbox(tmp_path / name, locked(cuda), cache, files)
        for unity, included in (("unity.cpp", "host.cpp"), ("unity.cu", "k.cu")):
            (sandbox.cwd / unity).write_text(f'#include "{sandbox.src / included}"\n')
        for path in sandbox.src.iterdir():
            os.utime(path, (time.time() - 100 * number,) * 2)
        made = []
        for command in COMMANDS[case]:
            made.append(sandbox.make(*command, output="made"))
            (sandbox.cwd / "made").rename(sandbox.cwd / "earlier.o")
        made += [path.read_bytes() for path in sorted(sandbox.cwd.glob("*.dwo"))]
        assert not any(os.fsencode(tmp_path) in content for content in made)
        assert {event.kind for event in sandbox.events} <= {"local", "cached"}
        results.append(made)
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize(
    ("cuda", "runs"), [("12.6", 2), pytest.param("12.9", 1, marks=pytest.mark.slow), ("13.0", 1)]
)
def test_a_file_with_no_public_symbol_has_one_name_on_both_sides(tmp_path, locked, cuda, runs):
    files = {"k.cu": NO_PUBLIC_SYMBOL}
    sandbox = TestSandbox(tmp_path / "sandbox", locked(cuda), None, files)
    sandbox.env |= {protocol.SLOTS: str(tmp_path / "slots"), protocol.JOBS: "1"}  # for the bars
    names = []
    for output in ("one.o", "two.o"):
        sandbox.make("nvcc", *gencode(80), "-dc", "{src}/k.cu", output=output)
        on_gpu = sandbox.call("cuobjdump", "-sass", output).stdout
        (kernel,) = re.findall(r"Function : (__nv_static\w+)", on_gpu)
        assert kernel in sandbox.call("readelf", "-p", ".rodata", output).stdout.split()
        names.append(kernel)
    assert names[0] != names[1]  # or a device link of both would fail
    tools = [bar.tool for bar in read_bars(str(sandbox.sandbox.root))]
    assert tools.count("cudafe++") == 2 * runs


INSTANCE = """\
static __global__ void fill(int* x) { *x = N; }
template <int> void run(int* x) { fill<<<1, 1>>>(x); }
template void run<N>(int*);
"""


@pytest.mark.parametrize("cuda", [pytest.param("12.6", marks=pytest.mark.slow), "13.0"])
def test_objects_of_one_name_can_be_linked_together(tmp_path, locked, cuda):
    sandbox = TestSandbox(tmp_path / "sandbox", locked(cuda), None, {"k.cu": INSTANCE})
    (sandbox.cwd / "below").mkdir()
    objects = []
    for folder, value in ((".", 1), (".", 2), ("below", 2)):
        words = ["-arch=sm_80", "-dc", f"-DN={value}", "{src}/k.cu", "-o", "k.o"]
        assert not sandbox.call("nvcc", *words, cwd=sandbox.cwd / folder).returncode
        objects.append((sandbox.cwd / folder / "k.o").rename(sandbox.cwd / f"{len(objects)}.o"))
    sandbox.make("nvcc", "-arch=sm_80", "-dlink", *objects)
    assert sandbox.call("cuobjdump", "-sass", "out.o").stdout.count("Function :") == 3


def test_a_target_from_another_list_gives_the_same_debug_information(sandbox, tmp_path, locked):
    compile_kernels(sandbox, "-g", *gencode(90))
    clean = TestSandbox(tmp_path / "clean", locked("13.0"), None, FILES)
    flags = ["-g", *gencode(80, 90)]
    assert compile_kernels(sandbox, *flags) == (compile_kernels(clean, *flags)[0], 2)


@pytest.mark.parametrize("more", [[], ["-rdc=true"]])
def test_a_new_target_only_assembles_the_host_half(sandbox, tmp_path, more):
    def host_halves():
        names = [name for files in steps_in(tmp_path / "cache") for name in files]
        return sum(name.endswith((".cudafe1.cpp", "-assembly")) for name in names)

    compile_kernels(sandbox, *more, *gencode(80))
    made, _ = compile_kernels(sandbox, *more, *gencode(80, 90))
    assert host_halves() == 2
    # -g0 changes nothing in the object, but has the host compiler run in one piece.
    assert compile_kernels(sandbox, *more, *gencode(80, 90), "-Xcompiler=-g0")[0] == made
    assert host_halves() == 2
    compile_kernels(sandbox, *more, *gencode(80, 90), "-Xcompiler=-O2")
    assert host_halves() > 2


def test_the_key_covers_headers_flags_and_tools(sandbox, tmp_path, locked):
    both = gencode(80, 90)
    compile_kernels(sandbox, *both)
    sandbox.write("only hopper.cuh", "#define VALUE 7\n")
    assert compile_kernels(sandbox, *both)[1] == 2  # 8.0 does not read it
    assert compile_kernels(sandbox, *gencode(80), "-Xptxas", "-O1")[1] == 1  # the PTX is the same
    assert compile_kernels(sandbox, *gencode(80), "--use_fast_math")[1] == 0
    other = TestSandbox(
        tmp_path / "other", locked("13.0"), tmp_path / "cache", FILES, identity="two"
    )
    assert compile_kernels(other, *gencode(80))[1] == 0


def test_code_that_reads_the_list_of_targets_is_not_reused_for_another(sandbox):
    sandbox.write(
        "k.cu", "__global__ void k(int* x) { int a[] = {__CUDA_ARCH_LIST__}; *x = sizeof a; }"
    )
    compile_kernels(sandbox, *gencode(80))
    assert compile_kernels(sandbox, *gencode(80, 90))[1] == 0


def test_the_dependency_file_lists_what_any_target_read(sandbox):
    compile_kernels(sandbox, *gencode(80, 90), "-MD", "-MT", "k.o", "-MF", "k.d")
    target, _, listed = (sandbox.cwd / "k.d").read_text().partition(":")
    lines = [line.strip(" \\") for line in listed.splitlines()]
    assert target == "k.o"
    assert {"../src/k.cu", "../src/chosen.cuh", "../src/only\\ hopper.cuh"} <= set(lines)
    assert not [line for line in lines if line.startswith("/")]


def test_warnings_come_through_from_the_cache_too_and_errors_are_not_kept(sandbox, tmp_path):
    command = ["nvcc", *gencode(80), "-Xptxas", "-v", "-c", "{src}/k.cu"]
    sandbox.write("k.cu", "__global__ void k() { int unused; }\n")
    first, again = (sandbox.call(*command) for _ in range(2))
    assert 'variable "unused" was declared but never referenced' in first.stderr
    assert "ptxas info" in first.stderr
    assert "search starts here" not in first.stderr
    assert (again.returncode, again.stderr, sandbox.events[-1].steps_reused) == (0, first.stderr, 2)

    def compiled_steps():
        steps = steps_in(tmp_path / "cache")
        return sum(not any(name.endswith(".digest") for name in files) for files in steps)

    before = compiled_steps()
    sandbox.write("k.cu", "__global__ void k() { missing(); }\n")
    for failed in (sandbox.call(*command) for _ in range(2)):
        assert failed.returncode != 0
        assert 'k.cu(1): error: identifier "missing" is undefined' in failed.stderr
    assert compiled_steps() == before
    assert not list(sandbox.cwd.glob("*.steps"))


def test_a_damaged_entry_is_compiled_and_stored_again(sandbox, tmp_path):
    good, _ = compile_kernels(sandbox, *gencode(80))
    one, other, *rest = (path for path in tmp_path.glob("cache/**/*") if path.is_file())
    other.write_bytes(one.read_bytes())  # whole, but another's
    one.write_bytes(one.read_bytes()[:-9])
    for path in rest:
        path.write_bytes(b"")
    assert compile_kernels(sandbox, *gencode(80)) == (good, 0)
    assert compile_kernels(sandbox, *gencode(80)) == (good, 2)


def test_what_it_does_not_understand_goes_to_nvcc_and_is_noted(sandbox, tmp_path):
    compile_kernels(sandbox, *gencode(80), "--time=times.csv")
    assert "cicc" in (sandbox.cwd / "times.csv").read_text()
    assert sandbox.events[-1].kind == "not-reproducible"
    compile_kernels(sandbox, *gencode(80), "--keep")
    assert (sandbox.cwd / "k.ptx").exists()
    assert not steps_in(tmp_path / "cache")
    refused = sandbox.call("nvcc", "--no-such-option", "-c", "{src}/k.cu")
    assert refused.returncode != 0
    assert "nvcc fatal" in refused.stderr


def test_a_define_stays_text(sandbox):
    sandbox.write("k.cu", "const char* text = TEXT;\n__global__ void k() {}\n")
    made, _ = compile_kernels(sandbox, *gencode(80), "-DTEXT=\"a  b;'c' * {src}\"")
    assert f"a  b;'c' * {sandbox.src}".encode() in made
    sandbox.write("f.c", "#include <chosen.cuh>\nconst char* text = TEXT;\n")
    made = sandbox.make("cc", '-Wp,-I{src},-DTEXT="{src}"', "-MD", "-c", "{src}/f.c")
    assert os.fsencode(sandbox.src) in made
    assert " ../src/chosen.cuh" in (sandbox.cwd / "out.d").read_text()


def test_nvcc_is_replayed_however_it_is_told_its_output(sandbox):
    for words in (["-ptx"], ["-shared", "-Xcompiler=-fPIC", "-o", "{build}/libk.so"]):
        assert sandbox.call("nvcc", "{src}/k.cu", *words).returncode == 0
    assert [event.kind for event in sandbox.events] == ["local", "local"]
    assert sorted(path.name for path in sandbox.cwd.iterdir()) == ["k.ptx", "libk.so"]


def test_a_step_that_removes_a_file_is_replayed_too(sandbox):
    sandbox.make("cc", "-c", "-x", "c", "/dev/null", output="old.o")
    sandbox.call("ar", "rc", "lib a.a", "old.o")
    sandbox.make("nvcc", "-lib", "{src}/k.cu", output="lib a.a")
    assert sandbox.call("ar", "t", "lib a.a").stdout == "k.o\n"


@pytest.mark.parametrize("flags", ['-DTEXT="a  b"', '-O1\t-DTEXT="a\\"b\\\\n"', '-DTEXT=\\"a\\"'])
def test_nvccs_variables_are_read_as_nvcc_reads_them(sandbox, flags):
    sandbox.write("k.cu", "text TEXT\n")
    words, variables = ["-E", "{src}/k.cu"], {"NVCC_APPEND_FLAGS": flags}
    ours, plain = (
        sandbox.call("nvcc", *words, **variables),
        sandbox.plainly("nvcc", *words, **variables),
    )
    assert (ours.returncode, ours.stdout[-20:]) == (plain.returncode, plain.stdout[-20:])
    assert ours.stderr == plain.stderr


def test_nvccs_variable_for_the_host_compiler_is_obeyed(sandbox):
    real = f"{sandbox.sandbox.prefix}/bin/x86_64-conda-linux-gnu-g++"
    sandbox.write("g++", f'#!/bin/sh\nexec {real} -DTEXT=\\"wrapped\\" "$@"\n')
    (sandbox.src / "g++").chmod(0o755)
    sandbox.write("k.cu", "const char *text = TEXT;\n")
    assert b"wrapped" in compile_kernels(sandbox, NVCC_CCBIN=str(sandbox.src / "g++"))[0]


def test_a_cubin_that_lost_its_last_block_fails_and_is_not_cached(sandbox, tmp_path):
    """ptxas does not notice. A limit on a file's size stands in for a full disk."""
    kernel = "__global__ void k{0}(float *x) {{ x[threadIdx.x] = x[{0}]; }}\n"
    sandbox.write("k.cu", "".join(map(kernel.format, range(100))))
    assert sandbox.plainly("nvcc", "-ptx", "{src}/k.cu").returncode == 0
    assert sandbox.plainly("nvcc", "-fatbin", "-keep", "k.ptx").returncode == 0
    (cubin,) = (path.read_bytes() for path in sandbox.cwd.glob("*.cubin"))
    limit = f"trap '' XFSZ; ulimit -f {(len(cubin) - 1) // 4096 * 8}"
    real, kit = sandbox.sandbox.program("ptxas"), sandbox.cwd / "kit"
    kit.mkdir()
    for name in ("nvcc", "fatbinary"):  # nvcc looks for its tools beside itself
        shutil.copy(sandbox.sandbox.program(name), kit)
    (kit / "nvcc.profile").write_text(f"PATH += {kit}:\n")
    (kit / "ptxas").write_text(f'#!/bin/sh\n{limit}; exec {real} "$@"\n')
    (kit / "ptxas").chmod(0o755)
    cut_short = sandbox.call(kit / "ptxas", "-arch=sm_75", "k.ptx", "-o", "short")
    assert (cut_short.returncode, (sandbox.cwd / "short").read_bytes() != cubin) == (0, True)

    script = sandbox.sandbox.gpu_compiler
    script.write_text(
        script.read_text().replace(str(sandbox.sandbox.program("nvcc")), str(kit / "nvcc"))
    )
    failed = sandbox.call("nvcc", "-fatbin", "k.ptx", "-o", "out")
    assert failed.returncode
    assert re.search(r"ptxas: \S+\.cubin: File too large", failed.stderr)
    assert not steps_in(tmp_path / "cache")


def test_a_script_may_compile_straight_into_the_prefix_below_destdir(sandbox):
    sandbox.write("a.c", "int a;")
    prefix = sandbox.sandbox.install_prefix
    done = sandbox.call(
        "cc", "-shared", "{src}/a.c", "-o", f"{sandbox.env['DESTDIR']}{prefix}/a.so"
    )
    assert (prefix / "a.so").is_file(), done.stderr


def test_nvcc_is_said_to_refuse_a_target_only_if_it_names_one(sandbox):
    def ask(target):
        targets = Mock(flags=gencode(target))
        ask_compiler(Mock(toolkit=Mock(vendor=vendor.CUDA), targets=targets), sandbox.sandbox)

    with pytest.raises(InputError, match="compute_99"):
        ask(99)
    sandbox.sandbox.cxx.write_text("#!/bin/sh\nexit 1\n")  # as on a full disk
    words = ["../toolchain/bin/nvcc", f"-ccbin={sandbox.sandbox.cxx}", "--dryrun", "k.cu"]
    assert "nvcc fatal" in sandbox.call(*words).stderr
    ask(80)
