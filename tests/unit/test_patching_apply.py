"""Which file a patch means, what a failure says, and where a patch may not reach."""

import pytest
from support.patching import load, numbered, plain, read_tree, write_tree

from depbuild.base.errors import InputError
from depbuild.patching import limits
from depbuild.patching.apply import apply_patches
from depbuild.patching.mismatch import PatchError

HEAD = "--- a/f.c\n+++ b/f.c\n"
FIVE = HEAD + "@@ -4,3 +4,3 @@\n line 4\n-line 5\n+five\n line 6\n"
TOP = HEAD + "@@ -0,0 +1 @@\n+top\n"
CREATE = "--- /dev/null\n+++ {}\n@@ -0,0 +1 @@\n+new\n"
DELETE = "--- a/f.c\n+++ /dev/null\n@@ -1 +0,0 @@\n-line 1\n"
RENAME = "diff --git a/{0} b/{1}\nrename from {0}\nrename to {1}\n"
NINE = numbered(9)
NINE_PATCHED = NINE.replace(b"line 5", b"five")


@pytest.fixture
def apply(tmp_path):
    def apply(files, *contents):
        source = write_tree(tmp_path / "source", files)
        before = read_tree(source)
        try:
            return apply_patches(source, [load(tmp_path, content) for content in contents])
        finally:
            assert read_tree(source) == before

    return apply


def test_later_patches_see_earlier_results_and_only_differences_come_back(apply):
    again = FIVE.replace("+five", "+5").replace("-line 5", "-five")
    changes = apply(
        {"f.c": NINE, "other": b"x"},
        *(FIVE, again, RENAME.format("f.c", "a.c")),
        *(RENAME.format("other", "away"), RENAME.format("away", "other")),
    )
    assert list(changes.items()) == [("f.c", None), ("a.c", plain(NINE.replace(b"line 5", b"5")))]


def test_an_insertion_without_context_goes_after_the_line_it_names(apply):
    assert apply({"f.c": b"a\nb\n"}, HEAD + "@@ -1,0 +2 @@\n+x\n") == {"f.c": plain(b"a\nx\nb\n")}


def test_a_patch_that_lost_its_crs_keeps_the_source_crlf(apply):
    changes = apply({"f.c": NINE.replace(b"\n", b"\r\n")}, FIVE)
    assert changes == {"f.c": plain(NINE_PATCHED.replace(b"\n", b"\r\n"))}


def test_in_a_file_with_both_line_ends_an_exact_match_wins_over_a_nearer_one(apply):
    crlf = NINE.replace(b"\n", b"\r\n")
    assert apply({"f.c": crlf + NINE}, FIVE) == {"f.c": plain(crlf + NINE_PATCHED)}


def test_a_mismatch_names_patch_hunk_file_and_line_even_after_a_move(apply):
    second = "@@ -7,3 +7,3 @@\n line 7\n-line 8\n+eight\n line 9\n"
    with pytest.raises(PatchError) as raised:
        apply({"f.c": b"new\n" * 10 + NINE.replace(b"line 8", b"other")}, FIVE + second)
    assert raised.value.exit_status == 1
    assert str(raised.value).splitlines()[:3] == [
        "fix.patch: line 8: hunk 2 does not match f.c at line 18",
        "  expected: 'line 8'",
        "  found:    'other'",
    ]


@pytest.mark.parametrize(
    ("files", "content", "words"),
    [
        ({"f.c": NINE_PATCHED}, FIVE, "already applied"),
        ({"f.c": b"top\n" + NINE}, TOP, "already applied"),
        ({"f.c": b"new\n"}, CREATE.format("b/f.c"), "already applied"),
        ({}, DELETE, "already applied"),
        ({"g.c": NINE}, RENAME.format("f.c", "g.c"), "already applied"),
        ({"f.c": NINE}, CREATE.format("b/f.c"), "already has\n  The patch seems made"),
        ({"f.c": NINE, "g.c": NINE}, RENAME.format("f.c", "g.c"), "already has"),
        ({"f.c": NINE}, DELETE, "lines that the patch does not list"),
        ({}, FIVE, "has no file f.c"),
        ({"f.c": numbered(5)}, FIVE, "the end of the file, which has 5 lines"),
        ({"f.c": NINE.replace(b"4", b"4 ")}, FIVE, "only in white space"),
        ({"f.c": NINE}, FIVE.replace("line 4", "line 4\r"), "only in the line's end"),
        ({"f.c": NINE.replace(b"4", b"4\xe9")}, FIVE.replace("e 4", "e 4é"), "encoding"),
        ({"f.c": NINE}, HEAD + "@@ -4 +4,2 @@\n line 4\n+x\n", "only at the end of the file"),
        ({"f.c": NINE}, FIVE + "@@ -2 +2 @@\n-line 2\n+x\n", "in order"),
        ({"f.c": NINE}, CREATE.format("b/f.c/x"), "f.c is a file, not a folder"),
        ({"d/f.c": NINE}, CREATE.format("b/d"), "a folder has that name"),
        ({}, CREATE.format("b/d/x") + CREATE.format("b/d"), "d is a file, not a folder"),
    ],
)
def test_a_patch_that_does_not_fit_says_why(apply, files, content, words):
    with pytest.raises(PatchError, match=words):
        apply(files, content)


def test_a_new_file_cannot_take_the_name_of_a_folder_that_an_earlier_patch_made(apply):
    with pytest.raises(PatchError, match="a folder has that name"):
        apply({}, CREATE.format("b/d/x"), CREATE.format("b/d"))


@pytest.mark.parametrize(
    ("old", "new", "files", "meant"),
    [
        ("f.c.orig", "f.c", ["f.c", "f.c.orig"], "f.c"),
        ("f.c", "f.c.new", ["f.c"], "f.c"),
        ("./src/f.c.orig", "./src/f.c", ["src/f.c", "f.c"], "src/f.c"),
        ("src/f.c.orig", "src/f.c", ["src/f.c"], "src/f.c"),
        ("lib-1.0/f.c.orig", "lib-1.0/f.c", ["f.c"], "f.c"),
        ("orig/f.c", "src/f.c", ["f.c", "src/f.c"], "f.c"),
        ("a/f.c", "b/f.c", ["f.c", "a/f.c", "b/f.c"], "f.c"),
        ("a/x y.c   2024-01-01 10:00:00", "b/x y.c Mon Jan  1 10:00:00 2024", ["x y.c"], "x y.c"),
        ("a/f.c\t1970-01-01 00:00:00", "b/f.c\t1970-01-01 00:00:00", ["f.c"], "f.c"),
    ],
)
def test_the_file_that_the_names_mean(apply, old, new, files, meant):
    content = FIVE.replace(HEAD, f"--- {old}\n+++ {new}\n")
    assert apply(dict.fromkeys(files, NINE), content) == {meant: plain(NINE_PATCHED)}


@pytest.mark.parametrize("new", ["src/new.c", "cmake/new.c", "cmake/f.c", "new.c"])
@pytest.mark.parametrize("edited", ["src/f.c", "f.c"])
@pytest.mark.parametrize("order", [1, -1], ids=["edit first", "new file first"])
def test_a_patch_without_prefixes_adds_a_file_under_its_whole_name(apply, edited, new, order):
    parts = [FIVE.replace(HEAD, f"--- {edited}\n+++ {edited}\n"), CREATE.format(new)]
    changes = apply({edited: NINE}, "".join(parts[::order]))
    assert changes == {edited: plain(NINE_PATCHED), new: plain(b"new\n")}


@pytest.mark.parametrize("edit", ["", FIVE.replace("a/", "lib-1.0/").replace("b/", "lib-1.0/")])
def test_a_new_file_loses_its_prefix_unless_the_edits_have_none(apply, edit):
    changes = apply({"f.c": NINE}, edit + CREATE.format("lib-1.0/new.c"))
    assert changes["new.c"] == plain(b"new\n")


@pytest.mark.parametrize(
    "content", [FIVE.replace("a/", "src/").replace("b/", "src/"), CREATE.format("src/new.c")]
)
def test_names_that_could_mean_two_files_are_refused(apply, content):
    with pytest.raises(InputError, match=r"could mean src/\w+\.c or \w+\.c"):
        apply({"f.c": NINE, "src/f.c": NINE}, content)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CREATE.format("b/../outside/new"), r"by '\.\.'"),
        (CREATE.format("../outside/new"), r"by '\.\.'"),
        (CREATE.format(r'"b/\056\056/outside/new"'), r"by '\.\.'"),
        (CREATE.format("OUTSIDE/new"), "absolute"),
        (CREATE.format("b/OUTSIDE/new"), "absolute"),
        (CREATE.format("b/.git/config"), r"inside \.git"),
        (CREATE.format(r'"b/x\000"'), "not a file's name"),
        (CREATE.format("b/" + "x" * 300), "too long"),
        (CREATE.format("b/out/new"), "leads outside"),
        (CREATE.format("b/out/deeper/new"), "leads outside"),
        (CREATE.format("b/loop/new"), "symbolic link"),
        (CREATE.format("b/dangling"), "is a symbolic link"),
        (FIVE.replace("f.c", "link.c"), "is a symbolic link"),
        (RENAME.format("f.c", "../outside/new"), r"by '\.\.'"),
        (RENAME.format("f.c", "out/new"), "leads outside"),
        (RENAME.format("out/f.c", "taken.c"), "leads outside"),
        (RENAME.format("OUTSIDE/f.c", "taken.c").replace("rename", "copy"), "absolute"),
        ("diff --git a/l b/l\nnew file mode 120000\n" + CREATE.format("b/l"), "symbolic link"),
        ("diff --git a/f.c b/f.c\nindex 1..2 160000\n" + FIVE, "submodule"),
    ],
)
def test_a_patch_cannot_reach_outside_the_source(tmp_path, apply, content, words):
    outside = write_tree(tmp_path / "outside", {"f.c": NINE})
    source = write_tree(tmp_path / "source", {"f.c": NINE})
    links = {"out": outside, "link.c": outside / "f.c", "dangling": outside / "new", "loop": "loop"}
    for name, target in links.items():
        (source / name).symlink_to(target)
    with pytest.raises(InputError, match=rf"fix\.patch: line \d: .*{words}"):
        apply({}, content.replace("OUTSIDE", str(outside)))
    assert read_tree(outside) == {"f.c": plain(NINE)}


def test_a_link_to_a_folder_inside_the_source_is_followed(tmp_path, apply):
    (write_tree(tmp_path / "source", {"real/f.c": NINE}) / "alias").symlink_to("real")
    assert apply({}, FIVE.replace("f.c", "alias/f.c")) == {"real/f.c": plain(NINE_PATCHED)}


@pytest.mark.parametrize("limit", ["PATCHED_FILE_BYTES", "PATCHED_TOTAL_BYTES"])
def test_sizes_are_limited(apply, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, limits.MIB)
    with pytest.raises(InputError, match="over 1 MiB"):
        apply({"f.c": NINE + b"x" * limits.MIB}, FIVE)
