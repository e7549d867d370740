"""The compiler says which code would not survive conda's writing of a shorter prefix."""

import os

import pytest
from support.sandboxes import TestSandbox

from depbuild.builders.prefix_probe import prefix_strings
from depbuild.package.prefix_strings import strings_in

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
    held = {name: strings_in(box.cwd / f"{name}.o", os.fsencode(prefix)) for name in files}
    assert all(held.values())
    return {name: known.fault_in(strings) for name, strings in held.items()}


def test_only_code_that_looks_for_the_strings_end_survives(tmp_path, locked):
    for folder in ("cold", "from the cache"):
        box = TestSandbox(tmp_path / folder, locked("13.0"), tmp_path / "cache")
        assert faults(box, SURVIVES | CORRUPTED, "-O2") == dict.fromkeys(SURVIVES, "") | {
            name: f"the code of {name} depends on the prefix's length" for name in CORRUPTED
        }
    assert {event.kind for event in box.events} == {"cached"}
    # The linker would let the string "/small" of any other file be this one's end.
    assert faults(box, {"small.c": 'const char *f(void) { return AT "/small"; }'}, "-Os")["small.c"]


@pytest.mark.slow
def test_the_host_code_of_a_cuda_file_is_judged_too(tmp_path, locked):
    box = TestSandbox(tmp_path / "box", locked("13.0"), None)
    found = faults(box, FOR_NVCC, "-arch=sm_80", "-rdc=true")
    assert {name: bool(fault) for name, fault in found.items()} == {
        "pointer.cu": False,
        "view.cu": True,
    }
