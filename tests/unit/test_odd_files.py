"""Files that are no files, that are huge, or that lead round in a circle."""

import os
import tracemalloc
from pathlib import Path

import pytest
from support.scaffolding import Scaffolding

from depbuild.base.tree import scan
from depbuild.compiler import events
from depbuild.compiler.protocol import PREFIX_FILE
from depbuild.plan.memo import plan_for
from depbuild.plan.model import Request
from depbuild.recipe.project import RecipeFiles
from depbuild.sandbox.layout import INSTALLED
from depbuild.steps import fetch, patch
from depbuild.steps.options import Options

KINDS = {
    "a pipe": os.mkfifo,
    "a folder": os.mkdir,
    "a loop of links": lambda path: path.symlink_to(path.name),
    "a device": lambda path: path.symlink_to(os.devnull),
}


@pytest.fixture
def here(tmp_path, monkeypatch, capsys):
    return Scaffolding(tmp_path, monkeypatch, capsys)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "name",
    [
        *(f"recipes/tiny/{name}" for name in ("recipe.toml", "cuda130.lock", "times.json")),
        "patches/tiny/top.patch",
    ],
)
def test_the_plan_says_what_it_is(here, name, kind):
    here.patch_top("CMakeLists.txt", "# top")
    (here.root / name).unlink(missing_ok=True)
    KINDS[kind](here.root / name)
    assert f"{name}: is {kind}, not a file" in here.refused("plan")


def test_a_pipe_is_not_replaced_by_a_new_lock(here):
    os.mkfifo(lock := here.root / "recipes/tiny/cuda130.lock")
    assert "cuda130.lock: is a pipe" in here.refused("lock", "tiny-cuda130")
    assert lock.is_fifo()


@pytest.mark.parametrize("text", ["{", "[]", '{"a": -1}', "[" * 10**5], ids=len)
def test_the_plan_shows_malformed_times(here, text):
    here.write("recipes/tiny/times.json", text)
    assert "run `depbuild times tiny-cuda130`" in here.refused("plan")


def test_links_in_a_circle_among_the_patches_and_the_test(here):
    here.patch_top("CMakeLists.txt", "# top")
    here.write("recipes/tiny/test/CMakeLists.txt", "")
    here.set({"test": "test"})
    for folder in ("patches/tiny", "recipes/tiny/test"):
        os.mkfifo(here.root / folder / "pipe")
        for name in "abc":
            (here.root / folder / name).symlink_to(".")
    assert "not done yet" in here.call("plan").out


def test_links_in_a_circle_outside_a_source_are_followed_once(tmp_path):
    for link, target in (("source/out", "x"), ("x/to-y", "y"), ("y/to-x", "x")):
        (tmp_path / link).parent.mkdir()
        (tmp_path / link).symlink_to(tmp_path / target)
    tree = scan(tmp_path / "source", tmp_path / "memo", follow_outside=True)
    assert tree == {"out/to-y/to-x": f"link:{tmp_path / 'x'}"}


def test_a_large_file_of_the_source_is_never_in_memory(here, tmp_path):
    size = 32 * 2**20
    os.truncate(here.write("tiny/data.bin", ""), size)
    plan = plan_for(Request(RecipeFiles(here.root, "tiny", "cuda130")))
    tracemalloc.start()
    try:
        patched = patch.run(plan, Options(), fetch.run(plan, Options()))
        patch.source_of(plan, patched).copy_to(tmp_path / "copy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < size / 4
    for folder in (plan.work.src, tmp_path / "copy"):
        assert Path(folder, "data.bin").stat().st_size == size


def test_notes_that_a_full_disk_cut_short_stop_the_check_that_needs_them(tmp_path):
    (notes := tmp_path / PREFIX_FILE).parent.mkdir(exist_ok=True)
    (tmp_path / INSTALLED).symlink_to("/the/prefix")
    (tmp_path / "a.o").write_bytes(b"\0/the/prefix/share\0")
    for _ in range(2):
        events.note_prefix(str(tmp_path), str(tmp_path), ["cc"], "a.o")
    assert len(events.read_prefix_notes(str(tmp_path))) == 2
    os.truncate(notes, notes.stat().st_size - 1)
    with pytest.raises(OSError, match="No space left"):
        events.read_prefix_notes(str(tmp_path))
