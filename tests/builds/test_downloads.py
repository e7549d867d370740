"""What a library's build downloads by itself, and the extra sources that replace that."""

import hashlib
import io
import sys
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from depbuild.sandbox.landlock import confines_network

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


def test_a_download_is_refused_allowed_and_replaced_by_an_extra_source(project, server):
    server.start()
    uses = {"f.c": '#include "dep.h"\nconst char *who = WHO;'}
    project.add_small(FETCHING % f"{server.url}?token=hunter2", uses, sources="f.c")
    error = project.build(status=1)["error"]
    assert error.startswith(f"the build may not download by itself: {server.url}\n")
    assert "build.network" in error

    project.set({"build.network": True})
    error = project.build("--offline", status=1)["error"]
    assert error.startswith(f"the build cannot download with --offline: {server.url}\n")
    assert server.asked == []
    for times in (1, 2):  # it is never up to date
        built = project.build()
        assert (len(server.asked), built["warnings"]) == (times, [])
        assert b"downloaded" in project.files(built)["lib/libtiny.so"]
    project.set({"build.network": None})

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


def test_every_way_of_downloading_is_refused_and_named_though_the_build_goes_on(project, server):
    server.start()
    port = server.server_port
    urlopen = "import sys, urllib.request as u; u.urlopen(sys.argv[1])"
    script = [
        f"python -c '{urlopen}' https://localhost:{port}/dep.tgz",
        f"git clone git://localhost:{port}/x.git",
        f"python -c 'import socket; socket.socket().connect((\"127.0.0.1\", {port}))'",
        f"env -i LD_PRELOAD= {sys.executable} -c '{urlopen}' {server.url}",  # Landlock
        "true",
    ]
    project.add_small(files={"get.sh": "\n".join(script[: None if confines_network() else 3])})
    project.set({"prepare": [["sh", "-c", "sh get.sh || true"]]})
    error = project.build(status=1)["error"]
    places = f"https://localhost:{port}, 127.0.0.1:{port}, localhost:{port}\n"
    assert error.startswith(f"the build may not download by itself: {places}")
    assert server.asked == []
