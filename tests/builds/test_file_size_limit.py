"""Under `ulimit -f`, a failure names the limit, and the next run without it goes on."""

import os
import resource
import subprocess

import pytest
from support.projects import NAME


def refused(project, kib, *words):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (kib * 1024,) * 2)

    project.env["PYTHONDONTWRITEBYTECODE"] = "1"  # Python would leave a cut .pyc file
    told = project.run(*words, status=1, preexec_fn=limit).stderr
    assert told.count(f"`ulimit -f` limits each file to {kib * 1024:,} bytes") == 1, told
    return told


@pytest.mark.parametrize(("kib", "file"), [(0, "plan.memo"), (100, "")])
def test_depbuilds_own_files(project, kib, file):
    project.write("tiny/large", os.urandom(200 * 1024))
    assert file in refused(project, kib, "build", NAME)
    project.add_doit().doit(f"{NAME}:patch")
    assert (project.work / "src/large").read_bytes() == (project.source / "large").read_bytes()


def test_doits_state(project):
    project.write("tiny/large", os.urandom(200 * 1024))
    project.build()  # leaves the plan's memo, which is as large
    (project.root / "build/doit.db").unlink()
    assert "doit.db" in refused(project, 4, "build", NAME)
    project.build()
    assert (project.work / "src/large").read_bytes() == (project.source / "large").read_bytes()


def test_a_program_that_does_not_say_why_it_failed(project):
    project.write("tiny/large", os.urandom(200 * 1024))
    commit = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-m", "First"]
    for words in (["init"], ["add", "."], [*commit, "--no-gpg-sign"]):
        subprocess.run(["git", *words], cwd=project.source, check=True, capture_output=True)
    project.set({"source": {"git": str(project.source)}})
    assert "cannot fetch" in refused(project, 100, "build", NAME)
