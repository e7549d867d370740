"""`depbuild new`, with the real solver on a small channel."""

import json
import signal

import pytest
from support.http_server import Server, serve, silence
from support.projects import RECIPE, TestProject, finish, wait_for
from support.scaffolding import Scaffolding, rows, sha256, snapshot, tarball

from depbuild.recipe.template import fill
from depbuild.scaffold.draft import create_all
from depbuild.scaffold.upstream import templated, version_in

SOURCE = tarball({"CMakeLists.txt": "project(x)\n", "COPYING.txt": "Some terms.\n"})


@pytest.fixture
def here(tmp_path, monkeypatch, capsys):
    return Scaffolding(tmp_path, monkeypatch, capsys)


def test_a_version_is_two_files_and_a_comparison(here):
    here.set({"archs": "portable"})
    here.patch_top("CMakeLists.txt", "# ours")
    here.call("lock", "tiny-cuda130")
    before = snapshot(here.root)
    shown = rows(here.call("new", "tiny", "--cuda", "12.8").out)
    added = {path.name for path, _ in snapshot(here.root).items() - before.items()}
    assert added == {"cuda128.toml", "cuda128.lock"}
    assert here.read("recipes/tiny/cuda128.toml") == 'cuda = "12.8"\n'
    assert shown["targets gained"] == "sm_50 sm_60 sm_70"
    assert shown["targets lost"] == "sm_75"
    assert shown["GPUs that lose cover"] == "none"  # a 7.0 cubin runs on 7.5
    assert (shown["nvcc"], shown["GCC"]) == ("13.0.88 -> 12.8.93", "15.2.0 -> 14.3.0")


def test_targets_that_the_toolkit_lacks_are_dropped_only_when_asked(here):
    (here.root / "recipes/tiny/cuda130.toml").unlink()
    here.write("recipes/tiny/cuda128.toml", 'cuda = "12.8"\n')
    here.set({"archs": "7.0;8.0"})
    message = here.refused("new", "tiny", "--cuda", "13")
    assert "recipes/tiny/recipe.toml: archs: CUDA 13.0 cannot build for 7.0" in message
    assert "--archs, or add --skip-unsupported" in message
    shown = rows(here.call("new", "tiny", "--cuda", "13", "--skip-unsupported").out)
    assert shown["targets lost"] == "sm_70"
    assert shown["GPUs that lose cover"] == "7.0 (V100), 7.5 (T4)"
    assert shown["nvcc"] == "not locked -> 13.0.88"


def test_overrides_come_from_the_nearest_plain_recipe_of_the_same_major(here):
    here.write("recipes/tiny/cuda118.toml", 'cuda = "11.8"\ntoolchain = "system"\n')
    here.write("recipes/tiny/cuda120-debug.toml", 'cuda = "12.0"\nnightly = false\n')
    own = 'cuda = "12.8"\r\nrequires = ["zlib"]  # why\r\n'
    here.write("recipes/tiny/cuda128.toml", own)
    printed = here.call("new", "recipes/tiny/", "--cuda", "12.0").out
    assert here.read("recipes/tiny/cuda120.toml") == own.replace("12.8", "12.0")
    assert rows(printed)["copied from cuda128.toml"] == "requires"
    assert 'name = "zlib"' in here.read("recipes/tiny/cuda120.lock")


def test_a_library_with_no_shared_file(here):
    (here.root / "recipes/tiny/recipe.toml").unlink()
    here.write("recipes/tiny/cuda130.toml", 'cuda = "13.0"\n' + RECIPE)
    shown = rows(here.call("new", "tiny", "--cuda", "13.2", "--archs", "7.5+PTX").out)
    recipe = here.recipe("tiny-cuda132")
    assert (recipe.cuda, recipe.archs, recipe.source.path) == ("13.2", "7.5+PTX", "tiny")
    assert shown["GPUs left with only PTX"].startswith("8.0 (A100), 8.6")


def test_without_an_nvcc_in_the_channel_the_systems_is_offered(here):
    message = here.refused("new", "tiny", "--cuda", "12.3", status=1)
    assert "no nvcc 12.3" in message and "--toolchain system" in message
    (here.root / "recipes/tiny/cuda130.toml").unlink()  # nothing to compare with
    printed = here.call("new", "tiny", "--cuda", "12.3", "--toolchain", "system").out
    assert rows(printed)["nvcc"] == "the system's"
    assert "cuda-nvcc" not in here.read("recipes/tiny/cuda123.lock")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("tiny --cuda 13.0.88", "cuda130.toml exists already"),
        ("tiny --cuda 13.1", "cuda131.lock exists already"),
        ("tiny --cuda 12.7", "never released"),
        ("tiny --cuda 132", "Write major.minor"),
        ("tiny --cuda 13.2 --archs 99", "archs: "),
        ("tiny --cuda 13.2 --version 2", "need --url"),
        ("tinny --cuda 13.2", "Did you mean tiny?"),
        ("../tiny --cuda 13.2", "has no library"),
        ("tiny --cuda 13.2 --url file:///x-1.0.zip", "has a recipe already"),
        ("../x --cuda 13.0 --url file:///x-1.0.zip", "conda does not allow"),
        ("x --cuda 13.0 --url x-1.0.zip", "is not a URL"),
        ("x --cuda 13.0 --url file:///main.zip", "--version"),
        ("x --cuda 13.0 --url file:///main.zip --version 1-2", "as a version"),
    ],
)
def test_bad_input_changes_nothing(here, words, message):
    here.write("recipes/tiny/cuda131.lock", "left over")
    assert message in here.refused("new", *words.split())


def test_an_interrupted_solve_leaves_nothing(here):
    before = snapshot(here.root)
    with Server() as server:
        for subdir in ("noarch", "linux-64"):
            server.route(f"/c/{subdir}/repodata_shards.msgpack.zst", silence)
            server.route(f"/c/{subdir}/repodata.json", silence)
        here.env["DEPBUILD_CONDA_CHANNEL"] = server.url("/c")
        process = here.start("new", "tiny", "--cuda", "13.2")
        wait_for(lambda: server.requests, 30)
        process.send_signal(signal.SIGTERM)
        finish(process, 128 + signal.SIGTERM)
    assert snapshot(here.root) == before


def test_a_file_that_appeared_meanwhile_is_kept_and_ours_are_taken_back(tmp_path):
    (theirs := tmp_path / "theirs").write_bytes(b"kept")
    with pytest.raises(FileExistsError):
        create_all({tmp_path / "a/b/ours": b"", theirs: b""})
    assert snapshot(tmp_path) == {theirs: b"kept"}


def test_a_library_from_a_url_keeps_no_secret_and_claims_no_licence(here):
    with Server() as server:
        server.route("/0.0.1/x-0.0.1.tar.gz", serve(SOURCE))
        url = server.url("/0.0.1/x-0.0.1.tar.gz?token=hush", login="me:hush")
        printed = here.call("new", "x", "--url", url, "--cuda", "13.0")
    recipe = here.recipe("x-cuda130")
    assert (recipe.version, recipe.source.sha256) == ("0.0.1", sha256(SOURCE))
    assert (recipe.license, recipe.license_file) == ("LicenseRef-unknown", "COPYING.txt")
    written = here.read("recipes/x/recipe.toml")
    assert server.url("/{{ version }}/x-{{ version }}.tar.gz") in written
    assert "read COPYING.txt" in printed.err and "~/.netrc" in printed.err
    assert "hush" not in printed.out + printed.err + written
    assert server.requests[0].headers["Authorization"] and "hush" in server.requests[0].target


def test_the_version_and_licence_can_be_given(here, tmp_path):
    (archive := tmp_path / "main.tgz").write_bytes(tarball({"a.cu": "", "b.cu": ""}))
    options = ["--version", "v2.10", "--license", 'A "B"', "--cuda", "13.0"]
    warnings = here.call("new", "x", "--url", archive.as_uri(), *options).err
    recipe = here.recipe("x-cuda130")
    assert (recipe.version, recipe.license, recipe.license_file) == ("2.10", 'A "B"', None)
    for lack in ("no licence file", "no {{ version }}", "no CMakeLists.txt"):
        assert lack in warnings


@pytest.mark.parametrize(
    ("body", "status"),
    [(None, 1), (b"<html>Log in</html>", 1), (b"text", 2), (SOURCE[:60], 2)],
    ids=["missing", "web page", "no archive", "cut short"],
)
def test_a_bad_download_leaves_nothing(here, body, status):
    with Server() as server:
        if body:
            server.route("/x-1.0.tar.gz", serve(body))
        url = server.url("/x-1.0.tar.gz", login="me:hush")
        message = here.refused("new", "x", "--url", url, "--cuda", "13.0", status=status)
    assert "x-1.0.tar.gz" in message and "hush" not in message


@pytest.mark.parametrize(
    ("path", "version", "at_9_8"),
    [
        ("magma-2.10.0.tar.gz", "2.10.0", "magma-9.8.tar.gz"),
        ("tags/v1.2.zip", "1.2", "tags/v9.8.zip"),
        ("hdf5_1.14.3.tar.bz2", "1.14.3", "hdf5_9.8.tar.bz2"),
        ("1.84.0/boost_1_84_0.tgz", "1.84.0", "9.8/boost_9_8.tgz"),
        ("11.2/1.2.3/x-1.2-cuda12.4.txz", "1.2", "11.2/1.2.3/x-9.8-cuda12.4.txz"),
        ("x-2.0-rc1.tar.xz", "2.0rc1", "x-9.8.tar.xz"),
        ("x-1.1.1w.tar.gz", "1.1.1w", "x-9.8.tar.gz"),
        ("api/v2/x-2.tar.bz2", "2", "api/v2/x-9.8.tar.bz2"),
    ],
)
def test_the_version_is_found_and_templated(path, version, at_9_8):
    sandbox = "https://v1.2.example.org/"
    assert version_in(sandbox + path) == version
    template = templated(sandbox + path, version)
    assert (fill(template, version), fill(template, "9.8")) == (sandbox + path, sandbox + at_9_8)


@pytest.mark.slow
@pytest.mark.parametrize("cuda", ["12.8", "13.2"])
def test_the_demo_builds_after_new_alone(tmp_path, cuda):
    project = TestProject(tmp_path / "project", tmp_path / "compiler-cache").add_shipped("demo")
    targets = rows(project.run("new", "demo", "--cuda", cuda).stdout)["targets"]
    built = project.build("--jobs", "1", name=f"demo-cuda{cuda.replace('.', '')}")
    project.run("inspect", built["artifacts"][0], "--expect", targets)
    depends = json.loads(project.files(built)["info/index.json"])["depends"]
    assert any(spec.startswith("cuda-version") and cuda in spec for spec in depends)
