"""What release 0.1.0 promised, as far as it can be checked without a compiler."""

import shutil

import pytest
from support.projects import TestProject
from support.released import NAME, SAMPLES, parameters, released_project, stored

from depbuild import arch, tasks

ARCH_NAMES = stored("arch.json")


@pytest.fixture
def released(tmp_path):
    return released_project(tmp_path)


@pytest.mark.parametrize("line", (SAMPLES / "commands.txt").read_text().splitlines())
def test_its_commands_and_options_are_accepted(tmp_path, line):
    # The one wrong option keeps the command from running, and must be the only complaint.
    done = TestProject(tmp_path, "off").run(*line.split(), "--wrong", status=2)
    assert done.stderr.endswith("unrecognized arguments: --wrong\n")


def test_the_version_is_printed(tmp_path):
    assert TestProject(tmp_path, "off").run("--version").stdout.startswith("depbuild ")


@pytest.mark.parametrize("name", [name for name in ARCH_NAMES if "parameters" in ARCH_NAMES[name]])
def test_calls_into_arch_still_fit(name):
    then, now = ARCH_NAMES[name]["parameters"], parameters(getattr(arch, name))
    assert now[: len(then)] == then
    assert all("=" in added for added in now[len(then) :])


def test_what_arch_returns_has_its_attributes():
    with pytest.raises(arch.ArchError) as refusal:
        arch.resolve("banana", "13.0")
    examples = {
        "ArchError": refusal.value,
        "Gpu": arch.gpus()[0],
        "Resolution": arch.resolve("8.0", "13.0"),
        "Target": arch.parse_target("9.0a"),
        "Toolkit": arch.toolkit("13.0"),
    }
    for name, example in examples.items():
        assert isinstance(example, getattr(arch, name))
        assert set(ARCH_NAMES[name]["attributes"]) <= set(dir(example))


@pytest.mark.parametrize("name", ["doit_config", "task_recipes"])
def test_what_its_dodo_calls_needs_no_arguments(name):
    assert all("=" in parameter for parameter in parameters(getattr(tasks, name)))


def test_its_dodo_lists_the_recipe_its_steps_and_the_users_task(released):
    listed = released.doit("list", "--all", "--quiet").stdout.split()
    steps = ["fetch", "patch", "toolchain", "compile", "verify", "package", "test", "channel"]
    assert {"notes", NAME, *(f"{NAME}:{step}" for step in steps)} <= set(listed)


@pytest.mark.parametrize("command", ["build", "clean", "forget", "info", "nightly", "run"])
def test_its_doit_plugins_answer(released, command):
    # doit's own commands do not exit with 2 for a glob that matches nothing.
    assert "matches 'absent-*'" in released.doit(command, "absent-*", status=2).stderr


def test_the_users_own_task_is_up_to_date_until_its_input_changes(released):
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
