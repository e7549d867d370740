"""`depbuild outdated`, against a real web server, index, conda channel and git repositories."""

import gzip
import json
import shlex
import shutil
import threading

import psutil
import pytest
from support.http_server import serve, silence, status
from support.scaffolding import PACKAGES, Scaffolding, snapshot
from support.upstreams import Upstreams

from depbuild.recipe.project import Project
from depbuild.scaffold.outdated import findings_for
from depbuild.scaffold.outdated.listings import Upstream
from depbuild.scaffold.outdated.questions import Question, Reply
from depbuild.scaffold.upstream import listing_for, versions_among

ARCHIVE = "lib/lib-{{ version }}.tar.gz"


class Libraries(Scaffolding):
    def add(self, library, source=None, version="1.0", *, toolkits=("rocm64",), **keys):
        """A recipe for ROCm has no toolkits to ask for, which spares most tests the solver."""
        self.write(f"recipes/{library}/recipe.toml", 'license = "MIT"\n')
        source = {f"source.{key}": value for key, value in (source or {"path": "tiny"}).items()}
        self.set({"version": version, **keys, **source}, library)
        for name in toolkits:
            own = f'{name[:4]} = "{name[4:-1]}.{name[-1]}"\n'
            self.write(f"recipes/{library}/{name}.toml", own)

    def found(self, *names, status=0):
        before = snapshot(self.root)
        printed = self.call("outdated", "--json", *names, status=status)
        assert snapshot(self.root) == before
        return json.loads(printed.out)["findings"]

    def take(self, findings):
        """Run each command as a shell would."""
        for command in filter(None, (finding["command"] for finding in findings)):
            program, *words = shlex.split(command)
            assert program == "depbuild"
            self.call(*words)


@pytest.fixture
def upstreams(tmp_path, monkeypatch):
    with Upstreams(tmp_path / "served") as running:
        for name, value in running.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("DEPBUILD_HTTP_TIMEOUT", "10")
        yield running


@pytest.fixture
def here(tmp_path, monkeypatch, capsys, upstreams):
    project = Libraries(tmp_path, monkeypatch, capsys)
    shutil.rmtree(project.root / "recipes/tiny")
    return project


def column(findings, key):
    return [finding[key] for finding in findings]


def by_name(findings, key):
    return dict(zip(column(findings, "name"), column(findings, key), strict=True))


def test_each_kind_of_source_is_offered_its_newest_release_and_is_then_current(here, upstreams):
    forge = "owner/forge/archive/refs/tags/v{{ version }}.tar.gz"
    here.add("git", upstreams.tag("git", "1.9"), "1.9")
    here.add("url", upstreams.archive(ARCHIVE, "1.9"), "1.9")
    here.add("pypi", upstreams.sdist("pypi", "1.9"), "1.9")
    here.add("forge", upstreams.archive(forge, "1.9"), "1.9")
    here.add("nested", upstreams.archive("nested/{{ version }}/src.tgz", "1.9"), "1.9")
    commit = upstreams.git("git", "rev-parse", "HEAD")
    here.add("commit", {"git": "../served/git.work", "rev": commit}, "1.9")
    upstreams.tag("git", "1.10")
    upstreams.more_tags("git", "v2.0rc1", "v2.0-beta", "v3.0-docs", "python-v4.0", "v20240131")
    upstreams.tag("owner/forge", "1.10")
    for version in ("1.8", "1.10", "2.0rc1", "2.0.dev1"):
        for path in (ARCHIVE, forge, "nested/{{ version }}/src.tgz"):
            upstreams.archive(path, version)
        upstreams.sdist("pypi", version)
    upstreams.archive("lib/lib-docs-{{ version }}.tar.gz", "3.0")
    upstreams.sdist("pypi", "1.11", yanked=True)
    upstreams.wheel("pypi", "1.12")

    findings = here.found()
    names = ["commit", "forge", "git", "nested", "pypi", "url"]
    commands = {name: f"depbuild bump {name} 1.10" for name in names}
    commands["commit"] += " --rev v1.10"
    assert by_name(findings, "command") == commands
    here.take(findings)
    after = [(one["name"], one["version"], one["status"]) for one in here.found()]
    assert after == [(name, "1.10", "current") for name in names]


def test_a_line_ends_in_a_command_that_a_shell_takes(here, upstreams):
    here.add("lib", upstreams.archive(ARCHIVE, "1.0"))
    here.add("own")
    upstreams.archive(ARCHIVE, "1!0.1")
    upstreams.put("lib/lib-1!0.2.tar.gz/README", b"")
    upstreams.route("/lib/lib-1!0.2.tar.gz", status(403))
    assert here.call("outdated").out.splitlines() == [
        "lib  1.0 -> 1!0.1  newer  depbuild bump lib '1!0.1'",
        f"{' ' * 26}not 1!0.2: {upstreams.url('/lib/lib-1!0.2.tar.gz')}: HTTP status 403",
        "own  1.0           local  its source is a folder",
    ]


def test_a_release_whose_archive_is_missing_is_not_offered(here, upstreams):
    path = "lib/{{ version }}/src.tgz"
    here.add("lib", upstreams.archive(path, "1.0"))
    upstreams.put("lib/1.2/README", b"")
    [finding] = here.found()
    assert (finding["status"], finding["newer"], finding["command"]) == ("newer", "1.2", None)
    upstreams.archive(path, "1.1")
    [finding] = here.found()
    assert finding["command"] == "depbuild bump lib 1.1"
    assert finding["reason"] == f"not 1.2: {upstreams.url('/lib/1.2/src.tgz')}: HTTP status 404"


def test_a_pinned_variant_is_offered_only_the_fixes_to_its_series(here, upstreams):
    old = upstreams.archive(ARCHIVE, "1.0")
    here.add("lib", upstreams.archive(ARCHIVE, "2.0"), "2.0", toolkits=["rocm63", "rocm64"])
    variant = f'[variants.old]\nversion = "1.0"\nsource.sha256 = "{old["sha256"]}"\n'
    here.append("recipes/lib/recipe.toml", variant)
    assert by_name(here.found(), "status") == {"lib": "current", "lib-rocm63-old": "held"}
    for version in ("1.0.1", "1.1", "2.1"):
        upstreams.archive(ARCHIVE, version)
    here.take(here.found())
    versions = [here.recipe(f"lib-rocm64{variant}").version for variant in ("", "-old")]
    assert versions == ["2.1", "1.0.1"]


def test_a_library_moves_only_as_far_as_all_its_sources_go(here, upstreams):
    fork = "fork/lib-{{ version }}.tar.gz"
    here.add("lib", upstreams.archive(ARCHIVE, "1.0"), toolkits=["rocm62", "rocm63", "rocm64"])
    own = "".join(f'source.{k} = "{v}"\n' for k, v in upstreams.archive(fork, "1.0").items())
    here.append("recipes/lib/rocm63.toml", own)
    here.append("recipes/lib/rocm62.toml", 'version = "1.0"\n')
    for path, version in ((ARCHIVE, "1.1"), (ARCHIVE, "1.2"), (fork, "1.1")):
        upstreams.archive(path, version)
    [finding] = here.found("lib-rocm64")
    assert finding["reason"] == "not 1.2: 1.2 is not known to be at the source of lib-rocm63"
    here.take([finding])
    assert [here.recipe(f"lib-rocm6{n}").version for n in (2, 3, 4)] == ["1.0", "1.1", "1.1"]


def test_sources_are_asked_side_by_side_and_once_each(here, upstreams):
    both_are_asking = threading.Barrier(2, timeout=20)

    def page(handler):
        both_are_asking.wait()
        serve(b"<a href=lib-1.0.tar.gz>")(handler)

    for library, folder in {"a": "one", "b": "one", "c": "two"}.items():
        source = upstreams.archive(f"{folder}/lib-{{{{ version }}}}.tar.gz", "1.0")
        here.add(library, source, toolkits=["rocm63", "rocm64"])
        upstreams.route(f"/{folder}/", page)
    assert column(here.found(), "status") == ["current"] * 3
    assert sorted(request.path for request in upstreams.requests) == ["/one/", "/two/"]


def test_a_source_that_cannot_be_asked_is_named_and_costs_no_other(here, upstreams, monkeypatch):
    monkeypatch.setenv("DEPBUILD_HTTP_TIMEOUT", "2")
    cut = gzip.compress(b"<a href=lib-1.0.tar.gz>" * 99)[:-9]
    replies = {
        "forbidden": (status(403), "HTTP status 403"),
        "busy": (status(503, {"Retry-After": 999}), "HTTP status 503"),
        "login": (serve(b"<form>Sign in</form>"), "does not list lib-1.0.tar.gz"),
        "cut": (serve(cut, {"Content-Encoding": "gzip"}), "gzip data is damaged"),
    }
    for name, (reply, _) in replies.items():
        upstreams.route(f"/{name}/", reply)
        url = upstreams.url(f"/{name}/lib-{{{{ version }}}}.tar.gz?key=secret", login="me:secret")
        here.add(name, {"url": url, "sha256": "0" * 64})
    here.add("gone", {"git": upstreams.url("/gone.git", login="me:secret"), "rev": "v1.0"})
    here.add("good", upstreams.archive(ARCHIVE, "1.0"))

    printed = here.call("outdated", "--json", status=1)
    assert "secret" not in printed.out + printed.err
    findings = json.loads(printed.out)["findings"]
    statuses = dict.fromkeys([*replies, "gone"], "unknown") | {"good": "current"}
    assert by_name(findings, "status") == statuses
    reasons = by_name(findings, "reason")
    for name, (_, reason) in (replies | {"gone": (None, "not found")}).items():
        assert reasons[name].startswith(upstreams.url(f"/{name}"))
        assert reason in reasons[name]


def test_what_tells_nothing_of_other_versions_is_not_called_current(here, upstreams):
    tagged = upstreams.tag("lib", "1.0")
    upstreams.put("v1.0/lib-1.0.1.tgz", b"")
    series = upstreams.url("/v{{ version[:3] }}/lib-{{ version }}.tgz")
    here.add("series", {"url": series, "sha256": "0" * 64})
    here.add("latest", upstreams.archive("latest.tgz", "1.0"))
    here.add("branch", tagged | {"rev": "main"})
    here.add("commit", tagged | {"rev": upstreams.git("lib", "rev-parse", "HEAD")}, "0.1")
    here.add("odd", tagged, "1.0w")
    here.add("mistake", tagged, colour="red")
    here.write("recipes/torn/rocm64.toml", "[")
    assert by_name(here.found(status=2), "status") == {
        **dict.fromkeys(["series", "odd"], "unknown"),
        **dict.fromkeys(["latest", "branch", "commit"], "fixed"),
        **dict.fromkeys(["mistake-rocm64", "torn-rocm64"], "broken"),
    }


def test_a_release_in_another_spelling_is_not_passed_over(here, upstreams):
    here.add("tag", upstreams.tag("tag", "1.0"))
    upstreams.more_tags("tag", "2.0")
    here.add("xz", upstreams.archive(ARCHIVE, "1.0"))
    upstreams.archive(ARCHIVE.replace(".gz", ".xz"), "2.0")
    found = here.found()
    assert {(one["status"], one["newer"], one["command"]) for one in found} == {
        ("newer", "2.0", None)
    }
    assert "lib-2.0.tar.xz" in found[1]["reason"]


@pytest.mark.parametrize(
    ("template", "version", "names", "offered", "respelled"),
    [
        ("v@", "1.0", "lib-2.0 release-3_1 0.9", "", "3.1 2.0"),
        ("lib-@", "1.0", "v2.0", "", "2.0"),
        ("v@", "1.0", "v1.1 2.0 1.1", "1.1", "2.0"),
        ("v@", "1.1.1b", "v1.1.1 v1.1.1a v1.1.1w", "", "1.1.1w"),
        ("v@", "1.1.1a", "v1.1.1b", "", "1.1.1b"),
        ("v@", "1.0", "v1.0-p1 v1.0p2", "", "1.0.post2 1.0.post1"),
        ("v@", "1.0", "1.0 1.0.0 2.0rc1 2.0-rc.1 v2.0b python-v4.0 3.0-docs 7", "", ""),
        ("v@", "1.0", "v2024.01.31 v2024.1.31 2024-01-31 v20240131", "", ""),
        ("v@", "1.0", "v2024.1", "2024.1", ""),
        ("v@", "2023.12.01", "v2024.01.31", "2024.01.31", ""),
        ("python-v@", "1.0", "v2.0 python-1.1", "", "1.1"),
        ("lib-@-1.tgz", "1.0", "lib-2.0.tgz.asc lib-2.0-win64.zip lib2-3.0.tgz", "", ""),
        ("lib-@.tgz", "1.0", "lib-2.0-src.zip", "", "2.0"),
    ],
)
def test_which_names_are_newer_releases(template, version, names, offered, respelled):
    question = Question("https://example.org/lib.git", Reply, ())
    source = Upstream(version, question, template.replace("@", "{{ version }}"))
    found = source.releases(Reply([template.replace("@", version), *names.split()]))
    assert (found.fault, [*found.newer]) == ("", offered.split())
    assert [one.version for one in found.respelled] == respelled.split()


def test_names_choose_recipes_and_a_wrong_one_is_refused(here):
    here.add("a", toolkits=["rocm63", "rocm64"])
    here.add("b")
    assert column(here.found("recipes/a/"), "recipes") == [["a-rocm63", "a-rocm64"]]
    assert column(here.found("*-rocm64"), "recipes") == [["a-rocm64"], ["b-rocm64"]]
    assert "no recipe matches 'c'" in here.refused("outdated", "c")


def test_offline_asks_nobody_and_calls_nothing_current(here, upstreams):
    here.add("lib", upstreams.archive(ARCHIVE, "1.0"), toolkits=["cuda130"])
    project = Project.at(here.root)
    findings = findings_for(project, project.recipes(), offline=True)
    assert by_name(findings, "status") == dict.fromkeys(
        ["lib", "cuda-nvcc", "cuda-toolkit"], "unknown"
    )
    assert upstreams.requests == []


def test_newer_toolkits_come_from_conda_or_else_from_wheels(here, upstreams):
    here.add("lib", toolkits=["cuda130"])
    here.add("wheels", toolkits=["cuda130"], toolchain="pypi")
    for version in ("13.2.0", "13.4.0", "13.4.1", "13.5.0rc1"):
        upstreams.wheel("cuda-toolkit", version)
    upstreams.wheel("cuda-toolkit", "13.3.0", yanked=True)
    assert column(here.found()[2:], "command") == [
        "depbuild new lib --cuda 13.2",
        "depbuild new lib --cuda 13.4 --toolchain pypi",
        "depbuild new wheels --cuda 13.2 --toolchain pypi",
        "depbuild new wheels --cuda 13.4 --toolchain pypi",
    ]


@pytest.mark.slow
def test_the_commands_for_toolkits_work_in_the_order_given(here, upstreams):
    """The channel has nvcc 13.3 and not the rest of it, and CUDA 13 cannot build for 7.0."""
    here.offer({"cuda-nvcc": [*PACKAGES["cuda-nvcc"], "13.3.1", "13.6.0rc1"]})
    upstreams.toolkit("13.3.0")
    here.add("base", toolkits=["cuda128"], archs="7.0;8.0")
    here.add("app", toolkits=["cuda130"], archs="8.0", requires=["base-{{ toolkit }}"])
    here.write("recipes/base/cuda130.toml", 'cuda = "13.0"\narchs = "8.0"\n')
    here.add("volta", toolkits=["cuda128"], archs="7.0;8.0", toolchain="system")
    findings = [finding for finding in here.found() if finding["kind"] == "toolkit"]
    assert column(findings, "command") == [
        "depbuild new base --cuda 13.2",
        "depbuild new base --cuda 13.3 --toolchain pypi",
        "depbuild new volta --cuda 13.0 --skip-unsupported --toolchain conda",
        "depbuild new volta --cuda 13.2 --skip-unsupported --toolchain conda",
        "depbuild new volta --cuda 13.3 --skip-unsupported --toolchain pypi",
        "depbuild new app --cuda 13.2",
        "depbuild new app --cuda 13.3 --toolchain pypi",
    ]
    assert "cuda-version 13.3" in findings[1]["reason"]
    assert "cannot build for 7.0" in findings[2]["reason"]
    assert findings[5]["reason"] == "first add CUDA 13.2 to base"
    here.take(findings)
    assert column(here.found(), "status") == ["local"] * 3 + ["current"] * 3


@pytest.mark.slow
def test_a_toolkit_that_new_would_refuse_has_no_command(here, upstreams):
    upstreams.toolkit("13.0.0")
    here.add("lib", toolkits=["cuda130"], name="same")
    here.add("torn", toolkits=["cuda130"], colour="red")
    findings = here.found(status=2)[2:]
    assert by_name(findings, "command") == {"lib": None, "torn": None}
    assert "would both write same 1.0" in findings[0]["reason"]
    assert "would both write same 1.0" in here.refused("new", "lib", "--cuda", "13.2")


@pytest.mark.slow
def test_an_index_that_fails_beside_one_that_answers_leaves_doubt(here, upstreams, monkeypatch):
    upstreams.toolkit("13.2.0")
    here.add("lib", upstreams.sdist("lib", "1.0"), toolkits=["cuda132"])
    assert column(here.found(), "status") == ["current", "current"]
    for project in ("lib", "cuda-toolkit"):
        upstreams.route(f"/private/{project}/", status(401))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", upstreams.url("/private"))
    assert by_name(here.found(status=1), "status") == {"lib": "unknown", "cuda-toolkit": "unknown"}


@pytest.mark.slow
def test_servers_that_never_finish_are_given_up(here, upstreams, monkeypatch):
    def endless(handler):
        handler.begin(200, {})
        while not handler.server.closing.wait(0.1):
            handler.wfile.write(b" " * 1024)

    monkeypatch.setenv("DEPBUILD_HTTP_TIMEOUT", "1.5")
    monkeypatch.setenv("DEPBUILD_CONDA_CHANNEL", upstreams.url("/conda"))
    for subdir in ("noarch", "linux-64", "linux-aarch64"):
        upstreams.route(f"/conda/{subdir}/repodata_shards.msgpack.zst", silence)
    upstreams.route("/lib/", endless)
    upstreams.route("/git.git/info/refs", silence)
    upstreams.toolkit("13.0.0")
    here.add("url", upstreams.archive(ARCHIVE, "1.0"), toolkits=["cuda130"])
    here.add("git", upstreams.tag("git", "1.0"))
    assert by_name(here.found(status=1), "reason") == {
        "git": f"{upstreams.url('/git.git')}: no answer in 1.5 s",
        "url": f"{upstreams.url('/lib/')}: no whole answer in 9 s",
        "cuda-nvcc": "the conda channel: no whole answer in 9 s",
    }
    assert psutil.wait_procs(psutil.Process().children(recursive=True), timeout=20)[1] == []


@pytest.mark.parametrize(
    ("path", "listing"),
    [
        ("/d/x-V.tgz?key=1", ("folder", "/d/?key=1", "x-V.tgz")),
        ("/d/V/x-V.tgz", ("folder", "/d/", "V")),
        ("/a/b/archive/x-V.tgz", ("folder", "/a/b/archive/", "x-V.tgz")),
        ("/o/r/archive/vV.tar.gz", ("git", "/o/r.git", "vV")),
        ("/o/r/archive/refs/tags/rel/V.zip", ("git", "/o/r.git", "rel/V")),
        ("/o/r/releases/download/vV/r-V.tar.xz", ("git", "/o/r.git", "vV")),
        ("/g/sub/r/-/archive/V/r-V.tar.gz", ("git", "/g/sub/r.git", "V")),
        ("/get?file=x-V.tgz", None),
    ],
)
def test_where_a_url_has_its_other_versions(path, listing):
    origin, version = "https://a.test", "{{ version }}"
    expected = listing and (listing[0], origin + listing[1], listing[2].replace("V", version))
    assert listing_for(origin + path.replace("V", version)) == expected


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("x_{{ version | replace('.', '_') }}.tgz", "x_1_20_3.tgz"),
        ("R{{ version | replace('.', '-') }}", "R1-20-3"),
        ("x-{{ version }}-for-{{ version[:1] }}.zip", "x-1.20.3-for-1.zip"),
    ],
)
def test_a_version_is_read_back_from_its_spelling(template, name):
    assert "1.20.3" in versions_among([name], template)
    assert versions_among([f"other-{name}"], template) == set()
