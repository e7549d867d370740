"""A compiler cache that several machines share: a folder, or a real Redis or S3 server."""

import shutil
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress

import pytest
import trustme
from redis import Redis
from support.projects import TestProject, wait_for
from support.s3 import KEY, SECRET
from support.servers import free_port, is_listening

from depbuild.base import settings
from depbuild.compiler.cache import redis_backend
from depbuild.compiler.cache.settings import CompilerCache
from depbuild.compiler.cache.shared_store import opened

ALL_COMPILED = {"local": 3, "remote": 0, "cached": 0}
ALL_CACHED = {"local": 0, "remote": 0, "cached": 3}


@contextmanager
def redis_server(program, folder, port, *options):
    command = [program, "--bind", "127.0.0.1", "--save", "", "--requirepass", "hunter2", *options]
    with subprocess.Popen(map(str, command), cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: is_listening(port))
            yield
        finally:
            server.kill()


@pytest.fixture
def redis(conda_forge, tmp_path):
    with redis_server(conda_forge("redis-server"), tmp_path, port := free_port(), "--port", port):
        yield f"redis://hunter2@127.0.0.1:{port}"


@pytest.fixture(params=["redis", "s3"])
def server(request, monkeypatch, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis")
    for name, value in request.getfixturevalue("s3").items():
        monkeypatch.setenv(name, value)
    return f"s3://bucket/{tmp_path.name}/"


def keep(folder, server, name, *, read_only=False):
    with opened(CompilerCache(folder, server, read_only)) as store:
        store.add("objects", name * 64, {"R": [name]}, name.upper() * 64, name)


def look_up(folder, server, name):
    with opened(CompilerCache(folder, server)) as store:
        found = store.find("objects", name * 64, lambda manifest: manifest["R"][0].upper() * 64)
    return found and found[2]


def checkout(folder, cache, **variables):
    project = TestProject(folder, cache).add_tiny()
    project.env |= {"DEPBUILD_COMPILER_CACHE_LOCAL": str(folder / ".front"), **variables}
    return project


def warnings(built):
    return [line for line in built["stderr"].splitlines() if "compiler cache" in line]


@pytest.mark.slow
def test_another_machine_builds_from_redis_alone(tmp_path, redis):
    untrusted = checkout(tmp_path / "untrusted", redis, DEPBUILD_COMPILER_CACHE_READONLY="1")
    assert untrusted.build()["compiled"] == ALL_COMPILED
    first = checkout(tmp_path / "first", redis)
    built = first.build()
    assert (built["compiled"], warnings(built)) == (ALL_COMPILED, [])
    assert not any(b"hunter2" in log.read_bytes() for log in first.work.glob("logs/*"))

    # Its toolchain lies at another path. Only the downloads are lent, to save time.
    cache = tmp_path / "another machine's cache"
    cache.mkdir()
    (cache / "downloads").symlink_to(settings.cache_folder() / "downloads")
    second = checkout(tmp_path / "else/where", redis, DEPBUILD_CACHE=str(cache))
    second.env["DEPBUILD_COMPILER_CACHE_READONLY"] = "1"
    again = second.build("--offline")
    assert again["compiled"] == ALL_CACHED
    (artifact,) = again["artifacts"]
    assert (second.root / artifact).read_bytes() == (first.root / artifact).read_bytes()

    # While we have a toolchain of our own: damage to it is repaired, never trusted.
    (header,) = cache.glob("toolchains/*/env/targets/*/include/cuda_runtime.h")
    header.write_bytes(header.read_bytes().replace(b"include", b"exclude"))
    second.replace("tiny/src/shift.cu", "+= 5", "+= 6")
    repaired = second.build("--offline")
    assert "is damaged" in repaired["stderr"]
    assert repaired["compiled"]["local"] == 1
    shutil.rmtree(cache / "toolchains")


def test_a_read_only_client_adds_only_to_its_own_folder(server, tmp_path, capsys):
    keep(tmp_path / "trusted", server, "a")
    keep(tmp_path / "untrusted", server, "b", read_only=True)
    assert [look_up(tmp_path / "third", server, name) for name in "ab"] == ["a", None]
    assert look_up(tmp_path / "untrusted", None, "b") == "b"
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("url", "variables", "told"),
    [
        ("s3://no-such-bucket", {}, "NoSuchBucket"),
        ("s3://bucket", {"AWS_SECRET_ACCESS_KEY": "hunter2"}, "SignatureDoesNotMatch"),
        ("s3://bucket", {"AWS_PROFILE": "hunter2"}, "ProfileNotFound"),
        ("s3://bucket", {"AWS_ENDPOINT_URL": "hunter2"}, "ValueError"),
    ],
)
def test_a_bucket_that_cannot_be_used_is_named_once(
    s3, monkeypatch, tmp_path, capsys, url, variables, told
):
    for name, value in (s3 | variables).items():
        monkeypatch.setenv(name, value)
    keep(tmp_path, url, "a")
    (warning,) = capsys.readouterr().err.splitlines()
    assert url in warning and told in warning and "hunter2" not in warning
    assert look_up(tmp_path, url, "a") == "a"


@pytest.mark.parametrize(("host", "is_trusted"), [("127.0.0.1", 1), ("127.0.0.1", 0), ("other", 1)])
def test_rediss_checks_the_certificate(conda_forge, tmp_path, capsys, host, is_trusted):
    authority, pem, port = trustme.CA(), tmp_path / "server.pem", free_port()
    authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    options = ["--port", 0, "--tls-port", port, "--tls-auth-clients", "no"]
    options += ["--tls-cert-file", pem, "--tls-key-file", pem]
    url = f"rediss://hunter2@127.0.0.1:{port}" + f"?ssl_ca_certs={tmp_path}/ca.pem" * is_trusted
    with redis_server(conda_forge("redis-server"), tmp_path, port, *options):
        keep(tmp_path / "one", url, "a")
        found, told = look_up(tmp_path / "other", url, "a"), capsys.readouterr().err
    if is_trusted and host != "other":
        assert (found, told) == ("a", "")
    else:
        assert not found and "SSLCertVerificationError" in told


@pytest.mark.slow
def test_a_fresh_ci_job_builds_from_s3_and_knows_why_it_compiles(tmp_path, s3):
    first = checkout(tmp_path / "first", "s3://bucket/ci", **s3)
    spy = "env; cat /proc/[0-9]*/environ ~/.aws/* || true"
    first.append("tiny/CMakeLists.txt", f'execute_process(COMMAND sh -c "{spy}")\n')
    built = first.build()
    assert (built["compiled"], warnings(built)) == (ALL_COMPILED, [])
    log = (first.work / "logs/compile.log").read_text()
    assert "SOURCE_DATE_EPOCH=" in log and KEY not in log and SECRET not in log

    second = checkout(tmp_path / "second", "s3://bucket/ci", **s3)
    second.replace("tiny/src/shift.cu", "+= 5", "+= 6")
    built = second.build()
    assert (built["compiled"], warnings(built)) == ({"local": 1, "remote": 0, "cached": 2}, [])
    assert built["commonest_cause"] == {"cause": "its own text changed", "files": 1}


@pytest.mark.slow
def test_a_colleague_who_adds_a_target_compiles_only_that_one(tmp_path, redis):
    checkout(tmp_path / "first", redis).build()
    colleague = checkout(tmp_path / "colleague", redis)
    colleague.set({"archs": "8.0;9.0"})
    server = Redis.from_url(redis.replace("//", "//:"))
    for key in server.scan_iter():
        server.expire(key, 1000)
    assert colleague.build()["target_steps_reused"] == 2 * 2  # files; cicc and ptxas

    days = [server.ttl(key) / 86_400 for key in server.keys("depbuild:targets:*")]
    assert sum(29 < left <= 30 for left in days) >= 2 * 2 * 2  # those used, and the new ones
    assert all(server.ttl(key) > 0 for key in server.scan_iter())
    server.flushall()
    shutil.rmtree(colleague.root / ".front")
    colleague.set({"archs": "8.0"})
    assert colleague.build()["target_steps_reused"] == 0  # so they had come from the server


def test_a_server_that_is_down_costs_one_warning(tmp_path):
    built = checkout(tmp_path, f"redis://me:hunter2@127.0.0.1:{free_port()}").build()
    assert len(warnings(built)) == 1
    assert "hunter2" not in built["stderr"]


def test_an_answer_that_never_ends_is_cut_off(tmp_path, monkeypatch, capsys):
    def trickle():
        with suppress(OSError), server.accept()[0] as connection:
            while b"GETEX" not in (asked := connection.recv(4096)):
                connection.sendall(b"+OK\r\n" * asked.count(b"CLIENT"))
            connection.sendall(b"$100000\r\n")
            while connection.send(b"x"):
                time.sleep(0.05)

    monkeypatch.setattr(redis_backend, "WHOLE_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=trickle, daemon=True).start()
        assert not look_up(tmp_path, f"redis://127.0.0.1:{server.getsockname()[1]}", "a")
    assert "cannot be read" in capsys.readouterr().err


@pytest.mark.slow
def test_a_server_that_never_answers_is_soon_left_alone(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        project = checkout(tmp_path, f"redis://127.0.0.1:{silent.getsockname()[1]}")
        assert len(warnings(project.build("--jobs", "1"))) == 1
        silent.setblocking(False)
        asked = 0
        with pytest.raises(BlockingIOError):
            while True:
                with closing(silent.accept()[0]):
                    asked += 1
    assert asked == 1


@pytest.mark.slow
def test_a_folder_can_be_read_only_damaged_or_unusable(tmp_path):
    cache = tmp_path / "shared cache"
    assert checkout(tmp_path / "a", cache).build()["compiled"] == ALL_COMPILED
    before = {path: path.stat().st_mtime_ns for path in cache.rglob("*")}

    reader = checkout(tmp_path / "b", cache, DEPBUILD_COMPILER_CACHE_READONLY="yes")
    reader.replace("tiny/src/shift.cu", "+= 5", "+= 6")
    assert reader.build()["compiled"] == {"local": 1, "remote": 0, "cached": 2}
    assert {path: path.stat().st_mtime_ns for path in cache.rglob("*")} == before

    for path in filter(lambda path: path.is_file(), before):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 0xFF
        path.write_bytes(content)
    after_damage = checkout(tmp_path / "c", cache).build()
    assert after_damage["compiled"] == ALL_COMPILED
    healed = checkout(tmp_path / "d", cache).build()
    assert healed["compiled"] == ALL_CACHED
    assert (tmp_path / "a" / healed["artifacts"][0]).exists()

    (tmp_path / "a file").touch()
    assert len(warnings(checkout(tmp_path / "e", tmp_path / "a file/cache").build())) == 1
