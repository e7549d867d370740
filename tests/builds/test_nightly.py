import json
import os
import shutil
import subprocess
import sys
import tomllib
from dataclasses import asdict

import pytest
import yaml
from support.projects import NAME, REPOSITORY, finish, wait_for

from depbuild.base.files import remove
from depbuild.builders.ctest import Result

OTHER, OFF = "other-cuda130", "off-cuda130"


def commit(repository):
    def git(*words):
        person = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output(
            ["git", "-C", repository, *person, *words], env=env, text=True
        )

    git("init", "--quiet", "--initial-branch=main")
    git("add", ".")
    git("commit", "--quiet", "--message=Change")
    return git("rev-parse", "HEAD").strip()


def follow_a_branch(project):
    shutil.copytree(project.source, project.root / "upstream")
    project.set({"source.path": None, "source.git": "upstream", "source.rev": "main"})
    return commit(project.root / "upstream")


def night(project, *words, status=0, program="depbuild"):
    done = project.run("nightly", "--json", "--no-outdated", *words, status=status, program=program)
    return {recipe["name"]: recipe for recipe in json.loads(done.stdout)["recipes"]}


def column(recipes, key):
    return {name: recipe[key] for name, recipe in recipes.items()}


def channel_state(project):
    files = (path for path in (project.root / "dist").rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def test_three_nights(project):
    project.add_tiny("other").add_tiny("off").add_doit()
    project.set({"nightly": False}, "off")
    first_commit = follow_a_branch(project)

    first = night(project, "-n", "2")
    assert column(first, "status") == {OFF: "skipped", OTHER: "built", NAME: "built"}
    assert column(first, "published") == {OFF: False, OTHER: True, NAME: True}
    assert first[OFF]["note"] == "nightly = false"
    assert first[NAME]["why"] == ["first build in the channel"]
    assert first[NAME]["commit"] == first_commit
    published = channel_state(project)

    second = night(project, program="doit")
    assert column(second, "status") == {OFF: "skipped", OTHER: "up-to-date", NAME: "up-to-date"}
    assert not any(column(second, "steps").values())
    assert second[NAME]["runs_on"]["8.6"] == "cubin"
    remove(project.root / "build")  # as in CI
    again = night(project, NAME)[NAME]
    assert again["compiled"] == {"local": 0, "remote": 0, "cached": 3}
    assert (again["published"], again["artifacts"]) == (False, first[NAME]["artifacts"])
    assert channel_state(project) == published

    project.replace("upstream/src/answer.cpp", "42", "4311")
    moved = commit(project.root / "upstream")
    project.replace("tiny/src/answer.cpp", "42", "undeclared_name")
    table = project.run("nightly", "--no-outdated", status=1).stdout
    reports = project.root / "build/report"
    third = {r["name"]: r for r in json.loads((reports / "report.json").read_text())["recipes"]}
    assert column(third, "status") == {OFF: "skipped", OTHER: "failed", NAME: "built"}
    assert third[NAME]["compiled"]["local"] == 1
    for shown in (table, *((reports / f"report.{end}").read_text() for end in ("md", "html"))):
        assert f"commit changed from {first_commit[:12]} to {moved[:12]}" in shown
        assert "undeclared_name" in shown
        assert "loses no GPU, exported symbol or threads" in shown
    assert first[NAME]["diffs"] == second[NAME]["diffs"] == third[OTHER]["diffs"] == []
    (diff,) = third[NAME]["diffs"]
    assert (diff["old"], diff["new"]) == (first[NAME]["artifacts"][0], third[NAME]["artifacts"][0])
    assert diff["diff"]["counts"]["kernels_compared"] == 2
    info = project.files(third[NAME])
    assert json.loads(info["info/depbuild.json"])["source"]["commit"] == moved
    assert tomllib.loads(info["info/recipe/recipe.toml"].decode())["source"]["rev"] == moved
    assert (project.root / first[OTHER]["artifacts"][0]).is_file()


@pytest.mark.slow
def test_matrix_jobs_merge_into_one_channel_and_report(project, tmp_path):
    before = follow_a_branch(project)

    def job():
        remove(project.root / "build")
        remove(tmp_path / "jobs")
        (project.root / "dist").mkdir(exist_ok=True)
        (project.root / "dist").rename(tmp_path / "channel")
        night(project, NAME, "--report", tmp_path / "jobs" / NAME)
        (project.root / "dist").rename(tmp_path / "jobs" / NAME / "dist")
        (tmp_path / "channel").rename(project.root / "dist")

    job()
    assert night(project, "--merge", tmp_path / "jobs")[NAME]["published"]
    published = channel_state(project)
    assert not night(project, "--merge", tmp_path / "jobs")[NAME]["published"]
    assert channel_state(project) == published

    project.write("upstream/NEWS", "News\n")
    after = commit(project.root / "upstream")
    job()
    project.add_tiny("other")  # its job was lost
    merged = night(project, "--merge", tmp_path / "jobs", status=1)
    assert "no readable report" in merged[OTHER]["error"]
    assert merged[NAME]["why"] == [
        f"the source's commit changed from {before[:12]} to {after[:12]}"
    ]
    assert len(list(project.channel.glob("*.conda"))) == 2
    (diff,) = merged[NAME]["diffs"]
    assert diff["diff"]["counts"]["kernels_compared"] == 2

    published = channel_state(project)
    (tmp_path / "jobs" / NAME / merged[NAME]["artifacts"][0]).write_bytes(b"cut short")
    assert "damaged" in night(project, NAME, "--merge", tmp_path / "jobs", status=1)[NAME]["error"]
    assert channel_state(project) == published


@pytest.mark.slow
def test_preparing_the_same_content_recompiles_nothing(cold):
    for source in cold.source.glob("src/*.cpp"):
        source.unlink()
    (cold.source / "src/shift.cu").unlink()
    script = "open('src/made.cpp', 'w').write('int made() {{ return {}; }}')  # {}"

    def build(value, comment):
        cold.write("tiny/generate.py", script.format(value, comment))
        return cold.build()

    cold.set({"prepare": [[sys.executable, "generate.py"]]})
    assert build(1, "first")["compiled"]["local"] == 2
    same = build(1, "reworded")
    assert "patch" in same["ran"]
    assert same["compiled"]["local"] == 0
    assert build(2, "reworded")["compiled"]["local"] == 1
    assert not (cold.source / "src/made.cpp").exists()


def test_a_recipe_that_cannot_be_loaded_fails_and_one_that_is_off_builds_by_name(project):
    project.add_tiny("other").write("recipes/other/cuda130.toml", "cuda = \n")
    project.set({"nightly": False, "prepare": [["false"]]})
    recipes = night(project, "*", status=1)
    assert column(recipes, "status") == {OTHER: "failed", NAME: "skipped"}
    assert "recipes/other/cuda130.toml" in recipes[OTHER]["error"]
    assert "prepare (false) failed" in night(project, NAME, status=1)[NAME]["error"]


def test_a_night_that_is_stopped_still_reports(project):
    project.add_tiny("other").write("recipes/other/cuda130.toml", "cuda = \n")
    started = project.work / "patch/src/started"
    project.set({"prepare": [["sh", "-c", "touch started; sleep 100"]]})
    process = project.start("nightly")
    wait_for(started.exists)
    process.terminate()
    finish(process, 143)
    other, stopped = json.loads((project.root / "build/report/report.json").read_text())["recipes"]
    assert "recipes/other/cuda130.toml" in other["error"]
    assert "the run was stopped" in stopped["error"]


@pytest.mark.parametrize(
    ("words", "status", "told"),
    [
        (["tiny-cuda13"], 2, "Did you mean tiny-cuda130?"),
        (["--merge", "nowhere"], 2, "nowhere is not a folder"),
        (["--report", "tiny/LICENSE"], 1, "tiny/LICENSE"),
    ],
)
def test_a_wrong_command_line_builds_nothing(project, words, status, told):
    assert told in project.run("nightly", *words, status=status).stderr
    assert not project.work.exists()


@pytest.mark.parametrize(
    ("packages", "status"),
    [([], 1), (["cpu"], 1), (["cpu", "gpu"], 0), (["gpu", "failing"], 1)],
)
@pytest.mark.parametrize(("place", "ending"), [("linux-64", "conda"), ("simple/a/0123", "whl")])
def test_the_gpu_job_passes_only_if_a_test_ran_on_the_gpu(
    tmp_path, packages, status, place, ending
):
    workflow = yaml.safe_load((REPOSITORY / ".github/workflows/nightly.yml").read_text())
    (folder := tmp_path / "jobs/linux-64/cuda130/dist" / place).mkdir(parents=True)
    for name in packages:
        result = Result(name=name, status="passed", needs_gpu=name != "cpu", why="")
        (folder / f"{name}.{ending}").write_text(json.dumps({"tests": [asdict(result)]}, indent=2))
    (program := tmp_path / "depbuild").write_text('#!/bin/sh\ncat "$4"; ! grep -q failing "$4"\n')
    program.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "RUNNER_TEMP": str(tmp_path)}
    script = workflow["jobs"]["gpu"]["steps"][-1]["run"]
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=env, capture_output=True)
    assert done.returncode == status
    assert (b"No test ran on the GPU" in done.stdout) == ("gpu" not in packages)


@pytest.mark.parametrize(
    ("arm", "jobs"),
    [
        ("", []),
        ("cross", [("cuda135", "ubuntu-24.04")]),
        ("arm-box", [("cuda130", "arm-box"), ("cuda135", "arm-box")]),
    ],
)
def test_the_workflow_plans_jobs_for_arm(project, conda_forge, tmp_path, arm, jobs):
    workflow = yaml.safe_load((REPOSITORY / ".github/workflows/nightly.yml").read_text())
    programs = [os.path.dirname(sys.executable), str(conda_forge("jq").parent), os.environ["PATH"]]
    env = {"PATH": ":".join(programs), "ARM": arm, "GITHUB_OUTPUT": str(tmp_path / "output")}
    script = ["bash", "-eo", "pipefail", "-c", workflow["jobs"]["plan"]["steps"][-1]["run"]]
    subprocess.run(script, cwd=project.add_from_pypi().root, env=os.environ | env, check=True)
    matrix = json.loads((tmp_path / "output").read_text().removeprefix("matrix="))["include"]
    found = {"linux-64": [], "linux-aarch64": []}
    for job in matrix:
        found[job["platform"]].append((job["toolkit"], job["runner"]))
    assert (len(found["linux-64"]), found["linux-aarch64"]) == (2, jobs)


def test_the_workflows_pass_actionlint(conda_forge):
    workflows = sorted(REPOSITORY.glob(".github/workflows/*.yml"))
    actionlint = conda_forge("actionlint")
    env = os.environ | {"PATH": f"{actionlint.parent}:{os.environ['PATH']}"}  # for shellcheck
    done = subprocess.run([actionlint, *workflows], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
