"""A cache hit is never wrong, and what did not change is a hit."""

import os
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import psutil
import pytest
from support.projects import wait_for
from support.sandboxes import TestSandbox

COMPILERS = {"c++": ["c++", "-c"], "nvcc": ["nvcc", "-arch=sm_80", "-x", "cu", "-c"]}
USES = "const char *value() { return VALUE; }\n"
OLD, NEW = '#define VALUE "old value"\n', '#define VALUE "new value"\n'
INCLUDES = ["-I{src}/first", "-I{build}/generated", "-I{src}/last/"]


@pytest.fixture
def sandbox(tmp_path, locked):
    files = dict.fromkeys(["first/README", "last/README", "../build/generated/README"], "")
    return TestSandbox(tmp_path / "sandbox", locked("13.0"), tmp_path / "cache", files)


def compiled(sandbox, compiler="c++", *flags, **variables):
    """Where the object came from, and which value it holds."""
    made = sandbox.make(*COMPILERS[compiler], *INCLUDES, *flags, "{src}/f.cpp", **variables)
    (value,) = [word for word in ("old", "new") if f"{word} value".encode() in made]
    return sandbox.events[-1].kind, value


def asks(question):
    return f"#if {question}\n{NEW}#else\n{OLD}#endif\n{USES}"


def hiding(name, new, how='"{}"', old="last/{}"):
    return {"f.cpp": f"#include {how.format(name)}\n{USES}", old.format(name): OLD}, new


def asking(question, new="first/extra.h", before=""):
    return {"f.cpp": before + asks(question)}, new


NEW_FILES = {
    "any name": hiding("ops.def", "first/ops.def"),
    "no ending": hiding("values", "first/values", how="<{}>"),
    "in a folder": hiding("a b/c.h", "first/a b/c.h"),
    "beside the source": hiding("v.h", "v.h"),
    "generated": hiding("v.h", "../build/generated/v.h"),
    "by way of ..": hiding("../up/v.h", "up/v.h", "<{}>", "../build/generated/{}"),
    "beside a header": (
        {"f.cpp": f"#include <in/a.h>\n{USES}", "last/in/a.h": '#include "v.h"\n', "last/v.h": OLD},
        "last/in/v.h",
    ),
    "by a name that pragma once skipped": (
        {
            "f.cpp": f'#include "last/v.h"\n#undef VALUE\n{OLD}#include <v.h>\n{USES}',
            "last/v.h": "#pragma once\n",
        },
        "first/v.h",
    ),
    "the toolchain's": (
        {"f.cpp": f"#include <iso646.h>\n#ifndef VALUE\n{OLD}#endif\n{USES}"},
        "last/iso646.h",
    ),
    "asked for": asking("__has_include(<extra.h>)"),
    "asked for in quotes": asking('__has_include ( "x/extra.h" )', "x/extra.h"),
    "asked by a macro": asking("HAS(<extra.h>)", before="#define HAS(x) __has_include(x)\n"),
    "asked by an alias": asking(
        "MY_HAS_INCLUDE(<extra.h>)", before="#define MY_HAS_INCLUDE(x) __has_include(x)\n"
    ),
    "asked by a made name": asking(
        "__has_include(TEXT(extra.h))", "../build/generated/extra.h", "#define TEXT(x) #x\n"
    ),
}


@pytest.mark.parametrize(
    ("compiler", "case"),
    [*(("c++", case) for case in NEW_FILES), ("nvcc", "any name"), ("nvcc", "asked for")],
)
def test_a_new_file_that_a_compile_would_find_is_noticed(sandbox, compiler, case):
    files, new = NEW_FILES[case]
    for name, text in files.items():
        sandbox.write(name, text)
    assert compiled(sandbox, compiler) == ("local", "old")
    assert compiled(sandbox, compiler) == ("cached", "old")
    for source in ("local", "cached"):
        sandbox.write(new, NEW)
        assert compiled(sandbox, compiler) == (source, "new")
        (sandbox.src / new).unlink()
        assert compiled(sandbox, compiler) == ("cached", "old")


def test_a_header_in_a_folder_that_did_not_exist_is_noticed(sandbox):
    sandbox.write("f.cpp", f"#include <v.h>\n{USES}")
    sandbox.write("idle/v.h", OLD)
    flags = ["-isystem", "{build}/later", "-idirafter", "{src}/idle"]
    assert compiled(sandbox, "c++", *flags) == ("local", "old")
    sandbox.write("../build/later/v.h", NEW)
    assert compiled(sandbox, "c++", *flags) == ("local", "new")


@pytest.mark.parametrize("link", ["first", "first/iso646.h"])
def test_a_link_that_once_led_into_the_lock_is_followed_anew(sandbox, link):
    sandbox.write("f.cpp", f"#include <iso646.h>\n#ifndef VALUE\n{OLD}#endif\n{USES}")
    header = next((sandbox.sandbox.prefix / "lib/gcc").glob("**/include/iso646.h"))
    (sandbox.src / "first").rename(sandbox.src / "unused")
    (sandbox.src / link).parent.mkdir(exist_ok=True)
    (sandbox.src / link).symlink_to(header.parent if link == "first" else header)
    assert compiled(sandbox) == ("local", "old")
    (sandbox.src / link).unlink()
    for text, value in ((NEW, "new"), (OLD, "old")):
        sandbox.write("first/iso646.h", text)
        assert compiled(sandbox) == ("local", value)


def test_a_folder_that_was_a_link_to_another_is_searched_once_it_is_its_own(sandbox):
    sandbox.write("f.cpp", f"#include <v.h>\n{USES}")
    sandbox.write("idle/v.h", OLD)
    (sandbox.src / "twin").symlink_to("first")
    flags = ["-I{src}/twin", "-I{src}/idle"]
    assert compiled(sandbox, "c++", *flags) == ("local", "old")
    (sandbox.src / "twin").unlink()
    sandbox.write("twin/v.h", NEW)
    assert compiled(sandbox, "c++", *flags) == ("local", "new")


def test_a_file_that_was_only_asked_for_is_missed_when_it_goes(sandbox):
    sandbox.write("f.cpp", asks("__has_include(<extra.h>)"))
    sandbox.write("first/extra.h", "")
    assert compiled(sandbox) == ("local", "new")
    (sandbox.src / "first/extra.h").unlink()
    assert compiled(sandbox) == ("local", "old")


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_new_file_that_it_would_not_find_costs_nothing(sandbox, compiler):
    sandbox.write("f.cpp", f'#include <string>\n#include "v.h"\n{USES}')
    sandbox.write("last/v.h", OLD)
    compiled(sandbox, compiler)
    for name in ("first/other.h", "elsewhere/v.h", "../build/generated/w.h"):
        sandbox.write(name, NEW)
    assert compiled(sandbox, compiler) == ("cached", "old")


def test_a_header_that_only_nvccs_host_half_reads_counts(sandbox):
    sandbox.write("f.cpp", f'#ifndef __CUDA_ARCH__\n#include "v.h"\n{USES}#endif\n')
    for flags in ([], ["-Xcompiler=-Xpreprocessor,-DANY"], ["-MD"]):
        sandbox.write("last/v.h", OLD)
        assert compiled(sandbox, "nvcc", *flags)[1] == "old"
        sandbox.write("last/v.h", NEW)
        assert compiled(sandbox, "nvcc", *flags)[1] == "new"


@pytest.mark.parametrize(
    ("compiler", "flags", "line"),
    [
        ("c++", ["@{src}/flags"], "'-DWORD={}'"),
        ("nvcc", ["--options-file={src}/flags"], '-I"a b" -DWORD={}'),
        ("nvcc", ["-optf", "{src}/flags"], '-DWORD=\\"{}\\"'),  # only nvcc drops these quotes
        ("nvcc", ["-Xcompiler", "@{src}/flags"], "-DWORD={}"),
        ("nvcc", ["--pre-include", "{src}/flags"], "#define WORD {}"),
    ],
)
def test_a_file_that_a_flag_names_counts(sandbox, compiler, flags, line):
    sandbox.write(
        "f.cpp", f'#define T(x) #x\n#define S(x) T(x)\n#define VALUE S(WORD) " value"\n{USES}'
    )
    for value in ("old", "new"):
        sandbox.write("flags", line.format(value) + "\n")
        assert compiled(sandbox, compiler, *flags) == ("local", value)


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ('asm(".incbin \\"../src/data\\"");', "{} value"),
        ('.include "../src/data"', '.ascii "{} value"'),
    ],
)
def test_a_file_that_the_assembler_reads_counts(sandbox, text, data):
    sandbox.write("f.cpp", text + "\n")
    for value in ("old", "new"):
        sandbox.write("data", data.format(value) + "\n")
        flags = ["-x", "assembler-with-cpp"] if text.startswith(".") else []
        assert compiled(sandbox, "c++", *flags) == ("local", value)


def test_a_copy_of_a_header_that_pragma_once_skipped_counts(sandbox):
    sandbox.write("f.cpp", f'#include "a/v.h"\n#include "b c/v.h"\n{USES}')
    for name in ("a/v.h", "b c/v.h"):
        sandbox.write(name, f"#pragma once\n{OLD}")
        os.utime(sandbox.src / name, (1, 1))
    assert [compiled(sandbox) for _ in range(2)] == [("local", "old"), ("cached", "old")]
    sandbox.write("b c/v.h", f"#undef VALUE\n{NEW}")
    assert compiled(sandbox) == ("local", "new")


@pytest.mark.parametrize(
    ("compiler", "flag", "file", "again"),
    [
        ("c++", "-gsplit-dwarf", "out.dwo", "cached"),
        ("c++", "-fopt-info-all=told", "told", "local"),  # it is added to, and so read
        ("nvcc", "-Xcompiler=-fstack-usage", "out.su", "cached"),
    ],
)
def test_a_compile_that_writes_another_file_leaves_it_every_time(
    sandbox, compiler, flag, file, again
):
    sandbox.write("f.cpp", OLD + USES)
    for kind in ("local", again):
        assert compiled(sandbox, compiler, "-O2", flag)[0] == kind
        (sandbox.cwd / file).unlink()


@pytest.mark.parametrize(("compiler", "flag"), [("c++", "-MMD"), ("nvcc", "-Xcompiler=-MMD")])
def test_a_header_that_the_dependency_file_leaves_out_counts(sandbox, compiler, flag):
    sandbox.write("f.cpp", f"#include <v.h>\n{USES}")
    for text, expected in [(OLD, "local old"), (NEW, "local new"), (OLD, "cached old")]:
        sandbox.write("system/v.h", text)
        assert " ".join(compiled(sandbox, compiler, flag, "-isystem", "{src}/system")) == expected


def test_a_link_that_the_compiler_resolved_counts(sandbox):
    """The machine's GCC opens a system header by its real path, if that is shorter."""
    sandbox.write("f.cpp", f"#include <v.h>\n{USES}")
    wrapper = f'#!/bin/sh\nexec {sandbox.sandbox.program("x86_64-conda-linux-gnu-g++")} "$@" '
    sandbox.write("g++", wrapper + "-fcanonical-system-headers\n")
    (sandbox.src / "g++").chmod(0o755)
    for name, text in {"1": OLD, "2": NEW}.items():
        sandbox.write(f"{name}/v.h", text)
    link = sandbox.src / f"current{'_' * 200}"
    for name, expected in [("1", "local old"), ("2", "local new"), ("1", "cached old")]:
        link.unlink(missing_ok=True)
        link.symlink_to(name)
        assert " ".join(compiled(sandbox, "nvcc", "-ccbin={src}/g++", "-isystem", link)) == expected


def with_assembler(sandbox, script):
    """Flags with which GCC runs these lines before its assembler."""
    real = sandbox.sandbox.program("x86_64-conda-linux-gnu-as")
    sandbox.write("tools/as", f'#!/bin/sh\n{script} {real} "$@"\n')
    (sandbox.src / "tools/as").chmod(0o755)
    return "-B{src}/tools"


@pytest.mark.parametrize(
    "edit", ["cp ../src/new ../src/last/v.h", "cp ../src/new ../src/first/v.h"]
)
def test_a_compile_whose_files_change_meanwhile_is_not_cached(sandbox, edit):
    for name, text in {"f.cpp": f"#include <v.h>\n{USES}", "last/v.h": OLD, "new": NEW}.items():
        sandbox.write(name, text)
    flag = with_assembler(sandbox, "kill -STOP $$; exec")
    with ThreadPoolExecutor() as pool:
        for expected in ("old", "new"):
            running = pool.submit(compiled, sandbox, "c++", flag)
            assembler = wait_for(lambda one=running: one.done() or stopped_child())
            assert expected == "new" or sandbox.call(*edit.split()).returncode == 0
            assert assembler is not True, "the second compile came from the cache"
            assembler.resume()
            assert running.result() == ("local", expected)
    assert compiled(sandbox, "c++", flag) == ("cached", "new")


def stopped_child():
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if child.status() == psutil.STATUS_STOPPED:
                return child
    return None


@pytest.mark.parametrize(
    ("start", "again"),
    [("exec", "cached"), ("exec env -i", "cached"), ("exec ../src/static", "local")],
)
def test_what_cannot_be_observed_is_not_cached(sandbox, start, again):
    sandbox.write(
        "static.c", "#include <unistd.h>\nint main(int n, char **w) { execv(w[1], w + 1); }"
    )
    sandbox.make("cc", "-static", "{src}/static.c", output="../src/static")
    sandbox.write("f.cpp", OLD + USES)
    flag = with_assembler(sandbox, start)
    assert [compiled(sandbox, "c++", flag)[0] for _ in range(2)] == ["local", again]


def test_a_variable_that_only_a_script_reads_counts(sandbox):
    sandbox.write("f.cpp", OLD + USES)
    flag = with_assembler(sandbox, "exec")
    kinds = [compiled(sandbox, "c++", flag, ANY=value)[0] for value in "aab"]
    assert kinds == ["local", "cached", "local"]
    assert [compiled(sandbox, "c++", ANY=value)[0] for value in "ab"] == ["local", "cached"]


def test_a_look_up_asks_about_no_more_files_as_others_are_added(sandbox, monkeypatch):
    sandbox.write("last/v.h", f"#pragma once\n#ifdef PLUGIN\n#include PLUGIN\n#endif\n{OLD}")
    sandbox.write("f.cpp", f'#include "v.h"\n{USES}')
    assert [compiled(sandbox)[0] for _ in range(2)] == ["local", "cached"]
    asked = []
    for name in ("stat", "lstat", "access", "scandir", "listdir"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *a, real=real, **k: asked.append(a) or real(*a, **k))

    def cost():
        time.sleep(0.05)  # a folder that has just changed is not trusted
        compiled(sandbox)
        asked.clear()
        assert compiled(sandbox)[0] == "cached"
        return len(asked)

    before = cost()
    for number in range(300):
        sandbox.write(f"{'last' if number % 2 else 'other'}/{number}/unrelated.h", "")
    assert cost() == before


def test_a_header_that_changes_with_its_size_and_time_kept_counts(sandbox):
    sandbox.write("f.cpp", f'#include "v.h"\n{USES}')
    for text, expected in [(OLD, "local old"), (NEW, "local new"), (OLD, "cached old")]:
        sandbox.write("last/v.h", text)
        os.utime(sandbox.src / "last/v.h", (1, 1))
        assert " ".join(compiled(sandbox)) == expected
        assert compiled(sandbox)[0] == "cached"


def test_a_prefix_map_counts(sandbox):
    sandbox.write("f.cpp", f"#define VALUE __FILE__\n{USES}")
    for value in ("old", "new"):
        assert compiled(sandbox, "c++", f"-ffile-prefix-map={{src}}={value} value") == (
            "local",
            value,
        )


def test_a_header_found_through_the_current_folder_can_be_hidden(sandbox):
    sandbox.write("f.cpp", f'#define NAME "generated/v.h"\n#include NAME\n{USES}')
    sandbox.write("../build/generated/v.h", OLD)
    assert compiled(sandbox, "c++", "-I.", "-iquote", "generated") == ("local", "old")
    sandbox.write("generated/v.h", NEW)
    assert compiled(sandbox, "c++", "-I.", "-iquote", "generated") == ("local", "new")


def test_a_precompiled_header_counts(sandbox):
    sandbox.write("f.cpp", f'#include "v.h"\n{USES}')
    sandbox.write("last/v.h", OLD)
    assert compiled(sandbox)[1] == "old"
    for value, text in (("new", NEW), ("old", OLD)):
        sandbox.write("made.h", text)
        sandbox.make("c++", "-x", "c++-header", "{src}/made.h", output="../src/first/v.h.gch")
        assert compiled(sandbox) == ("local", value)


def test_flags_from_the_environment_count(sandbox):
    sandbox.write("f.cpp", asks("defined MORE"))
    assert compiled(sandbox, "nvcc")[1] == "old"
    assert compiled(sandbox, "nvcc", NVCC_APPEND_FLAGS="-DMORE")[1] == "new"
    assert compiled(sandbox, "nvcc", NVVM_FLAGS="-O0")[0] == "local"


def test_what_only_nvccs_host_compiler_reads_counts(sandbox):
    sandbox.write("f.cpp", OLD + USES)
    wrapper = f'#!/bin/sh\nexec {sandbox.sandbox.prefix}/bin/x86_64-conda-linux-gnu-g++ {{}} "$@"\n'
    for file, text, flags in (
        ("flags", "{}", ["-Xcompiler=@{src}/flags"]),
        ("g++", wrapper, ["-ccbin={src}/g++"]),
    ):
        made = set()
        for visibility in ("default", "hidden"):
            sandbox.write(file, text.format(f"-fvisibility={visibility}"))
            (sandbox.src / file).chmod(0o755)
            made.add(sandbox.make(*COMPILERS["nvcc"], *flags, "{src}/f.cpp"))
        assert len(made) == 2


def test_the_date_counts_only_for_a_file_that_uses_it(sandbox):
    sandbox.write("dated.c", 'const char *when = __DATE__ " " __TIME__;\n')
    sandbox.write("plain.c", "int plain;\n")
    for epoch, when in (("0", b"Jan  1 1970 00:00:00"), ("61", b"Jan  1 1970 00:01:01")):
        assert when in sandbox.make("cc", "-c", "{src}/dated.c", SOURCE_DATE_EPOCH=epoch)
        sandbox.make("cc", "-c", "{src}/plain.c", SOURCE_DATE_EPOCH=epoch)
    assert [event.kind for event in sandbox.events] == ["local", "local", "local", "cached"]


def test_any_build_systems_way_of_calling_is_cached(sandbox):
    """In the source folder, with no -o and no list of headers, as a Makefile would."""
    sandbox.write("sub/f.c", "#warning look\nint f;\n")
    for kind in ("local", "cached"):
        done = sandbox.call("gcc", "-c", "f.c", cwd=sandbox.src / "sub")
        assert (done.returncode, done.stdout, sandbox.events[-1].kind) == (0, "", kind)
        assert done.stderr.startswith("f.c:1:2: warning: #warning look")
        assert sorted(path.name for path in sandbox.src.glob("sub/*")) == ["f.c", "f.o"]
        (sandbox.src / "sub/f.o").unlink()


def test_findcudas_way_of_calling_is_cached(sandbox):
    sandbox.write("k.cu", "__global__ void k() {}\n")
    folder = sandbox.cwd / "CMakeFiles/k.dir"
    (folder / "objects").mkdir(parents=True)
    for kind in ("local", "cached"):
        sandbox.call("nvcc", "{src}/k.cu", "-c", "-odir", "objects", cwd=folder)
        assert sandbox.events[-1].kind == kind
        (folder / "objects/k.o").unlink()


def test_a_toolchain_that_is_linked_meanwhile_costs_no_hit(sandbox):
    """A new hard link changes the ctime of a file, as this does."""
    header = next(sandbox.sandbox.sysroot.glob("usr/include/stdc-predef.h"))
    sandbox.write("f.cpp", f"#include <vector>\n{OLD}{USES}")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(compiled, sandbox)
        while not wait([first], 0.01).done:
            header.chmod(header.stat().st_mode)
    assert (first.result(), compiled(sandbox)) == (("local", "old"), ("cached", "old"))
