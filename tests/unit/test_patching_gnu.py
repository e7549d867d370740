"""Patches made by the real diff and git give what the real GNU patch gives without fuzz."""

import random
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.patching import (
    GNU_PATCH,
    git,
    load,
    numbered,
    patched,
    plain,
    read_tree,
    run,
    write_tree,
)

from depbuild.base.errors import InputError
from depbuild.patching.diff import make_patch
from depbuild.patching.mismatch import PatchError
from depbuild.patching.model import FileContent

BEFORE = {
    "src/main.c": numbered(30),
    "main.c": numbered(30),
    "with space.txt": b"one\ntwo\n",
    'quo"te\\é.txt': b"one\n",
    "crlf.c": numbered(9).replace(b"\n", b"\r\n"),
    "mixed.c": b"a\r\nb\nc\rd\r\n",
    "latin.c": b"caf\xe9\nold\n",
    "gains-end": b"a\nb",
    "loses-end": b"a\nb\n",
    "dashes.sql": b"-- a\n- \n-\nend\n",
    "emptied": b"a\n",
    "gone.c": b"gone\n",
}
AFTER = {
    "src/main.c": numbered(30).replace(b"line 3\n", b"").replace(b"line 20\n", b"x\n\ty\n"),
    "main.c": numbered(30),
    "with space.txt": b"one\n2\n",
    'quo"te\\é.txt': b"1\n",
    "crlf.c": BEFORE["crlf.c"].replace(b"line 5", b"five\r\nmore"),
    "mixed.c": b"a\r\nnew\nb\nc\rd\r\n",
    "latin.c": b"caf\xe9\nn\xe9w\n",
    "gains-end": b"a\nb\n",
    "loses-end": b"a\nb",
    "dashes.sql": b"++ a\nend\n",
    "emptied": b"",
    "new dir/new.c": b"fresh\n",
}
BEFORE_IN_GIT = BEFORE | {
    "old name.c": numbered(12).upper(),
    "moved.c": b"only moved\n",
    "run me.sh": b"echo\n",
    "tool": FileContent(b"tool\n", executable=True),
}
AFTER_IN_GIT = AFTER | {
    "sub/né w.c": numbered(12).upper() + b"more\n",
    "sub/moved.c": b"only moved\n",
    "run me.sh": FileContent(b"echo\n", executable=True),
    "tool": b"tool 2\n",
    "new.sh": FileContent(b"#!/bin/sh\n", executable=True),
    "empty": b"",
}


def commit_each(repository, *trees):
    git(write_tree(repository, {}), "init", "-q")
    for files in trees:
        git(repository, "rm", "-rqf", "--ignore-unmatch", ".")
        git(write_tree(repository, files), "add", "-A")
        git(repository, "commit", "-qm", "Réglage\n\n- a bullet\n+ another\n\n@@ prose")
    return repository


@pytest.mark.parametrize("options", ["-ruN", "-rNU1", "-rNU0", "-rupN"])
def test_recursive_diff(tmp_path, options):
    old, new = write_tree(tmp_path / "old", BEFORE), write_tree(tmp_path / "new", AFTER)
    content = run(["diff", options, "old", "new"], tmp_path).stdout
    ours = patched(old, load(tmp_path, content))
    assert run(GNU_PATCH, old, content).returncode == 0
    assert ours == read_tree(old) == read_tree(new)


@pytest.mark.parametrize(
    "command",
    [
        "diff HEAD~2",
        "diff --no-prefix HEAD~2",
        "diff --no-renames HEAD~2",
        "diff -C --find-copies-harder HEAD~2",
        "-c core.quotePath=false diff HEAD~2",
        "format-patch --stdout -2",
        "format-patch --stdout --no-signature -2",
        "log -p --reverse -2",
    ],
)
def test_git(tmp_path, command):
    last = AFTER_IN_GIT | {"src/main.c": b"top\n" + AFTER["src/main.c"], "void": b""}
    del last["empty"], last["new.sh"]
    repository = commit_each(tmp_path / "git", BEFORE_IN_GIT, AFTER_IN_GIT, last)
    patch = load(tmp_path, git(repository, *command.split()))
    assert patched(write_tree(tmp_path / "old", BEFORE_IN_GIT), patch) == read_tree(repository)
    assert load(tmp_path, patch.content) == patch


def test_gnu_patch_agrees_on_a_series_of_commits(tmp_path):
    before, middle = BEFORE | {"from.c": b"moved\n"}, AFTER | {"to.c": b"moved\n"}
    last = middle | {"main.c": FileContent(numbered(31), executable=True)}
    repository = commit_each(tmp_path / "git", before, middle, last)
    content = git(repository, "format-patch", "--stdout", "-2")
    old = write_tree(tmp_path / "old", before)
    ours = patched(old, load(tmp_path, content))
    assert run(GNU_PATCH, old, content).returncode == 0
    assert ours == read_tree(old) == read_tree(repository)


A, B = numbered(99), numbered(99).upper().replace(b" ", b"_")


@pytest.mark.parametrize(
    ("before", "after", "option"),
    [
        ({"a": A, "b": B}, {"a": B, "b": A}, "-B"),
        ({"a": A, "b": B}, {"b": A, "c": B}, "-B"),
        ({"a": A}, {"a": A.replace(b"line 2\n", b""), "b": A.replace(b"line 3\n", b"")}, "-C"),
        ({"a": A}, {"b": A, "c": A + b"more\n"}, "-C"),
        ({"x": A}, {"x/y": B}, "-M"),
        ({"x/y": A}, {"x": B}, "-M"),
    ],
    ids=["swap", "chain", "copy of an edited file", "two copies", "to folder", "to file"],
)
def test_changes_in_one_commit_that_depend_on_each_other(tmp_path, before, after, option):
    repository = commit_each(tmp_path / "git", before, after)
    patch = load(tmp_path, git(repository, "diff", "-M", option, "HEAD~"))
    assert patched(write_tree(tmp_path / "old", before), patch) == read_tree(repository)


def edited(chance, lines, words, edits):
    lines = list(lines)
    for _ in range(edits):
        at = chance.randint(0, len(lines))
        lines[at : at + chance.randint(0, 2)] = chance.choices(words, k=chance.randint(0, 3))
    return lines


@pytest.mark.parametrize("rounds", [200, pytest.param(10_000, marks=pytest.mark.slow)])
def test_a_source_that_drifted_is_patched_or_refused_as_by_gnu_patch(tmp_path, rounds):
    outcomes = {"in place": 0, "moved": 0, "refused": 0}
    for seed in range(rounds):
        chance = random.Random(seed)
        end = chance.choice([b"\n", b"\n", b"\r\n"])
        # Few distinct lines, so that a hunk often fits in several places.
        words = [b"x" * size + end for size in range(1, chance.choice([3, 4, 20]))]
        base = chance.choices(words, k=chance.randint(1, 40))
        versions = base, edited(chance, base, words, 3), edited(chance, base, words, seed % 4)
        old, new, drifted = (b"".join(lines) for lines in versions)
        if seed % 5 == 0:
            old, new, drifted = (
                data.removesuffix(end) if chance.random() < 0.7 else data
                for data in (old, new, drifted)
            )
        write_tree(tmp_path, {"a/f": old, "b/f": new, "source/f": drifted})
        content = run(["diff", f"-U{chance.choice('01233')}", "a/f", "b/f"], tmp_path).stdout
        if not content:
            continue
        try:
            ours = patched(tmp_path / "source", load(tmp_path, content))
        except PatchError as error:
            if "already starts with" in error.cause:  # GNU patch doubles the lines
                continue
            ours = None
        gnu = run(GNU_PATCH, tmp_path / "source", content)
        assert ours == (None if gnu.returncode else read_tree(tmp_path / "source")), seed
        outcomes[
            "refused" if gnu.returncode else "moved" if b"offset" in gnu.stdout else "in place"
        ] += 1
    assert min(outcomes.values()) > rounds / 10


LINES = [b"a\n", b"b\n", b"c\r\n", b"\n", b"\r", b" ", b"-- \n", b"++ b/x\n", b"@@ -1 +1 @@\n"]
LINES += [b"\\ x\n", b"\xe9", b"\xef\xbb\xbf", b"\t", b"\x0c", b"$", numbered(8)]
CONTENTS = st.none() | st.builds(
    FileContent, st.lists(st.sampled_from(LINES), max_size=12).map(b"".join), st.booleans()
)
NAMES = ["f", "a/f", "b/b/f", "x y", "é\udce9", 'q"\\', "tab\t", "nl\nx", " edge ", "-d/x b/y"]


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(st.dictionaries(st.sampled_from(NAMES), st.tuples(CONTENTS, CONTENTS), max_size=4))
def test_every_applier_turns_a_made_patch_into_the_files_after(tmp_path_factory, changes):
    before, after = (
        {name: pair[side] for name, pair in changes.items() if pair[side]} for side in (0, 1)
    )
    content = make_patch(changes)
    assert bool(content) == (before != after)
    if not content:
        return
    folder = tmp_path_factory.mktemp("made")
    patch = load(folder, content)
    assert patch.content == content
    assert patched(write_tree(folder / "ours", before), patch) == after
    for command in (GNU_PATCH, ("git", "apply")):
        source = write_tree(folder / command[0], before)
        result = run(command, source, content)
        assert result.returncode == 0, result
        assert read_tree(source) == after
    shutil.rmtree(folder)


def test_a_binary_file_cannot_be_made_into_a_patch():
    with pytest.raises(InputError, match=r"logo\.png is a binary file"):
        make_patch({"logo.png": (None, plain(b"\x89PNG\0"))})


@pytest.mark.parametrize("options", [(), ("--binary",)])
def test_a_binary_patch_is_refused(tmp_path, options):
    repository = commit_each(tmp_path / "git", {"a": A, "z": b"\0a"}, {"a": B, "z": b"\0b"})
    with pytest.raises(InputError, match=r"line \d+: changes a binary file"):
        load(tmp_path, git(repository, "diff", *options, "HEAD~"))
