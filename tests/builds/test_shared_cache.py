"""A compiler cache that several machines share: a folder, or a real Redis server."""

import shutil
import socket
import subprocess
from contextlib import closing

import pytest
from redis import Redis
from support.projects import TestProject, wait_for
from support.servers import free_port, is_listening

from depbuild.base import settings
from depbuild.compiler.cache.settings import CompilerCache
from depbuild.compiler.cache.store import Store

ALL_COMPILED = {"local": 3, "remote": 0, "cached": 0}
ALL_CACHED = {"local": 0, "remote": 0, "cached": 3}


@pytest.fixture
def redis(conda_forge, tmp_path):
    port = free_port()
    command = [conda_forge("redis-server"), "--bind", "127.0.0.1", "--port", str(port)]
    command += ["--save", "", "--requirepass", "hunter2"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: is_listening(port))
            yield f"redis://hunter2@127.0.0.1:{port}"
        finally:
            server.kill()


def checkout(folder, cache, **variables):
    project = TestProject(folder, cache).add_tiny()
    project.env |= variables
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


def test_a_read_only_client_takes_entries_and_adds_none(redis):
    trusted, untrusted = (
        Store(CompilerCache(None, redis, read_only)) for read_only in (False, True)
    )
    trusted.put("objects", "a", 1)
    untrusted.put("objects", "b", 2)
    assert (untrusted.get("objects", "a"), trusted.get("objects", "b")) == (1, None)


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
    colleague.set({"archs": "8.0"})
    assert colleague.build()["target_steps_reused"] == 0  # so they had come from the server


def test_a_server_that_is_down_costs_one_warning(tmp_path):
    built = checkout(tmp_path, f"redis://me:hunter2@127.0.0.1:{free_port()}").build()
    assert len(warnings(built)) == 1
    assert "hunter2" not in built["stderr"]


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
