"""Private channels, packages that need a GPU, and the files that toolchains share."""

import base64
import io
import json
import os
import tarfile
from dataclasses import replace

import pytest
from support.http_server import Server, serve, status
from support.projects import NAME
from support.scaffolding import sha256

from depbuild.base.cache_usage import remove_unused, size_of
from depbuild.base.errors import BuildError
from depbuild.base.urls import public_channel
from depbuild.conda import installer
from depbuild.recipe.lock import Needs, Package, dump_lock
from depbuild.toolchain.environment import Environment, in_use

PASSWORD = "hunter2"


def conda_package(name, files, depends=()):
    """Its record, and its bytes."""
    record = {"name": name, "version": "1.0", "build": "0", "build_number": 0}
    record |= {"depends": list(depends), "subdir": "linux-64"}
    paths = [
        {"_path": path, "path_type": "hardlink", "sha256": sha256(text), "size_in_bytes": len(text)}
        for path, text in files.items()
    ]
    info = {"index": record, "paths": {"paths": paths, "paths_version": 1}, "run_exports": [name]}
    members = {f"info/{key}.json": json.dumps(value).encode() for key, value in info.items()}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2") as archive:
        for path, content in (members | files).items():
            member = tarfile.TarInfo(path)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return record | {"sha256": sha256(packed.getvalue())}, packed.getvalue()


@pytest.fixture
def private(tmp_path):
    """A channel at /ours that wants a login or a token. Its one package needs a GPU driver."""
    header = f"#define SECRET_SAUCE 1  // {tmp_path}\n".encode()  # so that no cache has it
    record, archive = conda_package("sauce", {"include/sauce.h": header}, ["__cuda >=13"])
    files = {
        "linux-64/repodata.json": json.dumps(
            {"packages": {"sauce-1.0-0.tar.bz2": record}}
        ).encode(),
        "noarch/repodata.json": b"{}",
        "linux-64/sauce-1.0-0.tar.bz2": archive,
    }
    logins = ("Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode(), f"Bearer {PASSWORD}")

    def guarded(content):
        return lambda h: (serve(content) if h.headers["Authorization"] in logins else status(401))(
            h
        )

    with Server() as server:
        for name, content in files.items():
            server.route(f"/ours/{name}", guarded(content))
            server.route(f"/t/{PASSWORD}/ours/{name}", serve(content))
        yield server


@pytest.mark.parametrize("way", ["url", "variable", "token", "netrc", "auth file", "none"])
def test_a_login_comes_from_the_usual_places(private, tmp_path, monkeypatch, way):
    monkeypatch.setenv("DEPBUILD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DEPBUILD_CONDA_CHANNEL", private.url(f"/t/{PASSWORD}/ours"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SECRET", PASSWORD)
    if way == "netrc":
        (tmp_path / ".netrc").write_text(f"machine 127.0.0.1 login me password {PASSWORD}\n")
    if way == "auth file":
        (tmp_path / "auth").write_text(json.dumps({"127.0.0.1": {"BearerToken": PASSWORD}}))
        monkeypatch.setenv("RATTLER_AUTH_FILE", str(tmp_path / "auth"))
    channel = {
        "url": private.url("/ours/", login=f"me:{PASSWORD}"),
        "variable": private.url("/ours", login="me:${SECRET}"),
        "token": private.url("/t/$SECRET/ours"),
    }.get(way, private.url("/ours"))
    if way == "none":
        with pytest.raises(BuildError, match=r"\.netrc") as refusal:
            installer.solve(["sauce"], "linux-64", channels=[channel], cuda="13.0")
        assert PASSWORD not in str(refusal.value)
        return
    (package,) = installer.solve(["sauce"], "linux-64", channels=[channel], cuda="13.0")
    assert package.channel == private.url("/ours")
    (archive,) = installer.archives_of([package], offline=False, channels=[channel])
    assert sha256(archive.read_bytes()) == package.sha256


@pytest.mark.slow
def test_a_private_package_is_built_with_and_its_login_is_kept_out(project, private, locked):
    channel = private.url("/ours", login=f"me:{PASSWORD}")
    project.set({"channels": [channel], "requires": ["sauce"]})
    project.run("lock", NAME)
    lock = project.root / "recipes/tiny/cuda130.lock"
    assert f'channel = "{private.url("/ours")}"' in lock.read_text()
    assert PASSWORD not in lock.read_text()

    # The usual compilers, which need no download, and must hit the objects of other toolchains.
    project.set({"channels": None, "requires": None})
    lock.write_text(dump_lock({"linux-64": locked("13.0")}))
    project.build()
    project.set({"channels": [channel], "requires": ["sauce"]})
    (sauce,) = installer.solve(["sauce"], "linux-64", channels=[channel], cuda="13.0")
    needs = Needs("13.0", "conda", ("sauce",), (sauce.channel,))
    section = replace(locked("13.0"), needs=needs, packages=(*locked("13.0").packages, sauce))
    lock.write_text(dump_lock({"linux-64": section}))
    project.append("tiny/src/answer.cpp", "#include <sauce.h>\n")
    built = project.build()
    assert built["compiled"] == {"local": 1, "remote": 0, "cached": 2}
    assert "sauce" in json.loads(project.files(built)["info/index.json"])["depends"]
    kept = [*project.work.glob("logs/*"), project.root / "build/doit.db"]
    told = built["stderr"] + repr(project.files(built)) + repr([p.read_bytes() for p in kept])
    assert PASSWORD not in told


@pytest.mark.parametrize(
    "path", ["/api/conda/t/hunter2/ours", "/ours/t/hunter2", "/t/hunter2/ours/"]
)
def test_a_token_is_kept_out_wherever_it_stands(path):
    assert PASSWORD not in public_channel(f"https://example.org{path}")


def test_an_error_does_not_show_a_variables_value(private, monkeypatch):
    monkeypatch.setenv("SECRET", PASSWORD)
    with pytest.raises(BuildError, match=r"\$SECRET") as refusal:
        installer.solve(["sauce"], "linux-64", channels=[private.url("/$SECRET/absent")])
    assert PASSWORD not in str(refusal.value)


@pytest.fixture
def small(tmp_path, monkeypatch):
    """`small("a", "b")` is an environment of those packages, of a megabyte each."""
    monkeypatch.setenv("DEPBUILD_CACHE", str(tmp_path))

    def package(name):
        record, archive = conda_package(name, {f"share/{name}": name.encode() * 2**20})
        found = Package(name, "1.0", "0", record["sha256"], "linux-64", "tar.bz2")
        (folder := tmp_path / "downloads" / found.sha256).mkdir(parents=True, exist_ok=True)
        (folder / found.file_name).write_bytes(archive)
        return found

    return lambda *names: Environment(tuple(map(package, names)))


def test_toolchains_share_their_files_and_pruning_frees_what_none_has(small, tmp_path):
    one, other = small("a", "b"), small("a", "c")
    one.ensure()
    in_use.close()
    other.ensure()
    assert size_of(tmp_path / "toolchains") // 2**20 == 3
    os.utime(one.home, (1, 1))
    freed, _ = remove_unused(tmp_path, 2)
    assert (freed["toolchains"] // 2**20, size_of(tmp_path / "toolchains") // 2**20) == (1, 2)


def test_damage_to_a_shared_file_reaches_no_toolchain(small):
    file = small("a").ensure() / "share/a"
    before = file.stat()
    with file.open("r+b") as opened:
        opened.write(b"damage")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    for names in (("a", "b"), ("a",)):
        assert (small(*names).ensure() / "share/a").read_bytes() == b"a" * 2**20
