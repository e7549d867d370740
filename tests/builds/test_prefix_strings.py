"""The compiler says which code would not survive conda's writing of a shorter prefix."""

import os

import pytest
from support.sandboxes import TestSandbox

from depbuild.base.prefix import strings_in
from depbuild.builders.prefix_probe import prefix_strings

C = "char *strcpy(char *, const char *), *strcat(char *, const char *);\n"
VIEW = "struct View { const char *text; long size; };\n"
SURVIVES = {
    "pointer.c": 'const char *f(void) { return AT "/pointer"; }',
    "array.c": 'char array[] = AT "/array"; int after = 1;',
    "pointer.cpp": 'void g(const char *); void f() { g(AT "/cpp"); }',
    "hidden.c": C + 'const char *volatile at = AT "/hidden"; void f(char *p) { strcpy(p, at); }',
}
CORRUPTED = {
    "joined.c": C + 'void f(char *p) { strcat(strcpy(p, AT "/joined"), "/x"); }',
    "size.c": 'const char text[] = AT "/size"; const int size = sizeof text;',
    "view.cpp": VIEW + 'View view{AT "/view", __builtin_strlen(AT "/view")};',
}
FOR_NVCC = {"pointer.cu": SURVIVES["pointer.cpp"], "view.cu": CORRUPTED["view.cpp"]}


def faults(box, files, *flags):
    prefix = box.sandbox.install_prefix
    for name, text in files.items():
        box.write(name, text)
        compiler = {".c": "cc", ".cpp": "c++", ".cu": "nvcc"}[os.path.splitext(name)[1]]
        box.make(compiler, *flags, f'-DAT="{prefix}"', "-c", f"{{src}}/{name}", output=f"{name}.o")
    known = prefix_strings(box.sandbox, box.env)
    assert all(strings_in(box.cwd / f"{name}.o", os.fsencode(prefix)) for name in files)
    return {name: known.fault_in(box.cwd / f"{name}.o", os.fsencode(prefix)) for name in files}


def test_only_code_that_looks_for_the_strings_end_survives(tmp_path, locked):
    for folder in ("cold", "from the cache"):
        box = TestSandbox(tmp_path / folder, locked("13.0"), tmp_path / "cache")
        assert faults(box, SURVIVES | CORRUPTED, "-O2") == dict.fromkeys(SURVIVES, "") | {
            name: f"the code of {name} depends on the prefix's length" for name in CORRUPTED
        }
    assert {event.kind for event in box.events} == {"cached"}


@pytest.mark.parametrize("at_once", [False, True])
def test_no_other_string_is_the_end_of_one_and_only_what_is_linked_counts(
    tmp_path, locked, at_once
):
    box = TestSandbox(tmp_path / "box", locked("13.0"), None)
    prefix = box.sandbox.install_prefix
    box.write("a.c", 'const char *absolute(void) { return AT "/share/x"; }')
    box.write("b.c", 'const char *relative(void) { return "share/x"; }')
    box.write("unused.c", 'const char text[] = AT "/share/x"; int size = sizeof text;')
    flags, inputs = ["-Os", f'-DAT="{prefix}"'], ["{src}/a.c", "{src}/b.c"]
    for name in ["unused"] if at_once else ["unused", "a", "b"]:
        box.make("cc", *flags, "-c", f"{{src}}/{name}.c", output=f"{name}.o")
    linked = box.make(
        "cc", *flags, "-shared", *(inputs if at_once else ["a.o", "b.o"]), output="x.so"
    )
    assert linked.count(b"share/x\0") == 2
    for made in box.cwd.glob("*.o"):
        made.unlink()
    assert not prefix_strings(box.sandbox, box.env).fault_in(box.cwd / "x.so", os.fsencode(prefix))


@pytest.mark.slow
def test_the_host_code_of_a_cuda_file_is_judged_too(tmp_path, locked):
    box = TestSandbox(tmp_path / "box", locked("13.0"), None)
    found = faults(box, FOR_NVCC, "-arch=sm_80", "-rdc=true")
    assert {name: bool(fault) for name, fault in found.items()} == {
        "pointer.cu": False,
        "view.cu": True,
    }
