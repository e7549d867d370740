"""AMD's bundles: plain, compressed, damaged and oversized."""

import json
import random
import struct
import zipfile

import pytest
from support.binaries import bundle, packed, read_file

from depbuild.base.errors import InputError
from depbuild.cli import main

TWO = bundle(b"gfx90a:xnack-:sramecc+", b"gfx11-generic")
FORMS = {
    "plain": TWO,
    "version 2": packed(TWO, 2),
    "version 3": packed(TWO),
    "zlib": packed(TWO, 2, method=0),
}


@pytest.fixture
def read(tmp_path):
    def targets(content):
        (tmp_path / "k.hipfb").write_bytes(content)
        return [str(one.code) for one in read_file(tmp_path / "k.hipfb")]

    return targets


@pytest.mark.parametrize("form", FORMS)
def test_each_bundle_of_a_section_is_read_apart(read, form):
    large = packed(
        bundle(b"gfx942", code=random.Random(0).randbytes(2**20) * 3), method=form != "zlib"
    )
    section = FORMS[form].ljust(4096, b"\0") + large + bytes(20_000) + FORMS[form] + b"\0"
    both = "gfx90a:sramecc+:xnack- gfx11-generic"
    assert read(section) == [both, "gfx942", both]


@pytest.mark.parametrize(
    "triple",
    [b"amdgcn-amd-amdhsa-", b"amdgcn-amd-amdhsa-unknown-", b"amdgpu9.0a-amd-amdhsa--"],
)
def test_older_and_newer_names_of_an_entry(read, triple):
    content = bundle(b"gfx90a:xnack-", b"gfx11-generic", b"gfx1250-strict", triple=triple)
    assert read(content) == ["gfx90a:xnack- gfx11-generic gfx1250-strict"]


def test_an_empty_entry_is_no_code(read):
    assert read(bundle(b"gfx90a", code=b"")) == []


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (TWO[:-1], "cut short"),
        (TWO[:60], "cut short"),
        (TWO + b"what follows", "header is not valid"),
        (TWO[:24] + struct.pack("<Q", 2**60), "header is not valid"),
        (bundle(b"gfx90a:turbo+"), "names the target 'gfx90a:turbo"),
        (packed(TWO)[:-5], "cut short"),
        (packed(TWO, claims=2**40), "too large"),
        (packed(bytes(100 << 20)), "too large"),
        (packed(TWO + bytes(10 << 20), claims=len(TWO)), "size that it claims"),
        (packed(TWO, claims=len(TWO) + 1), "size that it claims"),
        (packed(TWO[:-1]), "cut short"),
        (packed(b"no bundle at all, though long enough for one"), "header is not valid"),
        (b"CCOB\x09\0\x01\0" + bytes(40), "unknown version 9"),
        (b"CCOB\x03\0\x01\0" + bytes(40), "header is not valid"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_oversized_bundle_is_refused(read, content, said):
    with pytest.raises(InputError, match=f"k.hipfb: cannot read its GPU code: .*{said}"):
        read(content)


def test_random_damage_gives_an_answer_or_a_message(read):
    chance, refused = random.Random(1), 0
    for form in [*FORMS.values()] * 500:
        content = bytearray(form * 2)
        for _ in range(chance.choice([1, 1, 2, 10])):
            at, width = chance.randrange(len(content)), chance.choice([1, 1, 4, 8])
            content[at : at + width] = chance.choice(
                [chance.randbytes(width), b"\xff" * width, b""]
            )
        is_packed_again = form is TWO and chance.random() < 0.5
        try:
            read(packed(bytes(content)) if is_packed_again else content)
        except InputError:
            refused += 1
    assert 1000 < refused < 2000


@pytest.fixture
def inspect(tmp_path, capsys):
    with zipfile.ZipFile(tmp_path / "x.whl", "w") as wheel:
        wheel.writestr("x/old.co", bundle(b"gfx906", b"gfx90a:xnack-"))
        wheel.writestr("x/broken.co", TWO[:-1])
        wheel.writestr("x/new.co", packed(bundle(b"gfx90a", b"gfx942")))
    path = str(tmp_path / "x.whl")
    return lambda *words: (main(["inspect", path, "--offline", *words]), *capsys.readouterr())


def test_each_binary_of_a_wheel_is_told_apart_and_a_broken_one_is_named(inspect):
    status, output, errors = inspect("--json")
    answer = json.loads(output)
    assert (status, list(answer["unreadable"])) == (0, ["x/broken.co"])
    assert "warning: x/broken.co: cannot read" in errors
    files = answer["files"]
    assert [files[name]["gfx"] for name in files] == [
        ["gfx906", "gfx90a:xnack-"],
        ["gfx90a", "gfx942"],
    ]
    assert [one["runs_on"]["gfx90a"] for one in (*files.values(), answer)] == [
        "xnack-",
        "cubin",
        "xnack-",
    ]
    assert "x/new.co\n" in (text := inspect()[1]) and "gfx90a gfx942 (machine code)" in text


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("--files new.* --expect gfx942;gfx90a", 0, ""),
        ("--files x/new.co --expect pytorch --rocm 6.4", 1, "would fail on: gfx900 (MI25)"),
        ("--files new.co --files broken.co --expect gfx942;gfx90a", 1, "cannot check x/broken.co"),
        ("--files old.co --covers gfx90a:xnack-", 0, ""),
        ("--files old.co --covers gfx90a", 1, "serves gfx90a (MI210)"),
        ("--files old.co --covers gfx1390", 1, "serves gfx1390 (unknown)"),
        ("--files old.co --covers 8.0", 1, "serves 8.0 (A100)"),
        ("--files broken.co", 2, "x.whl: x/broken.co: cannot read"),
        ("--files *.so", 2, "no binary of"),
    ],
)
def test_files_are_chosen_by_glob(inspect, words, status, said):
    got, _, errors = inspect(*words.split())
    assert got == status and said in errors, errors
