"""`build --quick`: a rehearsal of every step, whose package can never pass for a real one."""

import json
import shutil

import pytest
from support.projects import NAME
from support.stacks import StackProject

UNOPTIMISED = """\
#ifdef __OPTIMIZE__
const char *how_{0} = "with the optimiser: {0}";
#else
const char *how_{0} = "as written: {0}";
#endif
"""


def test_it_builds_one_target_without_optimisers_and_is_never_published(project, tmp_path):
    project.add_small("", {"h.c": UNOPTIMISED.format("c")}, sources="h.c")
    project.append("tiny/k.cu", UNOPTIMISED.format("cu"))
    project.set({"archs": "9.0;8.0;10.0+PTX"})
    quick = project.build("--quick")
    (path,), files = quick["artifacts"], project.files(quick)
    assert path.startswith("dist/trial/linux-64/") and "-unoptimised_h" in path
    assert quick["ran"][-3:] == ["package", "test", "channel"]
    record = json.loads(files["info/depbuild.json"])
    assert (record["quick"], record["gpu_targets"]["cubins"]) == (True, ["80"])
    library = files["lib/libtiny.so"]
    assert b"as written: c\0" in library and b"as written: cu\0" in library
    assert b"-O 0" in library  # ptxas notes its options in the cubin
    assert not list(project.root.glob("recipes/tiny/times*"))

    shutil.move(project.root / "dist/trial/linux-64", project.channel)
    refused = project.run("publish", (tmp_path / "www").as_uri(), status=2)
    assert "built with --quick" in refused.stderr and not list(tmp_path.glob("www/*"))


@pytest.mark.slow
def test_a_later_trial_gets_nothing_of_it(cold):
    cold.add_small().append("tiny/k.cu", UNOPTIMISED.format("cu"))
    (quick,) = cold.build("--quick")["artifacts"]
    assert "identical, byte for byte" in cold.run("rebuild", quick).stdout
    later = cold.build("--archs", "8.0")
    library = cold.files(later)["lib/libtiny.so"]
    assert b"with the optimiser: cu" in library and b"-O 0" not in library
    assert "unoptimised" not in later["artifacts"][0]
    assert (later["compiled"]["local"], later["target_steps_reused"]) == (1, 0)
    assert cold.build("--archs", "8.0", name=NAME)["status"] == "up-to-date"


@pytest.mark.slow
def test_a_stack_is_rehearsed_for_its_top_recipes_target(tmp_path, shared_compiler_cache, locked):
    project = StackProject(tmp_path / "project", shared_compiler_cache)
    project.add_layers({"13.0": locked("13.0")}).set({"archs": "7.5;8.0"}, "base")
    built = project.outcomes("build", "mid-cuda130", "--quick")
    assert [one["runs_on"]["8.0"] for one in built.values()] == ["cubin", "cubin"]
    assert all("-unoptimised_h" in one["artifacts"][0] for one in built.values())


@pytest.mark.parametrize(
    ("archs", "one"),
    [("9.0a;10.0f", "9.0a"), ("10.0;9.0a;12.0+PTX", "9.0a+PTX"), ("compute_80", "8.0+PTX")],
)
def test_its_target_is_the_lowest(project, archs, one):
    project.set({"archs": archs})
    assert json.loads(project.run("plan", "--quick", "--json").stdout)["recipes"][0]["archs"] == one
