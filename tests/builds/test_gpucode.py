"""Reading real objects, libraries and packages."""

import json
import random
import shutil
import subprocess
import tarfile
import zipfile

import pytest
from conda_package_handling.api import create
from support.binaries import read_file

from depbuild.arch import resolve
from depbuild.base.errors import BuildError, InputError
from depbuild.cli import main
from depbuild.gpucode import dump, files
from depbuild.gpucode.check import check_code, expectation
from depbuild.gpucode.read import binaries_in, read_tree

SOURCES = {
    "all.cu": "__global__ void all(float *x) { *x = 1; }",
    "ampere_only.cu": "__global__ void ampere(float *x) { *x = 2; }",
    "table.cu": "__constant__ int table[2] = {1, 2};",
    "no_kernel.cu": "int no_kernel() { return 1; }",
    "host.cpp": "int host() { return 1; }",
}
SCRIPT = """
SM80="-gencode arch=compute_80,code=sm_80"
ALL="-gencode arch=compute_80,code=[sm_80,compute_80] -gencode arch=compute_80,code=sm_90"
nvcc() { command nvcc -ccbin "$HOST-g++" -Xcompiler -fPIC "$@"; }
nvcc -c $ALL all.cu -o all.cu.o
nvcc -c $SM80 ampere_only.cu -o a_member_with_a_long_name.o
nvcc -c no_kernel.cu
"$HOST-g++" -c -fPIC host.cpp
"$HOST-ar" qc libmixed.a all.cu.o host.o a_member_with_a_long_name.o no_kernel.o all.cu.o
"$HOST-ar" qcT libthin.a all.cu.o
nvcc -shared all.cu.o a_member_with_a_long_name.o no_kernel.o host.o -o libmixed.so
"$HOST-strip" libmixed.so -o libstripped.so
nvcc -dc $ALL all.cu -o all.rdc.o
nvcc -dc $SM80 ampere_only.cu -o ampere.rdc.o
nvcc -shared $ALL all.rdc.o -o libseparable.so
nvcc -shared $ALL all.rdc.o ampere.rdc.o -o libseparable_mixed.so
[ $CUDA = 12.6 ] || nvcc -c -gencode arch=compute_100f,code=sm_100f table.cu -o family.o
"""
ALL, AMPERE = "sm_80 sm_90 compute_80", "sm_80"


@pytest.fixture(scope="module", params=["13.0", pytest.param("12.6", marks=pytest.mark.slow)])
def cuda(request):
    return request.param


@pytest.fixture(scope="module")
def cuobjdump(toolchain, cuda):
    return toolchain(cuda) / "bin/cuobjdump"


@pytest.fixture(scope="module")
def built(toolchain, cuda, tmp_path_factory):
    folder, tools = tmp_path_factory.mktemp("built"), toolchain(cuda) / "bin"
    for name, text in SOURCES.items():
        (folder / name).write_text(text + "\n")
    host = next(tools.glob("*-conda-linux-gnu-g++")).name.removesuffix("-g++")
    env = {"PATH": f"{tools}:/usr/bin:/bin", "HOST": host, "CUDA": cuda}
    subprocess.run(["bash", "-ec", SCRIPT], cwd=folder, env=env, check=True)
    return folder


@pytest.fixture
def inspect(cuobjdump, capsys, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(cuobjdump.parents[1]))
    return lambda *words: (main(["inspect", *map(str, words)]), *capsys.readouterr())


def listed(found):
    return sorted((one.member, str(one.code)) for one in found)


@pytest.mark.parametrize(
    ("file", "parts"),
    [
        ("all.cu.o", {"": ALL}),
        ("all.rdc.o", {"": ALL}),
        ("host.o", {}),
        ("no_kernel.o", {}),
        (
            "libmixed.a",
            {"(all.cu.o)": ALL, "(a_member_with_a_long_name.o)": AMPERE, "(all.cu.o) #2": ALL},
        ),
        ("libmixed.so", {"(all.cu)": ALL, "(ampere_only.cu)": AMPERE}),
        ("libstripped.so", {"(fat binary 2)": ALL, "(fat binary 3)": AMPERE}),
        ("libseparable.so", {"(all.cu)": "sm_80 sm_90", "(fat binary 1)": "sm_80 sm_90"}),
    ],
)
def test_each_object_is_read_apart(file, parts, built, cuobjdump):
    wanted = sorted((file + part, code) for part, code in parts.items())
    assert listed(read_file(built / file, cuobjdump)) == wanted


def test_a_large_fat_binary_is_read_in_batches(built, cuobjdump, monkeypatch):
    monkeypatch.setattr(dump, "_BATCH", 1)
    assert listed(read_file(built / "all.cu.o", cuobjdump)) == [("all.cu.o", ALL)]


def test_family_target_is_told_even_by_a_cuobjdump_that_cannot(built, cuda, cuobjdump, toolchain):
    if cuda == "12.6":
        pytest.skip("this nvcc has no family targets")
    for tool in (cuobjdump, toolchain("12.6") / "bin/cuobjdump"):
        assert listed(read_file(built / "family.o", tool)) == [("family.o", "sm_100f")]


@pytest.mark.parametrize("file", ["libmixed.a", "libmixed.so", "libstripped.so"])
def test_one_file_for_another_chip_needs_an_exception(file, built, cuda, cuobjdump):
    found, plan = read_file(built / file, cuobjdump), resolve(ALL, cuda)
    with pytest.raises(BuildError, match=r"would fail on: .*9\.0 \(H100\)"):
        check_code(found, expectation(plan))
    check_code(found, expectation(plan, [(["amp*.cu"], resolve(AMPERE, cuda))]))


@pytest.mark.parametrize(
    ("file", "options", "status", "words"),
    [
        ("all.cu.o", ["--expect", "8.0+PTX;9.0"], 0, ""),
        ("all.cu.o", ["--expect", "8.0+PTX;9.0a"], 1, "missing: 9.0a"),
        ("all.cu.o", ["--expect", "pytorch", "--cuda", "13.0"], 1, "would fail on: 7.5 (T4)"),
        ("all.cu.o", ["--expect", "pytorch"], 2, "--cuda"),
        ("all.cu.o", ["--expect", "8.5"], 2, "--expect: "),
        ("all.cu.o", ["--expect", ""], 2, "empty"),
        ("host.o", [], 0, ""),
        ("host.o", ["--expect", "8.0"], 1, "no GPU code"),
        ("libseparable.so", ["--expect", "8.0;9.0"], 0, ""),
        ("libseparable.so", ["--expect", "8.0+PTX;9.0"], 1, "separable compilation"),
        ("libseparable_mixed.so", ["--expect", "8.0;9.0"], 1, "(ampere_only.cu):"),
        ("libseparable.so", ["--expect", "8.0"], 1, "in 2 of 2 objects"),
        ("libthin.a", [], 2, "thin archive"),
        ("all.cu", [], 2, "not a binary or a package"),
        ("absent.so", [], 2, "no such file"),
    ],
)
def test_inspect_exit_status(file, options, status, words, built, inspect):
    got, _, errors = inspect(built / file, *options)
    assert got == status and words in errors, errors


def test_inspect_shows_each_gpu_by_its_worst_object(built, inspect):
    answer = json.loads(inspect(built / "libmixed.so", "--json")[1])
    assert (answer["cubins"], answer["ptx"], answer["objects"]) == (["80"], [], 2)
    assert [answer["runs_on"][gpu] for gpu in ("8.6", "9.0", "12.0")] == ["cubin", "none", "none"]
    text = inspect(built / "libmixed.so")[1]
    assert "libmixed.so(ampere_only.cu)" in text
    assert any("H100" in line and line.endswith("fails") for line in text.splitlines())


def test_inspect_names_the_driver_that_ptx_needs(built, inspect):
    file = built / "all.cu.o"
    assert "as new as the toolkit" in inspect(file)[1]
    assert "driver for CUDA 13.2 or later" in inspect(file, "--cuda", "13.2")[1]
    assert json.loads(inspect(file, "--json")[1])["min_driver"] is None


@pytest.fixture
def packed(built, tmp_path):
    """One tree as a folder and in each kind of package."""
    tree = tmp_path / "tree"
    for folder in ("lib", "info"):
        (tree / folder).mkdir(parents=True)
    (tree / "info/index.json").write_text("{}")
    shutil.copy(built / "libmixed.a", tree / "lib")
    shutil.copy(built / "all.cu.o", tree / "lib/no extension")
    (tree / "lib/link.a").symlink_to("libmixed.a")
    names = ["info/index.json", "lib/libmixed.a", "lib/no extension", "lib/link.a"]
    for name in ("x-1-0.conda", "x-1-0.tar.bz2"):
        create(str(tree), names, name, str(tmp_path))
    (tmp_path / "x-1-0.conda").rename(tmp_path / "renamed (1).conda")
    with zipfile.ZipFile(tmp_path / "x.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        for name in names[:-1]:
            wheel.write(tree / name, name)
    return tree, [tmp_path / name for name in ("renamed (1).conda", "x-1-0.tar.bz2", "x.whl")]


def test_packages_read_as_their_tree(packed, cuobjdump):
    tree, packages = packed
    wanted = listed(read_tree(tree, lambda: [cuobjdump]))
    assert len(wanted) == 4 and ("lib/no extension", ALL) in wanted
    for package in packages:
        assert listed(read_file(package, cuobjdump)) == wanted


def test_an_endless_member_is_refused(packed, cuobjdump, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_MEMBER", 100)
    for package in packed[1]:
        with pytest.raises(InputError, match="larger than"):
            read_file(package, cuobjdump)


def test_a_members_name_is_never_used_as_a_path(built, cuobjdump, tmp_path):
    with tarfile.open(tmp_path / "x.tar.bz2", "w:bz2") as tar:
        entry = tar.gettarinfo(built / "all.cu.o")
        entry.name = str(tmp_path / "escaped.o")
        with (built / "all.cu.o").open("rb") as file:
            tar.addfile(entry, file)
    assert len(read_file(tmp_path / "x.tar.bz2", cuobjdump)) == 1
    assert not (tmp_path / "escaped.o").exists()


def test_files_cut_short_are_refused_by_name(built, packed, inspect, tmp_path):
    for whole in [*packed[1], built / "all.cu.o", built / "libmixed.a", built / "libmixed.so"]:
        content = whole.read_bytes()
        for size in (20, len(content) // 2):
            (tmp_path / "cut").write_bytes(content[:size])
            status, output, errors = inspect(tmp_path / "cut")
            assert (status, output) == (2, "") and "cut: cannot" in errors, (whole, size, errors)


def test_another_cuobjdump_is_tried_where_one_refuses(built, cuobjdump, tmp_path):
    (refusing := tmp_path / "cuobjdump").write_text("#!/bin/sh\necho Invalid ELF >&2; exit 1\n")
    refusing.chmod(0o755)
    (binary,) = binaries_in(built / "all.cu.o", lambda: [refusing, cuobjdump])
    assert listed(binary.found) == [("all.cu.o", ALL)]
    (binary,) = binaries_in(built / "all.cu.o", lambda: [refusing, refusing])
    assert "Invalid ELF" in binary.damage


def test_a_damaged_binary_fails_a_build(built, cuobjdump, tmp_path):
    (tmp_path / "libx.a").write_bytes((built / "libmixed.a").read_bytes()[:-100])
    with pytest.raises(BuildError, match=r"libx\.a: cannot read"):
        read_tree(tmp_path, lambda: [cuobjdump])


def test_random_damage_gives_an_answer_or_a_message(built, packed, cuobjdump, tmp_path):
    chance = random.Random(0)
    refused = 0
    for whole in [built / "all.cu.o", built / "libmixed.a", *packed[1]] * 20:
        content = bytearray(whole.read_bytes())
        for _ in range(chance.choice([1, 30])):
            content[chance.randrange(len(content))] = chance.randrange(256)
        (tmp_path / "damaged").write_bytes(content)
        try:
            read_file(tmp_path / "damaged", cuobjdump)
        except InputError as error:
            refused += 1
            assert "damaged" in error.cause
    assert refused
