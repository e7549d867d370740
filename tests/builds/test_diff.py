"""`depbuild diff` on what real compilers make, and the nightly report's use of it."""

import io
import json
import random
import re
import subprocess
import tarfile
import zipfile
from datetime import UTC, datetime

import pytest
from conda_package_handling.api import transmute
from support.binaries import archive

from depbuild.base.errors import InputError
from depbuild.channel.dist import Dist
from depbuild.cli import main
from depbuild.commands.diff import compare
from depbuild.engine.outcome import Outcome
from depbuild.gpucode.kernels import kernels_in
from depbuild.report import page, text
from depbuild.report.night import Night

KERNELS = """
#if __CUDA_ARCH__ == 800
#define BY_TARGET 50
#else
#define BY_TARGET 2
#endif
template <int N> __device__ void keep(volatile double *x) {
    double kept[N];
    for (int i = 0; i < N; i++) kept[i] = x[i + threadIdx.x];
    for (int i = 0; i < N; i++) x[i] = kept[N - 1 - i];
}
namespace { __global__ void wide(double *x) { keep<WIDTH>(x); } }
static __global__ void moved(double *x) { keep<BY_TARGET>(x); }
__global__ void __launch_bounds__(1024) spilling(double *x) { keep<40>(x); }
__global__ void __launch_bounds__(96) tiled(float *x) {
    __shared__ float tile[100];
    tile[threadIdx.x] = *x, __syncthreads(), *x = tile[3];
}
__global__ void indexed(float *x, int n) {
    float all[64];
    for (int i = 0; i < n; i++) all[i] = x[i];
    *x = all[n / 2];
}
void launch() { wide<<<1, 1>>>(0), moved<<<1, 1>>>(0); }
"""
HOST = """
namespace std { template <class T> T inlined(T x) { return x; } }
template <class T> T instance(T x) { return x; }
int kept() { return 1; }
#ifdef OLD
int gone(float *) { return std::inlined(2); }
template long instance(long);
#endif
"""
SCRIPT = """
to() { for target; do echo -gencode=arch=compute_$target,code=sm_$target; done; }
nvcc() { command nvcc -ccbin "$HOST-g++" -std=c++14 -Xcompiler -fPIC "$@"; }
(cd old; nvcc -c k.cu -DWIDTH=2 $(to 80 86 90) -Xptxas -v 2> ptxas.log
 "$HOST-g++" -fPIC -c -DOLD h.cpp)
(cd new; nvcc -c k.cu -DWIDTH=50 $(to 80) -Xfatbin -compress-all -compress-mode=speed -keep
 "$HOST-g++" -fPIC -c h.cpp; fatbinary --create=ptx.fatbin --image3=kind=ptx,sm=80,file=k.ptx)
for side in old new; do "$HOST-g++" -shared $side/k.o $side/h.o -s -o $side/libk.so; done
cuobjdump --dump-resource-usage old/k.o > old/usage.log
(cd old; cuobjdump --extract-elf all k.o)
"""
WIDE, MOVED = "(anonymous namespace)::wide(double*)", "moved(double*)"
GONE = ["gone(float*)", "long instance<long>(long)"]


def run_script(script, folder, toolchain):
    tools = toolchain / "bin"
    host = next(tools.glob("*-conda-linux-gnu-g++")).name.removesuffix("-g++")
    env = {"PATH": f"{tools}:/usr/bin:/bin", "HOST": host}
    subprocess.run(["bash", "-ec", script], cwd=folder, env=env, check=True)


@pytest.fixture(scope="module")
def built(toolchain, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    for side in ("old", "new"):
        (folder / side).mkdir()
        (folder / side / "k.cu").write_text(KERNELS)
        (folder / side / "h.cpp").write_text(HOST)
    run_script(SCRIPT, folder, toolchain("13.0"))
    return folder


@pytest.fixture
def diff(capsys):
    def run(old, new, *options, status=1):
        assert main(["diff", str(old), str(new), *options]) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in options else printed.out + printed.err

    return run


def package(path, files, depends=()):
    """A file's content is bytes, or the path of a file that has it."""
    files = {
        name: one if isinstance(one, bytes) else one.read_bytes() for name, one in files.items()
    }
    name, version, build = path.name.split("-")[:3]
    if path.suffix == ".whl":
        files[f"k-{version}.dist-info/METADATA"] = "".join(
            f"Requires-Dist: {one}\n" for one in depends
        )
        with zipfile.ZipFile(path, "w") as wheel:
            for name, content in files.items():
                wheel.writestr(name, content)
        return path
    index = {"name": name, "version": version, "build": build[0], "depends": depends}
    bz2 = path.with_name(path.name.replace(".conda", ".tar.bz2"))
    with tarfile.open(bz2, "w:bz2", compresslevel=1) as tar:
        for name, content in {"info/index.json": json.dumps(index).encode(), **files}.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    if path != bz2:
        transmute(str(bz2), ".conda", str(path.parent), zstd_compress_level=1)
    return path


def folder(path, files):
    path.mkdir()
    for name, content in files.items():
        (path / name).write_bytes(content if isinstance(content, bytes) else content.read_bytes())
    return path


def losses(found):
    threads = {
        (kernel["name"], gpu): (one["old"]["largest_block"], one["new"]["largest_block"])
        for kernel in found["losses"]["threads"]
        for one in kernel["targets"]
        for gpu in one["gpus"]
    }
    gpus, symbols = found["losses"]["gpus"], found["losses"]["symbols"]
    return [one["gpu"] for one in gpus], [one["name"] for one in symbols], threads


# 8.6 and 8.9 move to sm_80's code, in which `moved` is wider.
THREADS = {(WIDE, gpu): (1024, 512) for gpu in ("8.0", "8.6", "8.9")}
THREADS |= {(MOVED, gpu): (1024, 512) for gpu in ("8.6", "8.9")}


def test_the_figures_are_those_of_cuobjdump_and_ptxas(built):
    ours = {
        (kernel.symbol, str(target)): figures
        for kernel in kernels_in(built / "old/k.o")
        for target, figures in kernel.resources.items()
    }
    dumped = {
        (symbol, part[:2]): tuple(map(int, numbers))
        for part in (built / "old/usage.log").read_text().split("arch = sm_")[1:]
        for symbol, *numbers in re.findall(r"Function (\w+):\s+REG:(\d+) STACK:(\d+)", part)
    }
    assert len(dumped) == 15
    assert {key: (one.registers, one.stack) for key, one in ours.items()} == dumped
    for part in (built / "old/ptxas.log").read_text().split("Compiling entry function")[1:]:
        figures = ours.pop(re.match(r" '(\w+)' for 'sm_(\d+)'", part).groups())
        assert figures.shared == sum(map(int, re.findall(r"(\d+) bytes smem", part)))
        # Each of these spills moves one double.
        assert figures.spills * 8 == sum(map(int, re.findall(r"(\d+) bytes spill", part)))
        assert figures.largest_block == 96 if figures.shared else figures.largest_block >= 512
    assert not ours


@pytest.mark.parametrize("ending", [".conda", ".tar.bz2", "-none-any.whl"])
def test_packages_and_wheels(built, tmp_path, diff, ending):
    old = {"lib/libk.so.1": built / "old/libk.so", "a.h": b"1", "same.h": b"", "old.h": b"12"}
    new = {"lib/libk.so.2": built / "new/libk.so", "a.h": b"2", "same.h": b"", "new.h": b"123"}
    old = package(tmp_path / f"k-1-0{ending}", old, ["cudart >=12", "same"])
    new = package(tmp_path / f"k-2-0{ending}", new, ["cudart >=13", "same"])
    found = diff(old, new, "--json")
    assert losses(found) == (["9.0"], GONE, THREADS)
    assert found["dependencies"] == {"removed": ["cudart >=12"], "added": ["cudart >=13"]}
    files = {(one["old"], one["new"]) for one in found["files"] if "info" not in str(one)}
    assert files == {
        ("lib/libk.so.1", "lib/libk.so.2"),
        ("a.h", "a.h"),
        ("old.h", None),
        (None, "new.h"),
    }
    assert found["new"]["size"] == new.stat().st_size
    assert found["removed_kernels"] == found["added_kernels"] == found["added_symbols"] == []


def test_the_text_names_each_loss_first(built, tmp_path, diff):
    for side in ("old", "new"):
        members = {f"{n}/".encode(): (built / side / n).read_bytes() for n in ("k.o", "h.o")}
        (tmp_path / f"{side}.a").write_bytes(archive(members))
    lost, rest = diff(tmp_path / "old.a", tmp_path / "new.a").split("\nSizes\n")
    assert lost.startswith("The new build loses 1 GPU, 2 exported symbols and threads in 2 kernels")
    for words in ("9.0 (H100): machine code -> nothing", *GONE, f"{WIDE}  in k.o"):
        assert words in lost
    assert f"{MOVED}  in k.o\n      sm_86 -> sm_80 on 8.6 8.9: threads 1024 -> 512, reg" in lost
    assert "tiled" not in lost
    assert "shared 400" not in rest
    assert "shared 400" in diff(tmp_path / "old.a", tmp_path / "new.a", "--all")


def test_gains_and_equal_builds_are_no_loss(built, diff):
    found = diff(built / "new/libk.so", built / "old/libk.so", "--json", status=0)
    assert [one["name"] for one in found["added_symbols"]] == GONE
    assert [(one["gpu"], one["old"], one["new"]) for one in found["gpus"]] == [
        ("9.0", "none", "cubin")
    ]
    found = diff(built / "old/libk.so", built / "old/libk.so", "--json", status=0)
    assert {key: n for key, n in found["counts"].items() if n} == {"kernels_compared": 5}


def test_a_program_needs_libraries_and_exports_nothing(tmp_path, toolchain, diff):
    (tmp_path / "p.c").write_text("int offered(void) { return 1; } int main(void) { return 0; }")
    script = """
    "$HOST-gcc" -rdynamic p.c -Wl,--no-as-needed -lm -o old
    "$HOST-gcc" -rdynamic p.c -Doffered=renamed -o new
    """
    run_script(script, tmp_path, toolchain("13.0"))
    found = diff(tmp_path / "old", tmp_path / "new", "--json", status=0)
    assert found["libraries"] == {"removed": ["libm.so.6"], "added": []}


def test_a_gpu_that_falls_back_to_ptx_keeps_its_kernels(built, diff):
    found = diff(built / "new/k.fatbin", built / "new/ptx.fatbin", "--json", status=0)
    assert {one["gpu"]: one["new"] for one in found["gpus"]}["8.0"] == "jit"
    assert (found["counts"]["kernels_compared"], found["removed_kernels"]) == (5, [])


def test_an_object_that_lacked_a_gpu_hides_no_loss_of_it(built, tmp_path, diff):
    wide, narrow = ((built / side / "k.o").read_bytes() for side in ("old", "new"))
    (tmp_path / "old.a").write_bytes(archive({b"a.o/": wide, b"b.o/": narrow, b"c.o/": wide}))
    (tmp_path / "new.a").write_bytes(archive({b"b.o/": narrow, b"c.o/": wide, b"a.o/": narrow}))
    found = diff(tmp_path / "old.a", tmp_path / "new.a", "--json")
    assert losses(found) == (["9.0"], [], THREADS)
    assert {one["source"] for one in found["losses"]["threads"]} == {"a.o"}


def test_kernels_are_followed_to_another_binary(built, tmp_path, diff):
    whole = folder(tmp_path / "whole", {"libk.so": built / "old/libk.so"})
    split = folder(tmp_path / "split", {"libk.o": built / "old/h.o", "gpu.o": built / "old/k.o"})
    found = diff(whole, split, "--json")
    assert (found["counts"]["kernels_compared"], found["losses"]["gpus"]) == (5, [])
    (split / "gpu.o").unlink()
    assert losses(diff(whole, split, "--json"))[0] == ["8.0", "8.6", "8.9", "9.0"]


LINKED = """
for name in a b c; do echo "int $name() { return 1; }" | "$HOST-gcc" -fPIC -xc -c - -o $name.o; done
so() { mkdir -p "${1%/*}"; "$HOST-gcc" -shared -Wl,--no-as-needed,-soname,"${1#*/}" -o "$@"; }
so old/libx.so a.o b.o
so archived/libx.so a.o; "$HOST-ar" rc archived/libx.a b.o
mkdir static; "$HOST-ar" rc static/libx.a a.o b.o
so beside/libx.so a.o; so beside/helper.so b.o
so renamed/helper.so a.o b.o
so linked/helper.so a.o b.o; ln -s helper.so linked/libx.so
so needed/libb.so b.o; so needed/libmid.so c.o needed/libb.so
so needed/libx.so a.o needed/libmid.so
so versioned/libx.so.2 a.o b.o; cp static/libx.a versioned
"""


def test_a_symbol_moves_only_to_where_its_users_still_get_it(toolchain, tmp_path, diff):
    run_script(LINKED, tmp_path, toolchain("13.0"))
    wanted = {"archived": "b", "static": "ab", "beside": "b", "renamed": "ab"}
    for new, lost in (wanted | dict.fromkeys(["linked", "needed", "versioned"], "")).items():
        found = diff(tmp_path / "old", tmp_path / new, "--json", status=int(bool(lost)))
        assert losses(found)[1] == [*lost], new
    assert found["sonames"] == [{"binary": "libx.so.2", "old": "libx.so", "new": "libx.so.2"}]
    assert "libx.so -> libx.so.2\n\nSizes" in diff(tmp_path / "old", tmp_path / new, status=0)


def test_a_tars_paths_may_start_with_a_dot(tmp_path, diff):
    plain = package(tmp_path / "k-1-0.tar.bz2", {"lib/f": b"text"}, ["zlib"])
    with tarfile.open(plain) as tar, tarfile.open(tmp_path / "dotted.tar.bz2", "w:bz2") as dotted:
        for member in tar:
            dotted.addfile(member.replace(name=f"./{member.name}"), tar.extractfile(member))
    found = diff(plain, tmp_path / "dotted.tar.bz2", "--json", status=0)
    assert (found["files"], found["dependencies"]["removed"]) == ([], [])


def test_one_of_several_alternatives_loses_by_itself(built, tmp_path, diff):
    first, second = built / "old/libk.so", built / "new/libk.so"
    old = folder(tmp_path / "old", {"liba.so": first, "libb.so": first})
    new = folder(tmp_path / "new", {"liba.so": first, "libb-2.0.so": second})
    assert losses(diff(old, new, "--json")) == (["9.0"], GONE, THREADS)


def test_cubin_files_count_together(built, tmp_path, diff):
    cubins = {one.name: one for one in (built / "old").glob("*.cubin")}
    fewer = {name: one for name, one in cubins.items() if "sm_86" not in name}
    found = diff(folder(tmp_path / "old", cubins), folder(tmp_path / "new", fewer), "--json")
    gpus = ("8.6", "8.8", "8.9")  # no host code rules out 8.8, which needs aarch64
    assert losses(found) == ([], [], {(MOVED, gpu): (1024, 512) for gpu in gpus})


def test_bad_input_is_named_and_is_neither_a_loss_nor_a_pass(built, tmp_path, diff):
    good = package(tmp_path / "k-1-0.conda", {"libk.so": built / "old/libk.so"})
    (cut := tmp_path / "cut.conda").write_bytes(good.read_bytes()[:-50])
    damaged = {"libk.so": (built / "old/libk.so").read_bytes()[:9000]}
    for bad, cause in {
        tmp_path / "nowhere": "no such file",
        built / "old/k.cu": "not a binary or a package",
        cut: "cannot unpack it",
        package(tmp_path / "k-2-0.tar.bz2", damaged): "libk.so: cannot read it",
        package(tmp_path / "k-3-0.tar.bz2", {}, [1]): "info/index.json is not valid",
    }.items():
        assert f"error: {bad}: {cause}" in diff(good, bad, status=2)
        assert f"error: {bad}: {cause}" in diff(bad, good, status=2)


def test_damaged_binaries_give_no_traceback(built, tmp_path):
    chance, refused = random.Random(1), 0
    for whole in (next((built / "old").glob("*80.cubin")), built / "new/k.o", built / "old/h.o"):
        for _ in range(25):
            content = bytearray(whole.read_bytes())
            for _ in range(10):
                content[chance.randrange(8, len(content))] = chance.randrange(256)
            (tmp_path / "damaged").write_bytes(content)
            try:
                refused += bool(compare.compare(whole, tmp_path / "damaged").unreadable)
            except InputError:
                refused += 1
    assert 0 < refused < 75


def test_a_name_cannot_steer_the_terminal(built, tmp_path, diff):
    old, new = folder(tmp_path / "old", {"a\x1b[2J\nb": b""}), folder(tmp_path / "new", {})
    assert "a\\x1b[2J\\nb" in diff(old, new, status=0)


@pytest.fixture
def night(built, tmp_path):
    """Its recipe has two builds in dist/, each in two formats."""
    for version, side in enumerate(("old", "new")):
        files = {"lib/<script>.so": built / side / "libk.so"}
        package(tmp_path / f"k-{version}-0.conda", files)
        Dist(tmp_path / "dist/linux-64").add([*tmp_path.glob(f"k-{version}-0.*")])
    artifacts = ("dist/linux-64/k-1-0.conda", "dist/linux-64/k-1-0.tar.bz2")
    outcome = Outcome("k", "built", artifacts=artifacts, published=True)
    return lambda: Night.of(tmp_path, [outcome], datetime.now(UTC)).with_diffs(tmp_path)


def test_the_nightly_report_shows_the_losses(night):
    report = night()
    (one,) = json.loads(report.as_json())["recipes"][0]["diffs"]
    assert (one["old"], one["error"]) == ("dist/linux-64/k-0-0.conda", None)
    assert losses(one["diff"]) == (["9.0"], GONE, THREADS)
    for form in (page.html, text.markdown, text.terminal):
        assert "loses 1 GPU, 2 exported symbols and threads in 2 kernels" in form(report)
        assert "1 new in dist/, 1 with losses" in form(report)
    assert "long instance&lt;long&gt;(long)" in page.html(report)
    assert "<script" not in page.html(report)


def test_the_nightly_report_outlives_a_diff_that_fails(night, tmp_path, monkeypatch):
    (tmp_path / "dist/linux-64/k-0-0.conda").write_bytes(b"PK\3\4")
    assert "could not be compared: " in text.terminal(night())
    assert "k-0-0.conda: cannot unpack it" in page.html(night())
    monkeypatch.setattr(compare, "snapshot_of", lambda path: 1 / 0)
    (recipe,) = json.loads(night().as_json())["recipes"]
    assert (recipe["status"], recipe["diffs"][0]["diff"]) == ("built", None)
    assert "ZeroDivisionError" in recipe["diffs"][0]["error"]


@pytest.mark.slow
def test_thrust_and_relocatable_code_keep_their_names(toolchain, tmp_path, diff):
    source = """
    #include <thrust/execution_policy.h>
    #include <thrust/for_each.h>
    namespace { struct Twice { __device__ void operator()(float &x) { x *= 2; } }; }
    static __global__ void own(float *x) { *x = 1; }
    void go(float *x) { thrust::for_each(thrust::device, x, x + 9, Twice()), own<<<1, 1>>>(x); }
    """
    script = """
    (cd old; nvcc -ccbin "$HOST-g++" -dc k.cu -gencode=arch=compute_86,code=sm_86)
    (cd new; nvcc -ccbin "$HOST-g++" -dc k.cu -gencode=arch=compute_80,code=sm_80)
    """
    old, new = (folder(tmp_path / side, {"k.cu": source.encode()}) for side in ("old", "new"))
    run_script(script, tmp_path, toolchain("13.0"))
    symbols = [{one.symbol for one in kernels_in(side)} for side in (old, new)]
    assert symbols[0].isdisjoint(symbols[1])
    counts = diff(old, new, "--json", status=0)["counts"]
    assert counts["kernels_compared"] == len(symbols[0]) >= 2
    assert counts["symbols_added"] == 0
