"""Spellings, presets, refusals, warnings and coverage."""

import pickle
import subprocess
import sys

import pytest

from depbuild import arch
from depbuild.arch import ArchError, resolve
from depbuild.arch.known import toolkits
from depbuild.cli import main

ARM = {"platform": "linux-aarch64"}
SKIP = {"skip_unsupported": True}


@pytest.mark.parametrize(
    ("spec", "cuda", "options", "cmake"),
    [
        (" 9.0A,\t8.0+ptx;;\r\nSM_75;", "13.0.88", {}, "75-real;80;90a-real"),
        (["9.0", "8.0;8.0", "80-virtual"], "13.0", {}, "80;90-real"),
        ("10.0f 10.0a 10.3", "13.0", {}, "100a-real;100f-real;103-real"),
        ("10.0 compute_100f", "13.0", {}, "100-real;100f-virtual"),
        ("90a", "12.0", {}, "90a"),
        ("-gencode arch=compute_80,code=[sm_86,compute_80]", "13.0", {}, "80-virtual;86-real"),
        ("all-major", "11.0", {}, "35-real;50-real;60-real;70-real;80"),
        ("portable", "11.8", {}, "35-real;50-real;60-real;70-real;80-real;90"),
        ("PORTABLE", "13.5", ARM, "75-real;80-real;90-real;100-real;120"),
        ("pytorch", "12.6", {}, "50-real;60-real;70-real;75-real;80-real;86-real;90-real"),
        ("pytorch", "12.8", {}, "70-real;75-real;80-real;86-real;90-real;100-real;120-real"),
        ("pytorch", "12.9", {}, "70-real;75-real;80-real;86-real;90-real;100-real;120"),
        ("pytorch", "13.2", ARM, "80-real;90-real;100-real;110-real;120"),
        ("pytorch 8.9", "14.0", {}, "75-real;80-real;86-real;89-real;90-real;100-real;120"),
        ("pytorch", "12.6", ARM, "80-real;90-real"),
        ("pytorch", "12.9", ARM, "80-real;90-real;100-real;120-real"),
        ("Common", "11.0", {}, "35-real;50-real;80"),
        ("common", "12.6", {}, "50-real;80-real;86-real;89-real;90-real;90a-real"),
        ("All", "13.0", {}, "80-real;86-real;89-real;90-real;100-real;120-real"),
        ("Turing;Ampere+PTX", "13.0", {}, "75;80;86"),
        ("Ampere+PTX", "11.0", {}, "80"),
        ("Pascal+ptx", "12.6", {}, "60-real;61"),
        ("Blackwell+PTX", "13.0", {}, "100;120"),
        ("Blackwell+Tegra+PTX", "12.8", ARM, "101"),
        ("Ampere", "11.0", {}, "80"),
        ("kepler+tesla", "11.8", {}, "37-real"),
        ("Blackwell+Tegra", "12.8", ARM, "101-real"),
        ("11.0a+PTX", "12.9", ARM, "101a"),
        ("10.1f 11.0f", "13.0", ARM, "110f-real"),
        ("Volta 8.0", "13.0", SKIP, "80"),
        ("8.0 9.0 12.0+PTX", "12.6", SKIP, "80-real;90"),
        ("8.0 9.0a 12.0+PTX", "12.6", SKIP, "80;90a-real"),
        ("9.0a 12.0+PTX", "12.6", SKIP, "90a"),
        ("13.0+PTX 12.0", "14.0", {}, "120-real;130"),
    ],
)
def test_list_resolves(spec, cuda, options, cmake):
    assert resolve(spec, cuda, **options).cmake == cmake


@pytest.mark.parametrize(
    ("spec", "cuda", "options", "words"),
    [
        ("", "13.0", {}, ["empty"]),
        ([], "13.0", {}, ["empty"]),
        (
            "7.0 8.0",
            "13.0",
            {},
            ["CUDA 13.0 cannot build for 7.0 (Volta)", "last", "12.9", "skip_"],
        ),
        ("7.0 8.0 10.7", "13.0", {}, ["7.0 is 12.9", "10.7 is 13.4"]),
        ("11.0", "12.6", {}, ["Thor", "first", "12.8"]),
        ("11.0f", "12.8", {}, ["first", "12.9"]),
        ("5.0", "14.0", {}, ["last", "12.9"]),
        ("Kepler 8.0", "12.0", {}, ["Kepler", "11.8"]),
        ("Rubin", "13.0", SKIP, ["13.4", "nothing to build"]),
        ("10.1 11.0f", "13.0", {}, ["both 11.0 and 11.0f"]),
        ("8.5 8.0", "13.0", SKIP, ["8.5", "8.6"]),
        ("8.0a", "13.0", {}, ["write 8.0"]),
        ("12", "13.0", {}, ["'12'", "12.0"]),
        ("12", "14.0", {}, ["'12'", "12.0"]),
        ("8", "13.0", {}, ["8.0?"]),
        ("99.9", "13.0", {}, ["CUDA 13.0 has 7.5"]),
        ("80+PTX", "13.0", {}, ["8.0+PTX"]),
        ("8.0-real", "13.0", {}, ["8.0 for machine code"]),
        ("sm80", "13.0", {}, ["8.0 for machine code"]),
        ("8.0 +PTX", "13.0", {}, ["no space"]),
        ("H100", "13.0", {}, ["write 9.0"]),
        ("rtx4090", "13.0", {}, ["write 8.9"]),
        ("pytroch", "13.0", {}, ["pytorch?"]),
        ("8.0\u200b", "13.0", {}, ["\\u200b"]),
        ("\u0668.\u0660", "13.0", {}, ["not a GPU target"]),
        ("pytorch", "12.4", {}, ["no list", "12.6"]),
        ("pytorch", "12.4", ARM, ["no list", "linux-aarch64"]),
        ("Volta+PTX 8.0", "13.0", {}, ["Volta+PTX", "12.9"]),
        ("Ampere+PTX+PTX", "13.0", {}, ["not a GPU target"]),
        ("8.0", "12.7", {}, ["never released", "12.6 or 12.8"]),
        ("8.0", "12.10", {}, ["never released"]),
        ("8.0", "10.2", {}, ["too old", "11.0"]),
        ("8.0", "130", {}, ["not a CUDA version"]),
        ("8.0", "13.0", {"platform": "win-64"}, ["win-64", "linux-64"]),
        ("8.0", "13.0", {"share_ptx": ["9.0a"]}, ["share_ptx", "suffix"]),
        ("8.0", "13.0", {"share_ptx": ["10"]}, ["share_ptx", "10.0"]),
        ("8.0", "13.0", {"share_ptx": ["yes"]}, ["share_ptx", "'yes'"]),
    ],
)
def test_refusal_names_cause_and_fix(spec, cuda, options, words):
    with pytest.raises(ArchError) as raised:
        resolve(spec, cuda, **options)
    assert raised.value.fix
    assert [word for word in words if word not in str(raised.value)] == []


@pytest.mark.parametrize(
    ("spec", "cuda", "options", "warnings"),
    [
        ("pytorch", "13.0", {}, []),
        ("All", "13.0", ARM, ["for nvcc's, write all"]),
        ("ALL", "13.0", ARM, []),
        ("8.0 8.7+PTX", "13.0", ARM, []),
        ("3.7 5.0 6.0 7.0", "11.0", {}, ["nothing in the list runs on 8.0 (A100), which"]),
        ("8.0 9.0a+PTX", "12.8", {}, ["runs on 10.0 (B200), 12.0 (RTX 5090), which"]),
        ("7.0 8.0+PTX", "13.0", SKIP, ["dropped 7.0", "served 7.5 (T4)"]),
        ("7.0 7.5+PTX", "13.0", SKIP, ["dropped 7.0"]),
        ("7.2 8.0+PTX", "13.0", SKIP, ["dropped 7.2"]),
        ("8.7 9.0+PTX", "13.0", ARM, ["nothing in the list runs on 8.9 (RTX 4090), which"]),
        ("7.0 compute_75", "13.0", SKIP, ["dropped 7.0", "only PTX covers", "PyTorch"]),
        ("9.0 12.0+PTX", "12.6", SKIP, ["9.0 carries its PTX"]),
        ("8.0+PTX 8.7", "13.0", {}, ["8.7 (Orin), found only on aarch64"]),
        ("9.0+PTX 11.0", "12.8", ARM, ["calls 11.0 (Thor) 10.1"]),
        ("compute_90", "13.0", {}, ["PyTorch's list cannot express PTX without a cubin"]),
        ("12.0", "13.6", {}, ["newer than depbuild's data"]),
        ("13.0", "14.0", {}, ["13.0 is not in depbuild's data", "as for 13.5"]),
    ],
)
def test_exactly_these_warnings(spec, cuda, options, warnings):
    given = resolve(spec, cuda, **options).warnings
    assert len(given) == len(warnings), given
    for part, warning in zip(warnings, given, strict=True):
        assert part in warning


@pytest.mark.parametrize(
    ("cubins", "ptx", "cuda", "machine_code", "jit"),
    [
        ("80", "", "13.1", "8.0 8.6 8.8 8.9", ""),
        ("80", "", None, "8.0 8.6 8.8 8.9", ""),
        ("80", "", "13.2", "8.0 8.6 8.7 8.8 8.9", ""),
        ("87", "", "12.6", "8.7", ""),
        ("87", "", "13.2", "8.7", ""),
        ("53 62 72", "", "12.6", "5.3 6.2 7.2", ""),
        ("50 60 70", "", "12.6", "5.0 5.2 6.0 6.1 7.0 7.5", ""),
        ("100", "", "12.8", "10.0 10.3 10.7", ""),
        ("101", "", "12.8", "11.0", ""),
        ("100a", "120a", "13.0", "10.0", "12.0"),
        ("103f", "120f", "13.0", "10.3 10.7", "12.0 12.1"),
        ("120", "103", "13.0", "12.0 12.1", "10.3 10.7 11.0"),
    ],
)
def test_coverage(cubins, ptx, cuda, machine_code, jit):
    targets = [[arch.parse_target(word) for word in text.split()] for text in (cubins, ptx)]
    assert arch.coverage(*targets, cuda) == {
        **{str(gpu.capability): "none" for gpu in arch.gpus()},
        **dict.fromkeys(machine_code.split(), "cubin"),
        **dict.fromkeys(jit.split(), "jit"),
    }


@pytest.mark.parametrize(
    ("spec", "share_ptx", "pairs"),
    [
        ("7.5 8.0 8.6 9.0 10.0 12.0", True, "75:75 80:80 80:86 80:90 100:100 100:120"),
        ("7.5 8.0 9.0 10.0", ["7.5", "10.0"], "75:75 75:80 75:90 100:100"),
        ("8.6 8.9 9.0a 10.0f 10.3 12.0", True, "86:86 86:89 90a:90a 100f:100f 103:103 103:120"),
        ("8.0+PTX 8.6 9.0+PTX", True, "80:80 80:86 90:90"),
        ("8.0 8.6", False, "80:80 86:86"),
        ("8.0 10.0", True, "80:80 100:100"),
    ],
)
def test_share_ptx(spec, share_ptx, pairs):
    answer = resolve(spec, "13.0", share_ptx=share_ptx)
    wanted = [pair.split(":") for pair in pairs.split()]
    assert [flag for flag in answer.nv_sm if "code=sm_" in flag] == [
        f"--generate-code=arch=compute_{source},code=sm_{target}" for source, target in wanted
    ]
    assert answer.shares_ptx == any(source != target for source, target in wanted)
    assert answer.shares_ptx == any("only nv_sm" in note for note in answer.notes)


@pytest.mark.parametrize(
    ("spec", "cuda", "covered_by"),
    [
        ("8.7 8.9", "13.0", {}),
        ("5.0 5.3 6.0 6.2 7.2 7.5", "12.6", {}),
        ("8.0 8.7 8.9", "13.1", {"89": "80"}),
        ("8.0 8.7 8.9", "13.2", {"87": "80", "89": "80"}),
    ],
)
def test_advice_on_what_to_drop_knows_tegra(spec, cuda, covered_by):
    assert resolve(spec, cuda, **ARM).as_json()["covered_by"] == covered_by


@pytest.mark.parametrize("word", ["Common", "All"])
def test_every_toolkit_can_build_pytorchs_cmake_lists(word):
    for kit in toolkits():
        assert set(resolve(word, kit.version).cubins) <= set(kit.targets)


def test_common_has_rubin_from_its_first_toolkit():
    before, after = (set(resolve("Common", cuda).cubins) for cuda in ("13.3", "13.4"))
    assert sorted(map(str, before ^ after)) == ["107", "107a"]


def test_newest_gcc():
    newest = {"11.0": 9, "11.1": 10, "11.5": 10, "11.6": 11, "11.8": 11, "12.0": 12, "12.3": 12}
    newest |= {"12.4": 13, "12.6": 13, "12.8": 14, "12.9": 14, "13.3": 15, "13.4": 16, "14.0": 16}
    assert {cuda: arch.toolkit(cuda).newest_gcc for cuda in newest} == newest
    assert not arch.toolkit("14.0").is_known


@pytest.mark.parametrize(
    ("script", "cmake"),
    [
        ("echo 9.0; echo 8.6; echo 9.0", "86-real;90-real"),
        ("echo No devices were found; exit 6", None),
        ("echo '[N/A]'", None),
        ("true", None),
        (None, None),
    ],
)
def test_native_asks_nvidia_smi(script, cmake, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    if script:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    if cmake:
        assert resolve("native", "13.0").cmake == cmake
    else:
        with pytest.raises(ArchError, match="this machine's GPUs"):
            resolve("native", "13.0")


def test_answers_and_errors_survive_pickling():
    answer = resolve("pytorch", "13.0", share_ptx=True)
    assert {pickle.loads(pickle.dumps(answer))} == {answer}
    assert pickle.loads(pickle.dumps(ArchError("cause", "fix"))).fix == "fix"


def test_resolver_needs_only_the_standard_library():
    script = (
        "import sys; before = set(sys.modules)\n"
        "from depbuild.arch import resolve; resolve('pytorch', '13.0').as_json()\n"
        "print({m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "{'depbuild'}\n"


def test_archs_prints_the_table_and_what_is_covered(capsys):
    assert main(["archs", "8.0", "8.6", "9.0+PTX", "--cuda", "13.0"]) == 0
    lines = capsys.readouterr().out.splitlines()
    for part, ending in [
        ("T4", "fails"),
        ("RTX 4090", "machine code"),
        ("B200", "compiles PTX on first use"),
        ("cmake", "80-real;86-real;90"),
        ("8.0 already covers 8.6", ""),
    ]:
        assert any(part in line and line.endswith(ending) for line in lines), part


def test_archs_names_the_driver_that_ptx_needs(capsys):
    assert resolve("8.0+PTX", "12.6.3").as_json()["min_driver"] == {"cubin": "12.0", "jit": "12.6"}
    main(["archs", "8.0+PTX", "--cuda", "12.6"])
    assert capsys.readouterr().out.endswith(
        "a driver for CUDA 12.6 or later. Machine code needs only one for CUDA 12.0.\n"
    )
    main(["archs", "8.0", "--cuda", "12.6"])
    assert "driver" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("cuda", "spec", "thresholds", "groups"),
    [
        ("13.0", "pytorch", ["7.5", "10.0"], ["75 80 86 90", "100 120"]),
        ("13.0", "7.5;8.0;9.0a;compute_90;10.0f;12.0", True, ["80 90"]),
        ("12.6", "5.0;6.0;7.0;7.5", ["5.0"], ["50 60", "70 75"]),
        ("12.6", "7.0;7.5;8.0;9.0", ["8.0"], ["80 90"]),
        ("13.0", "pytorch", False, []),
    ],
)
def test_the_groups_within_which_a_build_may_share_ptx(cuda, spec, thresholds, groups):
    answer = resolve(spec, cuda, share_ptx=thresholds)
    assert [" ".join(map(str, group)) for group in answer.ptx_groups] == groups
