"""What a library's build downloads by itself, and the extra sources that replace that."""

import hashlib
import io
import socket
import ssl
import subprocess
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from support.sites import TestSite

from depbuild.builders.network import watched

FETCHING = """include(FetchContent)
FetchContent_Declare(Dep URL %s)
FetchContent_MakeAvailable(Dep)
target_include_directories(tiny PRIVATE ${dep_SOURCE_DIR})
"""


@pytest.fixture
def server(tmp_path):
    """Serves dep.tgz, and lists what it was `asked`."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            served.asked.append(self.path)

    (tmp_path / "www").mkdir()
    with tarfile.open(tmp_path / "www/dep.tgz", "w:gz") as archive:
        text = b'#define WHO "downloaded"\n'
        member = tarfile.TarInfo("dep/dep.h")
        member.size = len(text)
        archive.addfile(member, io.BytesIO(text))
    served = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "www"))
    served.asked, served.url = [], f"http://127.0.0.1:{served.server_port}/dep.tgz"
    served.sha256 = hashlib.sha256((tmp_path / "www/dep.tgz").read_bytes()).hexdigest()
    served.start = threading.Thread(target=served.serve_forever, args=(0.02,), daemon=True).start
    yield served
    served.shutdown()
    served.server_close()


def test_a_download_is_named_refused_offline_and_replaced_by_an_extra_source(project, server):
    server.start()
    uses = {"f.c": '#include "dep.h"\nconst char *who = WHO;'}
    project.add_small(FETCHING % f"{server.url}?token=hunter2", uses, sources="f.c")
    error = project.build("--offline", status=1)["error"]
    assert f"The build cannot download with --offline: {server.url}\n" in error
    assert server.asked == []

    built = project.build()
    assert f"downloaded by itself, which the recipe does not pin: {server.url}. " in built["stderr"]
    assert b"downloaded" in project.files(built)["lib/libtiny.so"]

    login = server.url.replace("//", "//me:hunter2@")
    extra = {"folder": "third party/x", "name": "Dep", "url": login, "sha256": server.sha256}
    project.set({"extra_sources": [extra]})
    project.write("patches/tiny/who.patch", PATCH)
    project.set({"patches": ["who.patch"]})
    server.asked.clear()
    built = project.build()
    assert server.asked == ["/dep.tgz"]
    assert built["warnings"] == []
    files = project.files(built)
    assert b"patched" in files["lib/libtiny.so"]
    assert b"hunter2" not in files["info/recipe/recipe.toml"]
    assert not (project.source / "third party").exists()
    assert project.build("--offline")["status"] == "up-to-date"
    again = project.run("rebuild", built["artifacts"][0], "--offline", "--cached")
    assert "identical" in again.stdout and "is not the source" not in again.stderr
    project.append("tiny/f.c", "int more;")
    assert project.build("--offline")["steps"][0]["reasons"] == ["the source changed: f.c"]


PATCH = """--- a/third party/x/dep.h
+++ b/third party/x/dep.h
@@ -1 +1 @@
-#define WHO "downloaded"
+#define WHO "patched"
"""


@pytest.mark.parametrize("offline", [False, True])
def test_https_and_gits_own_protocol_are_noticed_too(tmp_path, locked, server, capsys, offline):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.start()
    site = TestSite(tmp_path / "site", locked("13.0"), None)
    fetch = "import sys, urllib.request as u; u.urlopen(sys.argv[1]).read()"
    secure = server.url.replace("http:", "https:")
    with socket.create_server(("127.0.0.1", 0)) as git_server:
        git_url = f"git://127.0.0.1:{git_server.getsockname()[1]}/x.git"
        with watched(site.site, "tiny", offline=offline) as proxies:
            trusted = {"SSL_CERT_FILE": str(tmp_path / "ca.pem"), **proxies}
            assert site.call("python", "-c", fetch, secure, **trusted).returncode == offline
            with subprocess.Popen(["git", "clone", git_url], cwd=site.cwd, env=site.env | proxies):
                if not offline:
                    git_server.accept()[0].close()
        git_server.setblocking(False)
        with pytest.raises(BlockingIOError):
            git_server.accept()
    assert server.asked == ([] if offline else ["/dep.tgz"])
    assert f"{secure.removesuffix('/dep.tgz')}, {git_url}. " in capsys.readouterr().err
