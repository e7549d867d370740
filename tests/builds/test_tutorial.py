"""Follows docs/tutorial.md: runs its commands, and compares what they print with the page."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support.projects import REPOSITORY

PAGE = (REPOSITORY / "docs/tutorial.md").read_text("utf-8")
# The section before this one installs depbuild and micromamba, which the tests have already.
LESSONS = PAGE[PAGE.index("\n## 1. ") :]


def first_missing(shown, printed):
    """The page may leave lines out, but keeps their order. In a line, … stands for any text."""
    lines = iter(printed.splitlines())
    for line in shown.splitlines():
        pattern = ".*".join(map(re.escape, line.split("…")))
        if not any(re.fullmatch(pattern, one.rstrip()) for one in lines):
            return line
    return None


def test_the_tutorial_does_what_it_shows(conda_forge, tmp_path):
    folder, home, programs, temporary = (tmp_path / name for name in ("work", "home", "bin", "tmp"))
    for one in (folder, home, programs, temporary):
        one.mkdir()
    (programs / "micromamba").symlink_to(conda_forge("micromamba"))
    env = os.environ | {
        "PATH": f"{programs}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HOME": str(home),
        "MAMBA_ROOT_PREFIX": str(home / "mamba"),
        "TMPDIR": str(temporary),
        "DEPBUILD_COMPILER_CACHE": str(tmp_path / "compiler-cache"),  # the page counts compiles
    }
    printed = ""
    for language, text in re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", LESSONS):
        if language == "text":
            assert first_missing(text, printed) is None, printed
            continue
        assert language == "sh"
        done = subprocess.run(
            ["bash", "-ec", f"exec 3>&2 2>&1\n{text}pwd >&3"],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, text + done.stdout
        printed, folder = done.stdout, Path(done.stderr.strip())
    assert len(list(folder.glob("dist/linux-64/twice-*.conda"))) == 4
