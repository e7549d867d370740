"""Real GPU code that a program keeps as data, or that is concatenated."""

import json
import subprocess

import pytest
from support.binaries import concatenated, entry, fatbin, read_file

from depbuild.base.errors import InputError

SCRIPT = """
printf '.version 8.0\\n.target sm_80\\n.address_size 64\\n' > empty.ptx
(cat empty.ptx; echo '.visible .entry k() { ret; }') > k.ptx
sed s/sm_80/sm_90a/ k.ptx > k90a.ptx
ptxas -arch sm_80 empty.ptx -o empty.cubin
ptxas -arch sm_80 k.ptx -o 80.cubin
ptxas -arch sm_90a k90a.ptx -o 90a.cubin
fatbinary -64 --create k.fatbin --image3=kind=elf,sm=80,file=80.cubin \\
  --image3=kind=ptx,sm=80,file=k.ptx
keep() { printf '.section %s\\n.byte 1\\n.incbin "%s"\\n' $1 $2 | "$HOST-as" -o $3; }
keep .rodata k.fatbin rodata.o; keep .text k.fatbin text.o; keep .own k.fatbin own.o
keep .data 80.cubin 80.o; keep .rodata 90a.cubin 90a.o
"$HOST-ar" qc all.a rodata.o 80.o 90a.o
"$HOST-gcc" -shared -s text.o 80.o 90a.o -o all.so
echo 'int main() {}' | "$HOST-gcc" rodata.o -x c - -o program
echo 'void __cudaRegisterFatBinary(); void f() { __cudaRegisterFatBinary(); }' > ir.c
"$HOST-gcc" -c -flto ir.c
echo 'void f() {}' | "$HOST-gcc" -c -flto -x c - -o host-ir.o
keep .llvm.offloading k.ptx offloading.o; keep .hipFatBinSegment,'"a"' k.ptx elsewhere.o
"""
FATBIN, CUBINS = "sm_80 compute_80", "sm_80 sm_90a"


@pytest.fixture(scope="module")
def cuobjdump(toolchain):
    return toolchain("13.0") / "bin/cuobjdump"


@pytest.fixture(scope="module")
def built(cuobjdump, tmp_path_factory):
    folder, tools = tmp_path_factory.mktemp("data"), cuobjdump.parent
    host = next(tools.glob("*-conda-linux-gnu-g++")).name.removesuffix("-g++")
    env = {"PATH": f"{tools}:/usr/bin:/bin", "HOST": host}
    subprocess.run(["bash", "-ec", SCRIPT], cwd=folder, env=env, check=True)
    return folder


@pytest.mark.parametrize(
    ("file", "parts"),
    [
        ("rodata.o", {"": FATBIN}),
        ("own.o", {"": FATBIN}),
        ("program", {"(fat binary 1)": FATBIN}),
        ("all.a", {"(rodata.o)": FATBIN, "(cubins 1)": CUBINS}),
        ("all.so", {"(fat binary 1)": FATBIN, "(cubins 1)": CUBINS}),
        ("90a.cubin", {"": "sm_90a"}),
        ("empty.cubin", {}),
        ("host-ir.o", {}),
    ],
)
def test_code_is_found_in_any_section(file, parts, built, cuobjdump):
    found = {one.member: str(one.code) for one in read_file(built / file, cuobjdump)}
    assert found == {file + part: code for part, code in parts.items()}


@pytest.mark.parametrize(
    ("file", "said"),
    [("ir.o", "compiler's IR"), ("offloading.o", "offload driver"), ("elsewhere.o", "no bundle")],
)
def test_code_out_of_reach_is_not_called_absent(file, said, built):
    with pytest.raises(InputError, match=said):
        read_file(built / file)


def as_lz4(data):
    """One block, with a match for the first long run of zeros."""

    def length(number):
        return b"\xff" * ((number - 15) // 255) + bytes([(number - 15) % 255])

    run = data.index(bytes(25), 20) + 1
    first = b"\xff" + length(run) + data[:run] + b"\1\0" + length(24 - 4)
    return first + b"\xf0" + length(len(data) - run - 24) + data[run + 24 :]


@pytest.mark.parametrize("packing", [{}, {"pack": as_lz4, "flags": 1 << 13}], ids=["zstd", "lz4"])
def test_concatenated_entries_are_read_with_an_older_cuobjdump(packing, built, cuobjdump, tmp_path):
    def codes(*cubins):
        entries = [entry(sm, (built / name).read_bytes(), flags=f) for sm, name, f in cubins]
        (tmp_path / "k.fatbin").write_bytes(fatbin(concatenated(entries, **packing)))
        return [str(one.code) for one in read_file(tmp_path / "k.fatbin", cuobjdump)]

    assert codes((80, "empty.cubin", 0), (90, "90a.cubin", 1 << 20)) == [CUBINS]
    assert codes((80, "empty.cubin", 0), (80, "empty.cubin", 0)) == []


def test_the_symbols_of_a_newer_cuobjdump_are_understood(built, cuobjdump, tmp_path):
    """CUDA 13.5's has no prefixes, and one more column."""
    edit = r"s/^STT_(\w+) +STB_(\w+) +\S+ /\1 \2 DEFAULT - /"
    (newer := tmp_path / "cuobjdump").write_text(f"#!/bin/sh\n{cuobjdump} \"$@\" | sed -E '{edit}'")
    newer.chmod(0o755)
    for name, objects in (("80.cubin", 1), ("empty.cubin", 0)):
        (tmp_path / "k.fatbin").write_bytes(
            fatbin(b"".join(entry(80, (built / name).read_bytes())))
        )
        assert len(read_file(tmp_path / "k.fatbin", newer)) == objects


@pytest.mark.slow
def test_a_package_records_the_fat_binary_that_its_library_keeps_as_data(project):
    project.write("tiny/data.cu", "__global__ void k(float *x) { *x = 1; }\n")
    script = """
    nvcc --fatbin data.cu -o k.fatbin && bin2c --const --name image k.fatbin > k.c
    mkdir -p "$0/lib" && cc -shared k.c -o "$0/lib/libtiny.so"
    """
    commands = [["sh", "-ec", script, "{{ prefix }}"]]
    project.set({"archs": "8.0;9.0", "build": {"system": "script", "commands": commands}})
    project.run("lock", "tiny-cuda130")
    record = json.loads(project.files(project.build())["info/depbuild.json"])
    assert record["gpu_targets"]["cubins"] == ["80", "90"]
