"""`depbuild init`, from this install, from a wheel and from a git URL."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from support.projects import REPOSITORY, TestProject
from support.scaffolding import snapshot

WORKFLOW = ".github/workflows/nightly.yml"


@pytest.fixture
def empty(tmp_path, shared_compiler_cache):
    return TestProject(tmp_path / "my project", shared_compiler_cache)


def requirement_in(root):
    return re.search(r'DEPBUILD_REQUIREMENT: "(.*?)"', (root / WORKFLOW).read_text())[1]


def files_in(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


def test_a_new_project_has_the_demo_and_nothing_of_ours(empty):
    empty.run("init", ".")
    assert empty.doit("list").stdout.count("-cuda") == 1
    assert "demo-cuda130" in empty.run("plan").stdout
    assert "no recipe matches" in empty.doit("build", "absent", status=2).stderr
    for folder in ("examples/demo", "recipes/demo", "patches/demo"):
        assert files_in(empty.root / folder) == files_in(REPOSITORY / folder) - {
            "cuda135.toml",
            "cuda135.lock",
            "rocm52.toml",
            "rocm52.lock",
        }
    assert "[project]" not in (empty.root / "pyproject.toml").read_text()
    assert requirement_in(empty.root).startswith("depbuild")


def test_editors_are_pointed_at_the_schema_that_a_command_prints_again(empty):
    empty.run("init", ".")
    [rule] = tomllib.loads((empty.root / "taplo.toml").read_text())["rule"]
    assert (empty.root / rule["schema"]["path"]).read_text() == empty.run("schema").stdout
    covered = {path.name for glob in rule["include"] for path in empty.root.glob(glob)}
    assert covered == {"recipe.toml", "cuda130.toml"}


def test_a_repositorys_own_files_are_kept_and_doit_still_works(empty):
    theirs = {"README.md": "Mine\n", ".gitignore": "*.o\n", "pyproject.toml": "[tool.other]\n"}
    theirs["taplo.toml"] = "[formatting]\n"
    for name, text in theirs.items():
        empty.write(name, text)
    assert "add /build/ and /dist/" in empty.run("init", ".").stderr
    assert {name: (empty.root / name).read_text() for name in theirs} == theirs
    assert "no recipe matches" in empty.doit("build", "absent", status=2).stderr


@pytest.mark.parametrize("name", ["dodo.py", "recipes/demo/recipe.toml", "patches"])
def test_nothing_is_written_if_something_is_in_the_way(empty, name):
    empty.write(f"there/{name}", "mine")
    before = snapshot(empty.root)
    assert name in empty.run("init", "there", status=2).stderr
    assert snapshot(empty.root) == before


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_depbuild_starts_a_project_that_builds(empty, tmp_path, origin):
    def run(*words, cwd=tmp_path):
        env = os.environ | empty.env | {"PYTHONPATH": ""}
        done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    checkout, venv = tmp_path / "checkout", tmp_path / "a venv"
    listed = run("git", "ls-files", "-zco", "--exclude-standard", cwd=REPOSITORY)
    for name in listed.split("\0"):
        if (REPOSITORY / name).is_file():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, checkout / name)
    run(sys.executable, "-m", "venv", venv)
    pip = (venv / "bin/python", "-m", "pip")
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", checkout)
        [wheel] = tmp_path.glob("*.whl")
        place = recorded = wheel.as_uri()
    else:
        git = ("git", "-C", checkout, "-c", "user.name=t", "-c", "user.email=t@example.org")
        for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
            run(*git, *words)
        place = f"git+{checkout.as_uri()}"
        recorded = f"{place}@{run(*git, 'rev-parse', 'HEAD').strip()}"
    run(*pip, "install", "--no-compile", place)
    shutil.rmtree(checkout)

    run(venv / "bin/depbuild", "init", empty.root)
    empty.run("init", tmp_path / "from here")
    assert files_in(empty.root) == files_in(tmp_path / "from here")
    assert requirement_in(empty.root) == f"depbuild @ {recorded}"
    run(venv / "bin/doit", "build", "demo-cuda130", cwd=empty.root)
    assert len(list(empty.channel.glob("demo-cuda130-1.0.0-*.conda"))) == 1
