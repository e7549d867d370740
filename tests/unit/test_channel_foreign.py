"""Publishing keeps what another indexer, or the channel's owner, made working."""

import bz2
import cProfile
import hashlib
import json
import os
import shutil
import stat
from unittest import mock

import pytest
from conda_package_streaming.package_streaming import zstd
from support.channels import MadeUp, shards_in

from depbuild.base.errors import BuildError, InputError
from depbuild.channel.index import Index
from depbuild.channel.storage import FolderStorage

A = "a-1-h1_0.tar.bz2"
PACKERS = {"zst": zstd, "bz2": bz2}


@pytest.fixture
def ours(tmp_path):
    return MadeUp(tmp_path).add("a-1-h1_0", files={"info/run_exports.json": b'{"weak": ["a 1"]}'})


@pytest.mark.parametrize("killed", [False, True])
def test_every_derived_file_is_renewed(ours, killed):
    theirs = {"b-1-0.conda": {"run_exports": {"strong": ["b"]}}}
    new_kind = {"conda": {"c-1-0": {"name": "c", "md5": "00ff"}}}
    ours.write("repodata.json", {"v3": new_kind})
    plain = {
        "repodata.json": ours.index,
        "current_repodata.json": ours.write("current_repodata.json", {}),
        "run_exports.json": ours.write("run_exports.json", {"packages.conda": theirs}),
    }
    packed = {(n, end): ours.write(f"{n}.{end}", b"old") for n in plain for end in PACKERS}
    ours.write("repodata_shards.msgpack.zst", b"old")
    if killed:
        with mock.patch("depbuild.channel.derived.renew"):
            ours.publish()
        shutil.rmtree(ours.dist)  # another publisher is next, with nothing new
        ours.add("a-1-h1_0", files={"info/run_exports.json": b'{"weak": ["a 1"]}'})
    ours.publish()

    assert ours.listed() == [A]
    assert plain["current_repodata.json"].read_bytes() == ours.index.read_bytes()
    for (name, ending), path in packed.items():
        assert PACKERS[ending].decompress(path.read_bytes()) == plain[name].read_bytes()
    exports = json.loads(plain["run_exports.json"].read_text())
    assert exports["packages"] == {A: {"run_exports": {"weak": ["a 1"]}}}
    assert exports["packages.conda"] == theirs
    shards = shards_in(FolderStorage(ours.channel))
    digest = hashlib.sha256(ours.index.with_name(A).read_bytes()).digest()
    assert shards["a"]["packages"][A]["sha256"] == digest
    assert shards["c"]["v3"]["conda"]["c-1-0"]["md5"] == b"\x00\xff"


@pytest.mark.parametrize("text", [b"", b"\n", b"{}"])
def test_an_empty_index_is_valid_and_gets_no_files_that_its_indexer_would_leave_stale(ours, text):
    ours.write("repodata.json", text)
    ours.publish()
    ours.publish()
    assert ours.listed() == [A]
    assert sorted(os.listdir(ours.index.parent)) == [A, "repodata.json"]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("repodata.json.zst", zstd.compress(b'{"packages": {"b": {"name": "b"}}}'), "lists packa"),
        ("run_exports.json", b'{"packages": ', "run_exports.json is damaged"),
        ("repodata.json", {"info": {"base_url": "../../other"}}, "leads out of the channel"),
        ("repodata.json", {"info": {"base_url": "/other"}}, "leads out of the channel"),
        ("repodata.json", {"removed": 3}, "repodata.json is damaged"),
    ],
)
def test_what_cannot_be_kept_is_refused_before_any_write(ours, name, content, said):
    ours.write(name, content)
    before = ours.contents()
    with pytest.raises(BuildError, match=said):
        ours.publish()
    assert ours.contents() == before


def test_packages_go_where_a_relative_base_url_leads(ours):
    ours.write("repodata.json", {"info": {"base_url": "../all%20files/"}})
    assert ours.publish() == {f"linux-64/{A}": "added"}
    assert list(ours.channel.rglob(A)) == [ours.channel / "all files" / A]
    assert ours.publish() == {f"linux-64/{A}": "there"}


def test_a_package_is_listed_only_once_a_whole_base_url_serves_it(ours, tmp_path):
    ours.write("repodata.json", {"info": {"base_url": tmp_path.as_uri()}, "packages": {}})
    (tmp_path / A).write_bytes(b"other bytes")
    with pytest.raises(BuildError, match=f"does not serve {A}"):
        ours.publish()
    assert ours.listed() == []
    shutil.copy(ours.index.with_name(A), tmp_path)
    ours.publish()
    assert ours.listed() == [A]


@pytest.mark.parametrize("removed", [A, "a-1-h1_0.conda"])
def test_a_withdrawn_build_stays_withdrawn(ours, removed):
    ours.write("repodata.json", {"removed": [removed], "packages": {}})
    assert ours.publish(fixed_names=True) == {f"linux-64/{A}": "withdrawn"}
    assert ours.listed() == []
    assert not list(ours.channel.rglob("*.tar.bz2"))


def test_withdrawing_keeps_the_file_and_reaches_the_shards(ours):
    ours.add("b-1-h1_0").publish()
    for _ in range(2):
        assert ours.withdraw("linux-64/a-*") == {f"linux-64/{A}": "withdrawn"}
    assert ours.publish()[f"linux-64/{A}"] == "withdrawn"
    assert ours.listed() == ["b-1-h1_0.tar.bz2"]
    assert ours.index.with_name(A).is_file()
    shard = shards_in(FolderStorage(ours.channel))["a"]
    assert (shard["packages"], shard["removed"]) == ({}, [A])
    for glob, said in (("linux-64/c-*", "lists nothing like"), ("../a", "not a platform's")):
        with pytest.raises(InputError, match=said):
            ours.withdraw(glob)


@pytest.mark.parametrize(
    ("first", "file", "folder"), [(0o022, 0o644, 0o755), (0o007, 0o660, 0o770)]
)
def test_a_publishers_umask_and_group_lock_nobody_out(ours, first, file, folder):
    group = 4242 if os.getuid() == 0 else max(os.getgroups(), default=os.getgid())
    original = os.umask(first)
    try:
        ours.publish()
        for path in (ours.channel, *ours.channel.rglob("*")):
            os.chown(path, -1, group)
        (ours.channel / ".lock").unlink()
        shutil.copytree(ours.add("b-1-h1_0").dist / "linux-64", ours.dist / "linux-aarch64")
        os.umask(0o077)
        ours.publish()
    finally:
        os.umask(original)
    assert (ours.channel / "linux-aarch64/shards").is_dir()
    for path in ours.channel.rglob("*"):
        found = stat.S_IMODE(path.stat().st_mode), path.stat().st_gid
        assert found == (folder if path.is_dir() else file, group), path


def test_the_work_grows_as_the_channel_does(tmp_path):
    def calls(count):
        ours = MadeUp(tmp_path / str(count))
        (folder := ours.dist / "linux-64").mkdir(parents=True)
        row = {"version": "1", "build": "0", "size": 0, "timestamp": 1}
        row["sha256"] = hashlib.sha256().hexdigest()
        records = {f"p{n}-1-0.tar.bz2": row | {"name": f"p{n}"} for n in range(count)}
        for name in records:
            (folder / name).touch()
        (folder / "repodata.json").write_bytes(bytes(Index.empty("").with_records(records)))
        with mock.patch("os.fsync"), cProfile.Profile() as profile:
            assert len(ours.publish(fixed_names=True)) == 2 * count
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)  # imports
    assert calls(150) < 10 * calls(15)
