"""Seeded property tests of the target parser and the forms that it writes."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from depbuild.arch import ArchError, gpus, resolve
from depbuild.arch.flags import code_of_command
from depbuild.arch.known import supported_gpus, toolkits
from depbuild.arch.resolver import PLATFORMS
from depbuild.arch.target import Code

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)

SPELLINGS = [
    ("{0.dotted}", True, False),
    ("{0.dotted}+PTX", True, True),
    ("{0}", True, True),
    ("{0}-real", True, False),
    ("{0}-virtual", False, True),
    ("sm_{0}", True, False),
    ("compute_{0}", False, True),
]
PIECES = [
    *"0189.;, af+-_=[]\"'\\\n\0\ufeff",
    *("8.0", "12", "10.1", "100", "sm_", "compute_", "+PTX", "-real", "Ampere", "all", "pytorch"),
    *("-gencode ", "--generate-code=", "arch=compute_80", ",code=", "-arch", "-code", "lto_80"),
]
near_misses = st.lists(st.sampled_from(PIECES), max_size=7).map("".join)


@st.composite
def written_lists(draw):
    """A toolkit, a list in mixed spellings, and what that list means."""
    kit = draw(st.sampled_from(toolkits()))
    entry = st.tuples(st.sampled_from(kit.targets), st.sampled_from(SPELLINGS))
    text, meant = "", Code()
    for target, (form, cubin, ptx) in draw(st.lists(entry, min_size=1, max_size=6)):
        case = draw(st.sampled_from([str, str.upper, str.lower]))
        text += case(form.format(target)) + draw(st.sampled_from([";", ",", " ", "\r\n", " ; "]))
        meant |= Code.of([target] * cubin, [target] * ptx)
    assume(not any(t.suffix == "f" and t.plain in meant.cubins for t in meant.cubins))
    return kit.version, text, meant


@seeded
@given(written_lists(), st.sampled_from(PLATFORMS), st.booleans())
def test_every_form_reads_back_as_the_same_targets(written, platform, share_ptx):
    cuda, text, meant = written
    answer = resolve(text, cuda, platform=platform, share_ptx=share_ptx)
    assert (list(answer.cubins), list(answer.ptx)) == (sorted(meant.cubins), sorted(meant.ptx))
    for form in (answer.spec, answer.cmake, answer.nv_sm):
        assert resolve(form, cuda).code == meant
    assert code_of_command(["nvcc", *answer.nv_sm]) == meant
    admits_it = any("PyTorch's list cannot express" in warning for warning in answer.warnings)
    assert admits_it == (not meant.ptx <= meant.cubins)
    if not admits_it:
        assert resolve(answer.torch, cuda).code == meant


@seeded
@given(written_lists(), st.sampled_from(toolkits()))
def test_skipping_leaves_only_what_the_toolkit_has_and_keeps_ptx(written, kit):
    _, text, meant = written
    try:
        answer = resolve(text, kit.version, skip_unsupported=True)
    except ArchError as error:
        assert "nothing to build" in error.fix or "both" in error.cause
        return
    assert meant.cubins & set(kit.targets) <= set(answer.cubins)
    assert set(answer.code.targets) <= set(kit.targets)
    assert bool(answer.ptx) == bool(meant.ptx)


@settings(seeded, max_examples=400)
@given(st.text() | near_misses, st.sampled_from(["11.0", "12.9", "13.0", "14.0"]), st.booleans())
def test_any_text_gives_an_answer_or_a_short_refusal(text, cuda, skip):
    try:
        answer = resolve(text, cuda, skip_unsupported=skip)
    except ArchError as error:
        assert error.fix and "\n" not in error.cause and len(str(error)) < 1000
    else:
        assert answer.code and resolve(answer.spec, cuda).code == answer.code


@seeded
@given(st.text() | near_misses, st.lists(near_misses, max_size=2))
def test_any_version_and_thresholds_give_an_answer_or_a_refusal(cuda, thresholds):
    for arguments in ({"cuda": cuda}, {"cuda": "13.0", "share_ptx": thresholds}):
        try:
            assert resolve("8.0", **arguments).cmake == "80-real"
        except ArchError as error:
            assert error.fix


@seeded
@given(st.lists(near_misses, max_size=5))
def test_no_command_line_breaks_the_flag_reader(argv):
    code = code_of_command(argv)
    assert not code or any(flag in " ".join(argv) for flag in ("-arch", "-gencode", "--generate"))


@pytest.mark.parametrize("unit", ["9", "8.0 x", "-gencode arch=compute_80,code=[", "a"])
def test_huge_input_gets_a_short_refusal(unit):
    with pytest.raises(ArchError) as raised:
        resolve(unit * 100_000, "13.0")
    assert len(str(raised.value)) < 300


@pytest.mark.parametrize("kit", toolkits(), ids=lambda kit: kit.version)
def test_portable_covers_every_gpu_and_has_nothing_to_spare(kit):
    def missed(cubins):
        runs_on = resolve([target.dotted for target in cubins], kit.version).runs_on
        wanted = [gpu for gpu in supported_gpus(kit) if not gpu.embedded]
        return [gpu for gpu in wanted if runs_on[str(gpu.capability)] != "cubin"]

    answer = resolve("portable", kit.version)
    assert (missed(answer.cubins), answer.warnings, answer.ptx) == ([], (), answer.cubins[-1:])
    assert all(missed(set(answer.cubins) - {target}) for target in answer.cubins)


def test_data_has_a_gpu_for_every_target_and_no_other():
    built = {target.capability for kit in toolkits() for target in kit.targets}
    assert built == {number for gpu in gpus() for number in gpu.numbers}
