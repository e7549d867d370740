"""A folder in front of a server: what is asked of the server, and when."""

import threading
import time
from contextlib import contextmanager

import pytest
from support.projects import wait_for

from depbuild.base.errors import InputError
from depbuild.compiler.cache.settings import CompilerCache
from depbuild.compiler.cache.shared_store import DOWNLOADS, RESEND_SECONDS, SharedStore

INDEX = "0" * 64


class Server:
    def __init__(self):
        self.entries, self.reads, self.writes = {}, [], []
        self.before_read = self.before_write = lambda key: None

    def read(self, part, key):
        self.reads.append(key)
        self.before_read(key)
        return self.entries.get(key)

    def write(self, part, key, content):
        self.before_write(key)
        self.writes.append(key)
        self.entries[key] = content


def fail(key):
    raise OSError("Broken")


@pytest.fixture
def server():
    return Server()


@pytest.fixture
def build(server, tmp_path):
    @contextmanager
    def on(machine, is_whole=True):
        server.reads.clear()
        server.writes.clear()
        store = SharedStore(CompilerCache(tmp_path / machine, "s3://bucket"), server, INDEX)
        yield store
        store.finish(is_whole=is_whole)
        store.close()

    return on


def add(store, name, header="h"):
    store.add("objects", f"command-{name}", {"R": [header]}, f"result-{name}-{header}", name)


def find(store, name, header="h"):
    """As on a machine whose compile reads this header."""

    def key_of(manifest):
        return f"result-{name}-{header if manifest == {'R': [header]} else 'stale'}"

    found = store.find("objects", f"command-{name}", key_of)
    return found and found[2]


def test_the_last_builds_objects_come_side_by_side_before_anyone_asks(server, build):
    names = [f"file{number}" for number in range(DOWNLOADS)]
    with build("first") as store:
        for name in names:
            add(store, name)
    together = threading.Barrier(DOWNLOADS, timeout=60)
    server.before_read = lambda key: key == INDEX or together.wait()
    with build("fresh") as store:
        wait_for(lambda: len(server.reads) == 1 + 2 * DOWNLOADS)
        assert [find(store, name) for name in names] == names
    assert (len(server.reads), server.writes) == (1 + 2 * DOWNLOADS, [])
    with build("fresh") as store:
        assert [find(store, name) for name in names] == names
    assert (server.reads, server.writes) == ([INDEX], [])


def test_no_compile_waits_for_an_upload(server, build):
    released = threading.Event()
    server.before_write = lambda key: released.wait(60)
    with build("first") as store:
        for number in range(100):
            add(store, f"file{number}")
        assert (find(store, "new"), server.writes) == (None, [])
        released.set()
    assert len(server.writes) == 2 * 100 + 1


def test_what_a_broken_server_missed_is_sent_by_the_next_build(server, build, capsys):
    with build("first") as store:
        add(store, "a")
    server.before_write = fail
    with build("second") as store:
        add(store, "b")
        wait_for(lambda: "cannot be written (Broken)" in capsys.readouterr().err)
        assert find(store, "a") == "a"  # it can still be read
    server.before_write = lambda key: None
    with build("second") as store:
        assert (find(store, "a"), find(store, "b")) == ("a", "b")
    assert sorted(server.writes) == [INDEX, "command-b", "result-b-h"]


def test_an_object_in_use_is_sent_again_before_it_can_expire(server, build, monkeypatch):
    with build("nightly") as store:
        add(store, "a")
    later = time.time() + RESEND_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    for expected in ([INDEX, "command-a", "result-a-h"], []):
        with build("nightly") as store:
            assert find(store, "a") == "a"
        assert sorted(server.writes) == expected


def test_a_surprise_in_an_upload_does_not_hang_the_build(server, build, capsys):
    server.before_write = lambda key: 1 / 0
    with build("first") as store:
        for number in range(20):
            add(store, f"file{number}")
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_two_machines_keep_each_others_manifests(build):
    for machine in ("one", "other"):
        with build(machine) as store:
            add(store, "a", header=machine)
    for machine in ("one", "other", "fresh"):
        with build(machine) as store:
            assert (find(store, "a", "one"), find(store, "a", "other")) == ("a", "a")


def test_a_download_keeps_the_manifest_that_was_added_meanwhile(server, build):
    with build("one") as store:
        add(store, "a", header="one")
    is_asked, is_added = threading.Event(), threading.Event()

    def answer_late(key):
        if key == "command-a":
            is_asked.set()
            is_added.wait(60)

    server.before_read = answer_late
    with build("other") as store:
        assert is_asked.wait(60)
        add(store, "a", header="other")
        is_added.set()
        wait_for(lambda: "result-a-one" in server.reads)
    server.entries.clear()
    with build("other") as store:
        assert (find(store, "a", "one"), find(store, "a", "other")) == ("a", "a")


def test_a_slow_upload_does_not_undo_a_later_one(server, build):
    is_held, is_overtaken = threading.Event(), threading.Event()

    def hold_the_first(key):
        if key == "command-a" and not is_held.is_set():
            is_held.set()
            is_overtaken.wait(0.5)
        elif key == "command-a":
            threading.Timer(0.1, is_overtaken.set).start()

    server.before_write = hold_the_first
    with build("first") as store:
        add(store, "a", header="early")
        assert is_held.wait(60)
        add(store, "a", header="late")
    with build("fresh") as store:
        assert (find(store, "a", "early"), find(store, "a", "late")) == ("a", "a")


@pytest.mark.parametrize("key", [INDEX, "command-a", "result-a-h"])
@pytest.mark.parametrize("damage", ["cut", "another's"])
def test_a_damaged_entry_is_a_miss_and_is_mended(server, build, key, damage):
    with build("first") as store:
        add(store, "a")
        add(store, "b")
    server.entries[key] = (
        server.entries[key][:-1] if damage == "cut" else server.entries["result-b-h"]
    )
    with build("second") as store:
        assert find(store, "a") == ("a" if key == INDEX else None)
        add(store, "a")
    with build("third") as store:
        assert find(store, "a") == "a"


def test_a_folder_that_cannot_be_written_leaves_the_server_usable(tmp_path, build, capsys):
    with build("one") as store:
        add(store, "a")
    (tmp_path / "two").write_text("in the folder's place")
    with build("two") as store:
        assert find(store, "a") == "a"
    assert capsys.readouterr().err.count("warning") == 1


@pytest.mark.parametrize("machine", ["two", "own/compiler"])  # the last has nothing to fall back on
def test_an_entry_that_the_folder_could_not_keep_is_asked_for_again(
    tmp_path, build, capsys, monkeypatch, machine
):
    monkeypatch.setenv("DEPBUILD_CACHE", str(tmp_path / "own"))
    with build("one") as store:
        add(store, "a")
    (tmp_path / machine).mkdir(parents=True)
    (tmp_path / machine / "objects").symlink_to("gone/away")  # as on a full disk, only writes fail
    with build(machine) as store:
        wait_for(lambda: store._front.has_failed and not store._downloads.left)
        assert find(store, "a") == "a"
    assert capsys.readouterr().err.count("warning") == 1


def test_a_lost_server_is_asked_once(server, build, capsys):
    server.before_read = fail
    with build("first") as store:
        assert not find(store, "a")
        add(store, "a")
        assert find(store, "a") == "a"
    assert (server.reads, server.writes) == ([INDEX], [])
    assert capsys.readouterr().err.count("warning") == 1


def test_a_build_that_failed_keeps_the_rest_of_the_index(server, build):
    with build("first") as store:
        add(store, "a")
    server.before_read = lambda key: key == INDEX and time.sleep(0.2)
    with build("first", is_whole=False) as store:
        add(store, "b")
    with build("fresh"):
        wait_for(lambda: {"result-a-h", "result-b-h"} <= {*server.reads})


@pytest.mark.parametrize(
    "url",
    [
        "s3://",
        "s3://key:hunter2@bucket",
        "s3://b/c?x=hunter2",
        "gs://b",
        "rediss://hunter2/x@h",
        "redis://hunter2#@h",
    ],
)
def test_a_url_that_cannot_be_used_is_refused(monkeypatch, url):
    monkeypatch.setenv("DEPBUILD_COMPILER_CACHE", url)
    with pytest.raises(InputError, match="s3://BUCKET/FOLDER") as raised:
        CompilerCache.from_environment()
    assert "hunter2" not in str(raised.value)
