"""Reading patches and templates: as editors save them, with mistakes, and at random."""

import random
import re
import subprocess
import sys

import pytest
from support.patching import (
    GNU_PATCH,
    VARIABLES,
    load,
    patched,
    plain,
    read_tree,
    run,
    write_tree,
)

from depbuild.base.errors import InputError
from depbuild.patching import limits, template
from depbuild.patching.apply import apply_patches
from depbuild.patching.load import load_patch
from depbuild.patching.mismatch import PatchError

HEAD = "--- a/f\n+++ b/f\n"
SOURCE = "\ttab\n\nold é\nend\n\n".encode()
CLEAN = "Réglage\n\n" + HEAD + "@@ -1,5 +1,6 @@\n \ttab\n \n-old é\n+-sm75\n+-sm80\n end\n \n"
LOOP = "{% for flag in nv_sm %}\n+{{ flag }}\n{% endfor %}\n"
TEMPLATE = CLEAN.replace("+-sm75\n+-sm80\n", LOOP).replace("+1,6", "+1,5")
SAVED = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "BOM": lambda text: "\ufeff" + text,
    "two BOMs": lambda text: "\ufeff\ufeff" + text,
    "no last newline": lambda text: text[:-1],
    "blank lines at the end": lambda text: text + "\n\n",
    "a line of spaces at the end": lambda text: text + "   \n",
    "trailing blanks stripped": lambda text: re.sub(r" +\n", "\n", text),
    "blanks at the end stripped": lambda text: text.rstrip(),
    "space before tab stripped": lambda text: text.replace(" \t", "\t"),
    "all at once": lambda text: "\ufeff" + re.sub(r" *\n", "\r\n", text).rstrip(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize(("text", "name"), [(CLEAN, "p"), (TEMPLATE, "p.j2")], ids=["plain", "j2"])
def test_as_editors_save_it_a_patch_has_the_clean_bytes(tmp_path, text, name, save):
    assert load(tmp_path, save(text), name).content == CLEAN.encode()


@pytest.mark.parametrize("count", ["0", "1", "2", "9", "N"])
def test_a_templates_counts_do_not_matter(tmp_path, count):
    body = " end\n+new\n \n"
    patch = load(tmp_path, f"{HEAD}@@ -4,{count} +4,{count} @@\n{body}", "p.j2")
    assert patch.content.decode() == f"{HEAD}@@ -4,2 +4,3 @@\n{body}"


def test_a_template_is_known_by_its_suffix_in_any_case(tmp_path):
    assert load(tmp_path, TEMPLATE, "P.J2").content == CLEAN.encode()


def test_a_rendered_template_is_a_patch_that_gnu_patch_takes(tmp_path):
    text = (
        HEAD + "@@ -0,0 +1,N @@\n" + LOOP + "\n@@ -3 +3 @@\n-old é\n+{{ cuda }}\n+{{ version }}\n"
    )
    patch = load(tmp_path, text, "p.j2")
    assert re.findall(rb"@@.*", patch.content) == [b"@@ -0,0 +1,2 @@", b"@@ -3,1 +5,2 @@"]
    source = write_tree(tmp_path / "source", {"f": SOURCE})
    ours = patched(source, patch)
    assert run(GNU_PATCH, source, patch.content).returncode == 0
    assert ours == read_tree(source) == {"f": plain(b"-sm75\n-sm80\n\ttab\n\n13.0\n1.2\nend\n\n")}


@pytest.mark.parametrize(
    "body",
    [
        LOOP,
        "  {% for f in nv_sm %} {# each #}\n+{{ f }}\n  {% endfor %}\n{# two\nlines #}\n",
        "{% for f in nv_sm -%}\n+{{ f }}\n{% endfor -%}\n",
        "{% for f in nv_sm %}+{{ f }}\n{% endfor %}",
        "+-sm75\n{%- for f in nv_sm[1:] %}\n+{{ f }}\n{%- endfor %}\n",
        "+{% if cuda %}-sm75{% endif %}\n+{{ nv_sm | last }}\n",
        "{% macro add(f) %}+{{ f }}{% endmacro -%}\n{{ add(nv_sm[0]) }}\n{{ add(nv_sm[1]) }}\n",
        "+{{ nv_sm | join('\\n+') }}\n",
    ],
)
def test_tags_neither_add_nor_join_lines(tmp_path, body):
    patch = load(tmp_path, HEAD + "@@ -0,0 +1 @@\n" + body + "+end\n", "p.j2")
    assert patch.content.decode() == HEAD + "@@ -0,0 +1,3 @@\n+-sm75\n+-sm80\n+end\n"


@pytest.mark.parametrize("value", [b"cuda", b"cuda | trim"], ids=["name", "filter"])
def test_a_template_can_quote_a_source_that_is_not_utf8(tmp_path, value):
    patch = load(tmp_path, HEAD.encode() + b"@@ -1 +1 @@\n-\xe9\n+\xe9{{ %s }}\n" % value, "p.j2")
    source = write_tree(tmp_path / "source", {"f": b"\xe9\r\n"})
    assert patched(source, patch) == {"f": plain(b"\xe913.0\r\n")}


@pytest.mark.parametrize(
    "text",
    [
        "{% if cuda == '11.0' %}\n" + CLEAN + "{% endif %}\n",
        "Only for CUDA 11.0\n{% if cuda == '11.0' %}\n" + CLEAN + "{% endif %}\n",
        HEAD + "@@ -0,0 +1 @@\n{% if cuda == '11.0' %}\n+old\n{% endif %}\n",
    ],
)
def test_a_template_may_change_nothing_for_some_values(tmp_path, text):
    stored = load(tmp_path, text, "p.j2").content
    read_back = load(tmp_path, stored)
    assert read_back.content == stored
    assert apply_patches(write_tree(tmp_path / "source", {"f": SOURCE}), [read_back]) == {}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "holds no changes"),
        pytest.param("\n" * 500_001, "is over the limit of 500,000 lines", id="lines"),
        pytest.param(HEAD * 10_001, "is over the limit of 10,000 files", id="files"),
        ("<html>Not found</html>\n", "holds no changes"),
        (CLEAN.encode("utf-16"), "holds no changes.*not UTF-16"),
        (HEAD, "line 3: a hunk must follow"),
        (HEAD + "@@ -0,0 +1,N @@\n+a\n", "line 3: .* is not a hunk's header"),
        (HEAD + "@@ -0,0 +1 @@\n+a\n+b\n", "line 5: .* has more"),
        (HEAD + "@@ -0,0 +1 @@\n+a\n\n+b\n", "line 6: .* has more"),
        (HEAD + "@@ -1 +0,0 @@\n-a\n--\n", "line 5: .* has more"),
        (HEAD + "@@ -0,0 +1,3 @@\n+a\n+b\n", "line 3: .* has fewer"),
        (HEAD + "@@ -1,2 +1,2 @@\n-a\n+b\n@@ -5 +5 @@\n-c\n+d\n", "line 3: .* has fewer"),
        (HEAD + "@@ -1,2 +1,2 @@\n a\n+b\n c\n", "line 6: .* has other numbers"),
        (HEAD + "@@ -0,0 +1,2 @@\n+a\nwrapped\n", "line 5: 'wrapped' is inside a hunk"),
        (HEAD + "@@ -0,1 +1,2 @@\n+a\n b\n", "line 3: .* can only add"),
        (HEAD + "@@ -0,0 +1,2 @@\n+a\n\\ No newline\n+b\n", "line 6: .* the last line"),
        (HEAD + "@@ -1 +1 @@\n-a\n+b\nnote\n@@ -5 +5 @@\n-c\n+d\n", "line 7: .* no file"),
        ("--- /dev/null\n+++ /dev/null\n@@ -0,0 +1 @@\n+a\n", "line 1: .* names no file"),
        ("--- /dev/null\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n", "line 1: a new file's hunk"),
        ("diff --git a/f b/f\nindex 1..2 100644\n", "line 1: .* no change follows"),
        ("diff --git a/f b/f\nold mode 100644\nnew mode rwx\n", "line 3: .* not a file's mode"),
        ("*** a/f\n--- b/f\n***************\n*** 1,2 ****\n", "line 4: .* context or merge"),
        (CLEAN + "Binary files a/x and b/x differ\n", "line 13: changes a binary file"),
    ],
)
def test_a_mistake_in_a_patch(tmp_path, content, words):
    with pytest.raises(InputError, match=rf"(?s)^fix\.patch: {words}"):
        load(tmp_path, content)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("+{{ NV_SM }}", r"line 7: 'NV_SM' is undefined\n  Did you mean nv_sm\?"),
        ("+{{ verison | trim }}", r"line 7: .*Did you mean version\?"),
        ("+{{ cuda", "line 7: unexpected end of template"),
        ("+${#array[@]}", "line 7: Missing end of comment.*raw"),
        ("+{{ nv_sm | random }}", "line 7: No filter named 'random'"),
        ("+{{ 1 / 0 }}", "line 7: division by zero"),
        ("+{{ cuda.__class__ }}", "line 7: Jinja's sandbox refuses"),
        ("+{{ cuda | attr('__class__') }}", "line 7: Jinja's sandbox refuses"),
        ("{% include 'other' %}", "line 7: a template cannot read other files"),
        ("{{ cuda }}", "line 6 as rendered: '13.0' is inside a hunk"),
        ("+{{ 'x' * 10**10 }}", "line 7: .* 512 MiB of memory"),
        ("+{{ cuda | center(10**10) }}", "line 7: .* 512 MiB of memory"),
        ("{% for i in range(99999) %}+{{ 'x' * 9999 }}{% endfor %}", "renders to over .* 16 MiB"),
        ("{% for i in range(10**9) %}{% endfor %}", "line 7: Range too big"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "line 7: .* too deeply"),
        ("{% for a in cmake_archs %}" * 12 + "{% endfor %}" * 12, ".* 2 s of processor time"),
        pytest.param("+{{ 9 ** (9 ** 99) }}", ".* limit", marks=pytest.mark.slow),
    ],
)
def test_a_mistake_in_a_template(tmp_path, line, words):
    with pytest.raises(InputError, match=rf"(?s)^p\.j2: {words}"):
        load(tmp_path, f"{HEAD}@@ -0,0 +1 @@\n{LOOP}{line}\n", "p.j2")


def test_a_template_cannot_change_the_values_for_the_next_one(tmp_path):
    load(tmp_path, HEAD + "@@ -0,0 +1 @@\n+{{ nv_sm.pop() }}\n", "p.j2")
    assert VARIABLES["nv_sm"] == ["-sm75", "-sm80"]


@pytest.mark.parametrize(
    ("name", "limit"), [("p", limits.PATCH_BYTES), ("p.j2", limits.TEMPLATE_BYTES)]
)
def test_a_file_over_the_limit_is_refused(tmp_path, name, limit):
    with pytest.raises(InputError, match="is over the limit"):
        load(tmp_path, CLEAN + "x" * limit, name)


@pytest.mark.parametrize("name", ["missing.patch", "."])
def test_a_patch_that_is_not_there(tmp_path, name):
    with pytest.raises(InputError, match=r"patches/x: (no such file|is a folder)"):
        load_patch(tmp_path / name, name="x", origin="patches/x", variables={})


def test_nothing_heavy_is_imported_before_it_is_needed(tmp_path):
    (tmp_path / "p").write_bytes(CLEAN.encode())
    script = (
        "import pathlib, sys; from depbuild.patching.load import load_patch;"
        "print({'jinja2', 'patch_ng'} & set(sys.modules));"
        "load_patch(pathlib.Path('p'), name='p', origin='p', variables={});"
        "print({'jinja2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"set()\n" * 2


SEED_PATCH = (
    f"From 1 Mon\n\ndiff --git a/f b/f\nold mode 100644\nnew mode 100755\n{CLEAN[9:]}"
    "diff --git a/f b/d/g\nrename from f\nrename to d/g\n"
    'diff --git a/n b/n\nnew file mode 100644\n--- /dev/null\n+++ "b/n"\n@@ -0,0 +1 @@\n+n\n'
    "\\ No newline at end of file\n-- \n2.0\n"
).encode()
NOISE = [b"", b"\n", b"\r", b"\r\n", b" ", b"\t", b"+", b"-", b"\\", b'"', b"/", b"../", b"0", b"9"]
NOISE += [b"\0", b"\xff", b"\xef\xbb\xbf", b"@@", b"{{", b"{% if cuda %}", b"--\n", b"./"]


def damaged(chance):
    lines = SEED_PATCH.splitlines(keepends=True)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(lines))
        cut = chance.randint(0, len(lines[at]))
        noisy = lines[at][:cut] + chance.choice(NOISE) + lines[at][cut + chance.randint(0, 2) :]
        lines[at : at + 1] = chance.choice(
            [[], [noisy], [noisy], [chance.choice(lines), lines[at]]]
        )
    return b"".join(lines)


def rendered_in_this_process(*arguments):
    """Starting a process for each of many harmless templates would take most of the time."""
    answer = template._answer(*arguments)
    if isinstance(answer, InputError):
        raise answer
    return answer


@pytest.mark.parametrize(
    ("name", "rounds"),
    [("p", 1000), ("p.j2", 80), pytest.param("p", 30_000, marks=pytest.mark.slow)],
)
def test_a_damaged_patch_is_explained_or_stays_inside_and_reads_back(
    tmp_path, monkeypatch, name, rounds
):
    monkeypatch.setattr("depbuild.patching.load.render", rendered_in_this_process)
    source = write_tree(tmp_path / "source", {"f": SOURCE})
    outcomes = set()
    for seed in range(rounds):
        try:
            patch = load(tmp_path, damaged(random.Random(seed)), name)
        except InputError:
            outcomes.add("malformed")
            continue
        assert load(tmp_path, patch.content).content == patch.content, seed
        try:
            changes = apply_patches(source, [patch])
        except (InputError, PatchError):
            outcomes.add("refused")
            continue
        outcomes.add("applied")
        assert all(source in (source / path).resolve().parents for path in changes), seed
    assert outcomes == {"malformed", "refused", "applied"}
