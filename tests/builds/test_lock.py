"""`depbuild lock`, with the real solver on a small channel."""

import pytest
from support.scaffolding import Scaffolding, rows

LOCK = "recipes/tiny/cuda130.lock"


@pytest.fixture
def here(tmp_path, monkeypatch, capsys):
    return Scaffolding(tmp_path, monkeypatch, capsys)


def test_it_shows_what_moved_and_writes_only_then(here):
    assert "locked 8 packages" in here.call("lock", "tiny-cuda130").out
    inode = (here.root / LOCK).stat().st_ino
    assert "nothing moved" in here.call("lock", "tiny-*").out
    assert (here.root / LOCK).stat().st_ino == inode
    here.offer({"cuda-nvcc": ["13.0.88", "13.0.99", "13.1.1"], "gxx_linux-64": ["15.2.0", "16.1"]})
    moved = rows(here.call("lock", "tiny-cuda130").out)
    assert moved == {"cuda-nvcc": "13.0.88 0  ->  13.0.99 0"}
    assert here.conda.name not in here.read(LOCK)


def test_a_lock_that_no_longer_fits_is_noticed_and_mended(here):
    here.set({"toolchain": "system"})
    here.call("lock", "tiny-cuda130")
    here.call("lock", "tiny-cuda130", "--platform", "linux-aarch64")
    here.set({"run_requires": ["zlib"]})
    assert 'requires was [] and is now ["zlib"]' in here.refused("plan", "tiny-cuda130")
    printed = here.call("lock", "tiny-cuda130")
    assert rows(printed.out) == {"zlib": "-  ->  1.3 0"}
    assert "--platform linux-aarch64" in printed.err and "[linux-aarch64]" in here.read(LOCK)
    here.call("plan", "tiny-cuda130")


def test_a_damaged_lock_is_written_anew_whatever_the_targets(here):
    here.set({"archs": "native"})
    here.write(LOCK, "<<<<<<< HEAD\n")
    assert "writing it anew" in here.call("lock", "tiny-cuda130").err
    assert 'name = "cuda-nvcc"' in here.read(LOCK)


def test_a_newer_lock_stops_everything(here):
    here.write("recipes/tiny/cuda128.toml", 'cuda = "12.8"\n')
    here.write(LOCK, "format = 2\n")
    assert "newer depbuild" in here.refused("lock", "tiny-*")


def test_it_goes_on_past_a_recipe_that_cannot_be_solved(here):
    here.write("recipes/tiny/cuda123.toml", 'cuda = "12.3"\n')
    here.write("recipes/tiny/cuda128.toml", 'cuda = "12.8"\nrequires = ["absent"]\n')
    here.write("recipes/tiny/cuda128.lock", "# kept\n")
    errors = here.call("lock", "tiny-*", status=1).err
    assert 'set toolchain = "system" in cuda123.toml' in errors
    assert "absent" in errors and "in cuda128.toml" not in errors
    assert here.read("recipes/tiny/cuda128.lock") == "# kept\n"
    assert 'name = "cuda-nvcc"' in here.read(LOCK)
