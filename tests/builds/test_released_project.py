"""A project that release 0.1.0 built goes on working. Its steps may all run again."""

import json
import shutil
from types import SimpleNamespace

import pytest
from support.released import NAME, SAMPLES, json_keys, released_project, stored

(OLD_PACKAGE,) = stored("report.json")["recipes"][0]["artifacts"]


@pytest.fixture
def released(tmp_path):
    return released_project(tmp_path)


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """The project once its edit is saved and built. No test may change it."""
    project = released_project(tmp_path_factory.mktemp("upgraded"))
    project.run("patch", NAME, "--name", "answer")
    printed = with_released_keys("build", project.run("build", NAME, "--json").stdout)
    (built,) = printed["recipes"]
    return SimpleNamespace(project=project, built=built, package=built["artifacts"][0])


def with_released_keys(command, output):
    printed = json.loads(output)
    assert set(stored("json-keys.json")[command]) - json_keys(printed) == set()
    return printed


def channel_records(project):
    return json.loads((project.channel / "repodata.json").read_text())["packages.conda"]


def test_the_unsaved_edit_stops_a_build_and_the_builds_own_files_do_not(released):
    error = released.build(name=NAME, status=2)["error"]
    assert "small.h" in error
    assert "leftover.txt" not in error and "stamp.txt" not in error
    assert "43" in (released.root / "build" / NAME / "src/small.h").read_text()

    released.run("patch", NAME, "--name", "answer")
    lines = (released.root / "patches/small/answer.patch").read_text().splitlines()
    assert [line for line in lines if line.startswith(("-", "+"))] == [
        "--- a/small.h",
        "+++ b/small.h",
        "-#define SMALL_ANSWER 42",
        "+#define SMALL_ANSWER 43",
    ]


def test_the_project_builds_with_the_saved_edit_and_its_own_lock(upgraded):
    assert upgraded.built["status"] == "built"
    assert b"SMALL_ANSWER 43" in upgraded.project.files(upgraded.built)["include/prepared.h"]
    lock = "recipes/small/cuda130.lock"
    assert (upgraded.project.root / lock).read_text() == (SAMPLES / "project" / lock).read_text()


def test_the_old_package_stays_and_the_new_one_is_current(upgraded):
    root, records = upgraded.project.root, channel_records(upgraded.project)
    old, new = root / OLD_PACKAGE, root / upgraded.package
    assert old.read_bytes() == (SAMPLES / "project" / OLD_PACKAGE).read_bytes()
    assert records[new.name]["timestamp"] > records[old.name]["timestamp"]


def test_the_users_own_task_is_still_up_to_date_after_a_build(upgraded):
    assert upgraded.project.doit("notes").stdout == "-- notes\n"


def test_prune_removes_the_old_package(upgraded, released):
    shutil.copytree(upgraded.project.channel, released.channel, dirs_exist_ok=True)
    assert released.run("prune", "--keep", "1").stdout.split() == [OLD_PACKAGE]
    assert not (released.root / OLD_PACKAGE).exists()
    assert list(channel_records(released)) == [(released.root / upgraded.package).name]


def test_inspect_reads_the_old_package(released):
    done = released.run("inspect", OLD_PACKAGE, "--expect", "8.0", "--json")
    assert with_released_keys("inspect", done.stdout)["cubins"] == ["80"]


def test_rebuild_builds_the_old_package_from_what_it_recorded(released):
    shutil.rmtree(released.root / "recipes")
    shutil.rmtree(released.root / "patches")
    stdout, stderr = released.start("rebuild", OLD_PACKAGE, "--json").communicate(timeout=600)
    assert stdout, stderr
    # Another release may compile or describe it differently, but must install the same files.
    differing = with_released_keys("rebuild", stdout)["files"]
    installed = {name: how for name, how in differing.items() if not name.startswith("info/")}
    assert installed in ({}, {"lib/libsmall.a": "changed"})


def test_nightly_can_discard_the_edit(released):
    done = released.run("nightly", "--discard-edits", "--json")
    (built,) = with_released_keys("nightly", done.stdout)["recipes"]
    assert b"SMALL_ANSWER 42" in released.files(built)["include/small.h"]


@pytest.mark.parametrize(
    "line", ["plan", "archs 7.5;8.0+PTX;8.6;9.0a --cuda 13.0", "cache --prune"]
)
def test_the_other_commands_print_its_json_keys(released, tmp_path, line):
    released.env["DEPBUILD_CACHE"] = str(tmp_path / "cache")
    words = line.split()
    with_released_keys(words[0], released.run(*words, "--json").stdout)


def test_clean_keeps_the_unsaved_edit(released):
    released.doit("clean", NAME)
    assert "43" in (released.root / "build" / NAME / "src/small.h").read_text()


def test_clean_removes_the_whole_work_folder(released):
    work = released.root / "build" / NAME
    released.replace(work / "src/small.h", "43", "42")
    for part in ("pristine", "prepared", "test"):  # left by a download, or by a step that failed
        released.write(work / part / "placeholder", "")
    released.doit("clean", NAME)
    assert not work.exists()
    assert (released.root / OLD_PACKAGE).exists()
