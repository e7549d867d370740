"""What is decided about a stack before any work: order, variants, locks and mistakes."""

import json

import pytest
from support.http_server import Server, serve
from support.scaffolding import Scaffolding, sha256, tarball
from support.stacks import StackProject

from depbuild.plan import catalog


@pytest.fixture
def here(tmp_path, monkeypatch, capsys):
    project = Scaffolding(tmp_path, monkeypatch, capsys)
    StackProject.add_layers(project, {"12.8": None, "13.0": None})
    return project


def planned(here, *names):
    recipes = json.loads(here.call("plan", "--json", *names).out)["recipes"]
    return {recipe["name"]: recipe for recipe in recipes}


def test_the_plan_has_the_order(here):
    assert list(planned(here, "top-cuda130")) == ["base-cuda130", "mid-cuda130", "top-cuda130"]
    assert "top-cuda128 1.0 for 8.0, after mid-cuda128\n" in here.call("plan").out


def test_the_matrix_has_what_a_nightly_recipe_requires(here):
    for library in ("base", "tiny"):
        here.set({"nightly": False}, library)
    matrix = json.loads(here.call("plan", "--json").out)["matrix"]["include"]
    assert {job["name"].partition("-")[0] for job in matrix} == {"base", "mid", "top"}


def test_a_variant_overrides_the_toolkits_file_which_overrides_the_shared_one(here):
    here.append("recipes/tiny/cuda130.toml", 'version = "2"\nsummary = "13"\n')
    here.write("recipes/tiny/cuda128.toml", 'cuda = "12.8"\n[variants.own]\n')
    variants = {"a": {"version": "3", "name": "t-{{ toolkit }}"}, "b": {"toolkits": "cuda12*"}}
    here.set({"variants": variants, "only_variants": True})
    found = planned(here, "tiny-*")
    assert {name: (one["package"], one["version"]) for name, one in found.items()} == {
        "tiny-cuda128-a": ("t-cuda128", "3"),
        "tiny-cuda128-b": ("tiny-cuda128-b", "1.0"),
        "tiny-cuda128-own": ("tiny-cuda128-own", "1.0"),
        "tiny-cuda130-a": ("t-cuda130", "3"),
    }
    assert here.recipe("tiny-cuda130-a").summary == "13"
    assert "The variant b is for cuda12*." in here.refused("build", "tiny-cuda130-b")
    assert "tiny has no variant c." in here.refused("build", "tiny-cuda130-c")
    assert "has only_variants = true" in here.refused("build", "tiny-cuda130")
    here.append("recipes/tiny/recipe.toml", "broken")
    assert "not valid TOML" in here.refused("build", "tiny-cuda130-a")


@pytest.mark.parametrize(
    ("bound", "recipe"),
    [("", "base-cuda130-new"), (" <1.10", "base-cuda130"), (" >= 1.2 , <2", "base-cuda130-new")],
)
def test_the_newest_version_that_fits_is_required(here, bound, recipe):
    here.set({"version": "1.9"}, "base")
    here.set({"variants": {"new": {"version": "1.10", "name": "base-{{ toolkit }}"}}}, "base")
    here.set({"requires": ["base-{{ toolkit }}" + bound]}, "mid")
    assert planned(here, "mid-cuda130")["mid-cuda130"]["requires"] == [recipe]


SAME_NAME = {"v": {"name": "base-{{ toolkit }}"}}


@pytest.mark.parametrize(
    ("library", "keys", "message"),
    [
        (
            "base",
            {"requires": ["top-{{ toolkit }}"]},
            "top-cuda130 -> mid-cuda130 -> base-cuda130 -> top-cuda130",
        ),
        ("top", {"run_requires": ["top-cuda130"]}, "top-cuda130 -> top-cuda130"),
        ("top", {"requires": ["mid-cuda128"]}, "built for cuda128, which cuda130 cannot use"),
        ("top", {"requires": ["mid-cuda132"]}, "Add it with `depbuild new mid --cuda 13.2`"),
        ("top", {"requires": ["mid-cuda130 >=2"]}, "no recipe meets mid-cuda130 >=2"),
        ("top", {"requires": ["mid-{{ tolkit }}"]}, "Did you mean toolkit?"),
        ("top", {"archs": "8.0;9.0"}, "top-cuda130 would serve 9.0 (H100), but it requires mid"),
        ("mid", {"archs": "8.0+PTX"}, "12.0 (RTX 5090), but it requires base-cuda130"),
        ("base", {"variants": SAME_NAME}, "would both write base-cuda130 1.0"),
        ("top", {"name": "top"}, "top-cuda128 and top-cuda130 would both write top 1.0"),
        ("top", {"name": "Top"}, "name: conda does not allow 'Top'"),
        ("top", {"variants": ["a"]}, "variants: must be tables"),
        ("top", {"variants": {"A/b": {}}}, "conda does not allow 'A/b'"),
        ("top", {"variants": {"t2": {"9": {}}}}, 'write [variants."t2.9"]'),
        ("top", {"variants": {"a": {"toolkits": [13.0]}}}, "variants.a.toolkits: must be"),
        ("top", {"variants": {"a": {"only_variants": True}}}, "Move it above"),
        ("top", {"variants": {"a": {"toolkits": ["cuda13"]}}}, "variants.a.toolkits: must be"),
        ("top", {"requires": ["mid-cuda130 1.0 h*"]}, "names a build"),
        ("top", {"only_variants": True}, "only_variants: there is no variant"),
        ("top", {"toolkits": ["cuda130"]}, "Move it below [variants.NAME]"),
        ("top", {"channels": ["../dist"]}, "file:///PATH for a folder"),
        ("top", {"constrains": ["a::b"]}, "constrains: 'a::b' is not a plain"),
        ("base", {"license": None}, "recipes/base/recipe.toml: license: missing"),
    ],
)
def test_a_mistake_stops_the_stack_before_any_work(here, library, keys, message):
    here.set(keys, library)
    told = here.call("build", "top-cuda130", status=2).err
    assert message in told
    assert not list(here.root.glob("build/*/state/*.done"))


def test_mistakes_about_variants_name_them(here):
    here.set({"variants": {"v": {"archz": "9.0"}, "w": {}}}, "base")
    assert "recipe.toml: [variants.v]: archz: unknown" in here.refused("build", "base-cuda130-v")
    here.set({"requires": ["base-cuda130-x"]}, "mid")
    assert "base has no variant x" in here.refused("build", "mid-cuda130")
    here.set({"requires": ["base-cuda130"]}, "mid")
    here.set({"requires": ["mid-cuda130", "base-cuda130-w"]}, "top")
    assert "bring base-cuda130 and base-cuda130-w together" in here.refused("build", "top-cuda130")
    here.write("recipes/base/cuda130-w.toml", 'cuda = "13.0"\n')
    assert "a variant and a file both make" in here.refused("build", "base-cuda130-w")


def test_a_dependency_that_cannot_be_read_is_the_one_to_blame(here):
    here.set({"requires": ["libbase-{{ toolkit }}"]}, "mid")
    here.append("recipes/base/recipe.toml", 'name = "libbase-{{ toolkit }}')
    assert "base/recipe.toml: line 7: not valid" in here.refused("build", "mid-cuda130")


def test_a_dependency_may_serve_more_and_may_serve_by_ptx(here):
    here.set({"archs": "7.5+PTX"}, "base")
    here.set({"archs": "8.0;12.0+PTX"}, "mid")
    assert "top-cuda130" in planned(here, "top-cuda130")


def test_a_lock_has_outside_packages_at_the_versions_asked_for_below(here):
    here.offer({"zlib": ["1.2", "1.3"], "cmake": ["3.31.8", "4.0.1", "4.1.0"]})
    here.set({"requires": ["zlib <1.3", "cmake <4"]}, "base")
    here.set({"requires": ["mid-{{ toolkit }}", "zlib"]}, "top")
    here.call("lock", "base-cuda130", "top-cuda130")
    assert '"cmake", version = "3.31.8"' in here.read("recipes/base/cuda130.lock")
    lock = here.read("recipes/top/cuda130.lock")
    assert 'requires = ["zlib"]' in lock
    assert '"zlib", version = "1.2"' in lock and '"cmake", version = "4.1.0"' in lock


def test_a_new_toolkit_goes_to_every_layer_and_variant(here):
    here.set({"requires": ["top-{{ toolkit }}"], "only_variants": True, "variants": {"a": {}}})
    assert "which no recipe builds" in here.refused("new", "mid", "--cuda", "13.2")
    here.call("new", "--all", "--cuda", "13.2")
    locks = sorted(f"{path.parent.name}/{path.stem}" for path in here.root.glob("recipes/*/*.lock"))
    assert locks == ["base/cuda132", "mid/cuda132", "tiny/cuda132-a", "top/cuda132"]


def test_a_bump_leaves_a_variant_or_moves_it_alone(here):
    archives = {v: tarball({"LICENSE": v}) for v in ("0.9", "0.9.1", "1.0", "1.1")}
    with Server() as server:
        for version, archive in archives.items():
            server.route(f"/tiny-{version}.tar.gz", serve(archive))
        url = server.url("/tiny-{{ version }}.tar.gz")
        old = {"version": "0.9", "source": {"sha256": sha256(archives["0.9"])}}
        here.set({"source": {"url": url, "sha256": sha256(archives["1.0"])}})
        here.set({"variants": {"v0.9": old | {"name": "tiny-{{ toolkit }}"}}})
        assert "doit build tiny-cuda130-v0.9" in here.refused("bump", "tiny", "0.9")
        assert "as [variants.v0.9] pins it" in here.call("bump", "tiny", "1.1").out
        here.call("bump", "tiny-cuda130-v0.9", "0.9.1")
    for name, version in (("tiny-cuda130", "1.1"), ("tiny-cuda130-v0.9", "0.9.1")):
        recipe = here.recipe(name)
        assert (recipe.version, recipe.source.sha256) == (version, sha256(archives[version]))


def test_a_patch_of_a_variant_is_its_own(here):
    here.set({"variants": {"a": {}}})
    here.add_doit().doit("tiny-cuda130-a:patch")
    here.append("build/tiny-cuda130-a/src/LICENSE", "More.\n")
    here.call("patch", "tiny-cuda130-a")
    assert here.recipe("tiny-cuda130-a").patches == ("edits-1.patch",)
    assert here.recipe("tiny-cuda130").patches == ()


def add_chain(here, length):
    for number in range(length):
        requires = [f"l{number - 1}-cuda130"] if number else []
        here.write(
            f"recipes/l{number}/cuda130.toml",
            f'cuda = "13.0"\nversion = "1"\nlicense = "MIT"\narchs = "8.0"\n'
            f'requires = {json.dumps(requires)}\n[source]\npath = "base"\n',
        )


def test_a_chain_of_recipes_has_a_limit_however_it_is_reached(here, monkeypatch):
    monkeypatch.setattr(catalog, "LONGEST_CHAIN", 5)
    add_chain(here, 6)
    assert len(planned(here, "l4-cuda130")) == 5
    here.set({"requires": [f"l{number}-cuda130" for number in range(5)]})
    for command in ("plan", "build", "lock"):
        for library in ("l5", "tiny"):
            told = here.call(command, f"{library}-cuda130", status=2).err
            assert "requires: starts a chain of more than 5 recipes" in told


@pytest.mark.slow
def test_the_longest_chain_is_within_pythons_and_doits_means(here):
    add_chain(here, catalog.LONGEST_CHAIN)
    top = f"l{catalog.LONGEST_CHAIN - 1}-cuda130"
    assert len(planned(here, top)) == catalog.LONGEST_CHAIN
    here.add_doit().doit("clean", "--clean-dep", top)
    here.env["DEPBUILD_CACHE"] = str(here.root / "empty")
    outcomes = StackProject.outcomes(here, "build", top, "--offline", status=1)
    assert outcomes[top]["note"] == "it requires l0-cuda130, which failed"
