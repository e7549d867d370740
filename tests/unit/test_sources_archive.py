import bz2
import gzip
import io
import lzma
import os
import random
import stat
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.source_cache import outcome, python

from depbuild.base.errors import InputError
from depbuild.sources import checked_tree
from depbuild.sources.archive import unpack


def entry(name, content=b"", **fields):
    info = tarfile.TarInfo(name)
    for key, value in ({"size": len(content)} | fields).items():
        setattr(info, key, value)
    return info, content


def folder(name, **fields):
    return entry(name, type=tarfile.DIRTYPE, **fields)


def link(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=target)


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=target)


def sparse(name, content, size, pieces):
    return entry(
        name, content, pax_headers={"GNU.sparse.size": str(size), "GNU.sparse.map": pieces}
    )


def tar_of(*entries):
    blocks = [info.tobuf() + content + bytes(-len(content) % 512) for info, content in entries]
    return b"".join(blocks) + bytes(1024)


def zip_of(*entries, system=3, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for info, content in entries:
            member = zipfile.ZipInfo(info.name + "/" * info.isdir())
            member.create_system = system
            member.external_attr = (info.mode | stat.S_IFLNK * info.issym()) << 16
            zipped.writestr(member, content or info.linkname, method)
    return buffer.getvalue()


def compressed(compress):
    return lambda *entries: compress(tar_of(*entries))


FORMATS = {
    "tar": tar_of,
    "gz": compressed(gzip.compress),
    "bz2": compressed(bz2.compress),
    "xz": compressed(lzma.compress),
    "zip": zip_of,
}


def unpacked(place, content):
    """What comes out: a file's bytes or a link's target, by path."""
    (place / "archive").write_bytes(content)
    unpack(place / "archive", place / "out")
    return {
        str(path.relative_to(place / "out")): (
            os.readlink(path) if path.is_symlink() else path.read_bytes()
        )
        for path in (place / "out").rglob("*")
        if path.is_symlink() or path.is_file()
    }


def refused(place, content):
    with pytest.raises(InputError) as caught:
        unpacked(place, content)
    assert os.listdir(place) == ["archive"]
    assert str(place / "archive") in caught.value.cause
    return caught.value.cause


def unpacking(place, limits):
    caps = "; ".join(f"r.setrlimit(r.RLIMIT_{key}, ({n}, {n}))" for key, n in limits.items())
    return outcome(
        python(
            f"from depbuild.sources.archive import unpack; import resource as r; {caps};"
            f" unpack(Path({str(place)!r}, 'archive'), Path({str(place)!r}, 'out'))"
        )
    )


@pytest.mark.parametrize("pack", FORMATS.values(), ids=FORMATS)
def test_every_format_gives_the_same_tree_under_any_umask(tmp_path, pack):
    content = pack(
        folder("lib-1.0", mode=0o500),
        entry("lib-1.0/run", b"#!", mode=0o4777),
        entry("lib-1.0/src/é a.cu", b"a\r\n", mode=0o400),
        link("lib-1.0/src/up", "../run"),
        folder("lib-1.0/empty", mode=0),
    )
    umask = os.umask(0o077)
    try:
        found = unpacked(tmp_path, content)
    finally:
        os.umask(umask)
    assert found == {"run": b"#!", "src/é a.cu": b"a\r\n", "src/up": "../run"}
    names = [".", "src", "empty", "run", "src/é a.cu"]
    modes = [stat.S_IMODE((tmp_path / "out" / name).stat().st_mode) for name in names]
    assert modes == [0o755, 0o755, 0o755, 0o755, 0o644]


@pytest.mark.parametrize(
    ("entries", "names"),
    [
        ([entry("a")], {"a"}),
        ([entry("x/a"), entry("y/b")], {"x/a", "y/b"}),
        ([entry("x/a"), entry("b")], {"x/a", "b"}),
        ([entry("x/y/a")], {"y/a"}),
        ([folder("."), folder("./x"), entry("./x//a")], {"a"}),
        ([entry("._x"), entry("x/a.cu"), entry("x/._a.cu"), entry("__MACOSX/x/b")], {"a.cu"}),
        ([entry("x/a"), hard_link("x/a", "x/a")], {"a"}),
    ],
)
def test_only_a_single_top_folder_is_stripped(tmp_path, entries, names):
    assert set(unpacked(tmp_path, tar_of(*entries))) == names


def test_a_hard_link_becomes_a_copy_and_a_later_member_wins(tmp_path):
    content = tar_of(entry("x/a", b"1"), hard_link("x/b", "./x/a"), entry("x/a", b"2"))
    assert unpacked(tmp_path, content) == {"a": b"2", "b": b"1"}


def test_a_sparse_file_gets_its_holes(tmp_path):
    assert unpacked(tmp_path, tar_of(sparse("a", b"xy", 5, "0,1,3,1"))) == {"a": b"x\0\0y\0"}


def test_a_zip_from_windows(tmp_path):
    assert unpacked(tmp_path, zip_of(entry("x\\src\\a", b"1"), system=0)) == {"src/a": b"1"}


def test_a_tar_that_ends_in_a_zip_is_a_tar(tmp_path):
    inner = zip_of(entry("a"))
    assert unpacked(tmp_path, tar_of(entry("b.zip", inner))) == {"b.zip": inner}


def test_a_killed_run_leaves_nothing_in_the_next(tmp_path):
    (tmp_path / ".out.partial").mkdir()
    (tmp_path / ".out.partial" / "old").touch()
    assert unpacked(tmp_path, tar_of(entry("a"))) == {"a": b""}
    assert sorted(os.listdir(tmp_path)) == ["archive", "out"]


@pytest.mark.parametrize("pack", [tar_of, zip_of])
@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([entry("../a")], "land outside"),
        ([entry("x/../../a")], "land outside"),
        ([link("a", "../archive")], "points outside"),
        ([link("a", "/")], "points outside"),
        ([link("x/a", "../x/b")], "points outside"),  # inside only until x is stripped
        ([link("a", "b/.."), link("b", ".")], "points outside"),
        ([link("a", "b"), entry("a/c"), folder("b")], "both a link and a folder"),
        ([entry("a"), entry("a/c")], "both a file and a folder"),
        ([link("a", "b"), link("b", "a")], "circle"),
        ([entry("a/" * 200 + "b")], "limits are"),
        ([entry("a" * 300)], "limits are"),
        ([folder("x")], "holds no files"),
    ],
)
def test_bad_members(tmp_path, pack, entries, cause):
    assert cause in refused(tmp_path, pack(*entries))


@pytest.mark.parametrize("pack", [tar_of, zip_of])
def test_an_absolute_path(tmp_path, pack):
    assert "land outside" in refused(tmp_path, pack(entry(str(tmp_path / "a"))))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (tar_of(hard_link("a", "../archive")), "land outside"),
        (tar_of(link("a", "c"), hard_link("b", "a")), "hard link to no file"),
        (tar_of(entry("x/._a"), hard_link("x/b", "x/._a")), "hard link to no file"),
        (tar_of(entry("a", type=tarfile.CHRTYPE)), "special file"),
        (tar_of(entry("a", type=tarfile.FIFOTYPE)), "special file"),
        (tar_of(sparse("a", bytes(999), 1, "0,999")), "impossible size"),
        (tar_of(sparse("a", bytes(999), 1, "0,-1")), "impossible size"),
        (b"", "not a tar"),
        (b"<html>" * 200, "not a tar"),
        (gzip.compress(b"one file"), "not a tar"),
        (tar_of(entry("a"), entry("b"))[:700], "damaged"),
        (tar_of(entry("a"), entry("b")).replace(b"b\0", b"c\0"), "damaged"),
        (gzip.compress(tar_of(entry("a")))[:-8] + bytes(8), "damaged"),
        (zip_of(entry("a", b"right"), method=0).replace(b"right", b"wrong"), "damaged"),
        (zip_of(entry("a"), method=zipfile.ZIP_BZIP2), "another method"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_archives(tmp_path, content, cause):
    assert cause in refused(tmp_path, content)


@pytest.mark.parametrize("pack", FORMATS.values(), ids=FORMATS)
def test_any_damage_gives_a_tree_or_a_message(tmp_path, pack):
    whole = pack(entry("x/a", b"text" * 50), link("x/é", "a"))
    chance, refusals = random.Random(0), 0
    for number in range(150):
        damaged = bytearray(whole[: chance.randrange(1, len(whole))] if number % 5 == 0 else whole)
        damaged[chance.randrange(len(damaged))] ^= chance.randrange(1, 256)
        (place := tmp_path / str(number)).mkdir()
        try:
            unpacked(place, damaged)
        except InputError:
            refusals += 1
            assert os.listdir(place) == ["archive"]
    assert refusals > 30


NAMES = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join)
TARGETS = st.lists(st.sampled_from(["a", "b", ".", ".."]), min_size=1, max_size=4).map("/".join)
ENTRIES = (
    st.builds(link, NAMES, TARGETS) | st.builds(entry, NAMES) | st.builds(hard_link, NAMES, NAMES)
)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(ENTRIES, min_size=1, max_size=4))
def test_no_tangle_of_links_leads_outside(entries):
    with tempfile.TemporaryDirectory() as scratch:
        place = Path(scratch).resolve()
        try:
            names = unpacked(place, tar_of(*entries))
        except InputError:
            names = {}
        assert set(os.listdir(place)) <= {"archive", "out"}
        assert all((place / "out" / name).resolve().is_relative_to(place / "out") for name in names)


def huge_file():
    return gzip.compress(entry("a", size=2**40)[0].tobuf())


def huge_header():
    header = entry("a", size=2**31, type=tarfile.XHDTYPE)[0].tobuf()
    return gzip.compress(header) + gzip.compress(bytes(2**20)) * 2048


def many_long_headers():
    return gzip.compress(entry("a", pax_headers={"c": "x" * 200_000})[0].tobuf()) * 20_000


def many_copies():
    copies = [hard_link(f"b{number}", "a") for number in range(600)]
    return gzip.compress(tar_of(entry("a", bytes(2**20)), *copies))


def many_implied_folders():
    return gzip.compress(tar_of(*(entry(f"{n}/" + "a/" * 90 + "b") for n in range(2500))))


def many_zip_members():
    one = zip_of(entry("a"))
    start, end = one.index(b"PK\1\2"), one.index(b"PK\5\6")
    directory = one[start:end] * 1_000_000
    size = len(directory).to_bytes(4, "little")
    return one[:start] + directory + one[end : end + 12] + size + one[end + 16 :]


def many_tar_members():
    return gzip.compress(entry("a")[0].tobuf() * 1000) * (checked_tree.MAX_MEMBERS // 100)


@pytest.mark.parametrize(
    "bomb",
    [
        huge_file,
        huge_header,
        many_copies,
        many_implied_folders,
        many_zip_members,
        pytest.param(many_long_headers, marks=pytest.mark.slow),
        pytest.param(many_tar_members, marks=pytest.mark.slow),
    ],
)
def test_limits_hold_in_little_memory_and_time_with_nothing_written(tmp_path, bomb):
    (tmp_path / "archive").write_bytes(bomb())
    code, printed = unpacking(tmp_path, {"AS": 400 * 2**20, "CPU": 20, "FSIZE": 0})
    assert (code, "limit" in printed) == (12, True), printed
    assert os.listdir(tmp_path) == ["archive"]


def test_a_failed_write_is_not_blamed_on_the_archive(tmp_path):
    (tmp_path / "archive").write_bytes(tar_of(entry("a"), entry("b", bytes(5000))))
    status, message = unpacking(tmp_path, {"FSIZE": 1000})
    assert (status, message.splitlines()[0]) == (11, f"{tmp_path / 'out'}: File too large")
    assert os.listdir(tmp_path) == ["archive"]
