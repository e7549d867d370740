"""`depbuild bump`, against a real web server, package index and git repository."""

import subprocess

import pytest
from support.http_server import Server, serve
from support.scaffolding import Scaffolding, sha256, tarball

OLD = tarball({"LICENSE": "", "a.txt": "one\n"})
NEW = tarball({"LICENSE": "", "a.txt": "two\n"})
SHARED = "recipes/tiny/recipe.toml"
RECIPE = """\
# Ours.
version = "1.0"  # upstream's
license = "MIT"
license_file = "LICENSE"
build_number = 3

[source]
url = "{url}"
sha256 = "{sha256}"  # checked
"""


@pytest.fixture
def server():
    with Server() as running:
        running.route("/x-1.0.tgz", serve(OLD))
        running.route("/x-2.0.tgz", serve(NEW))
        yield running


@pytest.fixture
def here(tmp_path, monkeypatch, capsys, server):
    project = Scaffolding(tmp_path, monkeypatch, capsys)
    project.write(SHARED, RECIPE.format(url=server.url("/x-{{ version }}.tgz"), sha256=sha256(OLD)))
    return project


def changing(line):
    return f"--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-{line}\n+ours\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_version_hash_and_build_number_change(here, server, newline):
    before = here.read(SHARED).replace("\n", newline)
    here.write(SHARED, before).chmod(0o600)
    here.write("recipes/tiny/cuda128.toml", 'cuda = "12.8"\n')
    assert "tiny-cuda128: 1.0 -> 2.0" in here.call("bump", "tiny", "v2.0").out
    after = before.replace('"1.0"', '"2.0"').replace(sha256(OLD), sha256(NEW))
    assert here.read(SHARED) == after.replace("number = 3", "number = 0")
    assert (here.root / SHARED).stat().st_mode & 0o777 == 0o600
    assert len(server.requests) == 1


def test_each_rendering_of_each_patch_is_tried(here):
    here.write("recipes/tiny/cuda128.toml", 'cuda = "12.8"\n')
    here.write("patches/tiny/old.patch", changing("one"))
    here.write("patches/tiny/b.patch.j2", changing("{{ 'one' if cuda == '12.8' else 'two' }}"))
    here.write("patches/tiny/top.patch", "--- a/LICENSE\n+++ b/LICENSE\n@@ -0,0 +1 @@\n+x\n")
    here.set({"patches": ["old.patch", "b.patch.j2", "top.patch"], "license_file": "COPYING"})
    printed = here.call("bump", "tiny", "2.0")
    assert {line for line in printed.out.splitlines() if line.startswith("patches/")} == {
        "patches/tiny/old.patch: FAILS",
        "patches/tiny/b.patch.j2: FAILS for tiny-cuda128",
        "patches/tiny/b.patch.j2: applies for tiny-cuda130",
        "patches/tiny/top.patch: applies",
    }
    assert "hunk 1 does not match a.txt" in printed.out and "has no COPYING" in printed.err
    assert here.recipe("tiny-cuda130").version == "2.0"


@pytest.mark.parametrize("pin", ['version = "1.0"', 'source.url = "file:///fork.tgz"'])
def test_a_pinned_recipe_stays_exactly_as_it_was(here, pin):
    here.write("recipes/tiny/cuda128.toml", f'cuda = "12.8"\n{pin}\n')
    before = here.recipe("tiny-cuda128")
    assert "tiny-cuda128: stays at 1.0" in here.call("bump", "tiny", "2.0").out
    assert here.recipe("tiny-cuda128") == before
    assert here.recipe("tiny-cuda130").source.sha256 == sha256(NEW)


def test_a_source_of_its_own_that_follows_the_version_gets_its_own_hash(here, server):
    server.route("/fork-2.0.tgz", serve(fork := tarball({"LICENSE": "fork"})))
    url = server.url("/fork-{{ version }}.tgz")
    here.write("recipes/tiny/cuda128.toml", f'cuda = "12.8"\n[source]\nurl = "{url}"\n')
    here.call("bump", "tiny", "2.0")
    hashes = [here.recipe(f"tiny-cuda{cuda}").source.sha256 for cuda in (128, 130)]
    assert hashes == [sha256(fork), sha256(NEW)]


@pytest.mark.parametrize("has_shared", [True, False])
def test_one_recipe_can_move_alone(here, has_shared):
    for cuda in ("12.8", "13.0"):
        rest = "" if has_shared else here.read(SHARED)
        here.write(f"recipes/tiny/cuda{cuda.replace('.', '')}.toml", f'cuda = "{cuda}"\n{rest}')
    if not has_shared:
        (here.root / SHARED).unlink()
    before = here.recipe("tiny-cuda128")
    here.call("bump", "tiny-cuda130", "2.0")
    moved = here.recipe("tiny-cuda130")
    assert (moved.version, moved.build_number, moved.source.sha256) == ("2.0", 0, sha256(NEW))
    assert here.recipe("tiny-cuda128") == before
    if not has_shared:
        assert "Name the one to move" in here.refused("bump", "tiny", "2.0")


def test_a_version_spelt_out_in_the_urls_moves_too(here, server):
    here.set({"source.url": server.url("/x-1.0.tgz"), "source.mirrors": [server.url("/1.0/x")]})
    here.call("bump", "tiny", "2.0")
    source = here.recipe("tiny-cuda130").source
    assert (source.url, source.mirrors) == (server.url("/x-2.0.tgz"), (server.url("/2.0/x"),))


def test_the_same_version_changes_nothing_unless_the_archive_differs(here, server):
    assert "already at 1.0" in here.refused("bump", "tiny", "1.0", status=0)
    server.route("/x-1.0.tgz", serve(NEW))
    assert "not the one it had pinned" in here.call("bump", "tiny", "1.0").err
    recipe = here.recipe("tiny-cuda130")
    assert (recipe.build_number, recipe.source.sha256) == (3, sha256(NEW))


def test_failures_change_nothing(here, server):
    server.route("/x-4.0.tgz", serve(b"not an archive"))
    here.set({"source.url": server.url("/x-{{ version }}.tgz", login="me:hush")})
    message = here.refused("bump", "tiny", "3.0", status=1)
    assert "404" in message and "hush" not in message
    assert "x-4.0.tgz" in here.refused("bump", "tiny", "4.0")
    assert "conda does not allow" in here.refused("bump", "tiny", "2.0-1")
    assert "Did you mean tiny?" in here.refused("bump", "tiy", "2.0")
    assert "is not git" in here.refused("bump", "tiny", "2.0", "--rev", "main")
    here.set({"source.url": server.url("/latest.tgz")})
    assert "Put {{ version }}" in here.refused("bump", "tiny", "2.0")


def test_pypi(here, server, monkeypatch):
    page = f'<a href="/x-2.0.tgz#sha256={sha256(NEW)}">x-2.0.tgz</a>'
    server.route("/simple/x/", serve(page.encode()))
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.setenv("PIP_INDEX_URL", server.url("/simple"))
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
    here.set({"source.url": None, "source.pypi": "x"})
    here.call("bump", "tiny", "2.0")
    assert here.recipe("tiny-cuda130").source.sha256 == sha256(NEW)


def test_git(here):
    def git(*words):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
        return subprocess.check_output(command, cwd=here.source, text=True).strip()

    here.write("tiny/a.txt", "two\n")
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "2"], ["tag", "v2.0"]):
        git(*words)
    here.write("patches/tiny/a.patch", changing("two"))
    here.set({"patches": ["a.patch"], "source": {"git": "tiny", "rev": "v1.0"}})
    assert "v3.0" in here.refused("bump", "tiny", "3.0")
    assert "a.patch: applies" in here.call("bump", "tiny", "2.0").out
    assert here.recipe("tiny-cuda130").source.rev == "v2.0"

    here.set({"source.rev": git("rev-parse", "HEAD")})
    assert "--rev" in here.refused("bump", "tiny", "3.0")
    here.call("bump", "tiny", "3.0", "--rev", "main")
    assert "the source is still main" in here.call("bump", "tiny", "4.0").err
