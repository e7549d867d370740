"""`depbuild new` from PyPI, git and a folder, and for every library at once."""

import json
import os
import subprocess

import pytest
from support.http_server import Server, serve
from support.scaffolding import Scaffolding, sha256, tarball

from depbuild.sources import pip_settings, pypi

CMAKE = "project(x VERSION 0.7 LANGUAGES CUDA)\nlink_libraries(CUDA::cufft)\ninstall(TARGETS x)\n"
SDIST = tarball({"CMakeLists.txt": CMAKE, "PKG-INFO": "License: MIT\n"})


@pytest.fixture
def here(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scaffolding = Scaffolding(tmp_path, monkeypatch, capsys)
    scaffolding.offer({"libcufft-dev": ["12.0"]})
    return scaffolding


@pytest.fixture
def index(monkeypatch):
    with Server() as server:
        for name in [name for name in os.environ if name.startswith("PIP_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PIP_INDEX_URL", server.url("/simple"))
        monkeypatch.setattr(pip_settings, "_configured", dict)
        files = ["1.9.tar.gz", "1.10.tar.gz", "2.0rc1.tar.gz", "3.0-py3-none-any.whl"]
        page = "".join(f'<a href="/my_lib-{file}">x</a>' for file in files)
        page += '<a href="/my_lib-4.0.tar.gz" data-yanked="">x</a>'
        server.route("/simple/my-lib/", serve(page.encode()))
        for file in files:
            server.route(f"/my_lib-{file}", serve(SDIST))
        yield server


@pytest.fixture
def git(tmp_path, monkeypatch):
    """Runs git in the repository Solver.git, which has one commit."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    (folder := tmp_path / "Solver.git").mkdir()
    (folder / "CMakeLists.txt").write_text(CMAKE)

    def run(*words):
        command = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@a.test", *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    run("init", "-b", "main")
    run("add", "--all")
    run("commit", "-m", "first")
    return run


def test_from_pypi(here, index):
    printed = here.call("new", "--pypi", "My_Lib", "--cuda", "13.0")
    recipe = here.recipe("my_lib-cuda130")
    assert (recipe.version, recipe.license, recipe.requires) == ("1.10", "MIT", ("libcufft-dev",))
    assert (recipe.source.pypi, recipe.source.sha256) == ("My_Lib", sha256(SDIST))
    assert 'name = "libcufft-dev"' in here.read("recipes/my_lib/cuda130.lock")
    assert "`# guess` in recipes/my_lib/recipe.toml" in printed.err

    given = ["--version", "1.9", "--license", "Zlib", "--cuda", "13.0"]
    here.call("new", "old", "--pypi", "my-lib", *given)
    assert here.read("recipes/old/recipe.toml").startswith('version = "1.9"\nlicense = "Zlib"\n')
    message = here.refused("new", "--pypi", "absent", "--cuda", "13.0", status=1)
    assert "found no sdist of absent" in message and "no such project" in message


def test_a_json_index_marks_yanked_releases_too(index):
    files = [
        {"filename": f"a-{version}.tar.gz", "url": "a", "hashes": {}, "yanked": yanked}
        for version, yanked in (("1.0rc1", False), ("2.0", "broken"))
    ]
    headers = {"Content-Type": "application/vnd.pypi.simple.v1+json"}
    index.route("/simple/a/", serve(json.dumps({"files": files}).encode(), headers=headers))
    assert pypi.newest_version("a") == "1.0rc1"


def test_from_git(here, git):
    def drafted(name, *options):
        here.call("new", *options, "--git", "Solver.git", "--cuda", "13.0")
        recipe = here.recipe(f"{name}-cuda130")
        assert recipe.source.git == "../Solver.git"
        return recipe.version, recipe.source.rev

    assert drafted("solver") == ("0.7", git("rev-parse", "HEAD"))
    for tag in ("v1.9", "v1.10", "v2.0-rc1"):
        git("tag", tag)
    assert drafted("a", "a") == ("1.10", "v1.10")
    assert 'rev = "v{{ version }}"  # guess: the newest' in here.read("recipes/a/recipe.toml")
    assert drafted("b", "b", "--version", "1.9") == ("1.9", "v1.9")
    assert drafted("c", "c", "--rev", "main") == ("0.7", "main")
    for option, message in (("--rev=v1.11", "--rev: "), ("--version=5", "has no tag for 5")):
        assert message in here.refused("new", "d", "--git=Solver.git", option, "--cuda=13.0")


def test_from_a_folder_whose_guessed_package_cannot_be_solved(here, tmp_path):
    (tmp_path / "My Lib").mkdir()
    (tmp_path / "My Lib/CMakeLists.txt").write_text(CMAKE)
    here.offer({})
    warnings = here.call("new", "--path", "My Lib/", "--cuda", "13.0").err
    recipe = here.recipe("my-lib-cuda130")
    assert (recipe.source.path, recipe.version, recipe.requires) == ("../My Lib", "0.7", ())
    assert 'left out requires = ["libcufft-dev"]' in warnings


def test_all_goes_on_past_a_failure(here):
    shared = here.read("recipes/tiny/recipe.toml")
    here.write("recipes/a-broken/recipe.toml", "version = [")
    here.write("recipes/done/recipe.toml", shared)
    here.write("recipes/done/cuda132.toml", 'cuda = "13.2"\n')
    printed = here.call("new", "--all", "--cuda", "13.2", status=2)
    assert "skipped done" in printed.out and "was not added to a-broken\n" in printed.err
    locks = here.root.glob("recipes/*/*.lock")
    assert list(locks) == [here.root / "recipes/tiny/cuda132.lock"]
    assert here.recipe("tiny-cuda132").cuda == "13.2"
    (here.root / "recipes/a-broken/recipe.toml").unlink()
    assert here.refused("new", "--all", "--cuda", "13.2", status=0).count("skipped") == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "no library is named"),
        ("tiny --all", "--all does not go with"),
        ("--all --pypi x", "--all and --pypi do not go together"),
        ("--pypi x --path .", "--pypi and --path do not go together"),
        ("--pypi x --rev main", "--rev needs --git"),
        ("--pypi x==1.0", "--pypi: 'x==1.0' is not a project's name"),
        ("--pypi tiny", "Leave out --pypi"),
        ("--path absent", "--path: 'absent' is not a folder"),
        ("--git absent", "--git: 'absent' is not a folder"),
        ("--url file:///v1.0.zip", "cannot tell the library's name"),
    ],
)
def test_bad_input_changes_nothing(here, words, message):
    assert message in here.refused("new", "--cuda", "13.2", *words.split())
