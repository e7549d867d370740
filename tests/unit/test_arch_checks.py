"""Comparing objects and compile commands with a plan; tests/builds/ has real ones."""

import shlex

import pytest

from depbuild.arch import resolve
from depbuild.arch.resolver import as_written
from depbuild.base.errors import BuildError
from depbuild.compiler.targeting import check_commands
from depbuild.gpucode.check import check_code, expectation
from depbuild.gpucode.code import GpuCode
from depbuild.gpucode.summary import summary_of

PLAN = expectation(resolve("8.0 9.0", "13.0"), [(["hopper_*.cu"], resolve("9.0a", "13.0"))])
BOTH = "-gencode arch=compute_80,code=sm_80 --generate-code=arch=compute_90,code=[sm_90]"


def member(name, spec, **more):
    return GpuCode(f"libx.a({name})", as_written(spec), names=("libx.a", name), **more)


def refusal(check, *arguments):
    with pytest.raises(BuildError) as raised:
        check(*arguments)
    return str(raised.value)


def test_one_member_that_lacks_a_target_is_named_with_its_gpus():
    message = refusal(check_code, [member("a.cu.o", "8.0 9.0"), member("b.cu.o", "8.0")], PLAN)
    assert message.splitlines() == [
        "wrong GPU targets in 1 of 2 objects with GPU code",
        "  libx.a(b.cu.o):",
        "    missing: 9.0 (sm_90)",
        "    would fail on: 9.0 (H100)",
    ]


@pytest.mark.parametrize(
    ("found", "words"),
    [
        ([], "set verify.gpu_code = false"),
        ([member("a.cu.o", "7.5 8.0 9.0")], "not asked for: 7.5"),
        ([member("a.cu.o", "8.0 9.0+PTX")], "not asked for: PTX for 9.0"),
        ([member("a.cu.o", "8.0+PTX")], "would compile PTX on first use on: 9.0 (H100)"),
        ([member("a.cu.o", "9.0a")], "would fail on: 8.0 (A100)"),
        ([member("hopper_a.cu.o", "8.0 9.0")], "missing: 9.0a"),
        ([member("1", "9.0a", anonymous=True)], "would fail on: 8.0 (A100)"),
    ],
)
def test_wrong_code_is_refused(found, words):
    assert words in refusal(check_code, found, PLAN)


def test_message_stays_short_for_600_members():
    specs = [f"{a} compute_{b}" for a in ("7.5", "8.6", "10.0") for b in (75, 80, 90, 120)]
    message = refusal(check_code, [member(f"{n}.cu.o", specs[n % 12]) for n in range(600)], PLAN)
    assert "600 of 600" in message and len(message) < 2500


def test_exceptions_pass_and_stay_out_of_the_summary():
    found = [
        member("a.cu.o", "8.0 9.0"),
        member("hopper_a.cu.o", "9.0a"),
        member("3", "9.0a", anonymous=True),
    ]
    check_code(found, PLAN)
    planned, plain = summary_of(found, PLAN), summary_of(found)
    assert (planned["cubins"], planned["runs_on"]["8.0"]) == (["80", "90"], "cubin")
    assert [group["exception"] for group in planned["groups"]] == [True, False]
    assert (plain["cubins"], plain["runs_on"]["8.0"]) == ([], "none")
    assert plain["runs_on"]["9.0"] == "cubin"


def test_thor_is_one_gpu_under_both_numbers():
    thor = expectation(resolve("11.0", "13.0"))
    check_code([member("a.cu.o", "10.1")], thor)
    assert "would fail on: 11.0 (Thor)" in refusal(check_code, [member("a.cu.o", "10.0")], thor)


@pytest.mark.parametrize(
    ("source", "flags", "words"),
    [
        ("a.cu", f"-c {BOTH}", None),
        ("a.cu", "-dc -arch=compute_80 -code sm_80,sm_90", None),
        ("a.cu", f"-c {BOTH} -Xcompiler -arch=sm_75", None),
        ("src/hopper_a.cu", "-c -gencode=arch=compute_90a,code=sm_90a", None),
        ("a.cu", "-c -arch=native", None),
        ("a.cu", "-c --options-file flags.rsp", None),
        ("a.cu", "-c @flags.rsp", None),
        ("a.cu", "-c -ptx -arch=sm_75", None),
        ("a.cu", "-c -dlto -arch=sm_75", "not asked for: 7.5"),
        ("a.cu", f"-dc {BOTH.replace('sm_', 'lto_')}", None),
        ("a.cu", "-dc -gencode=arch=compute_80,code=lto_80", None),
        ("a.cu", "-dc -gencode=arch=compute_90,code=lto_90", "would fail on: 8.0 (A100)"),
        ("a.cu", "-dc -gencode=arch=compute_80,code=[lto_80,compute_80]", "for: PTX for 8.0"),
        ("hopper_a.cu", "-dc -gencode=arch=compute_90a,code=lto_90a", None),
        ("a.cpp", "-c", None),
        ("a.cpp", "-x cu -c", "would fail on: 8.0 (A100)"),
        ("a.cu", "-c -gencode=arch=compute_80,code=sm_80", "would fail on: 9.0 (H100)"),
        ("a.cu", f"-c {BOTH} --gpu-architecture sm_75", "not asked for: 7.5"),
        ("hopper_dir/a.cu", "-c -gencode=arch=compute_90a,code=sm_90a", "missing: 8.0"),
    ],
)
def test_compile_commands(source, flags, words):
    commands = [(source, ["nvcc", *shlex.split(flags), source])]
    if words:
        message = refusal(check_commands, commands, PLAN)
        assert words in message and source in message
    else:
        check_commands(commands, PLAN)


@pytest.mark.parametrize(
    ("glob", "accepted"),
    [
        ("libhopper.a", ["8.0 9.0", "9.0a"]),
        ("libhopper.so*", ["8.0 9.0", "9.0a"]),
        ("renamed.o", ["8.0 9.0", "9.0a"]),
        ("a.cu.o", ["9.0a"]),
        ("a.*", ["9.0a"]),
        ("b.cu.o", ["8.0 9.0"]),
        ("b*.cu", ["8.0 9.0"]),
    ],
)
def test_a_command_passes_if_an_exception_could_apply_to_its_object(glob, accepted):
    plan = expectation(resolve("8.0 9.0", "13.0"), [([glob], resolve("9.0a", "13.0"))])
    for spec in ("8.0 9.0", "9.0a", "8.0"):
        commands = [("src/a.cu", ["nvcc", "-c", *resolve(spec, "13.0").nv_sm])]
        if spec in accepted:
            check_commands(commands, plan)
        else:
            assert "src/a.cu" in refusal(check_commands, commands, plan)
