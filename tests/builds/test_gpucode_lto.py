"""Device link-time optimisation, where nvlink only warns of a file that lacks a target."""

import json
import subprocess

import pytest
from support.binaries import read_file

from depbuild.arch import resolve
from depbuild.base.errors import BuildError
from depbuild.cli import main
from depbuild.gpucode.check import check_code, expectation
from depbuild.gpucode.summary import summary_of

SCRIPT = """
nvcc() { command nvcc -ccbin "$HOST-g++" -Xcompiler -fPIC "$@"; }
SM="-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90"
for name in a b; do echo "__global__ void $name(int *p) { *p = 1; }" > $name.cu; done
nvcc -dc ${SM//sm_/lto_} a.cu
nvcc -dc -gencode arch=compute_80,code=lto_80 b.cu -o early.o
nvcc -dc -gencode arch=compute_90,code=lto_90 b.cu -o late.o
nvcc -dc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=lto_90 b.cu -o mixed.o
for b in early late mixed; do
  nvcc -dlink -dlto $SM a.o $b.o -o link.o
  "$HOST-ar" qc $b.a a.o $b.o
  "$HOST-ar" qc $b-linked.a a.o $b.o link.o
  "$HOST-g++" -shared a.o $b.o link.o -o $b.so
  "$HOST-strip" $b.so -o $b-stripped.so
  "$HOST-strip" --strip-unneeded $b-linked.a -o $b-stripped.a
done
nvcc -dlink -dlto -gencode arch=compute_80,code=sm_80 a.o -o link.o
"$HOST-ar" qc short-link.a a.o link.o early.o
"""
FORMS = [".a", "-linked.a", "-stripped.a", ".so", "-stripped.so"]


@pytest.fixture(scope="module", params=["13.0", pytest.param("12.6", marks=pytest.mark.slow)])
def cuda(request):
    return request.param


@pytest.fixture(scope="module")
def built(toolchain, cuda, tmp_path_factory):
    folder, tools = tmp_path_factory.mktemp("lto"), toolchain(cuda) / "bin"
    host = next(tools.glob("*-conda-linux-gnu-g++")).name.removesuffix("-g++")
    env = {"PATH": f"{tools}:/usr/bin:/bin", "HOST": host}
    subprocess.run(["bash", "-ec", SCRIPT], cwd=folder, env=env, check=True)
    return folder


@pytest.fixture
def read(built, toolchain, cuda):
    return lambda name: read_file(built / name, toolchain(cuda) / "bin/cuobjdump")


@pytest.fixture
def plan(cuda):
    return expectation(resolve("8.0;9.0", cuda))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["early", "mixed"])
def test_a_library_passes_if_every_file_links_for_every_target(name, form, read, plan):
    found = read(name + form)
    check_code(found, plan)
    summary = summary_of(found, plan)
    assert summary["cubins"] == ["80", "90"]
    assert [summary["runs_on"][gpu] for gpu in ("8.0", "9.0", "10.0")] == ["cubin", "cubin", "none"]


@pytest.mark.parametrize("form", FORMS)
def test_a_file_that_lacks_a_target_needs_an_exception(form, read, plan, cuda):
    found = read("late" + form)
    with pytest.raises(BuildError, match=r"(?s)in 1 of .*missing: 8\.0.*fail on: 8\.0 \(A100\)"):
        check_code(found, plan)
    exceptions = [(["b.cu", "late.o"], resolve("9.0", cuda))]
    check_code(found, expectation(resolve("8.0;9.0", cuda), exceptions))


def test_a_device_link_answers_only_for_the_members_that_it_took(read, plan):
    found = read("short-link.a")
    assert [str(one.code) for one in found] == ["sm_80", "sm_80", "lto_80"]
    with pytest.raises(BuildError, match=r"missing: 9\.0"):
        check_code(found, plan)


def test_ir_for_a_target_that_nobody_asked_for_is_refused(read, cuda):
    with pytest.raises(BuildError, match=r"not asked for: 9\.0"):
        check_code(read("a.o"), expectation(resolve("8.0", cuda)))


@pytest.mark.parametrize(
    ("file", "cubins", "lto", "on_80_90_100"),
    [
        ("a.o", [], ["80", "90"], ["link", "link", "link"]),
        ("mixed.o", ["80"], ["90"], ["cubin", "link", "link"]),
        ("late.a", [], ["90"], ["none", "link", "link"]),
        ("early-linked.a", ["80", "90"], [], ["cubin", "cubin", "none"]),
        ("late.so", ["90"], [], ["none", "cubin", "none"]),
    ],
)
def test_inspect(file, cubins, lto, on_80_90_100, built, toolchain, cuda, capsys, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(toolchain(cuda)))
    assert main(["inspect", str(built / file), "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["cubins"], answer["lto"]) == (cubins, lto)
    assert [answer["runs_on"][gpu] for gpu in ("8.0", "9.0", "10.0")] == on_80_90_100
    assert main(["inspect", str(built / file)]) == 0
    assert ("needs a device link with -dlto" in capsys.readouterr().out) == bool(lto)
