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

from depbuild import launcher
from depbuild.base import console
from depbuild.base.files import write_whole
from depbuild.base.serving import answering
from depbuild.builders.times import Times
from depbuild.cluster import VERSION, worker
from depbuild.cluster.client import NO_WORKERS, Cluster
from depbuild.cluster.shipments import Shipments, Shipped
from depbuild.launcher.command import Command
from depbuild.launcher.lookups import files_read
from depbuild.launcher.receipt import split_off_receipt
from depbuild.toolchain.model import Supply
from depbuild.toolchain.site import Site


class Broker:
    def __init__(
        self, cluster: Cluster, site: Site, times: Times, supply: Supply, *, cached: bool
    ) -> None:
        self._cluster = cluster
        self._site = site
        self._times = times
        name = f"depbuild-{uuid.uuid4().hex}"
        self._order = worker.Order(name, VERSION, site.toolchain, site.epoch, cached)
        own = {package.name: supply.archive_of(package.name) for package in site.toolchain.own}
        self._shipments = Shipments(cluster, site.root, name, own)
        self._warned = threading.Lock()

    @contextmanager
    def serving(self) -> Iterator[None]:
        with answering(self._site.root / launcher.BROKER_SOCKET, self._answer):
            try:
                yield
            finally:
                if self._shipments.close():
                    with suppress(Exception):  # a worker that is gone has nothing to forget
                        self._cluster.client.run(
                            worker.forget, self._order.name, callback_timeout=5
                        )

    def _answer(self, folder: str, words: list[str]) -> tuple[bytes, bytes] | None:
        """What the compile printed, once its files are in place. `folder` is where it runs."""
        cwd, command = self._site.root / folder, Command(words)
        try:
            shipped = self._shipments.so_far()
            made = self._on_cluster(shipped, folder, command)
            if not (made and self._holds_here(made, shipped, cwd, command)):
                # The build may have generated files since.
                before, shipped = shipped, self._shipments.renewed()
                made = self._on_cluster(shipped, folder, command) if shipped != before else None
                if not (made and self._holds_here(made, shipped, cwd, command)):
                    return None
        except (Exception, CancelledError) as error:
            if self._warned.acquire(blocking=False):
                cause = (str(error) or type(error).__name__).splitlines()[0]
                console.warn(f"compiling here what {self._cluster.address} cannot: {cause}")
            return None
        for path, content in made.files.items():
            write_whole(cwd / path, content)
        return made.output, made.errors

    def _holds_here(self, made: worker.Made, shipped: Shipped, cwd: Path, command: Command) -> bool:
        """Whether a compile here would have found and read the same files as the worker's."""
        _, receipt = split_off_receipt(made.output)
        if not (receipt and receipt.witness):
            return False
        read = files_read(made.files[command.depfile or ""])
        locked = os.path.relpath(self._site.prefix, cwd) + "/"
        own = [path for path in read if not path.startswith(locked)]
        answer = receipt.witness.answer_now(
            str(self._site.root), str(cwd), self._site.environment()
        )
        return (
            answer == receipt.witness.answer
            and not any(map(os.path.isabs, own))
            and all(
                shipped.is_current(cwd / path) for path in [*own, *command.files_named(str(cwd))]
            )
        )

    def _on_cluster(self, shipped: Shipped, folder: str, command: Command) -> worker.Made | None:
        if not self._cluster.has_workers():
            raise ConnectionError(NO_WORKERS)
        sources = [os.path.normpath(self._site.root / folder / s) for s in command.sources]
        future = self._cluster.client.submit(
            worker.compile_file,
            self._order,
            list(shipped.archives),
            folder,
            command.words,
            priority=round(sum(map(self._times.expected, sources)) * 1000),
            pure=False,
        )
        made: worker.Made | None = self._cluster.result_of(future)
        return made
