"""GPU code outside the usual sections, in made-up files that need no cuobjdump."""

import json
import os
import random
import struct
import zipfile

import pytest
from support.binaries import archive, bundle, coff, concatenated, dll, entry, fatbin, packed

from depbuild.base import span
from depbuild.base.errors import BuildError
from depbuild.cli import main
from depbuild.gpucode.read import binaries_in, read_tree

NVIDIA, AMD = 190, 224
LARGE = bytes(1 << 17)  # so that only its headers are read
JOINED = fatbin(
    concatenated([entry(80, LARGE), entry(90, LARGE, flags=1 << 20), entry(100, flags=1 << 21)]),
    concatenated([entry(80, kind=1, name=b"src/gemm.cu")]),
)
ITS_CODE = "sm_80 sm_90a sm_100f compute_80"


def gpu_elf(machine, names, note=b"", flags=0, abi=8, compatibility=b""):
    tables = {3: b"\0" + b"\0".join(names) + b"\0", 7: note, 0x70000086: compatibility}
    body, sections = b"", b""
    for kind, content in tables.items():
        sections += struct.pack("<4xI16xQQ24x", kind, 64 + len(body), len(content))
        body += content
    fields = (abi, machine, 64 + len(body), flags, 64, 64, len(tables))
    return b"\x7fELF\2\1\1" + struct.pack("<xB9xH20xQIH4xHH2x", *fields) + body + sections


def cubin(number, *kernels):
    return gpu_elf(NVIDIA, [b".text." + name for name in kernels], flags=number << 8)


@pytest.fixture
def read(tmp_path):
    def codes(content):
        (tmp_path / "file").write_bytes(content)
        return [str(one.code) for one in read_tree(tmp_path, list)]

    return codes


@pytest.mark.parametrize(
    "holder",
    [coff, lambda data: dll({b".rdata": data}), lambda data: archive({b"k.obj": coff(data)})],
    ids=["object", "library", "archive"],
)
@pytest.mark.parametrize(
    ("data", "code"),
    [
        (JOINED, ITS_CODE),
        (bundle(b"gfx90a", b"gfx942"), "gfx90a gfx942"),
        (packed(bundle(b"gfx90a")), "gfx90a"),
        (packed(bundle(b"gfx90a"), 2, method=0), "gfx90a"),
        (bundle(b"gfx942", code=gpu_elf(AMD, [b"k.kd"])), "gfx942"),
        (cubin(86, b"k"), "sm_86"),
        (gpu_elf(NVIDIA, [b".text.k"], flags=90 | 0x800, abi=7), "sm_90a"),
        (gpu_elf(NVIDIA, [b".text.k"], flags=100 << 8 | 8), "sm_100a"),
        (gpu_elf(NVIDIA, [b".text.k"], flags=120 << 8, compatibility=b"\2\x09\1\0"), "sm_120a"),
        (gpu_elf(NVIDIA, [b".text.k"], b"-arch sm_100f -m 64", 100 << 8), "sm_100f"),
        (gpu_elf(AMD, [b"k.kd"], b"\xb0amdgcn-amd-amdhsa--gfx90a:xnack-\xae"), "gfx90a:xnack-"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_code_is_found_among_other_data(read, holder, data, code):
    assert read(holder(b"odd" + data + b"what follows")) == [code]


def test_code_is_found_once_wherever_a_piece_of_the_file_ends(read, monkeypatch):
    monkeypatch.setattr(span, "_CHUNK", 32)
    for shift in range(32):
        assert read(coff(bytes(shift) + bundle(b"gfx90a") * 2)) == ["gfx90a"] * 2


def test_bytes_that_only_start_like_code_are_not_code(read):
    chance = random.Random(0)
    starts = [JOINED[:8], JOINED[:16], bundle()[:24], packed(b"")[:8], cubin(80, b"k")[:20]]
    rests = [bytes(300), b"\xff" * 300, *(chance.randbytes(300) for _ in range(200))]
    decoys = b"".join(start + rest for start in starts for rest in rests)
    assert read(coff(decoys + JOINED + b"".join(starts))) == [ITS_CODE]
    assert read(b"MZ is how this text starts, and it is no program. " * 9) == []


def test_a_file_is_read_once_however_much_it_holds(read, monkeypatch):
    sizes, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *asked: sizes.append(asked[1]) or pread(*asked))
    content = coff((cubin(80, b"k") + JOINED[:16] + bytes(4000)) * 1000)
    assert read(content) == ["sm_80"]
    assert len(content) < sum(sizes) < 1.2 * len(content)


@pytest.mark.parametrize(
    ("cubins", "codes"),
    [
        ("80:a 90:a", ["sm_80 sm_90"]),
        ("80:a,b 90:b,c 100:c", ["sm_80 sm_90 sm_100"]),
        ("80:a 90:a 80:b", ["sm_80 sm_90", "sm_80"]),
        ("80:a 90:a 80:b 86:b", ["sm_80 sm_90", "sm_80 sm_86"]),
        ("80:a_sm80 90:a_sm90", ["sm_80 sm_90"]),
        ("80:a 75:", ["sm_80"]),
    ],
)
def test_cubins_of_the_same_kernels_count_together(read, tmp_path, cubins, codes):
    words = [word.split(":") for word in cubins.split()]
    made = [cubin(int(sm), *filter(None, names.encode().split(b","))) for sm, names in words]
    assert read(archive({b"%d.obj" % at: coff(one) for at, one in enumerate(made)})) == codes
    for at, one in enumerate(made):
        (tmp_path / f"{at}.cubin").write_bytes(one)
    assert read(b"") == codes


def test_the_sections_and_names_of_windows(tmp_path):
    sections = {b".text": b"\xc3", b".nv_fatb": JOINED * 2, b".hip_fat": bundle(b"gfx1100")}
    (tmp_path / "a.dll").write_bytes(dll(sections))
    members = {b"/": b"", b"//": b"first_long_name.obj\0the_second_long_name.obj\0"}
    (tmp_path / "b.lib").write_bytes(archive(members | {b"/0": coff(b""), b"/20": coff(JOINED)}))
    assert [(one.member, str(one.code)) for one in read_tree(tmp_path, list)] == [
        ("a.dll(gemm.cu)", ITS_CODE),
        ("a.dll(gemm.cu) #2", ITS_CODE),
        ("a.dll(bundle 1)", "gfx1100"),
        ("b.lib(the_second_long_name.obj)", ITS_CODE),
    ]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (dll({b".nv_fatb": JOINED})[:-600], "cut short"),
        (dll({b".nv_fatb": JOINED})[:40], "not a valid PE file"),
        (dll({b".nv_fatb": b"?" + JOINED}), "header is not valid"),
        (JOINED[:80] + b"\2" + JOINED[81:], "concatenated entry is not valid"),
        (fatbin(concatenated([entry(80)], pack=lambda _: b"no zstd!")), "cannot be unpacked"),
        (b"BC\xc0\xde...__cudaRegisterFatBinary", "(?s)IR.*-ffat-lto-objects"),
        (b"\0\0\xff\xff\1\0...__hipRegisterFatBinary", "IR"),
        (bundle(b"amdgcnspirv", triple=b"spirv64-amd-amdhsa--"), "only code for .*amdgcnspirv"),
        (gpu_elf(AMD, [b"k.kd"]), "does not name its target"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_not_called_empty(read, content, said):
    with pytest.raises(BuildError, match=said):
        read(content)


def test_random_damage_gives_an_answer_or_a_message(tmp_path):
    chance, refused = random.Random(2), 0
    small = fatbin(concatenated([entry(80, b"\7" * 80), entry(86, name=b"k.cu")]))
    whole = dll({b".data": cubin(80, b"k") + packed(bundle(b"gfx90a")), b".nv_fatb": small})

    def no_cuobjdump():
        raise span.Damaged("it came as far as cuobjdump")

    for number in range(500):
        content = bytearray(whole)
        for _ in range(5):
            content[chance.randrange(4, len(content))] = chance.choice([0, 1, 255])
        (file := tmp_path / f"{number}.dll").write_bytes(content)
        (binary,) = binaries_in(file, no_cuobjdump)
        refused += bool(binary.damage) and "cuobjdump" not in binary.damage
    assert 50 < refused < 450


def test_inspect_names_the_files_that_it_does_not_look_into(tmp_path, capsys):
    with zipfile.ZipFile(path := tmp_path / "x.whl", "w") as wheel:
        wheel.writestr("x/host.pyd", dll({b".text": b"\xc3"}))
        wheel.writestr("x/kernels.gz", b"\x1f\x8b\x08")
        wheel.writestr("x/k.ptx", ".version 8.0")
        wheel.writestr("x/__init__.py", "")
    assert main(["inspect", str(path)]) == 0
    assert "there may be some in x/kernels.gz, x/k.ptx" in capsys.readouterr().out
    assert main(["inspect", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["skipped"] == ["x/kernels.gz", "x/k.ptx"]


@pytest.mark.parametrize("word", ["pytorch", "Turing", "7.5", "sm_75"])
def test_covers_takes_a_list_before_a_file_of_that_name(word, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / word).mkdir()
    (tmp_path / word / "k.cubin").write_bytes(cubin(80, b"k"))
    command = ["inspect", f"{word}/k.cubin", "--cuda", "13.0", "--covers"]
    assert main([*command, word]) == 1
    assert f"{word} serves 7.5 (T4)" in capsys.readouterr().err
    assert main([*command, f"./{word}"]) == 0
