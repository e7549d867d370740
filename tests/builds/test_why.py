"""Why a file was compiled, and when."""

import json
import shutil
from contextlib import contextmanager
from itertools import count, pairwise

import pytest
from support import sandboxes
from support.projects import NAME
from support.sandboxes import TestSandbox, gencode

from depbuild.compiler.cache.service import Records

FILES = {
    "a.c": '#include "z.h"\n#include "b.h"\n#if __has_include("c.h")\nint c;\n#endif\nint a;\n',
    "late/z.h": "int z;\n",
    "late/b.h": "int b;\n",
    "early/other.h": "",
    "k.cu": "__global__ void k() {}\n",
}
COMMAND = ["gcc", "-I{src}/early", "-I{src}/late", "-O1", "-c", "{src}/a.c"]


@pytest.fixture
def build(tmp_path, locked):
    """Each is in a new folder, as in CI, so it has only the cache's record of the last."""
    numbers = count()

    @contextmanager
    def in_new_folder(changes=(), **options):
        folder = tmp_path / str(next(numbers))
        files = {name: text for name, text in (FILES | dict(changes)).items() if text is not None}
        options["records"] = Records("tiny", folder / "last-build")
        with sandboxes.served:
            yield TestSandbox(folder / "s", locked("13.0"), tmp_path / "cache", files, **options)

    return in_new_folder


def cause(box, *words, **options):
    compiler, *rest = words or COMMAND
    box.make(box.sandbox.cc if compiler == "gcc" else compiler, *rest, **options)
    return box.events[-1].cause if box.events[-1].kind == "local" else "reused"


def test_a_file_is_compared_with_how_it_stood_for_that_compile(build, tmp_path):
    def causes(first, changes):
        with build(first) as box:
            found = cause(box)
            for name, text in changes.items():
                box.write(name, text)
            cause(box, output="later.o")
        shutil.rmtree(tmp_path / "cache/objects")
        return found

    for changes, said in [({"late/b.h": "int bb;"}, "changed"), ({"early/b.h": ""}, "is new")]:
        causes({}, changes)
        assert causes({}, changes)[0] == "evicted"
        assert causes(changes, {}) == ("file", f"{next(iter(changes))} {said}")


def test_the_first_header_is_named_even_if_the_text_came_from_the_cache(build):
    def with_headers(value, *targets):
        files = {f"{name}.h": f"int {name} = {value};" for name in "az"}
        with build(files | {"k.cu": '#include "z.h"\n#include "a.h"\n' + FILES["k.cu"]}) as box:
            return cause(box, "nvcc", *gencode(*targets), "-c", "{src}/k.cu")

    with_headers(1, 80), with_headers(2, 80, 90)
    assert with_headers(1, 80, 90) == ("file", "z.h changed")


def test_each_kind_of_change_is_named(build, tmp_path):
    with build() as box:
        assert cause(box) == ("new", "no earlier build is on record")
    for changes, expected in [
        ({"a.c": FILES["a.c"] + "int more;"}, ("source", "its own text changed")),
        ({"late/b.h": "int bb;", "late/z.h": "int zz;"}, ("file", "late/z.h changed")),
        ({"early/b.h": "int b;"}, ("file", "early/b.h is new")),
        ({"c.h": ""}, ("file", "c.h is new")),
        ({"late/b.h": "int bbb;", "early/other.h": "unread"}, ("file", "late/b.h changed")),
    ]:
        with build(changes) as box:
            assert cause(box) == expected
        with build() as box:  # the next is compared with this one, though it compiled nothing
            assert cause(box) == "reused"
    with build(identity="another") as box:
        assert cause(box) == ("toolchain", "the compilers changed")
    with build() as box:
        assert cause(box, *COMMAND, "-DX=1") == ("toolchain", "the compilers changed")
    with build() as box:
        assert cause(box, *COMMAND, "-DX=2") == ("flag", "the flags changed: -DX=1 became -DX=2")
        assert cause(box, output="new.o") == ("new", "the last build did not compile it")
    with build() as box:
        assert cause(box, output="new.o", CPATH="x") == ("variable", "the variable CPATH changed")
    shutil.rmtree(tmp_path / "cache/objects")
    with build({"early/b.h": "int b;"}) as box:
        assert cause(box, output="new.o", CPATH="x") == ("file", "early/b.h is new")
    with build() as box:
        assert cause(box, output="new.o", CPATH="x") == ("file", "early/b.h is gone")
    shutil.rmtree(tmp_path / "cache/objects")
    with build() as box:
        assert cause(box, output="new.o", CPATH="x")[0] == "evicted"
        assert "=native" in cause(box, *COMMAND, "-mtune=native")[1]


def test_a_build_that_ended_early_is_not_the_last_for_the_files_that_it_never_reached(build):
    with build() as box:
        cause(box), cause(box, output="second.o")
    with pytest.raises(KeyboardInterrupt), build({"late/b.h": "int bb;"}) as box:
        cause(box)
        raise KeyboardInterrupt
    with build({"late/b.h": "int bb;"}) as box:
        assert cause(box) == "reused"
        assert cause(box, output="second.o") == ("file", "late/b.h changed")


def test_flags_are_shown_where_they_differ_and_without_secrets(build):
    long, key = "-DX=" + "x" * 300, "-DAPI_KEY=abcdefgh"
    for flags, told in [
        ([f"{long}1", f"{key}1"], "no earlier build"),
        ([f"{long}2", f"{key}1"], "xx1 became ...xx"),
        ([f"{long}2", f"{key}2"], "the secret in -DAPI_KEY=***"),
        ([f"{key}2", f"{long}2"], "the order of the flags changed"),
    ]:
        with build() as box:
            assert told in cause(box, *COMMAND, *flags)[1]


def test_sources_that_share_an_objects_name_are_told_apart(build):
    causes = []
    for header in ("int b;", "int bb;"):
        with build({"late/b.h": header, "second.c": '#include "b.h"'}) as box:
            causes = [cause(box), cause(box, *COMMAND[:-1], "{src}/second.c")]
    assert causes == [("file", "late/b.h changed")] * 2


def test_a_change_of_targets_is_told_from_one_of_flags(build):
    with build() as box:
        cause(box, "nvcc", *gencode(80), "-c", "{src}/k.cu")
    with build() as box:
        found = cause(box, "nvcc", *gencode(80, 90), "-c", "{src}/k.cu")
    assert found == ("target", "the GPU targets changed: sm_90 added")


def test_the_command_the_summary_and_the_trace(project):
    assert "has not been compiled" in project.run("why", NAME, status=2).stderr
    project.build()
    project.append("tiny/src/shift.cu", "int for_the_trace = 1;\n")
    done = project.run("nightly", NAME, "--no-outdated", "--jobs=2")
    assert "\n  compiled because its own text changed\n" in done.stderr
    assert "its own text changed (1)\n  src/shift.cu" in project.run("why", NAME).stdout
    answer = json.loads(project.run("why", NAME, "shift.cu", "--json").stdout)
    row = {"file": "src/shift.cu", "kind": "source", "cause": "its own text changed"}
    assert (answer["compiled"], answer["reused"]) == ([row], [])
    assert "Did you mean shift.cu?" in project.run("why", NAME, "shfit.cu", status=2).stderr

    report = project.root / "build/report"
    assert "because its own text changed" in (report / "report.md").read_text()
    assert "<title>src/shift.cu, " in (report / "report.html").read_text()
    events = json.loads((report / f"{NAME}.trace.json").read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert {"steps", "job 1"} <= {*tracks.values()} <= {"steps", "job 1", "job 2"}
    bars = [event for event in events if event["ph"] == "X"]
    (step,) = (bar for bar in bars if bar["name"] == "compile")
    own = [bar for bar in bars if bar["name"] == "src/shift.cu"]
    assert {"preprocess", "host half", "assemble"} <= {bar["cat"] for bar in own}
    assert all(bar["args"]["cpu_seconds"] > 0 for bar in own if bar["cat"] == "preprocess")
    assert all(step["ts"] < bar["ts"] < step["ts"] + step["dur"] - bar["dur"] for bar in own)
    for track in tracks:
        on_it = (bar for bar in bars if bar["tid"] == track)
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(on_it))
