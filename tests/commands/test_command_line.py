"""Mistakes on the command line or in the environment: status 2, at once, with the fix."""

import os
import resource

import pytest
from support.projects import NAME, TestProject

from depbuild import cli


@pytest.mark.parametrize(
    ("words", "env", "told"),
    [
        (["build", "tiny-cuda13"], {}, "Did you mean tiny-cuda130?"),
        (["build"], {}, "NAME"),
        (["biuld", NAME], {}, "invalid choice"),
        (["-C", "tiny", "build", NAME], {}, "has no recipes/"),
        (["build", NAME, "--jobs", "0"], {}, "--jobs: '0' is not a whole number"),
        (["build", NAME, "--archs", "7.0"], {}, "--archs: CUDA 13.0 cannot build for 7.0"),
        (["build", NAME, "--archs", ""], {}, "--archs: "),
        (["build", NAME, "--source", "nowhere"], {}, "nowhere is not a folder"),
        (["build", NAME, "--source", "recipes"], {}, "--source: the source has no CMakeLists.txt"),
        (["build", NAME], {"SOURCE_DATE_EPOCH": "today"}, "SOURCE_DATE_EPOCH: 'today'"),
        (["build", NAME], {"DEPBUILD_CACHE": "/a:b"}, "Set DEPBUILD_CACHE"),
        (["build", NAME], {"DEPBUILD_COMPILER_CACHE": "s3://me:pw@x"}, "cannot use this URL"),
        (["build", NAME], {"DEPBUILD_COMPILER_CACHE_SIZE": "big"}, "Write it like 500M"),
        (["cache"], {"DEPBUILD_CACHE": "~nouser/c"}, "DEPBUILD_CACHE: there is no home folder"),
        (["cache"], {"DEPBUILD_COMPILER_CACHE": "~nouser"}, "_COMPILER_CACHE: there is no home"),
        (["plan", "--source", "~nouser"], {}, "--source: '~nouser': there is no home folder"),
        (["nightly", "--report", "~nouser"], {}, "--report: '~nouser': there is no home folder"),
        (["init", "~nouser/new"], {}, "there is no home folder for ~nouser"),
        (["cache"], {"DEPBUILD_COMPILER_CACHE_SIZE": "9" * 400}, "Write it like 500M"),
        (["plan"], {"SOURCE_DATE_EPOCH": "9" * 5000}, "is not a time"),
        (["build", NAME, "--jobs", "9" * 400], {}, "of up to 18 digits"),
        (["nightly", "--cluster", "127.0.0.1:1"], {"DEPBUILD_CLUSTER_TIMEOUT": "9" * 400}, "1 to"),
        (["patch", NAME], {}, "there is no work tree yet"),
        (["rebuild", "nothing.conda"], {}, "nothing.conda: no such file"),
        (["rebuild", "tiny/LICENSE"], {}, "not a readable conda package"),
    ],
)
def test_a_mistake(project, words, env, told):
    project.env |= env
    assert told in project.run(*words, status=2).stderr


def test_every_recipes_mistakes_come_before_any_step(project):
    project.add_tiny("zebra").set({"patches": ["gone.patch"], "licence": "MIT"}, "zebra")
    project.write("recipes/zebra/cuda130.lock", "nonsense")
    told = project.run("build", "*", status=2).stderr
    for mistake in ("gone.patch", "Did you mean license?", "cuda130.lock"):
        assert mistake in told
    assert "fetch" not in told


def test_a_missing_licence_file_is_found_before_the_toolchain(project):
    project.set({"license_file": "LICENCE"})
    failed = project.build(status=2)
    assert failed["error"].startswith("recipes/tiny/recipe.toml: license_file: ")
    assert "Did you mean LICENSE?" in failed["error"]
    assert failed["ran"] == ["fetch", "patch"]


@pytest.mark.parametrize(("machine", "archs"), [("x86_64", "8.6"), ("aarch64", "8.7")])
def test_a_recipe_may_list_targets_for_each_platform(project, monkeypatch, capsys, machine, archs):
    project.set({"archs": {"linux-64": "8.6", "linux-aarch64": "8.7"}})
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(["Linux", "", "", "", machine]))
    assert cli.main(["-C", str(project.root), "plan"]) == 0
    assert f"tiny-cuda130 1.0 for {archs}\n" in capsys.readouterr().out


def test_a_broken_recipe_does_not_break_doit(project):
    project.add_doit().add_tiny("broken").set({"version": None}, "broken")
    listed = project.doit("list").stdout
    assert "cannot be built: recipes/broken/recipe.toml: version" in listed
    assert "tiny 1.0" in listed


def test_a_path_that_is_not_utf8_is_printed_as_its_bytes(project):
    folder = os.fsdecode(b"caf\xe9")
    project.env |= {"DEPBUILD_CACHE": folder, "PYTHONIOENCODING": "utf-8:strict"}
    for words in (["init", folder], ["cache"]):
        assert folder in project.run(*words, errors="surrogateescape").stdout


def test_a_path_that_cmake_cannot_use_is_refused(tmp_path):
    project = TestProject(tmp_path / "a;b", "off").add_tiny()
    assert "cannot work in a path with ';'" in project.build(status=2)["error"]


@pytest.mark.parametrize("words", [["nope-*"], ["clean", "nope-*"], ["info", "tiny"]])
def test_doit_refuses_a_name_that_matches_nothing(project, words):
    assert "no recipe or task matches" in project.add_doit().doit(*words, status=2).stderr


def test_doits_usual_habits(project):
    project.add_doit()
    assert "--archs" in project.doit("help", "build").stdout
    assert "forgetting all" in project.doit("forget").stdout
    assert "no recipe matches" in project.doit("build", "-v", "2", "nope", status=2).stderr
    elsewhere = TestProject(project.root / "elsewhere", "off")
    assert "depbuild -C" in elsewhere.doit("-f", "../dodo.py", "list", status=2).stderr


@pytest.mark.parametrize(
    "name",
    [
        "recipes/tiny/recipe.toml",
        "recipes/tiny/cuda130.lock",
        "patches/tiny/a.patch",
        "patches/tiny/a.j2",
    ],
)
def test_a_huge_file_is_refused_under_a_cap_on_memory_and_time(project, name):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    if name.startswith("patches"):
        project.set({"patches": [name.rpartition("/")[2]]})
    os.truncate(project.write(name, ""), 2**33)  # sparse
    told = project.run("build", NAME, status=2, preexec_fn=cap).stderr
    assert name in told
    assert "MiB" in told or "100,000 bytes" in told
