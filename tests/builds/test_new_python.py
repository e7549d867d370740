"""`depbuild new` and `bump` for Python projects, with uv and a folder of made-up wheels."""

import os
import sys
import zipfile

import pytest
from support.scaffolding import Scaffolding, tarball

from depbuild.sources import pip_settings

OURS = f"3.{sys.version_info.minor}"
PYTHON = f"python3{sys.version_info.minor}"
SHARED = "recipes/op/recipe.toml"
WHEELS = {
    "setuptools-80": "",
    "wheel-1": "",
    "numpy-2": "",
    "nvidia_cuda_runtime-13.0.1": "",
    "nvidia_cuda_runtime_cu12-12.8.1": "",
    "torch-2.8.0": "nvidia-cuda-runtime-cu12",
    **dict.fromkeys(["torch-2.9.0", "torch-2.10.0", "torch-2.11.0"], "nvidia-cuda-runtime"),
}


@pytest.fixture
def here(tmp_path, monkeypatch, capsys):
    (wheels := tmp_path / "wheels").mkdir()
    for stem, required in WHEELS.items():
        name, version = stem.split("-")
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        metadata += f"Requires-Dist: {required}\n" if required else ""
        with zipfile.ZipFile(wheels / f"{stem}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
            wheel.writestr(f"{stem}.dist-info/RECORD", "")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    configured = {"no-index": "1", "find-links": str(wheels)}
    monkeypatch.setattr(pip_settings, "_configured", configured.copy)
    monkeypatch.chdir(tmp_path)
    scaffolding = Scaffolding(tmp_path, monkeypatch, capsys)
    scaffolding.offer({"python": [f"{OURS}.1"], "python_abi": [OURS]})
    return scaffolding


@pytest.fixture
def release(tmp_path):
    def url_of(version, *requires):
        project = f"[build-system]\nrequires = {['setuptools', *requires]}"
        files = {"setup.py": "import torch", "pyproject.toml": project, "k.cu": "one\n"}
        (archive := tmp_path / f"op-{version}.tar.gz").write_bytes(tarball(files))
        return archive.as_uri()

    return url_of


@pytest.mark.parametrize(
    ("cuda", "spec", "constraint", "torch"),
    [
        ("13.0", "torch", "", "2.11.0"),
        ("12.8", "torch", "", "2.8.0"),
        ("13.0", "torch!=2.10.0", "torch<2.11", "2.9.0"),
    ],
)
def test_the_newest_pytorch_that_fits(here, release, monkeypatch, cuda, spec, constraint, torch):
    (here.root.parent / "limits.txt").write_text(constraint)
    monkeypatch.setenv("PIP_CONSTRAINT", "limits.txt")
    printed = here.call("new", "--url", release("1.0", spec), "--cuda", cuda)
    suffix = f"cuda{cuda}-{PYTHON}-torch{torch}".replace(".", "")
    assert printed.err.endswith(f"next: doit build op-{suffix}\n")
    assert here.recipe(f"op-{suffix}").matrix.torch == (torch,)
    assert f"torch-{torch}-py3" in here.read(f"recipes/op/{suffix}.lock")


def test_with_no_pytorch_that_fits_the_draft_is_kept_for_mending(here, release):
    printed = here.call("new", "--url", release("1.0", "torch>2.8"), "--cuda", "12.8", status=1)
    name = f"op-cuda128-{PYTHON}"
    assert f"first: mend this, and run `depbuild lock {name}`" in printed.err
    assert "is for CUDA 13" in printed.err and "next:" not in printed.err
    assert here.recipe(name).python.requires == ("torch",)
    assert ".lock" not in printed.out and not list(here.root.glob("recipes/op/*.lock"))


def test_next_names_every_recipe_of_a_matrix(here, release):
    here.call("new", "--url", release("1.0"), "--cuda", "13.0")
    here.write(SHARED, here.read(SHARED).replace('"2.11.0"', '"2.10.0", "2.11.0"'))
    assert "next: doit build 'op-cuda132-*'\n" in here.call("new", "op", "--cuda", "13.2").err
    assert len(list(here.root.glob("recipes/op/cuda132-*.lock"))) == 2
    printed = here.call("new", "--all", "--cuda", "12.8", status=1)
    assert "then: doit build '*-cuda128*'\n" in printed.err and "next:" not in printed.err


def test_a_draft_that_cannot_build_says_what_comes_first(here, tmp_path):
    (tmp_path / "bare").mkdir()
    message = here.refused("new", "--path", "bare", "--wheel", "--cuda", "13.0")
    assert "--wheel: the source has no setup.py" in message
    said = here.call("new", "--path", "bare", "--cuda", "13.0").err
    assert "first: recipes/bare/recipe.toml: the source has no CMakeLists.txt" in said
    assert said.endswith("then: doit build bare-cuda130\n") and "next:" not in said


@pytest.mark.parametrize("name", ["op", "op-cuda130", f"op-cuda130-{PYTHON}-torch2110"])
def test_a_bump_locks_what_the_new_source_requires(here, release, name):
    here.call("new", "--url", release("1.0"), "--cuda", "13.0")
    lock = f"recipes/op/cuda130-{PYTHON}-torch2110.lock"
    before = here.read(lock).splitlines()
    release("2.0", "numpy")
    here.offer({"python": [f"{OURS}.2"], "python_abi": [OURS]})
    assert f"changed {lock}" in here.call("bump", name, "2.0").out
    [added] = set(here.read(lock).splitlines()) ^ set(before)
    assert "numpy-2" in added and here.recipe("op-*").version == "2.0"


def test_a_bump_whose_packages_cannot_be_solved_keeps_the_lock(here, release):
    here.call("new", "--url", release("1.0"), "--cuda", "13.0")
    release("2.0", "absent")
    printed = here.call("bump", "op", "2.0")
    assert ".lock" not in printed.out and here.recipe("op-*").version == "2.0"
    assert f"`depbuild lock op-cuda130-{PYTHON}-torch2110`" in printed.err
