import hashlib
import json
import os
import re
import shutil
import subprocess
import zipfile
from types import SimpleNamespace

import pytest
from support.channels import channel_of_dependencies, index_with_rattler
from support.http_server import Server
from support.projects import NAME, TestProject, package_files

from depbuild.base.files import remove
from depbuild.channel.dist import Dist
from depbuild.recipe.project import RecipeFiles


@pytest.fixture(scope="module")
def history(tmp_path_factory, shared_compiler_cache):
    """A build, an edit and its undoing, in both formats, with a copy of the channel after each."""
    folder = tmp_path_factory.mktemp("history")
    project = TestProject(folder / "project", shared_compiler_cache).add_tiny()
    project.set({"formats": ["conda", "tar.bz2"]})
    header = (project.source / "include/tiny.h").read_text()
    stages = []
    for number, note in enumerate(["first", "edited", "first"]):
        project.write("tiny/include/tiny.h", f"{header}// {note}\n")
        packages = [project.root / path for path in project.build()["artifacts"]]
        copy = shutil.copytree(project.root / "dist", folder / f"dist-{number}")
        stages.append(SimpleNamespace(note=note, dist=copy, names=[p.name for p in packages]))
    assert stages[0].names == stages[2].names != stages[1].names
    return SimpleNamespace(project=project, stages=stages)


@pytest.fixture
def built(history):
    """The project after the undo: the older build is the current one."""
    remove(history.project.root / "dist")
    shutil.copytree(history.stages[-1].dist, history.project.root / "dist")
    return history.project


@pytest.fixture(scope="module")
def dependencies(history, tmp_path_factory):
    record, *_ = records_in(history.stages[0].dist).values()
    files, folder = (
        RecipeFiles(history.project.root, "tiny", "cuda130"),
        tmp_path_factory.mktemp("deps"),
    )
    return channel_of_dependencies(files, record["depends"], folder)


def records_in(dist):
    repodata = json.loads((dist / "linux-64/repodata.json").read_text())
    return repodata["packages"] | repodata["packages.conda"]


def packages_in(dist):
    return {path.name: path.read_bytes() for path in (dist / "linux-64").glob(f"{NAME}-*")}


@pytest.mark.parametrize("served", [False, True], ids=["folder", "http"])
@pytest.mark.parametrize("tool", ["micromamba", pytest.param("conda", marks=pytest.mark.slow)])
def test_a_solver_installs_the_current_build(
    history, dependencies, conda_forge, tmp_path, tool, served
):
    program, dist = conda_forge(tool), tmp_path / "dist"
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "MAMBA_ROOT_PREFIX": str(tmp_path / "root"),
        "CONDA_PKGS_DIRS": str(tmp_path / "packages"),
        "CONDA_NUMBER_CHANNEL_NOTICES": "0",
        "CONDA_NOTIFY_OUTDATED_CONDA": "false",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    with Server(dist) as server:
        for number, stage in enumerate(history.stages):
            remove(dist)
            shutil.copytree(stage.dist, dist)
            prefix = tmp_path / f"env-{number}"
            channels = ["-c", server.url() if served else dist, "-c", dependencies]
            command = [
                program,
                "create",
                "-y",
                "-p",
                prefix,
                "--override-channels",
                *channels,
                NAME,
            ]
            if tool == "micromamba":  # or it does not ask the server for the index again so soon
                command += ["--repodata-ttl", "0"]
            done = subprocess.run(command, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            assert (prefix / "include/tiny.h").read_text().endswith(f"// {stage.note}\n")
            assert (prefix / "lib/libstdc++.so.6").exists()
        assert any(request.path.endswith(".conda") for request in server.requests) == served


def test_the_index_is_what_rattler_writes_but_for_the_order(history, tmp_path):
    ours, theirs = history.stages[-1].dist, tmp_path / "dist"
    shutil.copytree(ours, theirs, ignore=shutil.ignore_patterns("*.json"))
    index_with_rattler(theirs)

    def without_times(dist):
        return {
            name: {key: row[key] for key in row if not re.search("timestamp$|^depbuild_", key)}
            for name, row in records_in(dist).items()
        }

    assert len(records_in(ours)) == 4
    assert without_times(ours) == without_times(theirs)
    for subdir in ("linux-64", "noarch"):
        mine, other = (
            json.loads((d / subdir / "repodata.json").read_text()) for d in (ours, theirs)
        )
        assert mine["info"]["subdir"] == other["info"]["subdir"] == subdir
        for section in ("packages", "packages.conda"):
            assert mine[section].keys() == other[section].keys()


def test_packages_follow_the_specification(history):
    stage = history.stages[0]
    conda, tarball = (stage.dist / "linux-64" / name for name in stage.names)
    files = package_files(conda)
    assert files == package_files(tarball)
    index = json.loads(files["info/index.json"])
    stem = "{name}-{version}-{build}".format(**index)
    assert stage.names == [f"{stem}.conda", f"{stem}.tar.bz2"]
    assert re.fullmatch(r"[a-zA-Z0-9_.+]{1,64}", index["build"])
    assert (index["build_number"], index["subdir"]) == (0, "linux-64")

    payload = {name: content for name, content in files.items() if not name.startswith("info/")}
    assert files["info/files"].decode().splitlines() == sorted(payload)
    paths = json.loads(files["info/paths.json"])
    assert paths["paths_version"] == 1
    assert {
        p["_path"]: (p["path_type"], p["sha256"], p["size_in_bytes"]) for p in paths["paths"]
    } == {
        name: ("hardlink", hashlib.sha256(content).hexdigest(), len(content))
        for name, content in payload.items()
    }
    with zipfile.ZipFile(conda) as archive:
        assert {member.filename: member.compress_type for member in archive.infolist()} == (
            dict.fromkeys(["metadata.json", f"info-{stem}.tar.zst", f"pkg-{stem}.tar.zst"], 0)
        )
        assert json.loads(archive.read("metadata.json")) == {"conda_pkg_format_version": 2}


def flip(path):
    """One byte of the payload, so that the size stays and info/ can still be read."""
    content = bytearray(path.read_bytes())
    content[content.index(b"pkg-tiny") + 200 if path.suffix == ".conda" else -3] ^= 0xFF
    path.write_bytes(content)


DAMAGE = {
    "index lost": lambda index, files: index.unlink(),
    "index cut short": lambda index, files: index.write_text(index.read_text()[:99]),
    "index of another shape": lambda index, files: index.write_text('{"packages": []}'),
    "index without times": lambda index, files: index.write_text(
        index.read_text().replace('"timestamp"', '"time"')
    ),
    "noarch lost": lambda index, files: remove(index.parents[1] / "noarch"),
    "package lost": lambda index, files: files[0].unlink(),
    "packages cut short": lambda index, files: [
        os.truncate(f, f.stat().st_size - 9) for f in files
    ],
    "package grown": lambda index, files: os.truncate(files[0], files[0].stat().st_size + 9),
    "a byte changed": lambda index, files: flip(files[0]),
    "bytes changed and index lost": lambda index, files: [*map(flip, files), index.unlink()],
    "all lost": lambda index, files: remove(index.parents[1]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_next_build_repairs_the_channel(history, built, damage):
    dist, names = built.root / "dist", history.stages[-1].names
    whole = packages_in(dist)
    DAMAGE[damage](built.channel / "repodata.json", [built.channel / name for name in names])
    assert built.build()["ran"] == ["channel"]
    expected = {name: whole[name] for name in (names if damage == "all lost" else whole)}
    assert packages_in(dist) == expected
    records = records_in(dist)
    assert {name: row["sha256"] for name, row in records.items()} == {
        name: hashlib.sha256(content).hexdigest() for name, content in expected.items()
    }
    assert Dist(built.channel).index().current(NAME) == names
    assert json.loads((dist / "noarch/repodata.json").read_text())["packages"] == {}


def test_a_build_is_current_only_if_a_solver_can_tell(history, built):
    current, older = history.stages[-1].names, history.stages[1].names
    (built.channel / "repodata.json").unlink()
    for names, moment in ((older, 1e9 + 0.1), (current, 1e9 + 0.2)):  # as a plain copy leaves them
        for name in names:
            os.utime(built.channel / name, (moment, moment))
    built.build()
    seconds = {
        name: row["timestamp"] // 1000 for name, row in records_in(built.root / "dist").items()
    }
    assert seconds[current[0]] > seconds[older[0]]


@pytest.mark.parametrize("index_is_lost", [False, True])
def test_a_published_file_is_never_overwritten(history, built, tmp_path, index_is_lost):
    name = history.stages[1].names[0]
    repacked = shutil.copy(built.channel / name, tmp_path / name)
    with zipfile.ZipFile(repacked, "a") as archive:
        archive.comment = b"the same package in other bytes"
    before = packages_in(built.root / "dist")
    if index_is_lost:
        (built.channel / "repodata.json").unlink()
    dist = Dist(built.channel)
    assert dist.add([repacked])
    assert packages_in(built.root / "dist") == before
    assert dist.holds(name, dist.index())
    assert dist.index().current(NAME) == [name]


def test_prune_keeps_what_was_current_last_in_every_channel(history, built):
    dist = built.root / "dist"
    folders = ["linux-64", "linux-aarch64", "trial/linux-64"]
    for folder in folders[1:]:
        shutil.copytree(built.channel, dist / folder)
    notes = built.write("dist/linux-64/notes.txt", "mine")
    old = [f"dist/{folder}/{name}" for folder in folders for name in history.stages[1].names]

    assert built.run("prune", "--keep", "2").stdout == ""
    assert built.run("prune", "--keep", "1", "--dry-run").stdout.split() == old
    assert all((built.root / path).exists() for path in old)
    assert len(records_in(dist)) == 4
    assert built.run("prune", "--keep", "1").stdout.split() == old
    assert not any((built.root / path).exists() for path in old)
    assert sorted(records_in(dist)) == sorted(packages_in(dist)) == history.stages[-1].names
    assert notes.exists()
    assert built.build()["status"] == "up-to-date"


def test_prune_needs_a_number_and_no_channel(project):
    assert "above 0" in project.run("prune", "--keep", "0", status=2).stderr
    assert project.run("prune", "--keep", "1").stdout == ""
    assert not (project.root / "dist").exists()
