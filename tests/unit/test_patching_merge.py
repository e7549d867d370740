"""Merging a patch into another version, and writing it again."""

import random
import re

import pytest
from support.patching import GNU_PATCH, VARIABLES, numbered, plain, read_tree, run, write_tree

from depbuild.base.errors import InputError
from depbuild.patching import load, patch_text, template
from depbuild.patching.apply import applied
from depbuild.patching.bases import Base
from depbuild.patching.diff import make_patch
from depbuild.patching.merge import has_conflict_marks, merged
from depbuild.patching.overlay import Overlay
from depbuild.patching.patch_text import PatchText
from depbuild.patching.rewrite import rewritten

OLD = numbered(40)
HEAD = "--- a/f\n+++ b/f\n"


@pytest.fixture(autouse=True)
def _render_in_this_process(monkeypatch):
    for module in (load, patch_text):
        monkeypatch.setattr(module, "render", template._answer)


class Move:
    """A patch, and the files of two versions."""

    def __init__(self, folder, text, new, old=OLD, name="fix.patch.j2"):
        self.name, self.text = name, text.encode() if isinstance(text, str) else text
        self.old, self.new = (
            Overlay(write_tree(folder / side, files if isinstance(files, dict) else {"f": files}))
            for side, files in (("old", old), ("new", new))
        )
        self.patch = self.load(self.text)
        self.merge = merged(self.new, self.patch, Base.of("1", self.old, self.patch).files)

    def load(self, text, **values):
        return load.patch_of(text, name="fix", origin=self.name, variables=VARIABLES | values)

    def saved(self, resolved=None):
        assert bool(self.merge.conflicts) == (resolved is not None)
        self.merge.tree.changes |= {p: c and plain(c) for p, c in (resolved or {}).items()}
        text = PatchText(self.text, self.name, VARIABLES if self.name.endswith(".j2") else None)
        wanted, may_drop = self.merge.tree, resolved is not None
        return rewritten(self.patch, text, VARIABLES, self.new, wanted, may_drop=may_drop)

    def result(self, text, path="f", **values):
        return applied(self.new, self.load(text, **values)).read(path).data


def context(first, last):
    return "".join(f" line {number}\n" for number in range(first, last + 1))


def hunk(number, body):
    """It has `body` in place of that line, and three lines on each side."""
    around = context(number - 3, number - 1), context(number + 1, number + 3)
    return f"@@ -{number - 3},7 +{number - 3},7 @@\n{around[0]}{body}{around[1]}"


def changing(number, new):
    return hunk(number, f"-line {number}\n+{new}\n")


def upstream(*numbers):
    return re.sub(rb"line (%s)\n" % b"|".join(b"%d" % n for n in numbers), rb"LINE \1\n", OLD)


@pytest.mark.parametrize("seed", range(12))
def test_both_sides_changes_are_kept_and_gnu_patch_agrees(tmp_path, seed):
    chance = random.Random(seed)
    end = b"\r\n" if seed % 5 == 0 else b"\n"
    sides = {name: [] for name in ("old", "ours", "theirs", "both")}
    for number in range(0, 60, 2):
        line, editor = b"line %d%s" % (number, end), chance.choice(["ours", "theirs", "", ""])
        other = b"%s %d {{ x }}%s" % (editor.encode(), number, end)
        edited = chance.choice([[], [other], [line, other]])
        for name, lines in sides.items():
            lines += [b"between %d%s" % (number, end)]
            lines += edited if editor and name in (editor, "both") else [line]
    old, ours, theirs, both = (b"".join(lines) + b"no end" for lines in sides.values())
    text = b"Why.\n\n" + make_patch({"f": (plain(old), plain(ours))})
    move = Move(tmp_path, text, theirs, old, "fix.patch")
    assert (saved := move.saved()).startswith(b"Why.\n\n")
    assert move.result(saved) == both
    assert run([*GNU_PATCH, "--binary"], move.new.root, saved).returncode == 0
    assert read_tree(move.new.root) == {"f": plain(both)}


BODIES = [
    "-line N\n+set({{ cmake_archs }} {{ cuda }})\n",
    " line N\n{% for flag in nv_sm %}\n+flag({{ flag }})\n{% endfor %}\n",
    " line N\n{% if cuda == '13.0' %}\n+new N\n+}\n{% endif %}\n",
    " line N\n{% if cuda != '13.0' %}\n+other N\n{% endif %}\n",
    "-line N\n{% if cuda == '13.0' %}\n+new N\n{% else %}\n+other N\n{% endif %}\n",
    "{% if cuda == '13.0' %}\n-line N\n+new N\n{% else %}\n line N\n{% endif %}\n",
    "{% if cuda != '13.0' %}\n-line N\n+other N\n{% else %}\n line N\n{% endif %}\n",
    "-line N\n{# why #}\n{% raw %}\n+int a[] = {{N}};\n{% endraw %}\n",
    "-line N\n{%- if cuda == '13.0' %}\n+new N\n{%- endif %}\n+always N\n",
]


@pytest.mark.parametrize("seed", [*range(30), 238, 260])
def test_a_template_gives_for_other_values_what_it_gave_before(tmp_path, seed):
    chance = random.Random(seed)
    text = "{# Ours. #}\nWhy, for {{ version }}.\n" + HEAD
    for number in (8, 20, 32):
        one = hunk(number, chance.choice(BODIES).replace("N", str(number)))
        one += context(number + 4, number + 4)  # as many after an added line as before it
        text += f"{{% if cuda == '13.0' %}}\n{one}{{% endif %}}\n" if number == 20 else one
    touched = chance.sample([n + step for n in (8, 20, 32) for step in (-3, -2, 2, 3)], 4)
    edits = {n: chance.choice([b"", b"{{ %d }}\n" % n, b"a %d\nb %d\n" % (n, n)]) for n in touched}

    def edited(data):
        return re.sub(rb"line (\d+)\n", lambda line: edits.get(int(line[1]), line[0]), data)

    move = Move(tmp_path, text, edited(OLD))
    saved = move.saved()
    assert saved.startswith(b"{# Ours. #}\nWhy, for {{ version }}.\n")
    for values in ({}, {"cuda": "12.8", "nv_sm": ["a", "b", "c"], "cmake_archs": "90"}):
        before = applied(move.old, move.load(move.text, **values)).read("f").data
        assert move.result(saved, **values) == edited(before)


def test_a_hunk_that_fits_and_a_hunk_that_is_left_out_keep_their_bytes(tmp_path):
    other = "{% if version == '0.9' %}\n" + changing(20, "older") + "{% endif %}\n"
    text = HEAD + "@@ -0,0 +1,N @@\n+top\n" + changing(8, "a") + other + changing(32, "b")
    saved = Move(tmp_path, text, upstream(18, 30)).saved()
    assert saved.decode() == text.replace(" line 30", " LINE 30").replace("+29,7", "+30,7")


def test_a_hunk_that_upstream_took_goes(tmp_path):
    text = HEAD + changing(8, "LINE 8") + changing(32, "b")
    assert Move(tmp_path, text, upstream(8)).saved().decode() == HEAD + changing(32, "b")


def test_the_base_tells_a_changed_place_from_its_twin(tmp_path):
    twin = b"".join(b"line %d\n" % number for number in range(17, 24))
    move = Move(tmp_path, HEAD + changing(20, "ours"), upstream(18) + twin, OLD + twin)
    assert move.result(move.saved()) == upstream(18).replace(b"line 20", b"ours") + twin


def test_an_expression_survives_an_edit_of_its_line(tmp_path):
    move = Move(tmp_path, HEAD + changing(20, "set({{ cuda }})"), upstream(20))
    marked = move.merge.tree.read("f").data
    assert b"LINE 20\n||||||| old source\nline 20\n=======\nset(13.0)\n>>>>>>> patch\n" in marked
    assert has_conflict_marks(marked, OLD) and not has_conflict_marks(marked, marked)
    saved = move.saved({"f": OLD.replace(b"line 20", b"113.0 SET(13.0) {% x")})
    assert move.result(saved, cuda="9") == OLD.replace(b"line 20", b"113.0 SET(9) {% x")
    with pytest.raises(InputError, match=r"set\({{ cuda }}\)' would be lost"):
        move.saved({"f": OLD.replace(b"line 20", b"set(12.8)")})


@pytest.mark.parametrize("other_hunk", ["", changing(8, "a")])
@pytest.mark.parametrize(
    "body",
    [
        "-line 20\n+set({{ cuda }})\n",
        "-line 20\n+fixed\n+set({{ cuda }})\n",
        " line 20\n+set({{ cuda }})\n",
        "-line 20\n{% for flag in nv_sm %}\n+flag({{ flag }})\n{% endfor %}\n",
        "-line 20\n{% if cuda == '13.0' %}\n+new\n{% else %}\n+other\n{% endif %}\n",
        "-line 20\n{% if cuda != '13.0' %}\n+other\n{% else %}\n+new\n{% endif %}\n",
    ],
    ids=range(6),
)
def test_a_template_outlives_an_upstream_that_has_this_value(tmp_path, body, other_hunk):
    own = hunk(20, body) + context(24, 24)
    same = Move(tmp_path / "same", HEAD + own, OLD)
    move = Move(tmp_path, HEAD + other_hunk + own, same.result(same.text))
    saved = move.saved()
    for values in ({}, {"cuda": "12.8", "nv_sm": ["a"]}):
        before = applied(move.old, move.load(move.text, **values)).read("f").data
        assert move.result(saved, **values) == before


def test_an_expression_goes_only_if_the_user_takes_it_out(tmp_path):
    assert (
        Move(tmp_path, HEAD + changing(20, "{{ cuda }}"), upstream(20)).saved({"f": upstream(20)})
        is None
    )
    text = CREATE.replace("+x", "+{{ cuda }}")
    with pytest.raises(InputError, match="would be lost") as refusal:
        Move(tmp_path / "created", text, {"g": b"13.0\n"}).saved()
    assert "Edit the template yourself" in refusal.value.fix


def test_a_change_for_other_values_is_not_put_somewhere_else(tmp_path):
    text = HEAD + hunk(20, "{% if cuda == '12.8' %}\n+other\n{% endif %}\n line 20\n")
    with pytest.raises(InputError, match=r"around '\+other', which is for other values"):
        Move(tmp_path, text, upstream(19, 20)).saved()


def test_a_template_follows_a_file_that_was_moved(tmp_path):
    text = "{% if cuda == '13.0' %}\n" + HEAD + changing(20, "{{ version }}") + "{% endif %}\n"
    move = Move(tmp_path, text, {"g": OLD})
    assert move.merge.conflicts == ["f"]
    saved = move.saved({"f": None, "g": OLD.replace(b"line 20", b"1.2")})
    assert move.result(saved, "g", version="7") == OLD.replace(b"line 20", b"7")
    assert move.result(saved, "g", cuda="12.8") == OLD


RENAME = "diff --git a/f b/g\nrename from f\nrename to g\n--- a/f\n+++ b/g\n" + changing(20, "x")
CREATE = "--- /dev/null\n+++ b/g\n@@ -0,0 +1 @@\n+x\n"
DELETE = make_patch({"f": (plain(OLD), None)})
OURS = upstream(18).replace(b"line 20", b"x")


@pytest.mark.parametrize(
    ("text", "new", "wanted"),
    [
        (RENAME, {"f": upstream(18)}, {"g": OURS}),
        (RENAME, {"g": upstream(18)}, {"g": OURS}),
        (RENAME, {"f": OLD, "g": b"other\n"}, "g"),
        (
            CREATE + HEAD + changing(20, "x"),
            {"f": upstream(18), "g": b"x\n"},
            {"f": OURS, "g": b"x\n"},
        ),
        (CREATE, {"g": b"y\n"}, "g"),
        (DELETE, {"h": b""}, {"h": b""}),
        (DELETE, {"f": upstream(1)}, "f"),
        (
            HEAD + changing(20, "y") + "From 2\n" + HEAD + hunk(20, "-y\n+x\n"),
            upstream(18),
            {"f": OURS},
        ),
        (
            HEAD + changing(20, "x"),
            upstream(18).replace(b"\n", b"\r\n"),
            {"f": OURS.replace(b"\n", b"\r\n")},
        ),
    ],
    ids=range(9),
)
def test_new_deleted_and_renamed_files(tmp_path, text, new, wanted):
    move = Move(tmp_path, text, new, name="fix.patch")
    if isinstance(wanted, str):
        assert move.merge.conflicts == [wanted]
        assert has_conflict_marks(move.merge.tree.read(wanted).data)
        return
    assert move.merge.conflicts == []
    tree = applied(move.new, move.load(move.saved())) if move.merge.tree.changes else move.new
    files = read_tree(tree.root) | tree.changes
    assert {path: content.data for path, content in files.items() if content} == wanted


def test_without_a_base_nothing_is_guessed(tmp_path):
    text = HEAD + changing(8, "fits") + changing(20, "LINE 20") + changing(32, "stale")
    move = Move(tmp_path, text, upstream(20, 30))
    merge = merged(move.new, move.patch, {})
    data = merge.tree.read("f").data
    assert merge.conflicts == ["f"] and data.count(b"<<<<<<<") == 1
    new_side = re.sub(rb"(?s)<{7} new source\n|\|{7}.*>{7} patch\n", b"", data)
    assert new_side == upstream(20, 30).replace(b"line 8\n", b"fits\n")
