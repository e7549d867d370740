"""A target's text is made again only if it may differ, or if a step must read it."""

import pytest
from support.sandboxes import TestSandbox, gencode

from depbuild.compiler.command import is_native
from depbuild.compiler.events import read_bars

KERNEL = '#include "v.h"\n__global__ void k(int *x) { *x = VALUE; }\n'
COUNT = "#define THIRD(a, b, c, ...) c\n#define COUNT(...) THIRD(__VA_ARGS__, 2, 1)\n"
USES_OF_THE_LIST = {
    "in code": "#define VALUE (__CUDA_ARCH_LIST__)",
    "in a condition": "#if (__CUDA_ARCH_LIST__) > 800\nint more;\n#endif\n#define VALUE 1",
    "only its length, in a system header, by a pasted name": (
        f"#pragma GCC system_header\n{COUNT}#define JOIN(a, b) a##b\n"
        "#define VALUE COUNT(JOIN(__CUDA_ARCH, _LIST__))"
    ),
}


@pytest.fixture
def box(tmp_path, locked):
    def make(name, header, cache=tmp_path / "cache"):
        box = TestSandbox(tmp_path / name, locked("13.0"), cache, {"k.cu": KERNEL, "v.h": header})
        box.env |= {"DEPBUILD_SLOTS": str(tmp_path / "slots"), "DEPBUILD_JOBS": "2"}
        return box

    return make


def compiled(box, *flags):
    """The object, its depfile, and the tools that ran."""
    before = len(read_bars(str(box.sandbox.root)))
    made = box.make("nvcc", *flags, "-MD", "-c", "{src}/k.cu")
    tools = [bar.tool for bar in read_bars(str(box.sandbox.root))[before:]]
    return made, (box.cwd / "out.d").read_text(), tools


def test_an_added_target_is_the_only_one_that_is_preprocessed(box):
    header = "#if defined(__CUDA_ARCH_LIST__)\n#define VALUE 1\n#endif\n"
    compiled(box("first", header), *gencode(75, 80))
    *made, tools = compiled(box("second", header), *gencode(75, 80, 90))
    assert tools.count("preprocess") == 2  # the other is for the host half
    assert made == [*compiled(box("plain", header, None), *gencode(75, 80, 90))[:2]]


def test_a_text_is_made_after_all_for_a_step_that_is_not_cached(box):
    compiled(first := box("first", "#define VALUE 1\n"), *gencode(80))
    flags = [*gencode(80), "-Xcicc=-O1"]
    made, _, tools = compiled(first, *flags)
    assert "cicc compute_80" in tools
    assert made == compiled(box("plain", "#define VALUE 1\n", None), *flags)[0]


@pytest.mark.parametrize("use", USES_OF_THE_LIST)
def test_a_file_that_uses_the_list_is_compiled_again_for_every_target(box, use):
    compiled(first := box("first", USES_OF_THE_LIST[use] + "\n"), *gencode(80))
    assert "cicc compute_80" in compiled(first, *gencode(80, 90))[2]


@pytest.mark.parametrize("flag", ["-march=native", "@{src}/flags"])
def test_a_text_for_this_processor_is_always_made(box, flag):
    (first := box("first", "#define VALUE 1\n")).write("flags", "-march=native")
    for _ in range(2):
        assert compiled(first, *gencode(80), f"-Xcompiler={flag}")[2].count("preprocess") == 2


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        *((one, True) for one in ("-mcpu=native+sve", "-arch=native", "-Xcompiler=@outer,-O2")),
        *((one, True) for one in ("-optf plain,native", "-specs=any", "--specs any")),
        *((one, False) for one in ("-DBACKEND=native", "-optf plain,", "-o native")),
    ],
)
def test_what_asks_for_this_processor(tmp_path, flags, expected):
    files = {"plain": "-O2", "native": "-march=native", "outer": "--options-file=outer,native"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert is_native(flags.split(), str(tmp_path)) == expected


def test_a_file_may_define_the_list_again(box):
    first = box("first", "#define __CUDA_ARCH_LIST__ 800\n#define VALUE 1\n")
    done = first.call("nvcc", *gencode(80), "-c", "{src}/k.cu")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_text_that_lists_the_macros_has_the_real_list(box):
    compiled(first := box("first", "#define VALUE 1\n"), *gencode(80), "-Xcompiler=-g3")
    assert "cicc compute_80" in compiled(first, *gencode(80, 90), "-Xcompiler=-g3")[2]
