"""What a bill of materials says, and what `depbuild about` makes of one."""

import json
import zipfile
from dataclasses import replace

import pytest
from support.released import RELEASES, samples_of

from depbuild import cli
from depbuild.base.errors import BuildError
from depbuild.commands.about import about, described
from depbuild.package.bill import bill_of
from depbuild.package.included import STATIC, Included
from depbuild.package.materials import Materials
from depbuild.recipe.lock import Package
from depbuild.recipe.model import ExtraSource, Recipe, Source, without_logins
from depbuild.recipe.rules import WEB_PAGE

A, B, C = ("a" * 64, "b" * 64, "c" * 64)
ZLIB = Package("zlib", "1.3", "h0_0", B, "linux-64")
PRIVATE = Package("ours", "2", "0", C, "noarch", channel="file:///home/me/channel")
MATERIALS = Materials(
    Recipe(version="1.0", license="MIT", cuda="13.0", source=Source(pypi="Solver", sha256=A)),
    library="solver",
    platform="linux-64",
    source_tree=C,
    patches={f"{9 - at}.patch": A for at in range(12)},
    locked=(ZLIB, PRIVATE),
    compilers=C,
    made_by="0.6.0",
    licences={B: "Zlib"},
    included=(Included("lib/a.so", STATIC, "libz.a", B), Included("bin/b", STATIC, "libz.a", B)),
)


def with_recipe(**keys):
    return replace(MATERIALS, recipe=without_logins(replace(MATERIALS.recipe, **keys)))


def wheel_with(folder, **files):
    with zipfile.ZipFile(path := folder / "x-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(f"x-1.dist-info/depbuild/{name}", text)
    return path


def packed(folder, bill):
    record = json.dumps({"format": 3, "library": "solver", "variant": "cuda130"})
    return wheel_with(folder, **{"depbuild.json": record, "sbom.cdx.json": bill})


def test_each_package_of_a_build_lists_only_what_its_own_files_hold(tmp_path):
    runtime, headers = (bill_of(MATERIALS, "x", [name]) for name in ("lib/a.so", "include/a.h"))
    (found,) = about(packed(tmp_path, runtime))["static"]
    assert (found["files"], found["package"]["license"]) == (["lib/a.so"], "Zlib")
    assert about(packed(tmp_path, headers))["static"] == []
    scopes = [
        one["scope"]
        for bill in (runtime, headers)
        for one in json.loads(bill)["components"]
        if one["name"] == "zlib"
    ]
    assert scopes == ["required", "excluded"]


def test_neither_chance_nor_order_changes_the_bytes(tmp_path):
    turned = replace(MATERIALS, locked=MATERIALS.locked[::-1], included=MATERIALS.included[::-1])
    bill = bill_of(MATERIALS, "x", ["lib/a.so", "bin/b"])
    assert bill == bill_of(turned, "x", ["bin/b", "lib/a.so"])
    assert [one["name"] for one in about(packed(tmp_path, bill))["patches"]] == [*MATERIALS.patches]


@pytest.mark.parametrize(
    ("source", "urls"),
    [
        (
            Source(url="https://me:secret@a.example/é%.tgz?key=secret"),
            ["https://a.example/%C3%A9%25.tgz"],
        ),
        (Source(git="git@a.example:me/x.git"), ["ssh://git@a.example/me/x.git"]),
        (Source(git="https://secret@a.example/x"), ["https://a.example/x"]),
        (
            Source(url="file:///home/me/x.tgz", mirrors=("http://a.example/x",)),
            ["http://a.example/x"],
        ),
        (Source(git="/home/me/x"), []),
        (Source(path="/home/me/x"), []),
    ],
)
def test_no_credential_or_path_is_in_it(tmp_path, source, urls):
    extra = ExtraSource(folder="./dep/fmt", url=source.url, mirrors=source.mirrors, git=source.git)
    bill = bill_of(with_recipe(source=source, extra_sources=(extra,)), "x", [])
    assert "secret" not in bill and "home" not in bill
    found = about(packed(tmp_path, bill))
    assert found["source"]["urls"] == found["extra_sources"][0]["urls"] == urls
    assert found["extra_sources"][0]["folder"] == "dep/fmt"


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("bsd-3-clause", {"license": {"id": "BSD-3-Clause"}}),
        ("MIT or Apache-2.0", {"expression": "MIT OR Apache-2.0"}),
        ("LicenseRef-NVIDIA-Proprietary", {"expression": "LicenseRef-NVIDIA-Proprietary"}),
        ("BSD", {"license": {"name": "BSD"}}),
        ("MIT AND (", {"license": {"name": "MIT AND ("}}),
    ],
)
def test_a_licence_is_spdx_only_where_it_is(given, written):
    bill = json.loads(bill_of(with_recipe(license=given), "x", []))
    assert bill["metadata"]["component"]["licenses"] == [written]


def test_a_bill_that_breaks_the_schema_is_not_written():
    with pytest.raises(BuildError, match="not valid CycloneDX"):
        bill_of(replace(MATERIALS, patches={"x.patch": "no hash"}), "x", [])


def test_a_packages_text_cannot_steer_the_terminal(tmp_path):
    bill = bill_of(with_recipe(summary="fast\x1b[2J"), "x", [])
    assert "fast\\x1b[2J" in described(about(packed(tmp_path, bill)))


@pytest.mark.parametrize("release", RELEASES)
def test_an_earlier_releases_package_tells_what_it_recorded(release, capsys):
    (package,) = samples_of(release).glob("project/dist/*/*.conda")
    found = about(package)
    assert (found["name"], found["license"], found["static"]) == ("small-cuda130", "MIT", None)
    assert [one["name"] for one in found["patches"]] == ["targets.patch"]
    assert "cuda-nvcc 13.0.88" in described(found) and "not recorded" in described(found)
    assert cli.main(["about", str(package), "--sbom"]) == 2
    assert "wrote no bill of materials" in capsys.readouterr().err


@pytest.mark.parametrize("bill", ["{", "[]", "{}", '{"metadata": {"component": 1}}', None])
def test_a_damaged_or_foreign_package_is_refused(tmp_path, capsys, bill):
    package = packed(tmp_path, bill) if bill else wheel_with(tmp_path, other="")
    assert cli.main(["about", str(package)]) == 2
    assert ("is damaged" if bill else "that depbuild built") in capsys.readouterr().err


@pytest.mark.parametrize(
    "text", ["a.example", "file:///x", "https://me@a.example", "https://a.example/\nName: x"]
)
def test_a_homepage_is_a_web_page_with_no_login(text):
    assert WEB_PAGE.allows("https://a.example/@me#top") and not WEB_PAGE.allows(text)
