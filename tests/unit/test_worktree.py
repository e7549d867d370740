import os
import random
from contextlib import suppress

import pytest

from depbuild.base import tree as trees
from depbuild.base.errors import InputError
from depbuild.base.tree import EMPTY_FOLDER, entry_for, scan
from depbuild.workspace.folder import Work
from depbuild.workspace.worktree import WorkTree


class Killed(Exception):
    pass


def entries(contents):
    return {
        path: content if isinstance(content, str) else entry_for(content, content == b"run")
        for path, content in contents.items()
    }


def sync(work, contents, die_after=None, **options):
    written = []

    def read(path):
        if len(written) == die_after:
            raise Killed
        written.append(path)
        return contents[path]

    WorkTree(work).sync(entries(contents), read, **{"discard_edits": False, **options}, command="x")
    return written


def random_contents(chance):
    kinds = [b"one", b"two", b"run", "link:a", "link:b", EMPTY_FOLDER]
    contents = {}
    for path in chance.sample(["a", "a/x", "a/y", "a/x/z", "b", "b/x", "c"], 4):
        if not any(f"{path}/".startswith(f"{p}/") or p.startswith(f"{path}/") for p in contents):
            contents[path] = chance.choice(kinds)
    return contents


def test_any_tree_becomes_any_other_even_after_a_kill(tmp_path):
    work, chance = Work(tmp_path), random.Random(1)
    for _ in range(60):
        with suppress(Killed):
            sync(work, random_contents(chance), die_after=chance.choice([0, 1, None]))
        contents = random_contents(chance)
        sync(work, contents)
        assert work.scan(work.src) == entries(contents)
        assert sync(work, contents) == []


def test_only_files_whose_content_changed_are_written(tmp_path):
    work = Work(tmp_path)
    sync(work, {"a": b"1", "b": b"2"})
    assert sync(work, {"a": b"1", "b": b"3"}) == ["b"]


def test_an_edit_is_refused_or_with_a_lost_ledger_kept_aside(tmp_path, capsys):
    work = Work(tmp_path)
    sync(work, {"a": b"1"})
    (work.src / "a").write_text("mine")
    with pytest.raises(InputError, match="edits that are in no patch: a"):
        sync(work, {"a": b"2"})
    sync(work, {"a": b"2"}, discard_edits=True)

    work.state("worktree.json").unlink()
    (work.src / "a").write_text("whose?")
    sync(work, {"a": b"2"})
    assert [path.read_text() for path in tmp_path.glob("rescued/*/a")] == ["whose?"]
    assert "rescued" in capsys.readouterr().err


def test_a_hash_is_remembered_until_the_file_changes(tmp_path, monkeypatch):
    folder, memo, hashed = tmp_path / "folder", tmp_path / "memo", []
    folder.mkdir()
    real = trees.sha256_of
    monkeypatch.setattr(trees, "sha256_of", lambda path: hashed.append(path) or real(path))
    for text in (b"one", b"two"):  # of one size, with one time
        (folder / "file").write_bytes(text)
        os.utime(folder / "file", (1, 1))
        assert scan(folder, memo) == scan(folder, memo) == entries({"file": text})
    assert len(hashed) == 2


def test_a_link_out_of_a_local_source_counts_as_its_content(tmp_path):
    folder = tmp_path / "source"
    folder.mkdir()
    (tmp_path / "LICENSE").write_text("text")
    for name, target in {"out": "../LICENSE", "in": "out2", "loop": ".."}.items():
        (folder / name).symlink_to(target)
    found = scan(folder, tmp_path / "memo", follow_outside=True)
    assert found == entries({"out": b"text", "in": "link:out2", "loop": "link:.."})
