"""What users stored with an earlier release opens whole. Its steps may all run again."""

import json
import shutil

import pytest
from support.released import NAME, RELEASES, json_keys, released_project, samples_of

JSON_KEYS = json.loads((samples_of("0.1.0") / "json-keys.json").read_text())


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def old_package(release):
    project = samples_of(release) / "project"
    return str(next(project.glob("dist/*/*.conda")).relative_to(project))


@pytest.fixture
def released(release, tmp_path):
    return released_project(release, tmp_path)


def with_released_keys(command, output):
    printed = json.loads(output)
    assert set(JSON_KEYS[command]) - json_keys(printed) == set()
    return printed


def channel_records(project):
    return json.loads((project.channel / "repodata.json").read_text())["packages.conda"]


def test_the_unsaved_edit_is_kept_saved_and_built_into_the_channel(release, released, old_package):
    released.doit("clean", NAME)
    assert "small.h" in released.build(name=NAME, status=2)["error"]
    released.run("patch", NAME, "--name", "answer")
    patch = (released.root / "patches/small/answer.patch").read_text()
    assert "-#define SMALL_ANSWER 42\n+#define SMALL_ANSWER 43\n" in patch

    (built,) = with_released_keys("build", released.run("build", NAME, "--json").stdout)["recipes"]
    assert b"SMALL_ANSWER 43" in released.files(built)["include/prepared.h"]
    for kept in ("recipes/small/cuda130.lock", old_package):
        stored = samples_of(release) / "project" / kept
        assert (released.root / kept).read_bytes() == stored.read_bytes()
    old, new = (released.root / path for path in (old_package, built["artifacts"][0]))
    records = channel_records(released)
    assert records[new.name]["timestamp"] > records[old.name]["timestamp"]

    assert released.run("prune", "--keep", "1").stdout.split() == [old_package]
    assert list(channel_records(released)) == [new.name] and not old.exists()


@pytest.mark.slow
def test_nightly_can_discard_the_edit(tmp_path):
    project = released_project("0.1.0", tmp_path)
    done = project.run("nightly", "--discard-edits", "--json")
    (built,) = with_released_keys("nightly", done.stdout)["recipes"]
    assert b"SMALL_ANSWER 42" in project.files(built)["include/small.h"]


def test_inspect_reads_the_old_package(released, old_package):
    done = released.run("inspect", old_package, "--expect", "8.0", "--json")
    assert with_released_keys("inspect", done.stdout)["cubins"] == ["80"]


def test_rebuild_builds_the_old_package_from_what_it_recorded(release, released, old_package):
    shutil.rmtree(released.root / "recipes")
    shutil.rmtree(released.root / "patches")
    # Its description is made anew, in today's format.
    described = ["depbuild.json", "index.json", *["recipe/recipe.toml"] * (release == "0.1.0")]
    done = released.run("rebuild", old_package, "--json", status=1)
    printed = with_released_keys("rebuild", done.stdout)
    assert printed["files"] == {f"info/{name}": "changed" for name in described} | {
        "info/sbom.cdx.json": "new"
    }
    assert printed["identical"] is False


@pytest.mark.parametrize(
    "line", ["plan", "archs 7.5;8.0+PTX;8.6;9.0a --cuda 13.0", "cache --prune"]
)
def test_the_other_commands_print_the_released_json_keys(tmp_path, line):
    project, words = released_project("0.1.0", tmp_path, tmp_path / "compiler"), line.split()
    project.env["DEPBUILD_CACHE"] = str(tmp_path / "cache")
    with_released_keys(words[0], project.run(*words, "--json").stdout)
