import gzip
import json
import os
import ssl

import pytest
import trustme
from support.http_server import Server, redirect, serve, status
from support.source_cache import cache as cache
from support.source_cache import everything_in, sha256
from support.source_cache import server as server

from depbuild.base.errors import BuildError, InputError
from depbuild.sources import pip_settings
from depbuild.sources.pypi import newest_version, sdist

DATA = b"an sdist"
HASH = sha256(DATA)
JSON = {"Content-Type": "application/vnd.pypi.simple.v1+json"}
ASK_PIP = pip_settings._configured


@pytest.fixture(autouse=True)
def index(cache, server, monkeypatch):
    """The server is the only index, and pip, which takes a while to start, is not asked."""
    monkeypatch.setenv("PIP_INDEX_URL", server.url("/simple"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setattr(pip_settings, "_configured", dict)


@pytest.fixture
def real_pip(index, monkeypatch):
    monkeypatch.setattr(pip_settings, "_configured", ASK_PIP)


def page(*links):
    return "".join(f'<a href="{link}">x</a>' for link in links).encode()


def offer(server, *names):
    server.route("/simple/my-lib/", serve(page(*(f"../../f/{name}" for name in names))))
    for name in names:
        server.route(f"/f/{name.partition('#')[0]}", serve(DATA))


def got(version="1.0", pinned=HASH, **options):
    file, digest = sdist("My_Lib", version, pinned, **options)
    assert (file.read_bytes(), digest) == (DATA, HASH)
    return file.name


@pytest.mark.parametrize("pinned", [HASH, None])
def test_html_index(server, pinned):
    others = ["my_lib-1.0-py3-none-any.whl", "my_lib-1.0.1.tar.gz", "my_lib-1.0rc1.tar.gz"]
    offer(server, *others, "my_lib-10.tar.gz", "my-lib-x-1.0.tar.gz", "My.Lib-1.0.tar.gz")
    assert got(pinned=pinned) == "My.Lib-1.0.tar.gz"


@pytest.mark.parametrize(
    ("asked", "has"), [("1", "1.0.0"), ("2.10.0", "2.10"), ("1.0-RC1", "1rc1")]
)
def test_spellings_of_a_version(server, asked, has):
    offer(server, "my_lib-2.1.tar.gz", f"my_lib-{has}.tar.gz")
    assert got(asked) == f"my_lib-{has}.tar.gz"


def test_json_index_behind_a_redirect_and_the_hash_picks_the_file(server):
    files = [
        {"filename": "my_lib-1.0.tar.gz", "url": "a", "hashes": {"sha256": "0" * 64}},
        {"filename": "my_lib-1.0.zip", "url": "b", "hashes": {"sha256": HASH}},
    ]
    server.route("/simple/my-lib/", redirect("/moved/"))
    server.route("/moved/", serve(json.dumps({"files": files}).encode(), JSON))
    server.route("/moved/b", serve(DATA))
    got()
    assert [request.path for request in server.requests][1:] == ["/moved/", "/moved/b"]


def test_flaws_in_what_we_do_not_need_are_ignored(server):
    file = {"filename": "my_lib-1.0.zip", "url": "/f", "hashes": {"sha256": ""}, "yanked": None}
    server.route("/simple/my-lib/", serve(json.dumps({"files": [file]}).encode(), JSON))
    server.route("/f", serve(DATA))
    got(pinned=None)


def test_a_newer_html_index_is_read_without_a_warning(server, recwarn):
    offer(server, "my_lib-1.0.tar.gz")
    head = b'<meta name="pypi:repository-version" content="1.99"><base href="/f/">'
    server.route("/simple/my-lib/", serve(head + page("my_lib-1.0.tar.gz")))
    got()
    assert not recwarn


def test_an_index_that_compresses_unasked(server):
    offer(server, "my_lib-1.0.tar.gz")
    body = gzip.compress(page("/f/my_lib-1.0.tar.gz"))
    server.route("/simple/my-lib/", serve(body, {"Content-Encoding": "gzip"}))
    assert got() == "my_lib-1.0.tar.gz"


def test_no_network_when_cached(server):
    offer(server, "my_lib-1.0.tar.gz")
    with pytest.raises(BuildError, match=r"--offline: the sdist of My_Lib 1\.0"):
        got(offline=True)
    assert got() == got() == got(offline=True)
    assert len(server.requests) == 2


@pytest.mark.parametrize(("pinned", "listed"), [("1" * 64, HASH), (None, "1" * 64)])
def test_a_wrong_hash_shows_both_values(server, pinned, listed):
    offer(server, f"my_lib-1.0.tar.gz#sha256={listed}")
    with pytest.raises(BuildError, match=f"expected sha256 {'1' * 64}, got {HASH}"):
        got(pinned=pinned)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (status(404), "no such project"),
        (status(403), "HTTP status 403"),
        (serve(b"{", JSON), "not a page of a package index"),
        (serve(b'{"files": [3]}', JSON), "not a page of a package index"),
        (serve(page("my_lib-0.8.tar.gz", "my_lib-0.9.tar.gz")), r"has sdists of 0\.9, 0\.8"),
        (serve(page("other-1.0.tar.gz")), "has sdists of no version"),
        (serve(page("my_lib-1.0-py3-none-any.whl")), "has sdists of no version"),
    ],
)
def test_an_index_without_it(server, reply, cause):
    server.route("/simple/my-lib/", reply)
    with pytest.raises(BuildError, match=cause):
        got()


@pytest.mark.parametrize("name", ["", "../a", "a==1.0", "-r"])
def test_a_bad_name(name):
    with pytest.raises(InputError, match="not a project's name"):
        sdist(name, "1.0", HASH)


def test_extra_indexes_may_be_folders(tmp_path, monkeypatch):
    (folder := tmp_path / "extra" / "my-lib").mkdir(parents=True)
    (folder / "index.html").write_bytes(page("my_lib-1.0.tar.gz"))
    (folder / "my_lib-1.0.tar.gz").write_bytes(DATA)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{tmp_path}/none {folder.parent.as_uri()}")
    assert got() == "my_lib-1.0.tar.gz"


def test_find_links_with_no_index(server, tmp_path, monkeypatch):
    (tmp_path / "my_lib-1.0.zip").write_bytes(DATA)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert got() == "my_lib-1.0.zip"
    assert not server.requests


def test_the_login_goes_to_the_index_only(server, cache, monkeypatch, capsys):
    monkeypatch.setenv("PIP_INDEX_URL", server.url("/simple/", login="me:SECRET"))
    with Server() as other:
        links = other.url("/my_lib-1.0.tar.gz"), server.url("/my_lib-1.0.zip")
        server.route("/simple/my-lib/", serve(page(*links)))
        with pytest.raises(BuildError) as caught:
            got()
    assert [bool(request.headers["Authorization"]) for request in server.requests] == [True, True]
    assert [request.headers["Authorization"] for request in other.requests] == [None]
    assert "SECRET" not in f"{caught.value}{capsys.readouterr()}{everything_in(cache)}"


def test_pip_conf_gives_index_and_certificate(real_pip, server, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    with Server(tls=tls) as private:
        (tmp_path / "pip.conf").write_text(
            f"[global]\nquiet = 1\ncert = {tmp_path}/ca.pem\nindex-url = {server.url('/unused')}\n"
            f"[download]\nextra-index-url =\n  {server.url('/2')}\n  {private.url('/simple')}\n"
        )
        offer(private, "my_lib-1.0.tar.gz")
        got()
    assert [request.path for request in server.requests] == ["/simple/my-lib/", "/2/my-lib/"]


def test_a_broken_pip_conf_is_named(real_pip, tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text("no section")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    with pytest.raises(InputError, match=r"pip\.conf"):
        got()


def test_with_no_index_set_the_default_is_used(real_pip, monkeypatch):
    monkeypatch.delenv("PIP_INDEX_URL")
    (default,) = pip_settings.pip_settings().indexes
    assert default.startswith("https://")
    assert default.endswith("/simple/")


@pytest.mark.parametrize("as_json", [False, True])
def test_a_yanked_sdist_is_named(server, capsys, as_json):
    file = {"filename": "my_lib-1.0.zip", "url": "/my_lib-1.0.zip", "hashes": {}, "yanked": "wrong"}
    html = serve(b'<a href="/my_lib-1.0.zip" data-yanked="wrong">x</a>')
    listing = serve(json.dumps({"files": [file]}).encode(), JSON)
    server.route("/simple/my-lib/", listing if as_json else html)
    server.route("/my_lib-1.0.zip", serve(DATA))
    for ask in (lambda: newest_version("my-lib"), lambda: got("2.0")):
        with pytest.raises(BuildError, match=r"has sdists of 1\.0 \(yanked\)"):
            ask()
    got()
    assert "My_Lib 1.0 was yanked from its index by its authors: wrong" in capsys.readouterr().err
