"""Takes the launcher's commands to Dask, and brings the objects back.

Whatever goes wrong out there, the answer is "compile it here". A compile error therefore reads
exactly like a local one, and a lost cluster costs time but never the build.
"""

import os
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from depbuild.arch.flags import code_of_command
from depbuild.base import console
from depbuild.base.files import write_whole
from depbuild.base.serving import answering
from depbuild.compiler import protocol
from depbuild.compiler.cache.manifest import Files
from depbuild.compiler.cluster import VERSION, worker
from depbuild.compiler.cluster.client import NO_WORKERS, Cluster
from depbuild.compiler.cluster.input_bundles import Bundles, InputBundles
from depbuild.compiler.command import Command
from depbuild.compiler.launcher.on_miss import SPLIT
from depbuild.compiler.nvcc.tools import Made, RemoteStep
from depbuild.compiler.times import Times
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.observation import WROTE, Note
from depbuild.toolchain.model import PackageSources

# A file is split if it would keep one thread busy for this share of the whole build. The rest go
# whole, which leaves less to do on this machine.
_LONG_SHARE = 0.25
_FIRST = 2**40  # the priority of a step, since its file is under way


class Broker:
    def __init__(
        self,
        cluster: Cluster,
        sandbox: Sandbox,
        times: Times,
        sources: PackageSources,
        ptx_groups: str,
        *,
        cached: bool,
    ) -> None:
        self._cluster = cluster
        self._sandbox = sandbox
        self._files = Files(sandbox)
        self._times = times
        name = f"depbuild-{uuid.uuid4().hex}"
        self._spec = worker.BuildSpec(
            name, VERSION, sandbox.toolchain, sandbox.epoch, ptx_groups, cached
        )
        self._bundles = InputBundles(cluster, sandbox, name, sources)
        self._has_sent_steps = False
        self._warned = threading.Lock()

    @contextmanager
    def serving(self) -> Iterator[None]:
        with answering(self._sandbox.root / protocol.BROKER_SOCKET, self._answer):
            try:
                yield
            finally:
                if self._bundles.close() or self._has_sent_steps:
                    with suppress(Exception):  # a worker that is gone has nothing to forget
                        self._cluster.client.run(worker.forget, self._spec.name, callback_timeout=5)

    def _answer(self, kind: str, folder: str, work: Any, env: dict[str, str]) -> object:
        """`folder` is where in the sandbox the work runs."""
        try:
            return (self._file if kind == "file" else self._step)(folder, work, env)
        except (Exception, CancelledError) as error:
            if self._warned.acquire(blocking=False):
                cause = (str(error) or type(error).__name__).splitlines()[0]
                console.warn(f"compiling here what {self._cluster.address} cannot: {cause}")
            return None

    def _file(self, folder: str, words: list[str], env: dict[str, str]) -> object:
        """SPLIT, None, or the compile's `Ran` once its files are in place."""
        cwd, started_ns = self._sandbox.root / folder, time.time_ns()
        command = Command(words, str(cwd))
        seconds = self._times.expected(os.path.normpath(cwd / command.sources[0]))
        code = code_of_command(words) if command.is_nvcc else None
        is_long = seconds * self._cluster.threads() >= _LONG_SHARE * self._times.total
        if is_long and code and len(code.targets) > 1:
            return SPLIT

        def attempt(bundles: Bundles) -> worker.Compiled | None:
            task = worker.compile_file, self._spec, list(bundles), folder, words
            made: worker.Compiled | None = self._run(*task, priority=round(seconds * 1000))
            return made if made and self._holds_here(made.used, env) else None

        made = attempt(first := self._bundles.so_far())
        if not made and (bundles := self._bundles.renewed()) is not first:
            made = attempt(bundles)  # the build has generated files since
        if not (made and self._files.are_inside(made.files)):
            return None
        notes = self._files.notes_of(made.used.manifest)
        for name, content in made.files.items():
            write_whole(self._sandbox.root / name, content)
            notes.append((WROTE, "", "", self._files.path_of(name)))
        return tuple(made.ran._replace(notes=notes, started_ns=started_ns, is_remote=True))

    def _step(
        self, folder: str, step: RemoteStep, env: dict[str, str]
    ) -> tuple[Made, list[Note]] | None:
        self._has_sent_steps = True
        made, used = self._run(worker.run_step, self._spec, folder, step, priority=_FIRST)
        is_right = used and self._holds_here(used, env)
        return (made, self._files.notes_of(used.manifest)) if is_right else None

    def _holds_here(self, used: worker.Used, env: dict[str, str]) -> bool:
        """Whether a run here would have found and read the same as the worker's."""
        return used.answer == self._files.answer(used.manifest, env)

    def _run(self, *task: Any, priority: int) -> Any:
        if not self._cluster.has_workers():
            raise ConnectionError(NO_WORKERS)
        future = self._cluster.client.submit(*task, priority=priority, pure=False)
        return self._cluster.result_of(future)
