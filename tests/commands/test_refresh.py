"""`depbuild patch --refresh`, with real git and a real web server."""

import json
import os
import re
import shlex
import shutil
from itertools import count

import pytest
from support.http_server import Server, serve
from support.patching import git, numbered, plain
from support.projects import NAME
from support.scaffolding import Scaffolding, sha256, snapshot, tarball

from depbuild.base.errors import InputError
from depbuild.patching import load, patch_text, template
from depbuild.patching.diff import make_patch
from depbuild.patching.mismatch import PatchError
from depbuild.plan.make import make_plan
from depbuild.plan.model import Request
from depbuild.recipe.project import Project
from depbuild.steps import fetch, patch
from depbuild.steps.options import Options

OLD = numbered(40).decode()
TREE = f"build/{NAME}/src/f"


def edited(text=OLD, /, **lines):
    """`edited(n5="x")` has x in place of line 5."""
    for key, new in lines.items():
        text = text.replace(f"line {key[1:]}\n", f"{new}\n")
    return text


def diff(old, new):
    return make_patch({"f": (plain(old.encode()), plain(new.encode()))}).decode()


class Library(Scaffolding):
    """Version 1.0 is the file f, with forty lines."""

    def start_as(self, kind, server):
        self.kind, self.server = kind, server
        shutil.rmtree(self.source)
        self.source.mkdir()
        source = {
            "url": {"url": server.url("/x-{{ version }}.tar.gz")},
            "pypi": {"pypi": "x"},
            "git": {"git": "tiny", "rev": "v{{ version }}"},
            "path": {"path": "tiny"},
        }[kind]
        self.set({"license_file": None, "source": source})
        if kind == "git":
            git(self.source, "init", "-q")
        self.links = ""
        self.set_by_hand("1.0", self.release("1.0", OLD))
        return self

    def release(self, version, text):
        files = {"f": text, "CMakeLists.txt": version}
        for name, content in files.items():
            self.write(f"tiny/{name}", content)
        if self.kind == "git":
            commit(self.source)
            git(self.source, "tag", f"v{version}")
        archive, name = tarball(files), f"x-{version}.tar.gz"
        self.links += f'<a href="/{name}#sha256={sha256(archive)}">{name}</a>'
        self.server.route(f"/{name}", serve(archive))
        self.server.route("/simple/x/", serve(self.links.encode()))
        return sha256(archive) if self.kind in ("url", "pypi") else None

    def set_by_hand(self, version, digest):
        self.set({"version": version, "source.sha256": digest})

    def bump(self, text, version="2.0", name="tiny"):
        self.release(version, text)
        return self.call("bump", name, version)

    def patches(self, texts):
        for name, text in texts.items():
            self.write(f"patches/tiny/{name}", text)
        self.set({"patches": list(texts)})

    def lay_out(self, name=NAME):
        """The patched f, as a build's first two steps give it."""
        plan = make_plan(Request(*Project.at(self.root).select([name])))
        patch.run(plan, Options(), fetch.run(plan, Options()))
        return self.read(f"build/{name}/src/f")

    def patch(self, *words, name=NAME, status=0):
        result = json.loads(self.call("patch", name, "--json", *words, status=status).out)
        return result | {"statuses": [one["status"] for one in result["patches"]]}

    def resolve(self, text):
        self.write(TREE, re.sub(r"(?s)<{7}.*>{7} patch\n", text, self.read(TREE)))

    def refused_with(self, *words):
        def users_files():
            files = snapshot(self.root).items()
            return {p: data for p, data in files if data and {"state"}.isdisjoint(p.parts)}

        before = users_files()
        message = self.call("patch", NAME, *words, status=2).err
        assert users_files() == before
        return message


def commit(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "x")


@pytest.fixture(scope="module")
def server():
    with Server() as running:
        yield running


@pytest.fixture
def library(tmp_path, monkeypatch, capsys, server):
    for module in (load, patch_text):  # each would start a Python
        monkeypatch.setattr(module, "render", template._answer)
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.setenv("PIP_INDEX_URL", server.url("/simple"))
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
    return lambda kind="url": Library(tmp_path, monkeypatch, capsys).start_as(kind, server)


FIX = "Why.\n\n" + diff(OLD, edited(n20="ours"))
NEAR = edited(n18="theirs")


@pytest.mark.parametrize(
    ("kind", "known_by"),
    [
        *((kind, "bump") for kind in ("url", "pypi", "git")),
        *((kind, "history") for kind in ("url", "path")),
        ("path", "a build"),
        ("git", "tags"),
        ("url", "--from VERSION"),
        pytest.param("pypi", "--from VERSION", marks=pytest.mark.slow),
        ("path", "--from FOLDER"),
    ],
)
def test_the_old_source_is_found(library, tmp_path, kind, known_by):
    here = library(kind)
    here.patches({"fix.patch": FIX})
    shutil.copytree(here.source, tmp_path / "old")
    if known_by == "history":
        git(here.root, "init", "-q")
        commit(here.root)
    elif known_by == "a build":
        here.lay_out()
    if known_by == "bump":
        assert f"depbuild patch {NAME} --refresh" in here.bump(NEAR).err
        shutil.rmtree(tmp_path / "cache")
    else:
        here.set_by_hand("2.0", here.release("2.0", NEAR))
    if known_by == "history":
        commit(here.root)
    named = {"--from VERSION": "1.0", "--from FOLDER": tmp_path / "old"}.get(known_by)
    if named:
        assert "--from OLD" in here.call("patch", NAME, "--refresh", status=1).err
    assert here.patch("--refresh", *["--from", named] * bool(named))["statuses"] == ["refreshed"]
    assert here.read(TREE) == here.lay_out() == edited(NEAR, n20="ours")
    assert here.read("patches/tiny/fix.patch") == FIX.replace("line 18", "theirs")
    assert os.listdir(here.root / "patches/tiny") == ["fix.patch"]
    assert [path.read_text() for path in here.work.glob("rescued/*/fix.patch")] == [FIX]
    assert here.patch("--refresh")["statuses"] == ["applies"]


FIRST = edited(n5="first")
MIDDLE = edited(FIRST, n20="set(13.0)")
LAST = edited(MIDDLE, n22="last", n35="last")
SERIES = {
    "first.patch": diff(OLD, FIRST),
    "middle.patch.j2": "Why.\n" + diff(FIRST, MIDDLE).replace("13.0", "{{ cuda }}"),
    "last.patch": diff(MIDDLE, LAST),
}
CLASHING = edited(n3="three", n20="twenty", n33="more")
RESOLVED = edited(n3="three", n5="first", n20="twenty(13.0)", n22="last", n33="more", n35="last")


def test_a_conflict_in_the_middle_of_a_series(library):
    here = library()
    here.patches(SERIES)
    here.bump(CLASHING)
    result = here.patch("--refresh", status=1)
    assert result["statuses"] == ["refreshed", "conflict", "waiting"]
    assert result["patches"][1]["conflicts"] == ["f"]
    assert here.read(f"build/{NAME}/src/CMakeLists.txt") == "2.0"
    marked = here.read(TREE)
    assert "still has conflict marks in f" in here.refused_with("--amend")
    with pytest.raises(PatchError):
        here.lay_out()
    assert here.read(TREE) == marked

    here.write(TREE, marked.replace("<<<<<<< new source\n", ""))
    assert "still has conflict marks" in here.refused_with("--amend")
    here.write(TREE, marked)
    here.resolve("twenty(13.0)\n")
    assert "--amend" in here.refused_with("--refresh")
    assert "stopped at patches/tiny/middle" in here.refused_with("--amend", "first")
    assert here.patch("--amend")["statuses"] == ["applies", "refreshed", "refreshed"]
    assert here.read(TREE) == here.lay_out() == RESOLVED
    assert re.match(
        r"(?s)Why.\n.*\+twenty\({{ cuda }}\)", here.read("patches/tiny/middle.patch.j2")
    )


def test_a_failed_build_leaves_the_new_version_to_mend_by_hand(library):
    here = library("git")
    here.patches({"fix.patch": diff(OLD, edited(n5="fits", n20="ours"))})
    here.lay_out()
    here.bump(NEAR)
    with pytest.raises(PatchError, match=f"depbuild patch {NAME} --refresh"):
        here.lay_out()
    assert here.read(TREE) == edited(NEAR, n5="fits")
    assert "which you did not edit" in here.refused_with("--amend")
    here.replace(TREE, "line 20", "ours")
    here.patch("--amend")
    assert here.lay_out() == edited(NEAR, n5="fits", n20="ours")


def test_unsaved_edits_outlive_a_failed_build_and_a_refresh(library):
    here = library()
    here.patches({"fix.patch": FIX})
    here.write(TREE, mine := here.lay_out() + "mine\n")
    here.bump(NEAR)
    with pytest.raises(PatchError, match="unsaved edits: f"):
        here.lay_out()
    assert "edits that are in no patch: f" in here.refused_with("--refresh")
    assert "laid out for another source" in here.refused_with("--amend")
    assert here.read(TREE) == mine
    here.patch("--refresh", "--discard-edits")
    assert [path.read_text() for path in here.work.glob("rescued/*/f")] == [mine]
    assert here.read(TREE) == edited(NEAR, n20="ours")


def test_recipes_that_stay_behind_keep_their_patches(library):
    here = library()
    here.patches({"taken.patch": diff(OLD, edited(n5="taken")), "fix.patch": FIX})
    old = f'version = "1.0"\nsource.sha256 = "{here.recipe(NAME).source.sha256}"\n'
    here.write("recipes/tiny/cuda128.toml", f'cuda = "12.8"\n{old}')
    here.write("recipes/tiny/cuda129.toml", 'cuda = "12.9"\n')
    here.append("recipes/tiny/recipe.toml", f'[variants.v1]\ntoolkits = "cuda130"\n{old}')
    before = {name: here.recipe(name) for name in ("tiny-cuda128", f"{NAME}-v1")}
    here.bump(new := edited(NEAR, n5="taken"))
    printed = here.call("patch", NAME, "--refresh").out
    assert "taken.patch: no longer needed" in printed
    assert "fix.patch: refreshed as patches/tiny/fix-2.0.patch" in printed
    assert '\npatches = ["fix-2.0.patch"]' in here.read("recipes/tiny/recipe.toml")
    assert here.lay_out("tiny-cuda129") == edited(new, n20="ours")
    assert {name: here.recipe(name) for name in before} == before
    assert here.read("patches/tiny/fix.patch") == FIX

    here.bump(newer := edited(new, n22="newer"), "3.0", "tiny-cuda129")
    here.patch("--refresh", name="tiny-cuda129")
    assert here.recipe("tiny-cuda129").patches == ("fix-3.0.patch",)
    assert here.lay_out("tiny-cuda129") == edited(newer, n20="ours")
    assert here.recipe(NAME).patches == ("fix-2.0.patch",)


def test_a_branch_for_another_toolkit_is_named_and_refreshed_there(library):
    here = library()
    here.write("recipes/tiny/cuda128.toml", 'cuda = "12.8"\n')
    branches = diff(OLD, edited(n20="new")), diff(OLD, edited(n16="old"))
    text = "{% if cuda == '13.0' %}\n" + "{% else %}\n".join(branches) + "{% endif %}\n"
    here.patches({"fix.patch.j2": text})
    here.bump(NEAR)
    assert here.patch("--refresh")["other_recipes_to_refresh"] == ["tiny-cuda128"]
    assert here.patch("--refresh", name="tiny-cuda128")["other_recipes_to_refresh"] == []
    assert here.read("patches/tiny/fix.patch.j2") == text.replace("line 18", "theirs")


def test_a_template_may_quote_the_version(library):
    here = library()
    here.set_by_hand("1.0", here.release("1.0", old := edited(n19="is 1.0")))
    text = diff(old, edited(old, n20="ours")).replace("is 1.0", "is {{ version }}")
    here.patches({"fix.patch.j2": text})
    here.bump(edited(n19="is 2.0", n22="theirs"))
    here.patch("--refresh")
    assert here.read("patches/tiny/fix.patch.j2") == text.replace("line 22", "theirs")


def test_a_template_is_kept_when_upstream_has_todays_value(library):
    here = library()
    here.patches({"fix.patch.j2": (text := diff(OLD, edited(n20="set({{ cuda }})")))})
    here.bump(edited(n20="set(13.0)"))
    assert here.patch("--refresh")["statuses"] == ["refreshed"]
    assert here.read("patches/tiny/fix.patch.j2") == text.replace("line 20", "set(13.0)")


def functions(**calls):
    """They differ only in their names, which a hunk's context does not reach."""
    return "".join(f"{name}\na\nb\nc\n{call}\nd\ne\nf\n" for name, call in calls.items())


TWINS, FIXED = functions(one="bad", two="bad"), functions(one="good", two="bad")


def with_twins(here):
    here.set_by_hand("1.0", here.release("1.0", TWINS))
    here.patches({"fix.patch": diff(TWINS, FIXED)})
    return here


@pytest.mark.parametrize("known_by", ["bump", "bump, then a build", "a build", "--from"])
def test_a_patch_that_upstream_took_does_not_go_to_similar_lines(library, known_by):
    here = with_twins(library())
    here.write("recipes/tiny/cuda128.toml", 'cuda = "12.8"\n')
    if known_by.startswith("bump"):
        assert "FAILS\n  the source has its changes" in here.bump(FIXED).out
    if "a build" in known_by:
        here.lay_out()
    here.set_by_hand("2.0", here.release("2.0", FIXED))
    named = ["--from", "1.0"] * (known_by == "--from")
    assert here.patch("--refresh", *named)["statuses"] == ["not-needed"]
    assert here.lay_out() == here.lay_out("tiny-cuda128") == FIXED


def test_a_twin_that_takes_the_hunks_own_lines_is_left_alone(library):
    here = with_twins(library())
    assert "other lines than it did in 1.0" in here.bump(functions(zero="bad") + TWINS).out
    assert here.patch("--refresh")["statuses"] == ["refreshed"]
    assert here.patch("--refresh", "--from", "1.0")["statuses"] == ["applies"]
    assert here.lay_out() == functions(zero="bad") + FIXED


def test_a_patch_that_applies_to_a_twin_can_have_a_conflict(library):
    here = with_twins(library())
    here.bump(functions(one="theirs", two="bad"))
    assert here.patch("--refresh", status=1)["statuses"] == ["conflict"]
    here.resolve("both\n")
    assert here.patch("--amend")["statuses"] == ["refreshed"]
    assert here.lay_out() == functions(one="both", two="bad")


def test_a_patch_follows_lines_that_only_moved(library):
    here = library()
    top = "--- a/f\n+++ b/f\n@@ -0,0 +1 @@\n+top\n"
    here.patches({"fix.patch": FIX, "top.patch": top})
    first, middle, rest = OLD.partition(numbered(25).decode().removeprefix(numbered(15).decode()))
    assert "FAILS" not in here.bump(moved := "new\n" + first + rest + middle).out
    assert here.patch("--refresh", "--from", "1.0")["statuses"] == ["applies"] * 2
    assert here.lay_out() == "top\n" + edited(moved, n20="ours")


@pytest.mark.parametrize("x86_line", [16, 30])
def test_a_branch_for_another_platform_is_named_and_keeps_its_base(library, x86_line):
    here = library()
    here.set({"archs": {"linux-64": "8.0", "linux-aarch64": "9.0"}, "toolchain": "pypi"})
    branches = diff(OLD, edited(n20="arm")), diff(OLD, edited(**{f"n{x86_line}": "x86"}))
    text = "{% if '90' in cubins %}\n" + "{% else %}\n".join(branches) + "{% endif %}\n"
    here.patches({"fix.patch.j2": text})
    scope = f" for {NAME} on linux-aarch64" * (x86_line == 30)
    assert f"FAILS{scope}\n" in here.bump(NEAR).out
    assert "--refresh --platform linux-aarch64`" in here.call("patch", NAME, "--refresh").err
    assert here.patch("--refresh")["other_platforms_to_refresh"] == {"linux-aarch64": [NAME]}
    assert here.patch("--refresh", "--platform", "linux-aarch64")["statuses"] == ["refreshed"]
    assert here.read("patches/tiny/fix.patch.j2") == text.replace("line 18", "theirs")
    assert os.listdir(here.root / "patches/tiny") == ["fix.patch.j2"]


@pytest.mark.parametrize(
    "asked",
    [
        {"platform": "linux-aarch64"},
        {"quick": True},
        {"archs": "8.0 9.0"},
        {"source": "tiny"},
        {"for_trial": True},
    ],
    ids=lambda asked: next(iter(asked)),
)
def test_the_advice_for_unsaved_edits_saves_them(library, asked):
    here = library()
    here.set({"toolchain": "pypi"})
    asked = asked | ({"source": here.source} if "source" in asked else {})
    plan = make_plan(Request(*Project.at(here.root).select([NAME]), **asked))
    patch.run(plan, Options(), fetched := fetch.run(plan, Options()))
    (plan.work.src / "f").write_text(mine := edited(n5="mine"))
    with pytest.raises(InputError, match="edits that are in no patch") as refusal:
        patch.run(plan, Options(), fetched)
    here.call(*shlex.split(refusal.value.fix.split("`")[1])[1:])
    assert here.lay_out() == mine


def test_bad_options(library):
    here = library("path")
    here.patches({"fix.patch": FIX.replace("line 18", "other")})
    assert "go with --refresh" in here.call("patch", NAME, "--from", "1", status=2).err
    for words, told in [(("--source", here.source), "leave out"), (("--from", "0.9"), "no folder")]:
        assert told in here.call("patch", NAME, "--refresh", *words, status=2).err


class Killed(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_kill_before_any_write_loses_nothing(library, monkeypatch, tmp_path, is_shared):
    here = library()
    here.patches(SERIES)
    if is_shared:
        here.write("recipes/tiny/cuda128.toml", 'cuda = "12.8"\nversion = "1.0"\n')
    here.bump(CLASHING)
    shutil.copytree(here.root, tmp_path / "start")
    real = os.replace
    for allowed in count():
        writes = count()

        def dying(source, target, allowed=allowed, writes=writes):
            matters = str(here.root) in str(target) and not str(target).endswith(".hashes")
            if matters and next(writes) == allowed:
                raise Killed
            real(source, target)

        def outlives(*words, status):
            try:
                return bool(here.patch(*words, status=status))
            except Killed:
                return False

        shutil.rmtree(here.root)
        shutil.copytree(tmp_path / "start", here.root)
        monkeypatch.setattr(os, "replace", dying)
        if not (survived := outlives("--refresh", status=1)):
            here.patch("--refresh", status=1)
        here.resolve("twenty(13.0)\n")
        if not outlives("--amend", status=0):
            survived = False
            is_saved = any("twenty(" in p.read_text() for p in patches_of(here))
            here.patch("--refresh" if is_saved else "--amend")
        monkeypatch.setattr(os, "replace", real)
        assert here.lay_out() == RESOLVED
        kept = {path.read_text() for path in here.root.rglob("*.patch*")}
        assert kept >= set(SERIES.values())
        assert not is_shared or here.recipe("tiny-cuda128").patches == tuple(SERIES)
        if survived:
            assert allowed > 10
            return


def patches_of(here):
    return [here.root / "patches/tiny" / name for name in here.recipe(NAME).patches]
