"""Edits made in the work tree: never lost, and saved by `depbuild patch`."""

import subprocess

import pytest
from support.projects import NAME, finish, outcome, wait_for

SRC = f"build/{NAME}/src"


def test_edits_stop_a_build_until_they_are_saved(project):
    project.add_doit()
    project.replace("recipes/tiny/recipe.toml", 'archs = "8.0"', 'archs = "8.0"  # why')
    project.build()
    project.replace(f"{SRC}/src/answer.cpp", "42", "43")
    project.write(f"{SRC}/src/new file.cpp", "int added() { return 1; }\n")
    project.write(f"{SRC}/src/.answer.cpp.swp", b"\0an editor's")
    (project.root / SRC / "src/shift.cu").unlink()

    refused = project.build(status=2)["error"]
    assert "src/answer.cpp, src/new file.cpp, src/shift.cu" in refused
    assert f"depbuild patch {NAME}" in refused
    assert "keeping" in project.doit("clean").stderr
    assert "43" in (project.root / SRC / "src/answer.cpp").read_text()

    assert project.run("patch", NAME).stdout == "patches/tiny/edits-1.patch\n"
    recipe = (project.root / "recipes/tiny/recipe.toml").read_text()
    assert 'patches = ["edits-1.patch"]' in recipe
    assert "# why" in recipe
    assert "no edits" in project.run("patch", NAME).stderr
    saved = project.build()
    assert b"added" in project.files(saved)["lib/libtiny.a"]

    project.doit("clean")
    assert not project.work.exists()
    assert project.build()["artifacts"] == saved["artifacts"]
    assert "42" in (project.source / "src/answer.cpp").read_text()


def move_behind_a_link(project, name):
    link = project.root / name
    real = link.rename(project.root / f"real-{link.name}")
    real.chmod(0o640)
    link.symlink_to(real)
    return real


def test_a_recipe_is_written_through_its_link(project):
    real = move_behind_a_link(project, "recipes/tiny/recipe.toml")
    project.add_doit().doit(f"{NAME}:patch")
    project.replace(f"{SRC}/src/answer.cpp", "42", "43")
    project.run("patch", NAME)
    assert (project.root / "recipes/tiny/recipe.toml").readlink() == real
    assert "edits-1.patch" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640


def test_a_lock_is_written_through_its_link(project):
    real = move_behind_a_link(project, "recipes/tiny/cuda130.lock")
    real.write_text("")
    project.run("lock", NAME)
    assert "cuda-nvcc" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640


def test_edits_are_dropped_when_asked(project):
    before = project.build()
    project.replace(f"{SRC}/src/answer.cpp", "42", "43")
    project.write(f"{SRC}/src/extra.cpp", "not C++")
    after = project.build("--discard-edits")
    assert after["artifacts"] == before["artifacts"]
    assert not (project.root / SRC / "src/extra.cpp").exists()


def test_an_edit_is_not_saved_against_a_source_that_moved(project):
    project.add_doit().doit(f"{NAME}:patch")
    project.replace(f"{SRC}/src/answer.cpp", "42", "43")
    project.replace("tiny/src/answer.cpp", "int tiny", "long tiny")
    assert "src/answer.cpp: made by" in project.run("patch", NAME, status=2).stderr
    assert not (project.root / "patches").exists()


def test_what_the_library_writes_into_its_source_never_reaches_the_work_tree(project):
    project.append(
        "tiny/CMakeLists.txt",
        'set_target_properties(tiny PROPERTIES ARCHIVE_OUTPUT_DIRECTORY "${CMAKE_SOURCE_DIR}")\n'
        "add_custom_target(stamp ALL cp ../src/src/shift.cu ../src/LICENSE)",
    )
    built = project.build()
    assert (
        project.files(built)["info/licenses/LICENSE"] == (project.source / "LICENSE").read_bytes()
    )
    assert subprocess.run(["diff", "-r", project.source, project.root / SRC]).returncode == 0
    assert project.build()["status"] == "up-to-date"


def test_an_edit_made_during_a_build_stays_out_of_it_and_stops_the_next(project):
    waits = "touch waiting; while [ -e waiting ]; do sleep 0.05; done"
    project.append("tiny/CMakeLists.txt", f"execute_process(COMMAND sh -c [=[{waits}]=])")
    running, waiting = project.start("build", NAME, "--json"), project.work / "compile/waiting"
    wait_for(waiting.exists)
    project.replace(f"{SRC}/src/answer.cpp", "42", "no_such_name")
    waiting.unlink()
    assert outcome(finish(running))["status"] == "built"
    assert "edits that are in no patch: src/answer.cpp" in project.build(status=2)["error"]


def test_a_patch_that_does_not_apply_leaves_those_before_it_in_the_work_tree(project):
    project.add_doit().doit(f"{NAME}:patch")
    project.patch_top("src/answer.cpp", "// first")
    hunk = "--- a/src/shift.cu\n+++ b/src/shift.cu\n@@ -3 +3 @@\n-not there\n+instead\n"
    project.write("patches/tiny/bad.patch", hunk)
    project.set({"patches": ["top.patch", "bad.patch"]})
    error = project.build(status=1)["error"]
    assert "patches/tiny/bad.patch" in error
    assert "src/shift.cu" in error
    assert "// first" in (project.root / SRC / "src/answer.cpp").read_text()
    assert "instead" not in (project.root / SRC / "src/shift.cu").read_text()


def one_line_patch(old, new):
    return f"--- a/lines\n+++ b/lines\n@@ -{old} +{old} @@\n-line {old}\n+{new}\n"


@pytest.fixture
def series(project):
    """A laid out work tree, in whose file `lines` three patches change lines 5, 20 and 35."""
    project.write("tiny/lines", "".join(f"line {number}\n" for number in range(1, 41)))
    project.write("patches/tiny/first.patch", "Why.\n\n" + one_line_patch(5, "first") + "More.\n")
    project.write("patches/tiny/middle.patch.j2", one_line_patch(20, "{{ cuda }}"))
    project.write("patches/tiny/last.patch", one_line_patch(35, "last"))
    project.set({"patches": ["first.patch", "middle.patch.j2", "last.patch"]})
    project.add_doit().doit(f"{NAME}:patch")
    return project


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_edits_are_folded_into_a_patch(series):
    real = move_behind_a_link(series, "patches/tiny/first.patch")
    recipes = contents(series.root / "recipes")
    series.replace(f"{SRC}/lines", "first\n", "better\nand longer\n")
    series.write(f"{SRC}/added", "new\n")
    assert series.run("patch", NAME, "--amend", "first").stdout == "patches/tiny/first.patch\n"
    assert real.read_text().startswith("Why.\n\nMore.\ndiff --git a/added b/added\n")
    assert "-line 5\n+better\n+and longer\n" in real.read_text()

    series.replace(f"{SRC}/lines", "better", "best")
    (series.root / SRC / "src/shift.cu").unlink()
    assert series.run("patch", NAME, "--amend").stdout == "patches/tiny/last.patch\n"
    assert "no edits" in series.run("patch", NAME, "--amend").stderr
    edited = contents(series.root / SRC)
    series.doit("clean")
    assert not series.work.exists()
    series.doit(f"{NAME}:patch")
    assert contents(series.root / SRC) == edited
    assert contents(series.root / "recipes") == recipes


def test_a_patch_that_cannot_take_the_edits_stays_as_it_is(series):
    patches, laid = contents(series.root / "patches"), (series.root / SRC / "lines").read_text()
    for chosen, old, new, told in [
        ("first.patch", "last", "other", "the patches after it would no longer give"),
        ("middle", "line 1\n", "other\n", "is a template"),
        ("last", "last", "line 35", "undo all of this patch"),
        ("frist.patch", "first", "other", "Did you mean first.patch?"),
    ]:
        edited = series.write(f"{SRC}/lines", laid.replace(old, new))
        assert told in series.run("patch", NAME, "--amend", chosen, status=2).stderr
        assert edited.read_text() == laid.replace(old, new)
        assert contents(series.root / "patches") == patches
