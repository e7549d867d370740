"""From dist/ to a channel in a folder, or on a real S3 server."""

import hashlib
import io
import json
import os
import random
import shutil
import subprocess
import time
import uuid
from contextlib import redirect_stderr, redirect_stdout
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from unittest import mock

import fsspec
import pytest
import requests
from conda_package_handling.api import create
from conda_package_streaming.package_streaming import zstd
from support.channels import MadeUp, channel_of_dependencies, shards_in, solved_by_rattler
from support.http_server import Server
from support.projects import TestProject, finish
from support.s3 import KEY, SECRET
from support.wheel_index import Installer, add_wheel

from depbuild.channel.bucket import BucketStorage
from depbuild.channel.dist import Dist
from depbuild.channel.index import Index
from depbuild.channel.url import storage_at
from depbuild.cli import main
from depbuild.recipe.project import RecipeFiles

INDEX = "linux-64/repodata.json"


class Remote:
    """The channel, as one who installs from it sees it."""

    def __init__(self, url, env):
        self.url, self.env = url, env
        login = {"key": KEY, "secret": SECRET, "endpoint_url": env.get("AWS_ENDPOINT_URL")}
        options = login | {"use_listings_cache": False} if env else {"auto_mkdir": True}
        self.files, self.root = fsspec.url_to_fs(url, **options)

    def read(self, name):
        return self.files.cat_file(f"{self.root}/{name}")

    def write(self, name, content):
        self.files.pipe_file(f"{self.root}/{name}", content)

    def contents(self):
        names = [name.removeprefix(f"{self.root}/") for name in self.files.find(self.root)]
        return {name: self.read(name) for name in names if "/." not in f"/{name}"}

    def records(self):
        """Each is checked against its file."""
        try:
            index = json.loads(self.read(INDEX))
        except FileNotFoundError:
            return {}
        assert json.loads(self.read("noarch/repodata.json"))["info"]
        records = index["packages"] | index["packages.conda"]
        for name, row in records.items():
            assert hashlib.sha256(self.read(f"linux-64/{name}")).hexdigest() == row["sha256"]
        return records

    def current(self, recipe):
        return Index.parse(self.read(INDEX)).current(recipe)


@pytest.fixture(params=["file", "s3"])
def remote(request, tmp_path):
    if request.param == "file":
        return Remote(f"file://{tmp_path}/a channel", {})
    return Remote(f"s3://bucket/{uuid.uuid4().hex}", request.getfixturevalue("s3"))


class Publisher(TestProject):
    """A project whose packages are packed by hand, to spare the compilers."""

    def __init__(self, root, remote):
        super().__init__(root, "off")
        (root / "recipes").mkdir()
        self.env |= remote.env
        self.url, self.login = remote.url, remote.env

    def add(self, name, build="h1_0", *, content=b"", endings=("conda",), channel="dist"):
        index = {"name": name, "version": "1.0", "build": build, "build_number": 0}
        files = {"info/index.json": json.dumps(index), "data": content}
        for path, text in files.items():
            self.write(f"stage/{path}", text)
        packages = [self.root / f"{name}-1.0-{build}.{ending}" for ending in endings]
        for package in packages:
            if not package.exists():
                quick = {"compression_level": 1} if package.suffix == ".conda" else {}
                create(str(self.root / "stage"), list(files), str(package), **quick)
        Dist(self.root / channel / "linux-64").add(packages)
        return self

    def publish(self, *words, status=0):
        """The files, or the error. In this process: importing s3fs takes longer than publishing."""
        out, err = io.StringIO(), io.StringIO()
        with mock.patch.dict(os.environ, self.login), redirect_stdout(out), redirect_stderr(err):
            got = main(["-C", str(self.root), "publish", self.url, "--json", *words])
        assert got == status, err.getvalue()
        return err.getvalue() if status else json.loads(out.getvalue())["files"]


def test_current_builds_go_and_what_is_there_stays(tmp_path, remote):
    foreign = {"name": "theirs", "sha256": hashlib.sha256(b"x").hexdigest(), "own": "key"}
    index = {"packages": {"theirs-1-0.tar.bz2": foreign}, "packages.conda": {}, "removed": ["a"]}
    remote.write("linux-64/theirs-1-0.tar.bz2", b"x")
    remote.write(INDEX, json.dumps(index).encode())
    remote.write(f"{INDEX}.zst", b"would hide ours")
    remote.write("linux-64/repodata.jlap", b"would hide ours")
    ours = (
        Publisher(tmp_path / "ours", remote)
        .add("a", "old_0")
        .add("a")
        .add("t", channel="dist/trial")
    )
    before, first = remote.contents(), "linux-64/a-1.0-h1_0.conda"

    assert ours.publish("--dry-run") == {first: "added"}
    assert remote.contents() == before
    assert ours.publish()[first] == "added"
    assert remote.records().keys() == {"theirs-1-0.tar.bz2", "a-1.0-h1_0.conda"}
    after = remote.contents()
    assert (
        json.loads(after[INDEX]).items() >= {k: index[k] for k in ("packages", "removed")}.items()
    )
    assert zstd.decompress(after[f"{INDEX}.zst"]) == after[INDEX]
    assert "linux-64/repodata.jlap" not in after
    assert ("linux-64/repodata_shards.msgpack.zst" in after) == bool(remote.env)

    assert ours.publish() == {first: "there"}
    assert remote.contents() == after
    assert ours.add("a", "h2_0").publish() == {"linux-64/a-1.0-h2_0.conda": "added"}
    assert ours.add("a").publish() == {first: "made current"}
    assert len(remote.records()) == 3
    assert remote.current("a") == ["a-1.0-h1_0.conda"]


def test_other_bytes_under_a_name_are_refused_before_anything_is_written(tmp_path, remote):
    ours = Publisher(tmp_path / "ours", remote).add("a").add("b")
    remote.write("linux-64/b-1.0-h1_0.conda", b"in no index")
    refusals = [ours.publish(status=1)]
    assert list(remote.contents()) == ["linux-64/b-1.0-h1_0.conda"]

    remote.files.rm(f"{remote.root}/linux-64/b-1.0-h1_0.conda")
    Publisher(tmp_path / "theirs", remote).add("b", content=b"other").publish()
    before = remote.contents()
    refusals.append(ours.publish(status=1))
    assert all("has linux-64/b-1.0-h1_0.conda already, with other bytes" in one for one in refusals)
    assert remote.contents() == before

    remote.write(INDEX, before[INDEX][:-20])
    assert "repodata.json is damaged" in ours.publish(status=1)


def test_the_fixed_name_follows_the_current_build(tmp_path, remote):
    ours, both = Publisher(tmp_path / "ours", remote), ("conda", "tar.bz2")
    for build, what in (("h1_0", "added"), ("h1_0", "there"), ("h2_0", "replaced")):
        assert (
            ours.add("m", build, endings=both).publish("--fixed-names")["m-1.0-1.tar.bz2"] == what
        )
        assert remote.read("m-1.0-1.tar.bz2") == remote.read(f"linux-64/m-1.0-{build}.tar.bz2")
    assert len(remote.records()) == 4


def test_a_fixed_name_needs_one_tarball(tmp_path):
    ours = Publisher(tmp_path / "ours", Remote(f"file://{tmp_path}/out", {})).add("a")
    assert "no package is a .tar.bz2" in ours.publish("--fixed-names", status=2)
    shutil.copytree(ours.add("m", endings=["tar.bz2"]).channel, ours.root / "dist/linux-aarch64")
    assert "would both be m-1.0-1.tar.bz2" in ours.publish("--fixed-names", status=2)
    assert not (tmp_path / "out").exists()


def test_a_late_publisher_of_an_earlier_build_does_not_take_the_lead(tmp_path, remote):
    both = ("conda", "tar.bz2")
    with mock.patch("time.time_ns", return_value=time.time_ns() - 60 * 10**9):
        late = Publisher(tmp_path / "late", remote).add("m", "early_0", endings=both)
    Publisher(tmp_path / "quick", remote).add("m", endings=both).publish("--fixed-names")
    assert "m-1.0-1.tar.bz2" not in late.publish("--fixed-names")
    assert remote.read("m-1.0-1.tar.bz2") == remote.read("linux-64/m-1.0-h1_0.tar.bz2")
    assert remote.current("m") == ["m-1.0-h1_0.conda", "m-1.0-h1_0.tar.bz2"]


def test_publishers_at_once_lose_nothing(tmp_path, remote):
    common = Publisher(tmp_path / "common", remote).add("common").channel / "common-1.0-h1_0.conda"
    publishers = [Publisher(tmp_path / str(n), remote).add(f"own{n}") for n in range(3)]
    for one in publishers:
        Dist(one.channel).add([common])
    remote.write(f"{INDEX}.zst", b"")
    for process in [one.start("publish", remote.url) for one in publishers]:
        finish(process)
    assert zstd.decompress(remote.read(f"{INDEX}.zst")) == remote.read(INDEX)
    assert {row["name"] for row in remote.records().values()} == {"common", "own0", "own1", "own2"}


@pytest.mark.parametrize("at_first", [None, b""])
def test_a_write_between_our_reading_and_writing_is_kept(remote, monkeypatch, at_first):
    """Left to chance, publishers would seldom meet just there."""
    for name, value in remote.env.items():
        monkeypatch.setenv(name, value)
    if at_first is not None:
        remote.write("list", at_first)

    def update(change):
        with storage_at(remote.url) as storage, storage.locked():
            storage.update("list", change)

    other = Thread(target=update, args=[lambda old: (old or b"") + b"b"])

    def interrupted(old):
        if other.ident is None:
            other.start()
            other.join(None if remote.env else 0.2)  # in a folder it waits for us
        return (old or b"") + b"a"

    update(interrupted)
    other.join()
    assert sorted(remote.read("list")) == sorted(b"ab")


def test_a_slow_publisher_leaves_no_stale_copy_of_the_index(tmp_path, s3):
    remote = Remote(f"s3://bucket/{uuid.uuid4().hex}", s3)
    remote.write(f"{INDEX}.zst", b"")
    slow, quick = (Publisher(tmp_path / name, remote).add(name) for name in ("slow", "quick"))
    waiting, write = [quick], BucketStorage._write

    def overtaken(storage, name, *rest):
        if name == f"{INDEX}.zst" and waiting:
            waiting.pop().publish()
        return write(storage, name, *rest)

    with mock.patch.object(BucketStorage, "_write", overtaken):
        slow.publish()
    assert len(remote.records()) == 2
    assert zstd.decompress(remote.read(f"{INDEX}.zst")) == remote.read(INDEX)


def test_micromamba_takes_the_current_build_from_the_shards(tmp_path, conda_forge):
    ours = MadeUp(tmp_path)
    for build in ("h1_0", "h3_0", "h2_0"):
        ours.add(f"a-1-{build}").publish()
    with Server(ours.channel, missing=403) as server:
        command = [conda_forge("micromamba"), "create", "--no-rc", "--dry-run", "--json"]
        command += ["-r", tmp_path / "mamba", "-n", "try", "--override-channels"]
        command += ["-c", server.url(), "a"]
        said = subprocess.check_output(command, env={"HOME": str(tmp_path)})
    assert [row["build"] for row in json.loads(said)["actions"]["LINK"]] == ["h2_0"]
    assert any("/shards/" in request.path for request in server.requests)


def test_rattler_reads_a_bucket_that_cannot_be_listed(tmp_path, s3):
    remote = Remote(f"s3://bucket/{uuid.uuid4().hex}", s3)
    remote.write("linux-64/run_exports.json", b"")
    ours = Publisher(tmp_path / "ours", remote).add("a", "h0_0")
    ours.publish()
    ours.add("a").publish()
    url = f"{s3['AWS_ENDPOINT_URL']}/{remote.root}"
    assert requests.get(f"{url}/", timeout=30).status_code != 200
    assert solved_by_rattler(url, "a", tmp_path / "1") == [f"{url}/linux-64/a-1.0-h1_0.conda"]

    # The other build is now read from the bucket.
    remote.write("linux-64/run_exports.json", b"")
    shutil.rmtree(ours.root / "dist")
    assert ours.publish("--withdraw", "linux-64/*-h1_0*") == {
        "linux-64/a-1.0-h1_0.conda": "withdrawn"
    }
    assert solved_by_rattler(url, "a", tmp_path / "2") == [f"{url}/linux-64/a-1.0-h0_0.conda"]
    exports = json.loads(remote.read("linux-64/run_exports.json"))
    assert exports["packages.conda"] == {"a-1.0-h0_0.conda": {"run_exports": {}}}


def test_a_name_that_is_taken_keeps_its_bytes(tmp_path, remote):
    remote.write("taken", b"theirs")
    (tmp_path / "ours").write_bytes(b"ours")
    with mock.patch.dict(os.environ, remote.env), storage_at(remote.url) as storage:
        assert not storage.put("taken", tmp_path / "ours", replace=False)
    assert remote.read("taken") == b"theirs"


@pytest.mark.parametrize("kills", [4, pytest.param(40, marks=pytest.mark.slow)])
def test_a_kill_leaves_a_working_channel_and_the_next_run_finishes(tmp_path, remote, kills):
    chance, ours = random.Random(kills), Publisher(tmp_path / "ours", remote)
    cut_short = 0
    for number in range(kills):
        for name in "abc":
            ours.add(name, f"h{number}_0", content=chance.randbytes(2**16))
        earlier = remote.records()
        with ours.start("publish", remote.url) as process:
            for _ in range(chance.randint(1, 3)):
                assert process.stderr.readline().startswith("sending")
            time.sleep(chance.uniform(0, 0.03 if remote.env else 0.002))
            process.kill()
        assert remote.records().keys() >= earlier.keys()
        cut_short += "added" in ours.publish().values()
        assert len(remote.records()) == 3 * (number + 1)
    assert cut_short
    with mock.patch.dict(os.environ, remote.env), storage_at(remote.url) as storage:
        assert len(shards_in(storage)["a"]["packages.conda"]) == kills
    assert not [name for name in remote.files.find(remote.root) if name.endswith(".partial")]


def test_pip_and_uv_install_the_current_wheel_from_a_bucket(tmp_path, s3):
    remote = Remote(f"s3://bucket/{uuid.uuid4().hex}", s3)
    remote.write("simple/tiny/index.html", b'<a href="old/tiny-0.9.zip">tiny-0.9.zip</a>')
    ours, url = Publisher(tmp_path / "ours", remote), f"{s3['AWS_ENDPOINT_URL']}/{remote.root}"
    pip, uv = (Installer(name, tmp_path, f"{url}/simple/") for name in ("pip", "uv"))
    for text, what in (("one", "added"), ("two", "added"), ("one", "made current")):
        name = add_wheel(ours.root / "dist", text)
        assert ours.publish() == {name: what}
        assert uv.install() == text
    assert pip.install() == "one"
    assert ours.publish("--withdraw", name) == {name: "withdrawn"}
    assert uv.install() == "two"
    for page in ("simple/tiny/", "simple/tiny/index.html"):
        assert "old/tiny-0.9.zip" in requests.get(f"{url}/{page}", timeout=30).text
    assert 'href="tiny/"' in requests.get(f"{url}/simple/", timeout=30).text


def test_a_slow_publisher_leaves_no_stale_page(tmp_path, s3):
    """The quick one finds the page as it wants it, so the slow one's write of it succeeds."""
    remote = Remote(f"s3://bucket/{uuid.uuid4().hex}", s3)
    slow, quick = (Publisher(tmp_path / name, remote) for name in ("slow", "quick"))
    add_wheel(quick.root / "dist", "one")
    quick.publish()
    add_wheel(slow.root / "dist", "two")
    waiting, write = [quick], BucketStorage._write

    def overtaken(storage, name, *rest):
        if name == "simple/tiny/index.html" and waiting:
            add_wheel(quick.root / "dist", "three")
            add_wheel(quick.root / "dist", "one")
            waiting.pop().publish()
        return write(storage, name, *rest)

    with mock.patch.object(BucketStorage, "_write", overtaken):
        slow.publish()
    assert not waiting
    page = "simple/tiny/index.html"
    assert remote.read(page) == (quick.root / "dist" / page).read_bytes()


@pytest.mark.slow
def test_publishers_of_wheels_at_once_lose_nothing(tmp_path, remote):
    publishers = [Publisher(tmp_path / str(n), remote) for n in range(3)]
    names = [
        add_wheel(one.root / "dist", recipe=f"r{n}", version=f"1.{n}")
        for n, one in enumerate(publishers)
    ]
    for process in [one.start("publish", remote.url) for one in publishers]:
        finish(process)
    page = remote.read("simple/tiny/index.html").decode()
    assert [name.split("/")[2] in page for name in names] == [True] * 3


def test_credentials_reach_no_message(tmp_path, s3):
    ours = Publisher(tmp_path, Remote("s3://bucket/secrets", s3)).add("a")
    said = ours.run("publish", f"s3://{KEY}:{SECRET}@bucket", status=2).stderr
    assert "must not hold credentials" in said
    said += ours.run("publish", "s3://no-such-bucket", status=1).stderr
    ours.env["AWS_SECRET_ACCESS_KEY"] = f"{SECRET}-but-wrong"
    said += ours.run("publish", ours.url, status=1).stderr
    assert said.count("cannot publish to s3://") == 2
    assert SECRET not in said and KEY not in said


def test_a_server_that_ignores_conditions_is_refused(tmp_path, s3):
    written = []

    class Careless(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            written.extend([self.path] * (self.command == "PUT"))
            self.send_response(200 if self.command == "PUT" else 404)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_HEAD = do_PUT = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Careless) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        ours = Publisher(tmp_path, Remote("s3://bucket/x", s3)).add("a")
        ours.env["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.server_port}"
        assert "does not obey conditional writes" in ours.run("publish", ours.url, status=1).stderr
        server.shutdown()
    assert set(written) == {"/bucket/x/.depbuild-probe"}


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("/srv/channel", "not a file: or s3: URL"),
        ("https://me:hunter2@example.org", "not a file: or s3: URL"),
        ("file://channel", "three slashes"),
        ("s3:///x", "no bucket"),
        ("file://{root}/dist/", "own dist/"),
        ("file://{root}/out", "no package to publish"),
    ],
)
def test_bad_input(tmp_path, url, said):
    ours = Publisher(tmp_path, Remote(f"file://{tmp_path}", {})).add("t", channel="dist/trial")
    told = ours.run("publish", url.format(root=tmp_path), status=2).stderr
    assert said in told and "hunter2" not in told


def test_from_the_nightly_to_an_install_from_the_bucket(
    tmp_path, shared_compiler_cache, s3, conda_forge
):
    """As the workflow goes: a job for the toolkit, a machine with no project, and the merge."""
    job, merging = (
        TestProject(tmp_path / name, shared_compiler_cache).add_shipped("demo")
        for name in ("job", "merging")
    )
    for project in (job, merging):
        (project.root / "recipes/demo/cuda135.toml").unlink()
    (entry,) = json.loads(job.run("plan", "--json").stdout)["toolkit_matrix"]["include"]
    assert entry == {"toolkit": "cuda130", "recipes": ["demo-cuda130"]}
    job.run("nightly", "--no-outdated", *entry["recipes"], "--report", tmp_path / "jobs/cuda130")
    (job.root / "dist").rename(tmp_path / "jobs/cuda130/dist")

    (package,) = tmp_path.glob("jobs/*/dist/linux-64/*.conda")
    elsewhere = TestProject(tmp_path / "no project", "off")
    tests = json.loads(elsewhere.run("test", package, "--json").stdout)["tests"]
    assert {one["name"]: one["status"] for one in tests}.items() >= {("loads", "passed")}
    assert [one["name"] for one in tests if one["needs_gpu"]] == ["kernels"]

    assert (
        "1 new in dist/"
        in merging.run("nightly", "--no-outdated", "--merge", tmp_path / "jobs").stdout
    )
    merging.env |= s3
    merging.run("publish", "s3://bucket/nightly")

    depends = Dist(merging.channel).index().records[package.name]["depends"]
    beside = channel_of_dependencies(
        RecipeFiles(job.root, "demo", "cuda130"), depends, tmp_path / "deps"
    )
    channel, prefix = f"{s3['AWS_ENDPOINT_URL']}/bucket/nightly", tmp_path / "installed"
    command = [conda_forge("micromamba"), "create", "--no-rc", "-y", "-r", tmp_path / "mamba"]
    command += ["-p", prefix, "--override-channels", "-c", channel, "-c", beside, "demo-cuda130"]
    subprocess.run(
        command, check=True, capture_output=True, env=os.environ | {"HOME": str(tmp_path)}
    )
    (record,) = prefix.glob("conda-meta/demo-*.json")
    assert json.loads(record.read_text())["url"] == f"{channel}/linux-64/{package.name}"
    assert (prefix / "lib/libdemo.so.1").read_bytes().startswith(b"\x7fELF")
