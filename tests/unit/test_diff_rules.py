"""The rules of `depbuild diff` that need no compiler."""

from pathlib import Path

import pytest
from support.binaries import bundle, entry, fatbin

from depbuild.arch.blocks import block_limits
from depbuild.arch.target import Code, parse_target
from depbuild.base.span import Span
from depbuild.commands.diff import compare, text
from depbuild.commands.diff.exports import Linkage
from depbuild.commands.diff.snapshot import BinaryFacts, Snapshot
from depbuild.gpucode.cubin import Resources
from depbuild.gpucode.fatbins import fatbins_in
from depbuild.gpucode.kernels import Kernel
from depbuild.gpucode.names import stable_name


@pytest.mark.parametrize(
    ("target", "registers", "threads"),
    [
        *(("90", *pair) for pair in {0: 1024, 64: 1024, 65: 896, 110: 512, 184: 256}.items()),
        ("80", 255, 256),
        ("53", 64, 512),
    ],
)
def test_registers_cap_a_block(target, registers, threads):
    assert block_limits(parse_target(target)).most_threads(registers) == threads


@pytest.mark.parametrize(
    ("name", "symbols"),
    [
        ("f()", ["_Z1fv", "__nv_static_25__426a61df_4_k_cu_5b114d89__Z1fv"]),
        ("f()", ["_ZN34_INTERNAL_426a61df_4_k_cu_5b114d891fEv"]),
        ("(anonymous namespace)::f()", ["_ZN36_GLOBAL__N__426a61df_4_k_cu_5b114d891fEv"]),
        ("cub::f()", ["_ZN3cub17CUB_300001_SM_8001fEv", "_ZN3cub20_V_300200_SM_750_9001fEv"]),
        ("thrust::f()", ["_ZN6thrust23THRUST_200802_SM_800_NS1fEv", "_ZN6thrust1fEv"]),
        ("_ZN_GLOBAL__N_1f?", ["_ZN13_GLOBAL__N_ab1f?", "_ZN14_GLOBAL__N_cde1f?"]),
        ("plain_c", ["plain_c"]),
        *((name, [name]) for name in ("f", "i", "Pi", "Ss")),
    ],
)
def test_names_lose_what_a_build_puts_in(name, symbols):
    assert set(map(stable_name, symbols)) == {name}


def kernel(name, threads, target="90", siblings=0):
    figures = {parse_target(target): Resources(32, 0, 0, 0, threads, threads)}
    return Kernel(name, name, "", siblings, figures, Code())


@pytest.fixture
def compared(monkeypatch):
    def run(old, new):
        sides = [Snapshot(Path(), binaries=[BinaryFacts("lib.so", **one)]) for one in (old, new)]
        monkeypatch.setattr(compare, "_snapshots", lambda *paths: sides)
        return compare.compare(Path(), Path())

    return run


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ([kernel("k(int)", 512)], [kernel("k(long)", 256)], 1),
        ([kernel("k()", 512)], [kernel("k()", 256, "90a")], 1),
        ([kernel("k()", 512, "101")], [kernel("k()", 256, "110")], 1),
        ([kernel("k()", 512)], [kernel("other()", 256)], 0),
        # Namesakes in a stripped library: in another order, and then with their figures swapped.
        (
            [kernel("k()", 512, siblings=1), kernel("k()", 256, siblings=2)],
            [kernel("k()", 256, siblings=3), kernel("k()", 512, siblings=4)],
            0,
        ),
        (
            [kernel("k()", 512), kernel("k()", 256)],
            [kernel("k()", 256), kernel("k()", 512)],
            0,
        ),
        (
            [kernel("k()", 512, siblings=1), kernel("k()", 256, siblings=2)],
            [kernel("k()", 256, siblings=1), kernel("k()", 512, siblings=2)],
            1,
        ),
    ],
)
def test_which_kernel_is_which(compared, old, new, lost):
    assert len(compared({"kernels": old}, {"kernels": new}).lost_threads) == lost


def test_long_lists_are_cut_but_losses_are_not(compared):
    names = [f"void k<{number}>()" for number in range(300)]
    old = {"kernels": [kernel(n, 512) for n in names], "linkage": Linkage({*names, "f()"})}
    new = {"kernels": [kernel(n, 1024 if n in names[30:] else 256) for n in names]}
    shown = text.described(compared(old, new))
    lost, rest = shown.split("\nSizes\n")
    assert all(f"    {name}\n" in lost for name in [*names[:30], "f()"])
    assert "    k[300]\n" in lost
    assert "270 up, 30 down" in rest
    assert "and 290 more; --all lists them" in rest
    assert len(shown.splitlines()) < 120


def test_amds_gpus_and_their_modes(tmp_path):
    (tmp_path / "old").write_bytes(bundle(b"gfx906", b"gfx90a", b"gfx942"))
    (tmp_path / "new").write_bytes(bundle(b"gfx90a:xnack-", b"gfx942", b"gfx1100"))
    diff = compare.compare(tmp_path / "old", tmp_path / "new")
    changes = {one.gpu: (one.new, one.is_loss) for one in diff.gpus}
    assert changes == {
        "gfx906": ("none", True),
        "gfx90a": ("xnack-", True),
        "gfx1100": ("cubin", False),
    }


def test_a_gpu_that_is_newer_than_our_data_can_be_lost(tmp_path):
    ptx = b"".join(entry(900, b".entry k()", kind=1))
    (tmp_path / "old").write_bytes(fatbin(ptx))
    (tmp_path / "new").write_bytes(fatbin())
    assert [one.gpu for one in compare.compare(tmp_path / "old", tmp_path / "new").lost_gpus] == [
        "90.0"
    ]


def test_padding_between_fat_binaries_takes_few_reads(tmp_path, monkeypatch):
    one = fatbin(b"".join(entry(80)))
    (tmp_path / "padded").write_bytes(one + bytes(2**20 + 8) + one)
    reads, read = [], Span.read
    monkeypatch.setattr(Span, "read", lambda span: reads.append(span) or read(span))
    with (tmp_path / "padded").open("rb") as file:
        assert [found.read() for found in fatbins_in(Span.whole(file))] == [one, one]
    assert len(reads) < 200
