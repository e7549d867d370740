"""ELF files and ar archives from this machine's gcc: whole, very large and damaged."""

import random
import subprocess
from contextlib import suppress

import pytest

from depbuild.base import ar
from depbuild.base.errors import BuildError
from depbuild.base.span import Damaged, Span
from depbuild.gpucode.containers import container_of
from depbuild.package.elf import dynamically_linked

FATBIN = """
.file "gemm.compute_90.cudafe1.cpp"
.section .nv_fatbin, "a"
fatbinData: .long 0xba55ed50, 0x100001, 0, 0
"""
SCRIPT = """
gcc -c gemm.s
for n in $(seq 66000); do echo ".section .s$n"; done | cat gemm.s - | as -o many.o
ar qcU libgemm.a gemm.o many.o
link() { gcc -shared -nostdlib gemm.o -Wl,--no-as-needed "$@"; }
link -o libold.so -Wl,--disable-new-dtags,-rpath,/old,-soname,libold.so.1
link -o libnew.so -Wl,--enable-new-dtags,-rpath,'/a:$ORIGIN' libold.so
objcopy --only-keep-debug libnew.so libnew.debug
gcc -static -nostdlib -e 0 gemm.o -o static
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elf")
    (folder / "gemm.s").write_text(FATBIN)
    subprocess.run(["bash", "-ec", SCRIPT], cwd=folder, check=True)
    return folder


def test_only_what_the_loader_links_has_a_dynamic_section(built):
    found = dynamically_linked(sorted(built.iterdir()), built)
    assert [(one.path.name, one.needed, one.rpath, one.soname) for one in found] == [
        ("libnew.so", ("libold.so.1",), ("/a", "$ORIGIN"), ""),
        ("libold.so", (), ("/old",), "libold.so.1"),
    ]


@pytest.mark.parametrize("harm", ["cut short", "sections stripped"])
def test_a_library_that_cannot_be_read_is_never_passed_over(built, tmp_path, harm):
    whole = (built / "libnew.so").read_bytes()
    stripped = whole[:40] + bytes(8) + whole[48:60] + bytes(4) + whole[64:]
    (tmp_path / "libx.so").write_bytes(whole[:-300] if harm == "cut short" else stripped)
    with pytest.raises(BuildError, match=r"^libx\.so cannot be read"):
        list(dynamically_linked([tmp_path / "libx.so"], tmp_path))


def test_a_member_may_have_more_sections_than_its_header_can_count(built):
    with (built / "libgemm.a").open("rb") as file:
        stems = {
            name: [one.stem for one in container_of(content).fatbins]
            for name, _, content in ar.members(Span.whole(file))
        }
    assert stems["gemm.o"] == stems["many.o"] == ["gemm"]


def test_damaged_headers_give_an_answer_or_a_message(built, tmp_path):
    whole, path = (built / "libnew.so").read_bytes(), tmp_path / "damaged"
    section_table = int.from_bytes(whole[40:48], "little")
    places = [*range(64), *range(section_table, len(whole))]
    chance, refused = random.Random(0), 0
    for _ in range(150):
        content = bytearray(whole)
        for at in chance.sample(places, chance.choice([3, 30])):
            content[at] = chance.choice([0, 5, 255, chance.randrange(256)])
        path.write_bytes(content)
        with suppress(BuildError):
            list(dynamically_linked([path], tmp_path))
        with path.open("rb") as file:
            try:
                container_of(Span.whole(file))
            except Damaged:
                refused += 1
    assert 0 < refused < 150
