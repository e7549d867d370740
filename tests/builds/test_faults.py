"""Kills, signals, a full disk and two builds at once, with real processes."""

import hashlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest
from support.projects import NAME, finish, outcome, wait_for

from depbuild.base import settings
from depbuild.base.process import WORK_MARKER
from depbuild.compiler.events import read_events

STEPS = ["fetch", "patch", "toolchain", "compile", "verify", "package", "test", "channel"]
# Seconds of work for cicc, so that a test can catch it running.
SLOW_KERNEL = """
template <int N> __device__ float chain(float x) { return sinf(chain<N - 1>(x)) * N; }
template <> __device__ float chain<0>(float x) { return x; }
__global__ void slow(float* x) { *x = chain<190>(*x); }
"""


def processes_in(project, name=None):
    return [
        process
        for process in psutil.process_iter(["environ", "name"])
        if (process.info["environ"] or {}).get(WORK_MARKER, "").startswith(str(project.root))
        and name in (None, process.info["name"])
    ]


def assert_channel_is_valid(project):
    index = project.channel / "repodata.json"
    if index.exists():
        repodata = json.loads(index.read_text())
        json.loads((project.root / "dist/noarch/repodata.json").read_text())
        for name, row in (repodata["packages"] | repodata["packages.conda"]).items():
            assert (
                hashlib.sha256((project.channel / name).read_bytes()).hexdigest() == row["sha256"]
            )


@pytest.mark.parametrize("kills", [8, 100])
@pytest.mark.slow
def test_a_build_killed_at_any_moment_is_finished_by_the_next(cold, kills):
    """Each round aims at a moment within one step, as long as that step took the last time."""
    chance = random.Random(kills)
    cold.set({"formats": ["conda", "tar.bz2"]})
    first = cold.build()
    seconds = {step["name"]: step["seconds"] for step in first["steps"]}
    answers = {42: cold.files(first)["lib/libtiny.a"]}
    answer, landed = 42, Counter()

    while landed.total() < kills:
        step = STEPS[landed.total() % len(STEPS)] if landed.total() % 3 or kills < 10 else "compile"
        before, answer = answer, chance.choice([n for n in range(42, 46) if n != answer])
        cold.replace("tiny/src/answer.cpp", f"return {before}", f"return {answer}")
        if step == "toolchain" or chance.random() < 0.3:
            shutil.rmtree(cold.work)
        if step == "compile" and chance.random() < 0.5:  # so that nvcc's steps are killed too
            shutil.rmtree(cold.env["DEPBUILD_COMPILER_CACHE"])

        running = cold.start("build", NAME, start_new_session=True)
        for line in running.stderr:
            if line.startswith(f"{NAME}: {step}"):
                break
        time.sleep(chance.uniform(0, seconds[step]))
        # Alone, which leaves all its children; or with Ninja, which leaves the compilers.
        with suppress(ProcessLookupError):
            chance.choice([os.kill, os.killpg])(running.pid, signal.SIGKILL)
        if running.wait() == -signal.SIGKILL:
            landed[step] += 1
        running.stderr.close()
        running.stdout.close()
        # A launcher also notes a compile that the killed build could no longer store.
        noted = read_events(str(cold.work / "compile"))
        finished = [one for one in noted if one.cause[0] != "not-cached"]

        assert_channel_is_valid(cold)
        built = cold.build()
        assert_channel_is_valid(cold)
        assert not processes_in(cold)
        assert built["compiled"]["local"] <= 3 - len(finished), noted
        library = cold.files(built)["lib/libtiny.a"]
        assert answers.setdefault(answer, library) == library
    assert len(set(answers.values())) == len(answers)
    print("kills by the step aimed at:", dict(landed))


def test_a_killed_build_resumes_from_the_cache(cold):
    running = cold.start("build", NAME, "--jobs", "1", start_new_session=True)
    wait_for(lambda: read_events(str(cold.work / "compile")))
    os.killpg(running.pid, signal.SIGKILL)
    running.communicate()
    built = cold.build()
    assert built["ran"] == STEPS[3:]
    assert built["compiled"]["cached"] >= 1
    assert sum(built["compiled"].values()) == 3


@pytest.mark.parametrize(("number", "recipes"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_a_signal_stops_every_child(cold, number, recipes):
    cold.add_doit().add_tiny("other").write("tiny/src/slow.cu", SLOW_KERNEL)
    running = cold.start("-n", recipes, "build", "*", program="doit")
    wait_for(lambda: processes_in(cold, "cicc"))
    running.send_signal(number)
    assert "stopped" in finish(running, 128 + number).stderr
    assert not processes_in(cold)
    assert not cold.channel.exists()


def test_a_compiler_killed_for_memory_is_reported_as_that(cold):
    cold.write("tiny/src/slow.cu", SLOW_KERNEL)
    running = cold.start("build", NAME, "--json")

    def kill_as_the_kernel_would():
        for process in processes_in(cold, "cicc"):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return running.poll() is not None

    wait_for(kill_as_the_kernel_would)
    error = outcome(finish(running, 1))["error"]
    assert "lack of memory" in error
    assert "--jobs" in error


def test_two_builds_of_one_recipe_take_turns(cold):
    first = cold.start("build", NAME, "--json")
    wait_for(lambda: processes_in(cold))
    second = cold.build()
    assert f"waiting for another depbuild that is using {NAME}" in second["stderr"]
    assert second["status"] == "up-to-date"
    assert outcome(finish(first))["artifacts"] == second["artifacts"]


@pytest.mark.slow
def test_builds_at_once_share_the_job_limit(cold):
    cold.env["DEPBUILD_COMPILER_CACHE"] = "off"
    cold.add_tiny("other")
    first = cold.start("build", NAME, "--jobs", "1")
    wait_for(
        lambda: (
            processes_in(cold, "cc1plus") and (cold.work / "compile/build/depbuild.ninja").exists()
        )
    )
    second = cold.start("build", "other-cuda130", "--jobs", "1")
    most = 0
    while first.poll() is None or second.poll() is None:
        most = max(most, len([p for p in processes_in(cold, "cicc") if p.is_running()]))
        time.sleep(0.02)
    finish(first)
    assert "sharing 1 jobs with another build" in finish(second).stderr
    assert most == 1


@pytest.mark.slow
def test_lost_or_damaged_state_is_made_again(project):
    built = project.build()
    (project.root / "build/doit.db").write_bytes(b"not a database" * 100)
    assert project.build()["artifacts"] == built["artifacts"]
    for state in project.work.glob("state/*"):
        state.write_bytes(state.read_bytes()[:7])
    assert project.build()["artifacts"] == built["artifacts"]

    (project.work / "stage/lib/libtiny.a").write_bytes(b"damaged")
    assert project.build()["ran"] == ["compile"]
    (package,) = project.work.glob("packages/*")
    package.write_bytes(b"damaged")
    shutil.rmtree(project.root / "dist")
    assert project.build()["ran"] == ["package", "channel"]
    shutil.rmtree(project.root / "build")
    again = project.build()
    assert (again["artifacts"], again["published"]) == (built["artifacts"], False)
    assert again["compiled"]["local"] == 0


def in_own_mounts(project, script):
    """Run a shell script that may mount things; `build` in it is our command."""
    unshare = ["unshare", "--mount", "--map-root-user"]
    if subprocess.run([*unshare, "mount", "-t", "tmpfs", "none", project.root]).returncode:
        pytest.skip("this machine does not let us mount a file system")
    build = f'build() {{ "$0" -m depbuild build {NAME}; echo "status $?" >&2; }}\n'
    done = subprocess.run(
        [*unshare, "sh", "-ec", "set +e\n" + build + script, sys.executable],
        cwd=project.root,
        env=os.environ | project.env,
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


@pytest.mark.parametrize(
    ("folder", "size"),
    [
        ("build", "600k"),
        ("dist", "8k"),
        *(pytest.param("build", f"{n}k", marks=pytest.mark.slow) for n in (4, 24, 60, 150, 2000)),
    ],
)
def test_a_full_disk_is_explained_and_then_overcome(cold, folder, size):
    (cold.root / folder).mkdir()
    done = in_own_mounts(
        cold,
        f"mount -t tmpfs -o size={size} none {folder}; build\n"
        f"mount -t tmpfs -o remount,size=1g none {folder}; build; sha256sum dist/*/*.conda",
    )
    failure, success, _ = done.stderr.split("\nstatus ")
    assert "Free some space" in failure, failure
    assert success.startswith("1")
    assert done.stderr.endswith("status 0\n"), done.stderr
    package = (cold.root / cold.build()["artifacts"][0]).read_bytes()
    assert hashlib.sha256(package).hexdigest() in done.stdout


@pytest.mark.slow
def test_a_warm_cache_may_be_read_only(project):
    project.build()
    shutil.rmtree(project.root / "build")
    project.replace("tiny/src/shift.cu", "+= 5", f"+= {random.SystemRandom().randrange(2**30)}")
    own = settings.cache_folder()
    project.env |= {"DEPBUILD_COMPILER_CACHE": "", "OWN": str(own)}
    project.env["LENT"] = str((own / "toolchains").resolve().parent)
    done = in_own_mounts(
        project,
        'for d in "$OWN" "$LENT"; do mount --bind "$d" "$d"; mount -o remount,ro,bind "$d"; done\n'
        "build",
    )
    assert done.stderr.endswith("status 0\n"), done.stderr
    assert done.stderr.count("the compiler cache") == 1
