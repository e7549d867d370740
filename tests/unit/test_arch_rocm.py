"""The resolver for AMD's targets, and recipes that use it."""

import json

import pytest
from support.projects import TestProject
from support.scaffolding import Scaffolding

from depbuild.arch import ArchError, resolve_rocm
from depbuild.arch.amd_known import AMD_DATA, amd_gpus
from depbuild.arch.amd_resolver import present_gpus
from depbuild.arch.hip_flags import code_of_hip_command
from depbuild.base.errors import InputError
from depbuild.cli import main
from depbuild.toolchain import rocm as machine

PYTORCH = "900 906 908 90a 942 950 1030 1100 1101 1102 1150 1151 1200 1201"


@pytest.mark.parametrize(
    ("spec", "rocm", "wanted"),
    [
        ("pytorch", "7.0", ";".join(f"gfx{number}" for number in PYTORCH.split())),
        ("GFX1100, gfx942;gfx90a gfx90a\r\n", "6.4.1", "gfx90a;gfx942;gfx1100"),
        ("--offload-arch=gfx90a --amdgpu-target=gfx908,gfx906", "5.2", "gfx906;gfx908;gfx90a"),
        ("gfx90a:xnack-:sramecc+", "6.0", "gfx90a:sramecc+:xnack-"),
        ("gfx11-generic;gfx1100", "6.4", "gfx1100;gfx11-generic"),
        ("gfx1250", "7.14", "gfx1250"),
        ("gfx1250-strict gfx1170", "10.1", "gfx1170;gfx1250-strict"),
    ],
)
def test_spellings(spec, rocm, wanted):
    answer = resolve_rocm(spec, rocm)
    assert answer.cmake == answer.torch == wanted
    assert resolve_rocm(answer.flags, rocm).gfx == answer.gfx
    assert code_of_hip_command(["hipcc", *answer.flags]) == answer.code


@pytest.mark.parametrize(
    ("spec", "served"),
    [
        ("gfx90a", {"gfx90a": "cubin"}),
        ("gfx12-generic", {"gfx1200": "cubin", "gfx1201": "cubin"}),
        ("gfx9-4-generic:xnack-", {"gfx942": "xnack-", "gfx950": "xnack-"}),
        ("gfx90a:xnack+ gfx90a:xnack-", {"gfx90a": "cubin"}),
        ("gfx908:sramecc+:xnack+ gfx908:sramecc+:xnack-", {"gfx908": "sramecc+"}),
        (
            "gfx908:sramecc+:xnack+ gfx908:sramecc-:xnack-",
            {"gfx908": "sramecc+:xnack+,sramecc-:xnack-"},
        ),
    ],
)
def test_code_runs_only_on_its_own_gpus_and_in_its_modes(spec, served):
    answer = resolve_rocm(spec, "7.0")
    assert {gpu: how for gpu, how in answer.runs_on.items() if how != "none"} == served
    assert len(answer.warnings) == sum(how != "cubin" for how in served.values())


@pytest.mark.parametrize(
    ("spec", "rocm", "said"),
    [
        ("gfx90a;gfx942", "5.2", "ROCm 5.2 cannot build for gfx942 .MI300X.*from 5.7"),
        ("gfx940", "7.0", "from 5.2 to 6.4"),
        ("gfx11-generic", "6.3", "cannot build"),
        ("gfx1104", "6.4", "ROCm 6.4 has no target gfx1104"),
        ("gfx1250", "7.2", "from 7.14"),
        ("gfx940", "10.0", "from 5.2 to 6.4"),
        ("amdgcnspirv", "7.14", "SPIR-V"),
        ("gfx120X-all", "7.14", "family.*from gfx1200 gfx1201"),
        ("gfx90a", "8.0", "never released"),
        ("gfx1030:xnack-", "6.4", "has no feature xnack"),
        ("gfx90a:xnack", "6.4", r"with \+ or -"),
        ("gfx90a:xnack+:xnack-", "6.4", "at most once"),
        ("gfx90a gfx90a:xnack-", "6.4", "cannot hold code for both"),
        ("90a", "6.4", "Did you mean gfx90a"),
        ("mi300x", "6.4", "write gfx942"),
        ("8.0", "6.4", "NVIDIA's"),
        (" ;", "6.4", "empty"),
        ("gfx90a", "6.5", "never released"),
        ("gfx90a", "4.5", "too old"),
        ("gfx90a", "six", "not a ROCm version"),
    ],
)
def test_refusals(spec, rocm, said):
    with pytest.raises(ArchError, match=f"(?s){said}"):
        resolve_rocm(spec, rocm)


def test_unsupported_targets_can_be_skipped():
    answer = resolve_rocm("gfx90a;gfx942", "5.2", skip_unsupported=True)
    assert answer.spec == "gfx90a" and "gfx942 (MI300X): skipped" in answer.warnings[0]


@pytest.mark.parametrize(
    "release", list(map(AMD_DATA.release, AMD_DATA.versions())), ids=lambda release: release.version
)
def test_the_data_agrees_with_itself(release):
    assert release.targets <= {gpu.capability for gpu in amd_gpus()} | AMD_DATA["generic"].keys()
    pytorch, portable = (resolve_rocm(name, release.version) for name in ("pytorch", "portable"))
    assert {*pytorch.gfx, *portable.gfx} < {*resolve_rocm("all", release.version).gfx}
    assert pytorch.warnings == portable.warnings == ()


def test_a_target_that_the_data_lacks_is_left_to_a_recent_hipcc():
    assert "gfx1170 for ROCm 10.1" in resolve_rocm("gfx90a gfx1170", "10.1").warnings[0]
    assert "gfx1103" in resolve_rocm("pytorch", "7.2").spec


def install_rocm(root, files):
    hip = "#define HIP_VERSION_MAJOR 7\n#define HIP_VERSION_MINOR 1\n"
    hipcc = "#!/bin/sh\necho hipcc-cmd: clang"
    for name, text in {"include/hip/hip_version.h": hip, "bin/hipcc": hipcc, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "bin/hipcc").chmod(0o755)


ROCM_HEADER = "#define ROCM_VERSION_MAJOR   7\n#define ROCM_VERSION_MINOR   14\n"


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({".info/version": "10.0.0-42\n"}, "10.0"),
        ({"include/rocm-core/rocm_version.h": ROCM_HEADER}, "7.14"),
        ({}, "7.1"),
    ],
)
def test_the_version_is_hips_only_where_rocm_records_none(files, version, tmp_path, monkeypatch):
    install_rocm(tmp_path, files)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    monkeypatch.setattr(machine, "host_compilers", lambda _: ("cc", "c++"))
    found = machine.find_compilers("x.toml")
    machine.check_versions(found, version, "x.toml")
    with pytest.raises(InputError, match=f"is 6.4, but .* is ROCm {version}"):
        machine.check_versions(found, "6.4", "x.toml")


def test_each_recipe_finds_its_own_among_several_versions(tmp_path, monkeypatch):
    for version in ("7.1.1", "7.14.0"):
        install_rocm(tmp_path / f"rocm-{version}", {})
    monkeypatch.delenv("ROCM_PATH", raising=False)
    monkeypatch.setattr(machine, "_USUAL_ROOT", str(tmp_path / "rocm"))
    monkeypatch.setattr(machine, "host_compilers", lambda _: ("cc", "c++"))
    roots = [machine.find_compilers("x.toml", version).root for version in ("7.1", "7.14")]
    assert roots == [str(tmp_path / "rocm-7.1.1"), str(tmp_path / "rocm-7.14.0")]


def test_the_machines_gpus_are_read_from_its_driver(tmp_path):
    for node, version in enumerate((0, 90010, 110501)):
        (tmp_path / str(node)).mkdir()
        (tmp_path / f"{node}/properties").write_text(
            f"simd_count 4\ngfx_target_version {version}\n"
        )
    assert list(map(str, present_gpus(tmp_path))) == ["gfx90a", "gfx1151"]


def test_the_command(capsys):
    assert main(["archs", "gfx90a:xnack-", "gfx942", "--rocm", "6.4", "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["gfx"], answer["runs_on"]["gfx942"]) == (["gfx90a:xnack-", "gfx942"], "cubin")
    assert main(["archs", "gfx90a:xnack-", "--rocm", "6.4"]) == 0
    assert (
        "MI210, MI250, MI250X    machine code, only in the mode xnack-" in capsys.readouterr().out
    )


@pytest.fixture
def both(tmp_path):
    project = TestProject(tmp_path, "off").add_tiny()
    project.write("recipes/tiny/rocm64.toml", 'rocm = 6.4\narchs = ["gfx942", "gfx90a"]\n')
    return project


def test_one_recipe_and_one_patch_serve_both_vendors(both):
    text = "{% if rocm is defined %}{{ rocm }} {{ gfx | join(' ') }}{% else %}{{ cuda }}{% endif %}"
    both.patch_top("CMakeLists.txt", f"# {text} {{{{ toolkit }}}} {{{{ cmake_archs }}}}", "a.j2")
    both.set({"share_ptx": True})
    assert "+# 6.4 gfx90a gfx942 rocm64 gfx90a;gfx942\n" in both.run("render", "tiny-rocm64").stdout
    assert "+# 13.0 cuda130 80-real\n" in both.run("render", "tiny-cuda130").stdout
    plan = json.loads(both.run("plan", "tiny-rocm64", "--json").stdout)["recipes"][0]
    keys = ("cuda", "rocm", "gfx", "toolchain")
    assert [plan[key] for key in keys] == [None, "6.4", ["gfx90a", "gfx942"], "system"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('rocm = "6.4"', "recipe.toml: archs: '8.0' is not one of AMD's"),
        ('rocm = "6.3"\narchs = "gfx90a"', "rocm: 6.3 disagrees with the name of rocm64.toml"),
        ('cuda = "13.0"', "cuda: does not go with the name of rocm64.toml"),
        ('archs = "gfx90a"', "rocm64.toml: rocm: missing"),
    ],
)
def test_a_recipes_mistakes(both, text, said):
    both.write("recipes/tiny/rocm64.toml", text)
    assert said in both.run("plan", "tiny-rocm64", status=2).stderr


def test_a_stack_must_serve_every_mode(both):
    both.add_tiny("top").set({"requires": ["tiny-{{ toolkit }}"]}, "top")
    both.write("recipes/tiny/rocm64.toml", 'rocm = "6.4"\narchs = "gfx90a:xnack-"')
    both.write("recipes/top/rocm64.toml", 'rocm = "6.4"\narchs = "gfx90a"')
    assert "would serve gfx90a (MI210)" in both.run("plan", "top-rocm64", status=2).stderr
    both.write("recipes/top/rocm63.toml", 'rocm = "6.3"\narchs = "gfx90a"')
    assert "depbuild new tiny --rocm 6.3" in both.run("plan", "top-rocm63", status=2).stderr


@pytest.mark.parametrize(
    ("key", "ours", "theirs", "fits"),
    [
        ("rocm", "6.4", "6.2", True),
        ("rocm", "7.14", "7.2", True),
        ("rocm", "10.1", "10.0", True),
        ("rocm", "6.2", "6.4", False),
        ("rocm", "7.1", "7.10", False),
        ("rocm", "7.0", "6.4", False),
        ("cuda", "12.8", "12.6", True),
        ("cuda", "12.6", "12.8", False),
        ("cuda", "13.0", "12.9", False),
    ],
)
def test_a_dependency_may_be_for_an_earlier_minor(
    key, ours, theirs, fits, tmp_path, monkeypatch, capsys
):
    here = Scaffolding(tmp_path, monkeypatch, capsys)
    top, base = (key + version.replace(".", "") for version in (ours, theirs))
    for library, toolkit, version in (("top", top, ours), ("base", base, theirs)):
        here.add_tiny(library)
        here.write(f"recipes/{library}/{toolkit}.toml", f'{key} = "{version}"\narchs = "all"\n')
        here.set({"verify": {"gpu_code": False}}, library)
    here.set({"requires": [f"base-{base}"]}, "top")
    if fits:
        assert f"after base-{base}" in here.call("plan", f"top-{top}").out
    else:
        assert f"built for {base}, which {top} cannot use" in here.refused("plan", f"top-{top}")
