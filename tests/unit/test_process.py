import subprocess
import sys

import pytest

from depbuild.base import process
from depbuild.base.errors import DISK_FULL_FIX, BuildError, explained

STOPPED_IN_A_THREAD = """
import threading, time, psutil
from depbuild.base import process

def work():
    process.output_of(["sleep", "60"])
    print("believed")

threads = [threading.Thread(target=work) for _ in range(4)]
for thread in threads:
    thread.start()
while len(psutil.Process().children()) < 4:
    time.sleep(0.01)
process.stop_children()
for thread in threads:
    thread.join()
"""


def test_a_child_that_we_stopped_never_counts_as_a_success():
    done = subprocess.run(
        [sys.executable, "-c", STOPPED_IN_A_THREAD], capture_output=True, timeout=30
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_any_program_that_meets_a_full_disk_is_explained():
    with pytest.raises(BuildError) as failed:
        process.output_of(["cp", __file__, "/dev/full"], env={"PATH": "/usr/bin:/bin"})
    assert str(explained(explained(failed.value))).count(DISK_FULL_FIX) == 1
