import hashlib
import json
import os
import subprocess
import sys
import time

import pytest
from support.projects import TestProject, finish
from support.scaffolding import tarball

from depbuild.base.cache_usage import remove_unused, size_of
from depbuild.base.files import locked
from depbuild.plan.memo import plan_for
from depbuild.plan.model import Request
from depbuild.recipe.project import RecipeFiles
from depbuild.sources import checked_tree, git
from depbuild.sources.download import download
from depbuild.sources.git_mirror import Mirror
from depbuild.steps.fetch import lay_out
from depbuild.workspace.folder import Work
from depbuild.workspace.lock import work_lock

# An environment of no packages, used as builds, workers and `inspect` use theirs.
USE_A_TOOLCHAIN = """
from depbuild.toolchain.environment import Environment
print(Environment(()).ensure().parent, flush=True)
input()
"""


@pytest.fixture
def user(tmp_path, monkeypatch):
    """Someone whose cache is `cache/` in their folder."""
    monkeypatch.setenv("DEPBUILD_CACHE", str(tmp_path / "cache"))
    return TestProject(tmp_path, tmp_path / "cache/compiler")


def age(days, *paths):
    for path in paths:
        os.utime(path, (time.time() - days * 86400,) * 2)


def sizes(user, *words):
    return json.loads(user.run("cache", "--json", *words).stdout)


def toolchain(user, digit):
    user.write(f"cache/toolchains/{digit * 16}.lock", "")
    return user.write(f"cache/toolchains/{digit * 16}/env/nvcc", "x" * 100).parents[1]


def fetch(user, content):
    url = user.write("archive.tar", content).as_uri()
    return download([url], hashlib.sha256(content).hexdigest())


def test_sizes(user):
    assert {part["bytes"] for part in sizes(user).values()} == {0}
    assert not (user.root / "cache").exists()
    fetch(user, b"x" * 2048)
    home = toolchain(user, "a")
    os.link(home / "env/nvcc", home / "env/same")
    user.write("cache/repodata/index", "x" * 7)
    user.write(f"cache/sites/{'d' * 16}/compile/log", "x" * 5)
    user.write(f"cache/compiler/objects/ab/{'c' * 62}", "x" * 30)
    user.env["DEPBUILD_COMPILER_CACHE_SIZE"] = "5G"
    found = {name: part["bytes"] for name, part in sizes(user).items()}
    assert found == {
        "downloads": 2048,
        "git": 0,
        "toolchains": 100,
        "repodata": 7,
        "sites": 5,
        "compiler": 30,
    }
    table = user.run("cache").stdout
    assert "2.00K" in table
    assert "30B of 5.00G" in table


def test_prune_goes_by_last_use_and_takes_only_ours(user):
    urls = [str(user.root / name) for name in ("idle", "used")]
    for url in urls:
        subprocess.run(["git", "init", "--quiet", url], check=True)
        person = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        words = ["commit", "--quiet", "--no-gpg-sign", "--allow-empty", "--message=First"]
        subprocess.run(["git", "-C", url, *person, *words], check=True)
    commits = [git.resolve(url, None) for url in urls]
    idle = [fetch(user, b"idle"), Mirror(urls[0]).folder, toolchain(user, "a")]
    used = [fetch(user, b"used"), Mirror(urls[1]).folder, toolchain(user, "b")]
    others = ["downloads/mine", "git/mine", "toolchains/mine", f"toolchains/{'c' * 16}"]
    foreign = [user.write(f"cache/{folder}/file", "mine") for folder in others]
    age(31, *idle, *used, *foreign, *(path.parent for path in foreign))
    fetch(user, b"used")
    git.resolve(urls[1], commits[1])
    age(29, used[2])

    assert sizes(user, "--prune", "--older-than", "32")["downloads"]["freed"] == 0
    after = sizes(user, "--prune")
    assert (after["downloads"]["freed"], after["toolchains"]["freed"]) == (4, 100)
    assert not any(path.exists() for path in idle)
    assert all(path.exists() for path in used + foreign)
    assert fetch(user, b"idle").read_bytes() == b"idle"
    assert git.resolve(urls[0], None) == commits[0]


def test_prune_waits_for_an_install_and_then_spares_it(user):
    home = toolchain(user, "a")
    age(40, home)
    with locked(home.with_suffix(".lock"), "the toolchain"):
        process = user.start("cache", "--prune")
        assert "waiting for another depbuild" in process.stderr.readline()
        age(0, home)
    finish(process)
    assert (home / "env/nvcc").exists()


def test_prune_keeps_a_toolchain_for_as_long_as_it_is_in_use(user):
    idle = toolchain(user, "a")
    command, pipe = [sys.executable, "-c", USE_A_TOOLCHAIN], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as using:
        home = using.stdout.readline().strip()
        done = user.run("cache", "--prune", "--older-than", "0", "--json")
        using.kill()
    assert json.loads(done.stdout)["toolchains"]["kept"] == [home]
    assert done.stderr == f"kept {home}: it is in use\n"
    assert (os.path.exists(home), idle.exists()) == (True, False)
    assert sizes(user, "--prune", "--older-than", "0")["toolchains"]["kept"] == []
    assert not os.path.exists(home)


def test_prune_takes_the_sandboxes_that_are_old_and_not_in_use(user):
    old, recent, busy = works = [Work(user.root / f"<{number}>") for number in range(3)]
    linked, foreign = (
        user.write("elsewhere/nvcc", "x"),
        user.write("cache/sites/mine/file", "x"),
    )
    for work in works:
        work.sandbox("compile").mkdir(parents=True)
        (work.sandbox("compile") / "toolchain").symlink_to(linked.parent)
    with work_lock(busy):
        age(31, old.sandboxes, busy.sandboxes, foreign.parent)
        assert sizes(user, "--prune")["sites"]["kept"] == [str(busy.sandboxes)]
    assert not old.sandboxes.exists()
    assert all(path.exists() for path in (recent.sandboxes, busy.sandboxes, linked, foreign))


def test_prune_trims_the_compiler_cache_oldest_first(user):
    entries = [user.write(f"cache/compiler/targets/ab/{n:062}", "x" * 1024) for n in range(3)]
    for days, entry in enumerate(entries):
        age(days, entry)
    user.env["DEPBUILD_COMPILER_CACHE_SIZE"] = "2K"
    assert sizes(user, "--prune")["compiler"]["bytes"] == 2048
    assert sizes(user, "--prune", "--max-size", "1K")["compiler"]["freed"] == 1024
    assert [entry.exists() for entry in entries] == [True, False, False]


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["--prune", "--max-size", "big"], "--max-size: 'big' is not a size"),
        (["--prune", "--older-than", "-1"], "not a whole number of days"),
        (["--older-than", "0"], "Add --prune"),
    ],
)
def test_a_wrong_command_line_removes_nothing(user, words, told):
    age(40, home := toolchain(user, "a"))
    assert told in user.run("cache", *words, status=2).stderr
    assert home.exists()


def test_a_build_keeps_the_compiler_cache_within_its_size(cold, tmp_path):
    (cold.source / "src/shift.cu").unlink()
    cold.env["DEPBUILD_COMPILER_CACHE_SIZE"] = "100K"
    old = tmp_path / f"compiler-cache/objects/ab/{'c' * 62}"
    old.parent.mkdir(parents=True)
    old.write_bytes(b"x" * 100 * 1024)
    age(1, old)
    assert cold.build()["compiled"]["local"] == 2
    files = [path for path in (tmp_path / "compiler-cache").glob("*/*/*") if path.is_file()]
    assert 0 < sum(path.stat().st_size for path in files) <= 100 * 1024
    assert not old.exists()


@pytest.mark.parametrize("part", ["downloads", "git"])
def test_prune_keeps_a_source_while_it_is_unpacked(user, monkeypatch, part):
    if part == "git":
        user.write("repository/a", "text")
        for words in (["init", "-q"], ["add", "a"], ["commit", "-qm", "one"]):
            author = ["-c", "user.name=me", "-c", "user.email=me@h.invalid"]
            subprocess.run(["git", *author, *words], cwd=user.root / "repository", check=True)
        source = {"git": "repository"}
    else:
        url = user.write("a.tgz", content := tarball({"a": "text"})).as_uri()
        source = {"url": url, "sha256": hashlib.sha256(content).hexdigest()}
    user.add_tiny().set({"source": source})
    write, kept = checked_tree.write, []

    def prune():
        return [entry.part for entry in remove_unused(user.root / "cache", time.time() + 9)[1]]

    monkeypatch.setattr(checked_tree, "write", lambda *given: (kept.extend(prune()), write(*given)))
    lay_out(plan_for(Request(RecipeFiles(user.root, "tiny", "cuda130"))), user.root / "out")
    assert (kept, (user.root / "out/a").read_text()) == ([part], "text")
    assert prune() == []
    assert size_of(user.root / "cache" / part) == 0
