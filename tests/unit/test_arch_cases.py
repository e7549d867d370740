"""The resolver against the cases and the measured targets in tests/data/."""

import json
from pathlib import Path

import pytest

from depbuild import arch
from depbuild.cli import main

DATA = Path(__file__).parents[1] / "data"
CASES = json.loads((DATA / "arch-cases.json").read_text())
MEASURED = json.loads((DATA / "nvcc-targets.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["why"])
def test_case(case, capsys):
    status = main(["archs", case["spec"], "--cuda", case["cuda"], "--json", *case.get("flags", [])])
    printed = capsys.readouterr()
    if "error" in case:
        assert (status, printed.out) == (2, "")
        for word in case["error"]:
            assert word in printed.err
        return
    answer = json.loads(printed.out)
    assert (status, answer["cubins"], answer["ptx"]) == (0, case["cubins"], case["ptx"])
    assert case.get("runs_on", {}).items() <= answer["runs_on"].items()
    for word in case.get("warns", []):
        assert word in " ".join(answer["warnings"])
        assert word in printed.err


@pytest.mark.parametrize("cuda", MEASURED)
def test_toolkit_has_what_its_ptxas_accepts(cuda):
    toolkit = arch.toolkit(MEASURED[cuda]["ptxas"])
    assert (toolkit.version, toolkit.is_known) == (cuda, True)
    assert [str(target) for target in toolkit.targets] == MEASURED[cuda]["targets"]
