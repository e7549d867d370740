"""Wheels in dist/simple/, and in a folder that is published to."""

import cProfile
import json
import os
import re
import shutil
import stat
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import count
from types import SimpleNamespace
from unittest import mock

import pytest
from support.channels import MadeUp
from support.http_server import Server
from support.wheel_index import Installer, add_wheel, listed, make_wheel

from depbuild.base.errors import BuildError, InputError
from depbuild.channel.builds import add_build
from depbuild.channel.publish import publish
from depbuild.channel.storage import FolderStorage
from depbuild.channel.wheels.dist import WheelDist
from depbuild.cli import main
from depbuild.engine.outcome import Outcome
from depbuild.plan.model import Plan, Request
from depbuild.plan.stack import Stack
from depbuild.recipe.project import RecipeFiles
from depbuild.report.merge import merge_all
from depbuild.report.night import Night
from depbuild.steps import channel as step
from depbuild.workspace.folder import Work

FILE = "tiny-1.0+cu130-py3-none-any.whl"
RECIPE = "tiny-cuda130"


@pytest.fixture
def ours(tmp_path):
    return MadeUp(tmp_path)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("is_served", [False, True])
@pytest.mark.parametrize("name", ["uv", pytest.param("pip", marks=pytest.mark.slow)])
def test_a_warm_cache_hides_no_new_build_and_no_undone_edit(ours, tmp_path, name, is_served):
    add_wheel(ours.dist, "too new", version="2.0", python=">=4")
    with Server(ours.dist) as server:
        url = server.url("/simple/") if is_served else (ours.dist / "simple").as_uri()
        installer = Installer(name, tmp_path, url)
        words = ["--refresh-package", "tiny"] * (is_served and name == "uv")
        for second, text in enumerate(["one", "two", "one"]):
            add_wheel(ours.dist, text)
            os.utime(ours.dist / "simple/tiny/index.html", (second, second))  # as HTTP counts
            assert installer.install(*words, "tiny") == text
    assert not [request for request in server.requests if "tiny-2.0" in request.path]


@pytest.mark.parametrize(
    ("first", "second", "both_stay"),
    [
        ({}, {"version": "1.1+cu130"}, True),
        ({}, {"version": "1.0+cu130torch2.14"}, True),
        ({"tag": "py3-none-x86_64"}, {"tag": "py3-none-aarch64", "subdir": "linux-aarch64"}, True),
        ({"tag": "cp311-cp311-any"}, {"tag": "cp312-cp312-any"}, True),
        ({"tag": "cp311-abi3-any"}, {"tag": "cp312-abi3-any", "recipe": "other"}, True),
        ({}, {"recipe": "other"}, False),
        ({"tag": "1-py3-none-any"}, {}, False),
        ({"tag": "cp311-cp311-any"}, {"tag": "cp39-abi3-any"}, False),
        ({"tag": "cp311-cp311-manylinux_2_28"}, {"tag": "cp311-cp311-manylinux_2_17"}, False),
    ],
)
def test_a_wheel_is_listed_unless_it_could_hide_a_later_one(ours, first, second, both_stay):
    with mock.patch("time.time_ns", side_effect=count(10**18, 10**7)):
        names = [add_wheel(ours.dist, "one", **first), add_wheel(ours.dist, "two", **second)]
    assert listed(ours.dist) == {*(names if both_stay else names[1:])}


def test_a_projects_folder_has_its_normal_name(ours):
    name = add_wheel(ours.dist, project="My_lib.ext")
    assert listed(ours.dist, "my-lib-ext") == {name}
    assert 'href="my-lib-ext/"' in (ours.dist / "simple/index.html").read_text()


class Step:
    """The channel step of a recipe, whose packages are made up."""

    def __init__(self, root, **trial):
        request = Request(RecipeFiles(root, "tiny", "cuda130"), **trial)
        self.plan = SimpleNamespace(
            request=request, files=request.files, work=Work.of(request.files), platform="linux-64"
        )
        self.plan.package, self.plan.rank_of = RECIPE, partial(Plan.rank_of, self.plan)

    def run(self, text, *others):
        names = [make_wheel(self.plan.work.packages, text).name]
        names += [os.path.basename(shutil.copy(one, self.plan.work.packages)) for one in others]
        return step.run(
            self.plan, None, SimpleNamespace(content=""), step.Tested(dict.fromkeys(names))
        )

    def faults(self, result):
        return step.faults(self.plan, None, result)


def test_the_step_gives_conda_files_first_and_knows_the_current_build(tmp_path):
    (package,) = MadeUp(tmp_path / "other").add("zlib-1-h1_0").dist.glob("*/*.bz2")
    ours = Step(tmp_path)
    first = ours.run("one")
    assert sorted(os.listdir(tmp_path / "dist")) == [".lock", "simple"]
    assert first.channel_changed and not ours.run("one").channel_changed
    second = ours.run("two", package)
    assert [os.path.basename(path) for path in second.artifacts] == [package.name, FILE]
    assert ours.faults(second) == []
    assert "not the channel's current build" in ours.faults(first)[0]
    (trial,) = Step(tmp_path, archs="8.0").run("three").artifacts
    assert trial.startswith("dist/trial/simple/tiny/") and ours.faults(second) == []


@pytest.mark.parametrize("how", ["removed", "cut", "changed"])
@pytest.mark.parametrize("glob", ["wheels.json", "index.html", "tiny/index.html", "wheel"])
def test_dist_is_repaired(tmp_path, glob, how):
    ours = Step(tmp_path)
    ours.run("one")
    result = ours.run("two")
    path = tmp_path / (result.artifacts[0] if glob == "wheel" else f"dist/simple/{glob}")
    content = path.read_bytes()
    path.unlink()
    if how != "removed":
        path.write_bytes(content[:-9] + b"x" * 9 * (how == "changed"))
    assert ours.faults(result)
    assert ours.run("two") == result and ours.faults(result) == []
    assert {f"dist/{name}" for name in listed(tmp_path / "dist")} == {*result.artifacts}
    assert len(WheelDist(tmp_path / "dist").index().records) == 2


def test_dist_lists_no_file_that_is_gone_or_is_not_ours(ours):
    (ours.dist / add_wheel(ours.dist, project="gone", recipe="gone")).unlink()
    make_wheel(ours.dist / "simple/tiny/0123456789", version="9")
    name = add_wheel(ours.dist)
    assert listed(ours.dist) == {name}
    assert not (ours.dist / "simple/gone/index.html").exists()
    assert "gone" not in (ours.dist / "simple/index.html").read_text()


def test_prune_keeps_the_builds_that_were_current_last(ours, tmp_path, capsys):
    (tmp_path / "recipes").mkdir()
    for dist in (ours.dist, ours.dist / "trial"):
        arm = add_wheel(dist, subdir="linux-aarch64", tag="py3-none-aarch64")
        one, two, three, _ = (add_wheel(dist, text) for text in ("one", "two", "three", "one"))
    for words, is_left in ((["--dry-run"], True), ([], False)):
        assert main(["-C", str(tmp_path), "prune", "--keep", "2", *words]) == 0
        assert capsys.readouterr().out.split() == [f"dist/{two}", f"dist/trial/{two}"]
        assert (ours.dist / two).parent.exists() == is_left
    assert listed(ours.dist) == {arm, one} and (ours.dist / three).exists()
    assert not list(ours.dist.rglob("repodata.json"))


def test_publishing_follows_dist_and_every_file_stays(ours):
    add_wheel(ours.dist / "trial", "trial", version="9")
    with pytest.raises(InputError, match="no package to publish"):
        ours.publish()
    one = add_wheel(ours.dist, "one")
    to = FolderStorage(ours.channel)
    assert publish(ours.dist, to, fixed_names=False, dry_run=True) == {one: "added"}
    assert not ours.channel.exists()
    assert ours.publish() == {one: "added"}
    before = ours.contents()
    assert ours.publish() == {one: "there"} and ours.contents() == before
    two = add_wheel(ours.dist, "two")
    assert ours.publish() == {two: "added"} and listed(ours.channel) == {two}
    assert (ours.channel / one).read_bytes() == before[ours.channel / one]
    add_wheel(ours.dist, "one")
    assert ours.publish() == {one: "made current"} and listed(ours.channel) == {one}
    assert sorted(os.listdir(ours.channel)) == [".lock", "simple"]


def test_a_late_publisher_of_an_earlier_wheel_does_not_take_the_lead(ours, tmp_path):
    late = MadeUp(tmp_path / "late", ours.channel)
    with mock.patch("time.time_ns", return_value=10**18):
        add_wheel(late.dist, "early")
    name = add_wheel(ours.dist, "later")
    ours.publish()
    late.publish()
    assert listed(ours.channel) == {name}


def test_withdrawing_one_build_or_all_of_a_name(ours):
    one = add_wheel(ours.dist, "one")
    ours.add("a-1-h1_0").publish()
    two = add_wheel(ours.dist, "two")
    ours.publish()
    for _ in range(2):
        assert ours.withdraw(two) == {two: "withdrawn"}
    assert ours.publish()[two] == "withdrawn" and listed(ours.channel) == {one}
    assert len(ours.withdraw("simple/tiny-1.0+*", "linux-64/a-*")) == 3
    assert listed(ours.channel) == set() and ours.listed() == []
    assert (ours.channel / one).is_file() and (ours.channel / two).is_file()
    with pytest.raises(InputError, match="lists nothing like"):
        ours.withdraw("simple/other-*")


def test_what_others_wrote_on_the_pages_stays(ours):
    theirs = {
        "index.html": '<HTML><BODY>\n<a href="tiny/">tiny</a><a href="/x/">x</a></BODY></HTML>',
        "tiny/index.html": '<h1>Hé</h1><a href="../../f/tiny-0.9.zip" data-yanked>tiny-0.9.zip</a>',
        "x/index.html": "not ours",
    }
    for name, text in theirs.items():
        write(ours.channel / "simple" / name, text)
    write(ours.channel / "simple/plain/plain-0.1.tar.gz", "which a server's own listing showed")
    add_wheel(ours.dist, project="plain", recipe="plain")
    for text in ("one", "two"):
        current = add_wheel(ours.dist, text)
        ours.publish()
    assert listed(ours.channel) == {current}
    now = {name: (ours.channel / "simple" / name).read_text() for name in theirs}
    assert all(now[name].startswith(theirs[name].split("</BODY>")[0]) for name in theirs)
    assert now["index.html"].count("tiny/") == now["index.html"].count("plain/") == 1
    assert 'href="plain-0.1.tar.gz"' in (ours.channel / "simple/plain/index.html").read_text()


def test_a_wheel_that_another_tool_lists_with_the_same_bytes_is_not_listed_twice(ours):
    add_wheel(ours.dist)
    (theirs,) = re.findall("<a .*</a>", (ours.dist / "simple/tiny/index.html").read_text())
    page = write(ours.channel / "simple/tiny/index.html", theirs)
    ours.publish()
    assert page.read_text().count("<a ") == len(listed(ours.channel)) == 1


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("tiny/index.html", f'<a href="/{FILE}#sha256=00">{FILE}</a>', "never replaced"),
        ("tiny/index.html", f'<a href="/{FILE}">download</a>', "never replaced"),
        ("tiny/index.html", '<base href="/files/">', "has a <base>"),
        ("tiny/index.v1_json", "{}", "in place of index.html"),
        ("wheels.json", '{"wheels": ', "wheels.json is damaged"),
        ("wheels.json", '{"removed": ["../x"]}', "wheels.json is damaged"),
        ("index.html", None, "wheels.json is gone"),
        (None, "other", "with other bytes"),
    ],
)
def test_a_refusal_comes_before_any_write(ours, name, content, said):
    wheel = add_wheel(ours.add("a-1-h1_0").dist)
    path = ours.channel / (f"simple/{name}" if name else wheel)
    write(path, content or (ours.dist / "simple/index.html").read_text())
    before = ours.contents()
    with pytest.raises(BuildError, match=said):
        ours.publish()
    assert ours.contents() == before


@pytest.mark.parametrize("writes", range(3))
def test_a_kill_before_any_write_leaves_a_working_index(ours, writes):
    one = add_wheel(ours.dist, "one")
    ours.publish()
    two, left, real = add_wheel(ours.dist, "two"), iter(range(writes)), FolderStorage._write

    def until_killed(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        real(*arguments)

    with mock.patch.object(FolderStorage, "_write", until_killed), suppress(KeyboardInterrupt):
        ours.publish()
    assert listed(ours.channel) == {one}
    ours.publish()
    assert listed(ours.channel) == {two}


def test_a_publishers_umask_locks_nobody_out(ours):
    original = os.umask(0o007)
    try:
        add_wheel(ours.dist)
        ours.publish()
        os.umask(0o077)
        add_wheel(ours.dist, project="other", recipe="other")
        ours.publish()
    finally:
        os.umask(original)
    for path in ours.channel.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o770 if path.is_dir() else 0o660), path


def test_the_work_grows_as_the_index_does(tmp_path):
    def calls(number):
        ours = MadeUp(tmp_path / str(number))
        dist = WheelDist(ours.dist)
        for n in range(number):
            wheel = make_wheel(ours.dist, project=f"p{n // 2}", version=str(n), recipe=f"r{n}")
            os.renames(wheel, dist.folder / dist.name_for(wheel))
        with mock.patch("os.fsync"), cProfile.Profile() as profile:
            dist.prune(1)
            assert len(ours.publish()) == number
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)  # imports
    assert calls(60) < 10.5 * calls(6)


def test_a_job_with_a_wheel_is_merged_and_explained(tmp_path):
    job, root = tmp_path / "jobs" / RECIPE, tmp_path / "project"
    (package,) = MadeUp(tmp_path).add(f"{RECIPE}-1-h1_0").dist.glob("*/*.bz2")
    stack = Stack({RECIPE: Request(RecipeFiles(root, "tiny", "cuda130"))})

    def leave(text, *others):
        places, _ = add_build(job / "dist", "linux-64", [make_wheel(tmp_path, text), *others])
        row = Outcome(RECIPE, "built", artifacts=tuple(str(p.relative_to(job)) for p in places))
        write(job / "report.json", json.dumps({"recipes": [row.as_json()]}))
        return row.artifacts

    def merged(asked=(RECIPE,)):
        return merge_all(stack, job.parent, asked, "linux-64")[RECIPE]

    for text, why in (
        ("one", "first build in the channel"),
        ("two", "the source's commit changed from one to two"),
        ("two", "nothing changed: the same package as before"),
    ):
        artifacts = leave(text)
        assert Night.of(root, [merged()], datetime.now(UTC)).rows[0].why == (why,)
        assert {f"dist/{name}" for name in listed(root / "dist")} == {*artifacts}

    (job / leave("three", package)[1]).write_bytes(b"damaged")
    assert "missing or damaged" in merged().error.cause
    assert not (root / "dist/linux-64").exists()
    artifacts = leave("three", package)
    assert merged().published and all((root / path).is_file() for path in artifacts)
    shutil.rmtree(job)
    assert merged(asked=()).artifacts == artifacts
