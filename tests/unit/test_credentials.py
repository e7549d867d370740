"""A credential in any part of a recipe is refused, and no message shows it."""

import pytest
from support.scaffolding import Scaffolding

from depbuild.base.credentials import masked, urls_masked
from depbuild.plan.memo import Planner
from depbuild.plan.model import Request
from depbuild.recipe.project import RecipeFiles

SECRET = "s3cretWORD"
URL = f"https://ci:{SECRET}@mirror.invalid/x"


@pytest.fixture
def here(tmp_path, monkeypatch, capsys):
    return Scaffolding(tmp_path, monkeypatch, capsys)


def refusal(here, *words):
    told = here.refused(*words or ["plan", "--json"])
    assert "s3cret" not in told
    return told


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://me:S@h.invalid/a@1", "https://***@h.invalid/a@1"),
        ("git+https://S@h.invalid/a", "git+https://***@h.invalid/a"),
        ("ssh://git:S@h.invalid", "ssh://***@h.invalid"),
        ("socks5://me:S@h.invalid", "socks5://***@h.invalid"),
        ("redis://:S@h.invalid", "redis://***@h.invalid"),
        ("https://me:S/S@h.invalid/a", "https://***@h.invalid/a"),
        ("https://me:S@S@h.invalid/a", "https://***@h.invalid/a"),
        ("https://me@corp.invalid:S@h.invalid/a", "https://***@h.invalid/a"),
        ("https://me:12345@h.invalid", "https://***@h.invalid"),
        ("-DA=http://a.invalid;ftp://me:S@b.invalid", "-DA=http://a.invalid;ftp://***@b.invalid"),
        ("https://h.invalid?a=1&private_token=S&b", "https://h.invalid?a=1&private_token=***&b"),
        ("https://h.invalid/a?X-Amz-Signature=S", "https://h.invalid/a?X-Amz-Signature=***"),
        ("https://conda.invalid/t/S/ours", "https://conda.invalid/t/***/ours"),
        ("tool --password=hunter2hunter", "tool --password=***"),
        ("DB_PASSWORD=p@ssw0rd&24", "DB_PASSWORD=***"),
        ("SECRET_KEY=/" + "aB3" * 13, "SECRET_KEY=***"),
        ("tool --api-token abcd1234", "tool --api-token ***"),
        ("curl -u me:pw", "curl -u me:***"),
        ("PAT=ghp_" + "aB3" * 12, "PAT=***"),
        ("Authorization: Bearer abcd1234", "Authorization: Bearer ***"),
        ("https_proxy=me:S@h.invalid:3128", "https_proxy=***@h.invalid:3128"),
    ],
)
def test_what_is_a_credential(text, shown):
    assert masked(text) == shown
    assert masked(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "ssh://git@h.invalid/a.git",
        "ssh://git@h.invalid:22/a.git@v1",
        "git@h.invalid:a.git",
        "git+https://h.invalid:8443/a.git@v1",
        "https://[::1]:80/a@1",
        "https://h.invalid/a?format=tar&ref=main#top",
        "https://h.invalid/t/tar/a.tgz",
        "https://forum.invalid/t/nvcc-fails-with-gcc-13-headers/258473",
        "docker run -u 1000:1000 -Dhf_model_of_the_second_kind=1",
        "https://h.invalid, by me@h.invalid",
        "https://me:${PASSWORD}@h.invalid/a?token=$TOKEN",
        "https://${HOST}:${PORT}/a@1",
        "https://%s:%s@%s/",
        "docker://image@sha256:0123",
        "file:///a/b@c.tgz",
        "https_proxy=http://h.invalid:3128",
        "-DUSE_TOKEN=ON -DMAX_TOKEN=100000000 -DSECRET=/etc/ci2/secret",
    ],
)
def test_what_is_none(text):
    assert masked(text) == text


def test_a_variables_name_in_code_is_none():
    assert urls_masked(line := "get('https://h.invalid', token=next_token2)") == line


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("cmake.defines.DEP_URL", URL),
        ("cmake.defines.url", ["https://a.invalid", URL]),
        ("cmake.defines.ENDS", URL + "{{"),
        ("cmake.defines.MADE", "https:{{ version[:0] }}//ci:s3cret@mirror.invalid"),
        ("meson.options.dep", URL),
        ("build.env.PIP_INDEX_URL", URL),
        ("build.env.HF_TOKEN", SECRET),
        ("build.commands", [["sh", "-c", f"curl '{URL}'"]]),
        ("prepare", [["curl", URL]]),
        ("prepare", [f"curl --password={SECRET}"]),
        ("summary", f"See {URL}"),
        ("license", URL),
        ("archs", URL),
        ("requires", [f"{URL}::zlib"]),
        ("run_exports", [f"https://conda.invalid/t/{SECRET}/ours::zlib"]),
        ("source.rev", URL),
    ],
)
def test_a_value_is_refused(here, key, value):
    here.set({key: value})
    told = refusal(here)
    assert f"recipes/tiny/recipe.toml: {key}: " in told
    assert "holds a credential" in told and "build.reads" in told


def test_a_variants_value_is_refused_by_every_command(here):
    here.append("recipes/tiny/recipe.toml", f'[variants.a.build.env]\nINDEX = "{URL}"\n')
    for command in ("render", "lock", "plan"):
        told = refusal(here, command, "tiny-cuda130-a")
        assert "[variants.a]: build.env.INDEX: holds a credential" in told


@pytest.mark.parametrize(
    ("name", "line"),
    [("a.patch", URL), ("a.patch.j2", "{{ ['https:', '/ci:s3cret@h.invalid'] | join('/') }}")],
)
def test_a_patch_is_refused(here, name, line):
    here.patch_top("CMakeLists.txt", f"# {line}", name)
    told = refusal(here, "render", "tiny-cuda130")
    assert f"patches/tiny/{name}: line 4" in told and "holds a credential" in told


def test_a_tests_file_is_refused_though_the_plan_was_remembered(here):
    here.write("recipes/tiny/test/CMakeLists.txt", "")
    here.set({"test": "test"})
    Planner(here.root).plan(Request(RecipeFiles(here.root, "tiny", "cuda130")), remember=True)
    here.write("recipes/tiny/test/cmake/get.cmake", f"\nfile(DOWNLOAD {URL} x)")
    assert "test/cmake/get.cmake: line 2: holds a credential" in refusal(here)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cuda130.toml", f"url = {URL}"),
        ("cuda130.toml", f'url = "{URL}"'),
        ("cuda130.toml", f'["{URL}"]\n["{URL}"]'),
        ("cuda130.lock", f'format = 1\n["{URL}"]'),
        ("times.json", f'{{"a.cu": "{URL}"}}'),
    ],
)
def test_another_mistake_does_not_quote_one(here, name, text):
    here.write(f"recipes/tiny/{name}", text)
    assert f"recipes/tiny/{name}: " in refusal(here)


@pytest.mark.parametrize(
    "changes",
    [
        {"source": {"url": URL, "sha256": "0" * 64}},
        {"source": {"url": "https://h.invalid/x", "mirrors": [URL], "sha256": "0" * 64}},
        {"extra_sources": [{"folder": "dep", "git": URL, "rev": "0" * 40}]},
        {"channels": [URL]},
    ],
)
def test_a_login_that_depbuild_uses_is_planned_but_not_stored(here, changes):
    here.set(changes)
    request = Request(RecipeFiles(here.root, "tiny", "cuda130"))
    assert URL in repr(Planner(here.root).plan(request, remember=True).recipe)
    assert not [path for path in here.root.glob("build/**/*") if path.is_file()]
