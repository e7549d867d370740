"""A name is known to lead nowhere only while it does."""

import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from depbuild.compiler.cache.absences import Absences

PLACES = ["a", "b", "a/x", "b/x", "a/x/h", "b/x/h", "a/h"]
NAMES = [*PLACES, "a/../b/x/h", "a/x/../h"]
CHANGES = {
    "write": lambda path, _: path.write_text(""),
    "mkdir": lambda path, _: path.mkdir(parents=True),
    "link": lambda path, other: path.symlink_to(other),
    "move": lambda path, other: path.rename(other),
    "unlink": lambda path, _: path.unlink(),
    "rmtree": lambda path, _: shutil.rmtree(path),
}
CHANGE = st.tuples(*map(st.sampled_from, (sorted(CHANGES), PLACES, PLACES)), st.booleans())


def settle():
    time.sleep(0.021)


def asked(absences, root, names):
    absences.renew(names)
    for name in names:
        if name not in absences.known and not os.path.exists(f"{root}/{name}"):
            absences.learn(name)
    return set(absences.known)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(CHANGE, min_size=4, max_size=10))
def test_no_change_goes_unseen(changes):
    with tempfile.TemporaryDirectory() as root:
        absences = Absences(lambda name: f"{root}/{name}")
        for change, path, other, waits in changes:
            with suppress(OSError):
                CHANGES[change](Path(root, path), Path(root, other))
            if waits:
                settle()
            known = asked(absences, root, NAMES)
            assert [name for name in known if os.path.exists(f"{root}/{name}")] == []


def test_a_link_that_leads_nowhere_is_not_remembered(tmp_path):
    (tmp_path / "link").symlink_to("elsewhere/later")
    settle()
    absences = Absences(lambda name: f"{tmp_path}/{name}")
    assert asked(absences, tmp_path, ["link", "link/h", "h"]) == {"h"}


def test_a_thousand_names_cost_one_look_at_their_folder(tmp_path, monkeypatch):
    names = [f"folder{number % 10}/{number}.h" for number in range(1000)]
    absences, looks, stat = Absences(lambda name: f"{tmp_path}/{name}"), [], os.stat
    settle()
    asked(absences, tmp_path, names)
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda path: looks.append(path) or stat(path))
        known = asked(absences, tmp_path, names)
    assert (known, looks) == (set(names), [str(tmp_path)])
