"""An empty cache and a loopback server for the tests of depbuild.sources."""

import hashlib
import os
import subprocess
import sys

import pytest
from support.http_server import Server

REPORTING = """
import sys
from pathlib import Path
from depbuild.base.errors import DepbuildError
try:
    {code}
except DepbuildError as error:
    print(error, file=sys.stderr)
    sys.exit(10 + error.exit_status)
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle")) or name.startswith(("SSL_", "PIP_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("DEPBUILD_HTTP_TIMEOUT", "20")
    monkeypatch.setenv("DEPBUILD_CACHE", str(tmp_path / "the cache"))
    return tmp_path / "the cache"


@pytest.fixture
def server(tmp_path):
    (tmp_path / "served").mkdir()
    with Server(tmp_path / "served") as running:
        yield running


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def python(code, *, obey_modes=False):
    """Start one line of Python. Our errors end it with 10 plus their exit status."""
    as_user = ["setpriv", "--bounding-set=-dac_override"] if obey_modes and not os.getuid() else []
    return subprocess.Popen(
        [*as_user, sys.executable, "-c", REPORTING.format(code=code)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def outcome(process):
    """The exit status and all that was printed."""
    printed = "".join(process.communicate(timeout=120))
    return process.returncode, printed


def make_read_only(folder):
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)


def everything_in(folder):
    """All names and bytes below `folder`."""
    return b"".join(
        bytes(path) + (path.read_bytes() if path.is_file() else b"") for path in folder.rglob("*")
    )
