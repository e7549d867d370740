import errno
import os
import random
import shutil
import signal
import subprocess
import time
import zlib
from contextlib import suppress

import pytest
from support.http_server import silence, status
from support.source_cache import cache as cache
from support.source_cache import everything_in, make_read_only, outcome, python
from support.source_cache import server as server

from depbuild.base import files
from depbuild.base.errors import BuildError, InputError
from depbuild.sources.git import export, resolve
from depbuild.sources.git_mirror import Mirror


class Repository:
    """Upstream: reached as a folder, or over HTTP once it is published."""

    def __init__(self, folder):
        self.folder, self.url = folder, str(folder)
        folder.mkdir()
        self.git("init", "-b", "main")

    def git(self, *words):
        who = ["-c", "user.name=a", "-c", "user.email=a@a.test", "-c", "protocol.file.allow=always"]
        command = ["git", "-C", self.folder, *who, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, **contents):
        for name, content in contents.items():
            (self.folder / name).write_bytes(content)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "-m", "change")
        return self.git("rev-parse", "HEAD")

    def publish(self, server, login=""):
        self.git("update-server-info")
        return server.url(f"/{self.folder.name}/.git", login=login)


@pytest.fixture(autouse=True)
def user_config(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return tmp_path / "gitconfig"


@pytest.fixture
def upstream(server):
    return Repository(server.folder / "lib")


@pytest.fixture
def exported(tmp_path):
    def files(url, commit, **options):
        into = tmp_path / "out"
        shutil.rmtree(into, ignore_errors=True)
        export(url, commit, into, **options)
        found = [path for path in into.rglob("*") if path.is_file()]
        return {str(path.relative_to(into)): path.read_bytes() for path in found}

    return files


def fetching(url, rev, into, **options):
    imports = "from depbuild.sources.git import *; assert 'requests' not in sys.modules"
    call = f"export({url!r}, resolve({url!r}, {rev!r}), Path({str(into)!r}))"
    return python(f"{imports}; print('started', flush=True); {call}", **options)


def test_every_kind_of_revision(upstream):
    first = upstream.commit()
    upstream.git("tag", "-a", "v1", "-m", "annotated")
    upstream.git("branch", "feature/é")
    second = upstream.commit()
    for rev in (first[:8], first[:4], first.upper(), "v1", "refs/tags/v1", "feature/é"):
        assert resolve(upstream.url, rev) == first
    for rev in (None, "HEAD", "main", "refs/heads/main"):
        assert resolve(upstream.url, rev) == second


def test_commits_on_no_branch(upstream):
    upstream.commit()
    upstream.git("checkout", "--detach")
    proposed = upstream.commit()
    upstream.git("update-ref", "refs/pull/1/head", proposed)
    loose = upstream.commit()
    upstream.git("checkout", "main")
    assert resolve(upstream.url, "refs/pull/1/head") == proposed
    assert resolve(upstream.url, loose) == loose


@pytest.mark.parametrize("rev", ["main", None])
def test_a_branch_is_followed_and_offline_gives_the_last_known(upstream, server, exported, rev):
    first = upstream.commit(a=b"1")
    url = upstream.publish(server)
    with pytest.raises(BuildError, match=f"--offline: .* of {url} is not in the cache"):
        resolve(url, rev, offline=True)
    assert resolve(url, rev) == first
    upstream.git("commit", "--amend", "-m", "rewritten")
    second = upstream.commit(a=b"2")
    upstream.publish(server)
    assert resolve(url, rev, offline=True) == first
    assert resolve(url, rev) == second
    assert exported(url, first, offline=True) == {"a": b"1"}


def test_a_known_full_commit_needs_no_network(upstream, server, exported):
    commit = upstream.commit(a=b"1")
    url = upstream.publish(server)
    resolve(url, commit)
    server.requests.clear()
    assert resolve(url, commit) == commit
    assert exported(url, commit) == {"a": b"1"}
    assert not server.requests


@pytest.mark.parametrize("rev", ["v1", "refs/tags/v1"])
def test_a_tag_is_followed_and_offline_gives_the_last_known(upstream, server, rev):
    first = upstream.commit()
    upstream.git("tag", "-a", "v1", "-m", "first")
    url = upstream.publish(server)
    assert resolve(url, rev) == first
    second = upstream.commit()
    upstream.git("tag", "-f", "v1")
    upstream.publish(server)
    assert resolve(url, rev, offline=True) == first
    assert resolve(url, rev) == second
    upstream.git("tag", "-d", "v1")
    upstream.publish(server)
    with pytest.raises(InputError, match=f"has no .*{rev}"):
        resolve(url, rev)


def test_a_name_means_what_it_now_means_upstream(upstream):
    first, second, third = (upstream.commit() for _ in range(3))
    name = first[:9]
    assert resolve(upstream.url, name) == first
    upstream.git("branch", name, second)
    assert resolve(upstream.url, name) == second
    upstream.git("tag", name, third)
    assert resolve(upstream.url, name) == third
    upstream.git("tag", "-d", name)
    assert resolve(upstream.url, name) == second


def test_a_commit_that_upstream_dropped_is_known_only_in_full(upstream):
    dropped = upstream.commit()
    assert resolve(upstream.url, dropped[:9]) == dropped
    upstream.git("commit", "--amend", "--allow-empty", "-m", "rewritten")
    with pytest.raises(InputError, match="has no branch, tag or single commit"):
        resolve(upstream.url, dropped[:9])
    assert resolve(upstream.url, dropped) == dropped


def test_unknown_revisions(upstream):
    upstream.commit()
    upstream.git("branch", "gone")
    resolve(upstream.url, "gone")
    upstream.git("branch", "-D", "gone")
    for rev in ("gone", "1" * 40, "refs/pull/9/head"):
        with pytest.raises(InputError, match=f"has no .*{rev}"):
            resolve(upstream.url, rev)
    with pytest.raises(InputError, match="Did you mean main"):
        resolve(upstream.url, "origin/main")


@pytest.mark.parametrize("rev", ["", "--all", "main~1", "a:b", "a b", "a..b", "*", "a\0", "a@{1}"])
def test_a_revision_is_never_an_option_or_expression(tmp_path, rev):
    with pytest.raises(InputError, match="not a branch, tag or commit"):
        resolve(str(tmp_path), rev)


@pytest.mark.parametrize("url", ["", "--upload-pack=true", "ext::true", "a\nb"])
def test_an_address_is_never_an_option_or_command(url):
    with pytest.raises(InputError, match="not a repository's address"):
        resolve(url, None)


def test_files_are_as_committed_whatever_the_setup(upstream, user_config, tmp_path, monkeypatch):
    (upstream.folder / "run").touch(0o700)
    (upstream.folder / "link").symlink_to("a")
    contents = {".gitattributes": b"a export-ignore ident\n", "a": b"$Id$\n", "é\tb\n": b"1\r\n"}
    commit = upstream.commit(**contents)
    user_config.write_text("[core]\nautocrlf=true\nsymlinks=false\n[safe]\nbareRepository=explicit")
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY"):
        monkeypatch.setenv(name, str(tmp_path / "elsewhere"))
    export(upstream.url, commit, out := tmp_path / "out")
    assert set(os.listdir(out)) == {*contents, "run", "link"}
    assert {name: (out / name).read_bytes() for name in contents} == contents
    assert [(out / name).stat().st_mode & 0o777 for name in ("run", "a")] == [0o755, 0o644]
    assert os.readlink(out / "link") == "a"


def test_a_shallow_clone_as_source(upstream, tmp_path, exported):
    upstream.commit()
    commit = upstream.commit(a=b"1")
    upstream.git("clone", "--depth=1", upstream.folder.as_uri(), shallow := str(tmp_path / "a b"))
    assert exported(shallow, resolve(shallow, "main")) == exported(shallow, commit) == {"a": b"1"}


def test_a_link_that_points_outside(upstream, tmp_path):
    (upstream.folder / "link").symlink_to("../secret")
    with pytest.raises(InputError, match="'link' points outside"):
        export(upstream.url, upstream.commit(), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_nested_submodules_at_their_recorded_commits(upstream, server, exported):
    middle, inner = Repository(server.folder / "middle"), Repository(server.folder / "inner")
    inner.commit(c=b"3")
    middle.git("submodule", "add", "../inner", "in ner")
    middle.commit(b=b"2")
    upstream.git("submodule", "add", middle.url, "third/v1.0")
    commit = upstream.commit()
    inner.commit(c=b"later")
    found = exported(upstream.url, commit)
    assert (found["third/v1.0/b"], found["third/v1.0/in ner/c"]) == (b"2", b"3")
    with pytest.raises(InputError, match="names a folder of this machine"):
        exported(upstream.publish(server), commit)
    upstream.git("config", "-f", ".gitmodules", "submodule.third/v1.0.url", f"{middle.url}-gone")
    with pytest.raises(BuildError, match=r"-gone, which is the submodule third/v1\.0/"):
        exported(upstream.url, upstream.commit())
    upstream.git("config", "-f", ".gitmodules", "submodule.third/v1.0.update", "none")
    assert set(exported(upstream.url, upstream.commit())) == {".gitmodules"}


def test_credentials_reach_no_message_or_file(upstream, server, cache, user_config):
    commit = upstream.commit()
    user_config.write_text("[core]\nlogAllRefUpdates=always\n")
    assert resolve(upstream.publish(server, "me:SECRET"), None) == commit
    assert resolve(upstream.publish(server, "me:renewed"), None, offline=True) == commit
    server.route("/private/info/refs", status(401, {"WWW-Authenticate": "Basic"}))
    for login, path in [("me:SECRET", "/private"), ("SECRET", "/private"), ("", "/a?key=SECRET")]:
        with pytest.raises(BuildError, match="cannot fetch") as caught:
            resolve(server.url(path, login=login), None)
        assert "SECRET" not in str(caught.value)
    assert b"SECRET" not in everything_in(cache)


def test_git_never_prompts(server, tmp_path, monkeypatch):
    (tmp_path / "ask").write_text(f"#!/bin/sh\ntouch {tmp_path}/asked\n")
    (tmp_path / "ask").chmod(0o755)
    monkeypatch.setenv("GIT_ASKPASS", str(tmp_path / "ask"))
    server.route("/private/info/refs", status(401, {"WWW-Authenticate": "Basic"}))
    with pytest.raises(BuildError, match="terminal prompts disabled"):
        resolve(server.url("/private"), None)
    assert not (tmp_path / "asked").exists()


@pytest.mark.parametrize(("reply", "cause"), [(status(503), "503"), (silence, "no answer")])
def test_a_server_in_trouble_is_given_up(server, monkeypatch, capsys, reply, cause):
    monkeypatch.setenv("DEPBUILD_HTTP_TIMEOUT", "0.1")
    server.route("/a/info/refs", reply)
    with pytest.raises(BuildError, match=cause):
        resolve(server.url("/a"), None)
    assert capsys.readouterr().err.count("trying again") == 2


def test_a_lost_upstream_costs_no_mirror(upstream, exported, capsys):
    commit = upstream.commit(a=b"1")
    resolve(upstream.url, "main")
    shutil.rmtree(upstream.folder)
    with pytest.raises(BuildError, match="cannot fetch"):
        resolve(upstream.url, "main")
    assert exported(upstream.url, commit) == {"a": b"1"}
    assert "damaged" not in capsys.readouterr().err


def test_no_git(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(BuildError, match="needs git"):
        resolve(str(tmp_path), None)


def test_stale_locks_are_cleared(upstream, capsys):
    upstream.commit()
    resolve(upstream.url, "main")
    for name in ("refs/heads/main.lock", "packed-refs.lock", "shallow.lock"):
        (Mirror(upstream.url).folder / name).touch()
    commit = upstream.commit()
    assert resolve(upstream.url, "main") == commit
    assert "damaged" not in capsys.readouterr().err


DAMAGE = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "zeros at the start": lambda file: file.write_bytes(bytes(40) + file.read_bytes()[40:]),
    "zeros at the middle": lambda file: file.write_bytes(
        (old := file.read_bytes())[: len(old) // 2] + bytes(20) + old[len(old) // 2 + 20 :]
    ),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("pattern", ["HEAD", "config", "refs/*/*", "**/*.pack", "**/*.idx"])
def test_a_damaged_mirror_is_repaired(upstream, exported, pattern, damage):
    content = random.Random(0).randbytes(5000)
    commit = upstream.commit(a=content)
    resolve(upstream.url, "main")
    (file,) = Mirror(upstream.url).folder.glob(pattern)
    file.chmod(0o644)
    damage(file)
    assert resolve(upstream.url, "main") == commit
    assert exported(upstream.url, commit) == {"a": content}


def test_an_object_with_other_bytes_is_never_trusted(upstream, server, exported):
    commit, name = upstream.commit(a=b"right"), upstream.git("rev-parse", "HEAD:a")
    resolve(url := upstream.publish(server), "main")
    loose = Mirror(url).folder / "objects" / name[:2] / name[2:]
    loose.unlink()
    loose.write_bytes(zlib.compress(b"blob 5\0wrong"))
    with pytest.raises(BuildError, match="is damaged"):
        exported(url, commit, offline=True)
    assert exported(url, commit) == {"a": b"right"}


def test_a_read_only_cache_serves_what_it_has(upstream, cache, tmp_path):
    commit = upstream.commit(a=b"1")
    resolve(upstream.url, commit)
    make_read_only(cache)
    assert outcome(fetching(upstream.url, commit, tmp_path / "a", obey_modes=True))[0] == 0
    assert (tmp_path / "a" / "a").read_bytes() == b"1"
    code, printed = outcome(fetching(upstream.url, "main", tmp_path / "b", obey_modes=True))
    assert code == 11
    assert "set DEPBUILD_CACHE" in printed


def test_processes_share_a_mirror(upstream, tmp_path):
    upstream.commit(a=b"1")
    processes = [fetching(upstream.url, "main", tmp_path / name) for name in "xyz"]
    assert [outcome(process)[0] for process in processes] == [0, 0, 0]
    assert {(tmp_path / name / "a").read_bytes() for name in "xyz"} == {b"1"}


def test_a_folder_that_a_killed_runs_git_still_fills_stops_nothing(upstream, cache, monkeypatch):
    def remove(path, really=files.remove):
        if path.name.endswith(".partial"):
            raise OSError(errno.ENOTEMPTY, "Directory not empty")
        really(path)

    commit = upstream.commit(a=b"1")
    monkeypatch.setattr(files, "remove", remove)
    assert resolve(upstream.url, "main") == commit


@pytest.mark.parametrize("kills", [3, pytest.param(30, marks=pytest.mark.slow)])
def test_the_run_after_a_kill_finishes(upstream, cache, tmp_path, exported, kills):
    chance, into = random.Random(kills), tmp_path / "out"
    number = landed = 0
    while landed < kills:  # one that comes after the end does not count
        number += 1
        contents = {name: chance.randbytes(100_000) for name in "abc"}
        commit = upstream.commit(**contents)
        for folder in [into, cache] if number % 3 == 0 else [into]:
            shutil.rmtree(folder, ignore_errors=True)
        process = fetching(upstream.url, "main", into)
        process.stdout.readline()
        time.sleep(chance.uniform(0, 0.2))
        with suppress(ProcessLookupError):  # with its git, or leaving git behind
            chance.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        landed += outcome(process)[0] == -signal.SIGKILL
        assert not into.exists() or (into / "c").read_bytes() == contents["c"]
        assert resolve(upstream.url, "main") == commit
        assert exported(upstream.url, commit) == contents
