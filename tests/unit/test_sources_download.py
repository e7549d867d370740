import base64
import gzip
import io
import random
import socket
import ssl
import tarfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from types import SimpleNamespace

import pytest
import trustme
from support.http_server import Server, redirect, serve, silence, status
from support.source_cache import cache as cache
from support.source_cache import everything_in, make_read_only, outcome, python, sha256
from support.source_cache import server as server

from depbuild.base.errors import BuildError, InputError
from depbuild.sources import transfer
from depbuild.sources.download import cached, download, download_unpinned
from depbuild.sources.network import TransferOptions

DATA = random.Random(0).randbytes(100_000)
HASH = sha256(DATA)
PAGE = b"\n<!DOCTYPE html><title>Sign in</title>"


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The pauses between tries, noted and not taken."""
    noted = []
    monkeypatch.setenv("DEPBUILD_HTTP_TIMEOUT", "30")
    clock = SimpleNamespace(sleep=noted.append, monotonic=time.monotonic)
    monkeypatch.setattr(transfer, "time", clock)
    return noted


@pytest.fixture
def refusing_url():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unlistening.getsockname()[1]}"


def fetched(*urls, **options):
    return download(urls, HASH, **options).read_bytes()


def failure(*urls, **options):
    with pytest.raises(BuildError) as caught:
        download(urls, HASH, **options)
    assert cached(HASH) is None
    return str(caught.value)


def downloading(url, **options):
    code = f"from depbuild.sources.download import download; print(download([{url!r}], {HASH!r}))"
    return python(code, **options)


def header(server, name):
    return [request.headers[name] for request in server.requests]


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def tar_gz():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("a"))
    return buffer.getvalue()


def test_a_file_is_found_by_hash_whatever_the_url(server, cache):
    file = download([server.route("/a.tgz", serve(DATA))], HASH)
    assert (file, file.read_bytes()) == (cache / "downloads" / HASH / "a.tgz", DATA)
    assert download([server.url("/b.tgz")], HASH.upper(), offline=True) == file
    assert len(server.requests) == 1


def test_a_damaged_file_is_fetched_again(server):
    url = server.route("/a", serve(DATA))
    download([url], HASH).write_bytes(DATA[::-1])
    assert "is damaged" in failure(url, offline=True)
    assert fetched(url) == DATA


def test_offline_names_what_is_missing(server):
    url = server.route("/a", serve(DATA))
    assert f"--offline: {url} is not in the cache" in failure(url, offline=True)
    assert not server.requests


def test_file_urls_work_even_offline(tmp_path):
    file = tmp_path / "é b#.tgz"
    assert "no such readable file" in failure(file.as_uri())
    file.write_bytes(DATA)
    assert fetched(file.as_uri(), offline=True) == DATA


def test_a_wrong_hash_shows_both_values(server):
    message = failure(server.route("/a", serve(b"other")))
    assert f"expected sha256 {HASH}, got {sha256(b'other')}" in message


@pytest.mark.parametrize("reply", [serve(b"other"), serve(PAGE), status(404), status(500)])
def test_a_bad_mirror_is_passed_over(server, reply):
    assert fetched(server.route("/a", reply), server.route("/b", serve(DATA))) == DATA


def test_every_mirror_gives_its_reason(server):
    message = failure(server.url("/a"), server.route("/b", serve(PAGE)))
    assert "/a: HTTP status 404" in message
    assert "/b: the server sent a web page" in message


def test_retries_back_off_and_end(server, pauses):
    assert "HTTP status 503" in failure(server.route("/a", status(503)))
    assert (len(server.requests), pauses) == (5, [0.5, 1, 2, 4])


def test_even_tries_that_bring_bytes_end(server):
    assert "the connection broke" in failure(server.route("/a", serve(DATA, stop_after=1)))
    assert len(server.requests) == 100


def test_retry_after_is_obeyed(server, pauses):
    waits = ["7", formatdate(time.time() + 100, usegmt=True), "soon"]
    replies = [status(429, {"Retry-After": wait}) for wait in waits]
    assert fetched(server.route("/a", *replies, serve(DATA))) == DATA
    assert pauses == [7, pytest.approx(80, abs=20), 2]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (status(404), "404"),
        (status(401), "netrc"),
        (status(204), "204"),
        (status(503, {"Retry-After": "86400"}), "asks for a pause"),
        (redirect("/a"), "too many redirects"),
        (redirect("file:///a"), "not a valid http(s) address"),
        (redirect("http://[oops"), "not a valid http(s) address"),
        (serve(b"", {"Content-Length": 2**50}), "larger than the limit"),
    ],
)
def test_what_cannot_get_better_is_not_retried(server, pauses, reply, cause):
    assert cause in failure(server.route("/a", reply))
    assert not pauses


def test_nobody_there_is_not_retried(refusing_url, pauses, monkeypatch):
    assert "Connection refused" in failure(f"{refusing_url}/a")

    def unknown(*args):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert "cannot look up the name" in failure(f"{refusing_url}/a")
    assert not pauses


def test_a_silent_server_times_out(server, monkeypatch, pauses):
    monkeypatch.setenv("DEPBUILD_HTTP_TIMEOUT", "0.05")
    assert "no answer from the host in 0.05 s" in failure(server.route("/a", silence))
    assert len(pauses) == 4


def test_a_stalled_body_is_resumed(server, monkeypatch):
    monkeypatch.setenv("DEPBUILD_HTTP_TIMEOUT", "0.5")
    assert fetched(server.route("/a", serve(DATA, stop_after=9, hang=True), serve(DATA))) == DATA
    assert header(server, "Range")[-1] == "bytes=9-"


def test_a_trickle_is_given_up(server, monkeypatch):
    def trickle(handler):
        handler.begin(200, {})
        while not server.closing.wait(0.01):
            handler.wfile.write(b"x")

    monkeypatch.setenv("DEPBUILD_HTTP_TIMEOUT", "0.3")
    assert "less than 1 KiB" in failure(server.route("/a", trickle))


def test_an_endless_body_is_stopped_and_not_kept(server, cache):
    def endless(handler):
        handler.begin(200, {})
        while True:
            handler.wfile.write(DATA)

    limit = TransferOptions(max_bytes=2**20)
    assert "limit of 1 MiB" in failure(server.route("/a", endless), options=limit)
    assert DATA not in everything_in(cache)


def test_tries_that_bring_bytes_do_not_count(server):
    assert fetched(server.route("/a", serve(DATA, stop_after=10_000))) == DATA
    assert header(server, "Range") == [None, *(f"bytes={n}0000-" for n in range(1, 10))]


@pytest.mark.parametrize(
    "second",
    [
        serve(DATA, ranges=False),
        status(416),
        status(206, {"Content-Range": "bytes 5-9/10"}),
        serve(DATA[::-1]),
        lambda handler: handler.wfile.write(b"not HTTP\r\n"),
        lambda handler: None,
    ],
)
def test_resuming_goes_wrong(server, second):
    assert fetched(server.route("/a", serve(DATA, stop_after=999), second, serve(DATA))) == DATA


def test_a_bad_start_does_not_spoil_the_next_mirror(server):
    bad = server.route("/a", serve(DATA[::-1], stop_after=999), status(404))
    assert fetched(bad, server.route("/b", serve(DATA))) == DATA


def test_content_encoding_gives_the_published_bytes(server):
    content = tar_gz()
    url = server.route("/a.tar.gz", serve(content, {"Content-Encoding": "gzip"}))
    assert f"got {sha256(content)}" in failure(url)
    assert download([url], sha256(content)).read_bytes() == content
    assert download_unpinned(url)[1] == sha256(content)


def test_a_server_that_compresses_unasked_is_named_and_the_advice_works(server, cache):
    url = server.route("/a", serve(gzip.compress(DATA), {"Content-Encoding": "gzip"}))
    entry = cache / "downloads" / HASH
    assert f"compressed it unasked, put the real file into {entry}" in failure(url)
    assert header(server, "Accept-Encoding") == ["identity"]
    (entry / "any name").write_bytes(DATA)
    assert fetched(url) == DATA


def test_an_unpinned_download_enters_the_cache(server):
    url = server.route("/a.tgz", serve(DATA[::-1], stop_after=99), serve(DATA))
    assert download_unpinned(url) == (cached(HASH), HASH)


@pytest.mark.parametrize(("body", "cause"), [(PAGE, "web page"), (b"", "empty")])
def test_an_unpinned_download_must_be_a_file(server, cache, body, cause):
    with pytest.raises(BuildError, match=cause):
        download_unpinned(server.route("/a.tgz", serve(body)))
    assert not list((cache / "downloads").iterdir())


def test_credentials_go_to_their_own_host_only(server, tmp_path):
    with Server() as other:
        server.route("/a", redirect("/b"))
        server.route("/b", redirect(other.route("/c", serve(DATA))))
        assert fetched(server.url("/a", login="me:p%40%C3%A9")) == DATA
    assert header(server, "Authorization") == [basic("me:p@é")] * 2
    assert header(other, "Authorization") == [None]


def test_netrc_is_used_unless_the_url_has_a_login(server, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login net password rc\n")
    failure(server.url("/a"), server.url("/a", login="me:pw"))
    assert header(server, "Authorization") == [basic("net:rc"), basic("me:pw")]


@pytest.mark.parametrize("login", ["me:SECRET", "SECRET", "me:SECRET/x", "me:[SECRET"])
def test_credentials_reach_no_message_or_file(server, refusing_url, cache, capsys, login):
    server.route("/a", status(503))
    server.route("/b", serve(b"other"))
    server.route("/c", redirect("/c?key=SECRET"))
    urls = [server.url(f"/{path}?key=SECRET", login=login) for path in "abcd"]
    urls.append(refusing_url.replace("//", f"//{login}@") + "/e?key=SECRET")
    told = ""
    for call in (lambda: fetched(*urls), lambda: download_unpinned(urls[-1])):
        with pytest.raises(BuildError) as caught:
            call()
        told += "".join(traceback.format_exception(caught.value))
    server.route("/a", serve(DATA))
    assert fetched(server.url("/a?key=SECRET", login="me:SECRET")) == DATA
    assert "SECRET" not in told + capsys.readouterr().err
    assert b"SECRET" not in everything_in(cache)


def test_proxy_and_no_proxy(server, monkeypatch):
    with Server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url(login="me:pw"))
        monkeypatch.setenv("no_proxy", "localhost")
        direct = server.route("/b", serve(DATA)).replace("127.0.0.1", "localhost")
        proxy.route("/a", redirect(direct))
        with Server() as origin:
            assert fetched(origin.url("/a")) == DATA
    assert [request.target for request in proxy.requests] == [origin.url("/a")]
    assert header(proxy, "Proxy-Authorization") == [basic("me:pw")]
    assert header(server, "Proxy-Authorization") == [None]


def test_a_dead_proxy_is_named(server, refusing_url, monkeypatch):
    monkeypatch.setenv("http_proxy", refusing_url)
    assert "cannot connect to the proxy" in failure(server.url("/a"))


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"])
def test_a_private_ca(tmp_path, monkeypatch, pauses, variable):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with Server(tls=tls) as server:
        url = server.route("/a", serve(DATA))
        assert "is not trusted" in failure(url)
        monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
        assert "ca.pem" in failure(url)
        (tmp_path / "ca.pem").write_text("not a certificate")
        assert "CA bundle" in failure(url)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        assert fetched(url) == DATA
    assert not pauses


@pytest.mark.parametrize("url", ["", "a.tgz", "ftp://127.0.0.1/a", "http://", "http://[a/b"])
def test_an_address_that_is_none(url):
    assert "not a valid http(s) address" in failure(url)


@pytest.mark.parametrize("value", ["soon", "0", "-1", "nan", "inf"])
def test_a_bad_timeout(server, monkeypatch, value):
    monkeypatch.setenv("DEPBUILD_HTTP_TIMEOUT", value)
    with pytest.raises(InputError, match="DEPBUILD_HTTP_TIMEOUT"):
        fetched(server.url("/a"))


def test_a_hash_is_never_taken_for_a_path():
    with pytest.raises(InputError, match="not a SHA-256"):
        cached("../..")


def test_a_full_disk_is_explained_and_not_retried(server, cache):
    partial = cache / "downloads" / HASH / ".partial"
    partial.parent.mkdir(parents=True)
    partial.symlink_to("/dev/full")
    url = server.route("/a", serve(DATA))
    assert f"{partial.parent}: No space left on device\n  Free some space" in failure(url, url)
    assert len(server.requests) == 1


def test_a_read_only_cache_serves_what_it_has(server, cache):
    url = server.route("/a", serve(DATA))
    file = download([url], HASH)
    make_read_only(cache)
    assert outcome(downloading(url, obey_modes=True)) == (0, f"{file}\n")
    file.chmod(0o644)
    file.write_bytes(b"damaged")
    code, printed = outcome(downloading(url, obey_modes=True))
    assert code == 11
    assert "set DEPBUILD_CACHE" in printed


def test_two_processes_download_once(server):
    asked, go_on = threading.Event(), threading.Event()

    def held(handler):
        asked.set()
        go_on.wait(60)
        serve(DATA)(handler)

    url = server.route("/a", held)
    first = downloading(url)
    assert asked.wait(60)
    second = downloading(url)
    assert "waiting for another depbuild" in second.stderr.readline()
    go_on.set()
    assert outcome(first) == outcome(second) == (0, f"{cached(HASH)}\n")
    assert len(server.requests) == 1


def test_threads_download_once(server):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fetched, [server.route("/a", serve(DATA))] * 8)) == {DATA}
    assert len(server.requests) == 1


def test_a_killed_download_is_resumed(server, cache):
    url = server.route("/a", serve(DATA, stop_after=500, hang=True), serve(DATA))
    process, partial = downloading(url), cache / "downloads" / HASH / ".partial"
    while process.poll() is None and not (partial.exists() and partial.stat().st_size == 500):
        time.sleep(0.01)
    process.kill()
    outcome(process)
    assert cached(HASH) is None
    assert fetched(url) == DATA
    assert header(server, "Range") == [None, "bytes=500-"]
