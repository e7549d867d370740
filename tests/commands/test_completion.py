"""The Tab key, through the function that argcomplete gives bash."""

import os
import subprocess
import sysconfig

import pytest
from support.projects import REPOSITORY

SCRIPT = """
eval "$(register-python-argcomplete depbuild)"
export COMP_LINE="$1" COMP_POINT=${#1} COMP_TYPE=9
_python_argcomplete depbuild 2>/dev/null
printf '%s\\n' "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("depbuild p", {"plan", "patch", "publish", "prune"}),
        ("depbuild build magma-cuda128", {"magma-cuda128", "magma-cuda128-v29"}),
        ("depbuild build demo-cuda130 --disc", {"--discard-edits"}),
        (
            "depbuild -C examples/torch-extension shell ",
            {"saxpy-cuda129-torch25", "saxpy-cuda129-torch210"},
        ),
    ],
)
def test_commands_options_and_recipes_are_completed(typed, offered):
    env = os.environ | {"PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"}
    words = ["bash", "-c", SCRIPT, "bash", typed]
    done = subprocess.run(words, cwd=REPOSITORY, env=env, capture_output=True, text=True)
    assert set(done.stdout.split()) == offered
