"""Takes the launcher's commands to Dask, and brings the objects back.

Whatever goes wrong out there, the answer is "compile it here". A compile error therefore reads
exactly like a local one, and a lost cluster costs time but never the build.
"""

import os
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from depbuild import launcher
from depbuild.arch.flags import code_of_command
from depbuild.base import console
from depbuild.base.files import write_whole
from depbuild.base.serving import answering
from depbuild.builders.times import Times
from depbuild.cluster import VERSION, worker
from depbuild.cluster.client import NO_WORKERS, Cluster
from depbuild.cluster.shipments import Shipments, Shipped
from depbuild.launcher.command import Command
from depbuild.launcher.on_miss import SPLIT
from depbuild.launcher.receipt import Receipt
from depbuild.launcher.tools import Errand, Made
from depbuild.launcher.witness import Disk
from depbuild.toolchain.model import Supply
from depbuild.toolchain.site import Site

# A file is split if it would keep one thread busy for this share of the whole build. The rest go
# whole, which leaves less to do on this machine.
_LONG_SHARE = 0.25
_FIRST = 2**40  # the priority of a step, since its file is under way


class Broker:
    def __init__(
        self,
        cluster: Cluster,
        site: Site,
        times: Times,
        supply: Supply,
        ptx_groups: str,
        *,
        cached: bool,
    ) -> None:
        self._cluster = cluster
        self._site = site
        self._times = times
        name = f"depbuild-{uuid.uuid4().hex}"
        self._order = worker.Order(name, VERSION, site.toolchain, site.epoch, ptx_groups, cached)
        own = {package.name: supply.archive_of(package.name) for package in site.toolchain.own}
        self._shipments = Shipments(cluster, site.root, name, own)
        self._has_sent_steps = False
        self._warned = threading.Lock()

    @contextmanager
    def serving(self) -> Iterator[None]:
        with answering(self._site.root / launcher.BROKER_SOCKET, self._answer):
            try:
                yield
            finally:
                if self._shipments.close() or self._has_sent_steps:
                    with suppress(Exception):  # a worker that is gone has nothing to forget
                        self._cluster.client.run(
                            worker.forget, self._order.name, callback_timeout=5
                        )

    def _answer(self, kind: str, folder: str, work: Any) -> bytes | str | Made | None:
        """`folder` is where in the site the work runs."""
        try:
            return self._file(folder, work) if kind == "file" else self._step(folder, work)
        except (Exception, CancelledError) as error:
            if self._warned.acquire(blocking=False):
                cause = (str(error) or type(error).__name__).splitlines()[0]
                console.warn(f"compiling here what {self._cluster.address} cannot: {cause}")
            return None

    def _file(self, folder: str, words: list[str]) -> bytes | str | None:
        """The compile's receipt, once its files are in place."""
        cwd = self._site.root / folder
        command = Command(words, str(cwd))
        seconds = self._times.expected(os.path.normpath(cwd / command.sources[0]))
        code = code_of_command(words) if command.is_nvcc else None
        is_long = seconds * self._cluster.threads() >= _LONG_SHARE * self._times.total
        if is_long and code and len(code.targets) > 1:
            return SPLIT

        def attempt(shipped: Shipped) -> worker.Compiled | None:
            task = worker.compile_file, self._order, list(shipped), folder, words
            made: worker.Compiled | None = self._run(*task, priority=round(seconds * 1000))
            return made if made and self._holds_here(made, cwd) else None

        made = attempt(first := self._shipments.so_far())
        if not made and (shipped := self._shipments.renewed()) is not first:
            made = attempt(shipped)  # the build has generated files since
        for path, content in made.files.items() if made else ():
            write_whole(cwd / path, content)
        return made.receipt if made else None

    def _step(self, folder: str, errand: Errand) -> Made | None:
        self._has_sent_steps = True
        made: Made | None = self._run(worker.run_step, self._order, folder, errand, priority=_FIRST)
        return made

    def _holds_here(self, made: worker.Compiled, cwd: Path) -> bool:
        """Whether a compile here would have found and read the same files as the worker's."""
        witness, disk = Receipt.of(made.receipt).witness, Disk(str(self._site.root), str(cwd))
        env = self._site.environment()
        return witness is not None and witness.answer == witness.answer_now(disk, env)

    def _run(self, *task: Any, priority: int) -> Any:
        if not self._cluster.has_workers():
            raise ConnectionError(NO_WORKERS)
        future = self._cluster.client.submit(*task, priority=priority, pure=False)
        return self._cluster.result_of(future)
