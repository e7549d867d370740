"""A real `dask scheduler` and `dask worker` processes on loopback."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

from support.projects import wait_for
from support.servers import free_port, is_listening


class DaskCluster:
    def __init__(self, folder, protocol="tcp", env=None):
        self._folder, self._protocol, self._env = folder, protocol, env or {}
        self._port = free_port()
        self.address = f"{protocol}://127.0.0.1:{self._port}"
        self._processes = []

    def __enter__(self):
        words = ["--port", str(self._port), "--dashboard-address", "127.0.0.1:0"]
        self.scheduler = self._start("scheduler", words, {})
        wait_for(lambda: is_listening(self._port))
        return self

    def __exit__(self, *_):
        for process in self._processes:
            self.kill(process)

    def add_worker(self, **env):
        """It has a folder and a compiler cache of its own, and knows nothing of any project."""
        words = [
            self.address,
            "--nthreads",
            "1",
            "--no-nanny",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        words += ["--local-directory", "."]
        worker = self._start("worker", words, {"DEPBUILD_COMPILER_CACHE": "cache", **env})
        wait_for(lambda: "Registered to" in (worker.folder / "log").read_text())
        return worker

    def kill(self, process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def _start(self, role, words, env):
        folder = self._folder / f"{role}-{len(self._processes)}"
        folder.mkdir(parents=True)
        command = [sys.executable, "-m", "dask", role, *words, "--no-dashboard"]
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                [*command, "--host", "127.0.0.1", "--protocol", self._protocol],
                cwd=folder,
                env=os.environ | self._env | env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        process.folder = folder
        self._processes.append(process)
        return process
