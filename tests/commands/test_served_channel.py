"""Channels on a server that answers 403 for a missing file, as an unlisted bucket does."""

import json
import shutil

import pytest
from support.channels import MadeUp, solved_by_rattler
from support.http_server import Server

from depbuild.base.errors import BuildError
from depbuild.conda import installer

A = "a-1-h1_0.tar.bz2"


@pytest.fixture
def ours(tmp_path):
    made = MadeUp(tmp_path).add("a-1-h1_0")
    made.publish()
    return made


def test_rattler_solves_from_what_we_published(ours, tmp_path):
    with Server(ours.channel, missing=403) as server:
        found = solved_by_rattler(server.url(), "a", tmp_path / "cache")
        assert found == [server.url(f"/linux-64/{A}")]


def test_our_solve_needs_neither_shards_nor_every_platform(ours, tmp_path, monkeypatch):
    for shards in ours.channel.glob("*/repodata_shards*"):
        shards.unlink()
    shutil.copytree(ours.channel / "noarch", tmp_path / "only-noarch/noarch")
    mirror = MadeUp(tmp_path / "mirror").add("a-2-h1_0").add("b-1-h1_0")
    mirror.write("repodata.json", {})
    mirror.publish()
    monkeypatch.setenv("DEPBUILD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PASSWORD", "made-up")
    with Server(tmp_path, missing=403) as server:
        monkeypatch.setenv("DEPBUILD_CONDA_CHANNEL", server.url("/mirror/channel"))
        channels = [server.url("/only-noarch"), server.url("/channel", login="me:${PASSWORD}")]
        found = installer.solve(["a", "b"], "linux-64", channels=channels)
        assert [(one.file_name, one.channel) for one in found] == [
            (A, server.url("/channel")),
            ("b-1-h1_0.tar.bz2", ""),
        ]
        with pytest.raises(BuildError, match=r"(?s)403.*login"):
            installer.solve(["b"], "linux-64", channels=[server.url("/forbidden")])


def test_a_base_url_is_asked_for_each_new_package(ours, tmp_path):
    with Server(ours.channel, missing=403) as server:
        index = json.loads(ours.index.read_text())
        ours.write("repodata.json", index | {"info": {"base_url": server.url("/other")}})
        with pytest.raises(BuildError, match=r"(?s)does not serve b-1-h1_0.*403"):
            ours.add("b-1-h1_0").publish()
        assert ours.listed() == [A]
        (ours.channel / "other").symlink_to("linux-64")
        ours.publish()
        found = solved_by_rattler(server.url(), "b", tmp_path / "cache")
        assert found == [server.url("/other/b-1-h1_0.tar.bz2")]
