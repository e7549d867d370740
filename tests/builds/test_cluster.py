"""Compiling on a real Dask scheduler and worker processes."""

import json
import shutil
import signal
import time
from pathlib import Path

import psutil
import pytest
import trustme
from support.dask_cluster import DaskCluster
from support.projects import NAME, finish, outcome, wait_for
from support.servers import free_port

import depbuild

GENERATED_HEADER = """
add_custom_command(OUTPUT made.h COMMAND "${CMAKE_COMMAND}" -E copy
  "${CMAKE_SOURCE_DIR}/include/factor.cuh" made.h)
target_sources(tiny PRIVATE "${CMAKE_BINARY_DIR}/made.h")
"""
LATE_HEADER = """
add_custom_command(OUTPUT late/factor.cuh DEPENDS tiny
  COMMAND sh -c "echo '#define FACTOR 99' > late/factor.cuh" VERBATIM)
add_library(late late.cu late/factor.cuh)
target_include_directories(late PRIVATE "${CMAKE_BINARY_DIR}/late" include)
install(TARGETS late)
"""


@pytest.fixture
def cluster(tmp_path):
    with DaskCluster(tmp_path / "cluster") as started:
        yield started


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    """A cluster's address and its workers, for the tests that do it no harm."""
    with DaskCluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started.address, [started.add_worker(), started.add_worker()]


def is_compiling(worker):
    return bool(psutil.Process(worker.pid).children())


def holds_a_toolchain(worker):
    return any(file.path.endswith(".used") for file in psutil.Process(worker.pid).open_files())


def package_of(project, built):
    return (project.root / built["artifacts"][0]).read_bytes()


def test_workers_compile_the_same_bytes_and_get_no_cached_file(two_workers, cold, project):
    address, workers = two_workers
    for one in (cold, project):
        one.append("tiny/CMakeLists.txt", GENERATED_HEADER)
        one.patch_top("src/shift.cu", '#include "made.h"\n#warning seen on the caller')
    built = cold.build("--cluster", address)
    assert built["compiled"] == {"local": 0, "remote": 3, "cached": 0}
    assert package_of(cold, built) == package_of(project, project.build())
    assert "seen on the caller" in (cold.work / "logs/compile.log").read_text()
    assert any(any(worker.folder.glob("cache/targets/*")) for worker in workers)
    assert not any(any(worker.folder.glob("**/depbuild-*")) for worker in workers)
    assert not any(map(holds_a_toolchain, workers))

    shutil.rmtree(cold.work)
    cold.replace("tiny/src/answer.cpp", "42", "43")
    cold.add_tiny("other")
    night = json.loads(
        cold.run("nightly", "--no-outdated", "--json", "-n", "2", "--cluster", address).stdout
    )
    counts = {recipe["name"]: recipe["compiled"] for recipe in night["recipes"]}
    assert counts[NAME]["cached"] >= 2
    assert counts["other-cuda130"]["remote"] >= 1
    assert [count["local"] for count in counts.values()] == [0, 0]

    cold.replace("tiny/src/scale.cu", "*= FACTOR", "*= no_such_name")
    remote = cold.build("--cluster", address, status=1)["error"]
    assert 'identifier "no_such_name" is undefined' in remote
    assert remote == cold.build(status=1)["error"]


@pytest.mark.slow
def test_a_long_files_targets_go_to_several_workers(two_workers, cold, project):
    address, workers = two_workers
    for one in (cold, project):
        one.add_small("target_compile_options(tiny PRIVATE -lineinfo)\n", kind="STATIC")
        one.append("tiny/k.cu", f"__device__ int enough_to_share[] = {{{'-1, ' * 8000}}};\n")
        one.set({"archs": "8.0;10.0;12.0", "share_ptx": ["10.0"]})
    running, busy = cold.start("build", NAME, "--json", "--cluster", address), set()
    wait_for(lambda: busy.update(filter(is_compiling, workers)) or running.poll() is not None)
    built = outcome(finish(running))
    assert (built["compiled"], len(busy)) == ({"local": 0, "remote": 1, "cached": 0}, 2)
    assert package_of(cold, built) == package_of(project, project.build("--jobs", "1"))
    assert not any(any(worker.folder.glob("**/depbuild-*")) for worker in workers)

    shutil.rmtree(cold.work)
    cold.append("tiny/k.cu", "// the steps that the workers ran are in the cache\n")
    assert cold.build()["target_steps_reused"] == 2 + 3


@pytest.mark.slow
def test_a_header_that_is_generated_late_is_sent_too(two_workers, cold, project):
    """It hides one that the workers already have, so they would compile without an error."""
    address, _ = two_workers
    for one in (cold, project):
        one.write("tiny/late.cu", "#include <factor.cuh>\n__device__ int late = FACTOR;\n")
        one.append("tiny/CMakeLists.txt", LATE_HEADER)
    built = cold.build("--cluster", address)
    assert built["compiled"] == {"local": 0, "remote": 4, "cached": 0}
    assert package_of(cold, built) == package_of(project, project.build())


@pytest.mark.slow
def test_a_build_survives_a_killed_worker(cluster, cold, project):
    workers = [cluster.add_worker(), cluster.add_worker()]
    running = cold.start("build", NAME, "--json", "--cluster", cluster.address)
    cluster.kill(wait_for(lambda: next(filter(is_compiling, workers), None)))
    built = outcome(finish(running))
    assert built["compiled"] == {"local": 0, "remote": 3, "cached": 0}
    assert package_of(cold, built) == package_of(project, project.build())


@pytest.mark.slow
def test_a_frozen_worker_is_dropped_and_a_slow_compile_is_not(cluster, cold, project):
    workers = [cluster.add_worker(), cluster.add_worker()]
    cold.env["DEPBUILD_CLUSTER_TIMEOUT"] = "3"
    running = cold.start("build", NAME, "--json", "--cluster", cluster.address)
    frozen = wait_for(lambda: next(filter(is_compiling, workers), None))
    frozen.send_signal(signal.SIGSTOP)
    (sound,) = set(workers) - {frozen}
    slow = wait_for(psutil.Process(sound.pid).children)[0]
    slow.suspend()
    assert holds_a_toolchain(sound)
    time.sleep(9)  # longer than a worker may be silent
    slow.resume()
    built = outcome(finish(running))
    assert built["compiled"] == {"local": 0, "remote": 3, "cached": 0}
    assert built["stderr"].count("warning: dropping the frozen worker") == 1
    assert package_of(cold, built) == package_of(project, project.build())


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before", "during"])
def test_a_frozen_only_worker_leaves_the_rest_to_this_machine(cluster, cold, when):
    worker = cluster.add_worker()
    cold.env["DEPBUILD_CLUSTER_TIMEOUT"] = "2"
    running = cold.start("build", NAME, "--json", "--cluster", cluster.address)
    wait_for(lambda: when == "before" or is_compiling(worker))
    worker.send_signal(signal.SIGSTOP)
    built = outcome(finish(running))
    assert built["compiled"]["local"] >= 1
    assert built["stderr"].count("warning: dropping the frozen worker") == 1


@pytest.mark.parametrize("lost", ["worker", "scheduler"])
@pytest.mark.slow
def test_a_cluster_that_is_lost_leaves_the_rest_to_this_machine(cluster, cold, lost):
    worker = cluster.add_worker()
    cold.env["DEPBUILD_CLUSTER_TIMEOUT"] = "3"
    running = cold.start("build", NAME, "--json", "--cluster", cluster.address)
    wait_for(lambda: is_compiling(worker))
    cluster.kill(worker if lost == "worker" else cluster.scheduler)
    built = outcome(finish(running))
    assert built["compiled"]["local"] >= 1
    assert built["stderr"].count("warning: compiling here") == 1


def test_a_cluster_that_cannot_serve_is_refused_at_once(cluster, project, tmp_path):
    project.env["DEPBUILD_CLUSTER_TIMEOUT"] = "2"

    def refusal(address, status=1):
        return project.run("build", NAME, "--cluster", address, status=status).stderr

    assert "is not a scheduler's address" in refusal("http://127.0.0.1", status=2)
    assert "cannot reach a Dask scheduler" in refusal(f"tcp://127.0.0.1:{free_port()}")
    assert "has no workers" in refusal(cluster.address)
    older = shutil.copytree(Path(depbuild.__file__).parent, tmp_path / "older/depbuild")
    (older / "__init__.py").write_text('__version__ = "0.0.1"\n')
    cluster.add_worker(PYTHONPATH=str(older.parent))
    assert "has 0.0.1" in refusal(cluster.address)
    assert not project.channel.exists()


@pytest.mark.slow
def test_tls_by_dasks_own_settings(tmp_path, cold):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "own.pem"
    )
    tls = "DASK_DISTRIBUTED__COMM__TLS__"
    env = {f"{tls}CA_FILE": str(tmp_path / "ca.pem")}
    env |= {
        f"{tls}{role}__CERT": str(tmp_path / "own.pem")
        for role in ("SCHEDULER", "WORKER", "CLIENT")
    }
    with DaskCluster(tmp_path / "cluster", "tls", env) as cluster:
        cluster.add_worker()
        refused = cold.run("build", NAME, "--cluster", cluster.address, status=2)
        assert "needs a CA" in refused.stderr
        cold.env |= env
        assert cold.build("--cluster", cluster.address)["compiled"]["remote"] == 3
