"""What earlier releases promised, as far as it can be checked without a compiler."""

import shutil

import pytest
from support.projects import TestProject
from support.released import NAME, RELEASES, released_project, samples_of

from depbuild import cli

SAMPLES = samples_of("0.1.0")


@pytest.fixture(params=RELEASES)
def released(request, tmp_path):
    return released_project(request.param, tmp_path)


@pytest.mark.parametrize("line", (SAMPLES / "commands.txt").read_text().splitlines())
def test_its_commands_and_options_are_accepted(line, capsys):
    # The one wrong option keeps the command from running, and must be the only complaint.
    with pytest.raises(SystemExit):
        cli.main([*line.split(), "--wrong"])
    assert capsys.readouterr().err.endswith("unrecognized arguments: --wrong\n")


def test_the_version_is_printed(tmp_path):
    assert TestProject(tmp_path, "off").run("--version").stdout.startswith("depbuild ")


def test_its_dodo_lists_the_recipe_its_steps_and_the_users_task(released):
    listed = released.doit("list", "--all", "--quiet").stdout.split()
    steps = ["fetch", "patch", "toolchain", "compile", "verify", "package", "test", "channel"]
    assert {"notes", NAME, *(f"{NAME}:{step}" for step in steps)} <= set(listed)


@pytest.mark.parametrize("command", ["build", "clean", "forget", "info", "nightly", "run"])
def test_its_doit_plugins_answer(tmp_path, command):
    released = released_project("0.1.0", tmp_path)
    # doit's own commands do not exit with 2 for a glob that matches nothing.
    assert "matches 'absent-*'" in released.doit(command, "absent-*", status=2).stderr


def test_the_users_own_task_is_up_to_date_until_its_input_changes(released):
    assert released.doit("notes").stdout == ".  notes\n"
    assert released.doit("notes").stdout == "-- notes\n"
    released.write("notes.txt", "changed")
    assert released.doit("notes").stdout == ".  notes\n"


def test_its_patch_template_renders_the_same(released):
    assert released.run("render", NAME).stdout.splitlines()[3:] == [
        "+// nvcc: --generate-code=arch=compute_80,code=sm_80",
        "+// CMake: 80-real",
        "+// PyTorch: 8.0",
    ]


@pytest.mark.parametrize("kind", ["url", "pypi", "git"])
def test_its_recipes_with_other_sources_load(tmp_path, kind):
    project = TestProject(shutil.copytree(SAMPLES / "other-sources", tmp_path / "project"), "off")
    assert "has no patches" in project.run("render", f"other-cuda130-{kind}").stderr
