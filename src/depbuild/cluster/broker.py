"""Takes the launcher's commands to Dask, and brings the objects back.

Whatever goes wrong out there, the answer is "compile it here". A compile error therefore reads
exactly like a local one, and a lost cluster costs time but never the build.
"""

import io
import marshal
import os
import re
import socketserver
import tarfile
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from depbuild.base import console
from depbuild.base.files import write_whole
from depbuild.cluster import VERSION, worker
from depbuild.cluster.client import MAX_JOBS, Cluster
from depbuild.launcher.command import option_value
from depbuild.launcher.replay import prerequisites
from depbuild.toolchain.environment import Environment
from depbuild.toolchain.site import Tools

_POLL_SECONDS = 1
# These ask about the machine, or write files beside the object, which would stay on the worker.
_LOCAL_ONLY = re.compile(
    r"(^|=)native\b|-gsplit-dwarf|-coverage|-save-temps|^--?keep|-fstack-usage"
)
_NOT_AN_INPUT = re.compile(r"/\.toolchain$|/\.ninja_\w+$|\.ninja$|\.o\.steps/")

Answer = tuple[float, bytes, bytes] | None


class Broker:
    def __init__(
        self,
        cluster: Cluster,
        tools: Tools,
        environment: Environment,
        *,
        seconds: dict[str, float],
        leave_out: set[Path],
        cached: bool,
    ) -> None:
        """`seconds` is each object's expected time; `leave_out` what the build itself makes."""
        self._cluster = cluster
        self._tools = tools
        self._environment = environment
        self._seconds = seconds
        self._cached = cached
        self._name = f"depbuild-{uuid.uuid4().hex}"
        self._inputs = {path: _stamp(path) for path in self._files() if path not in leave_out}
        self._lock = threading.Lock()
        self._snapshot: Any = None
        self._has_warned = False

    @contextmanager
    def serving(self) -> Iterator[Path]:
        """Yields the socket's path from the CMake folder: a whole path may be too long for one."""
        broker = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                with suppress(OSError, EOFError):  # the launcher was stopped
                    self.wfile.write(
                        marshal.dumps(broker._answer(marshal.loads(self.rfile.read())))
                    )

        class Server(socketserver.ThreadingUnixStreamServer):
            daemon_threads = True
            request_queue_size = MAX_JOBS

        work = self._tools.work
        folder = work.tmp / "broker"
        folder.mkdir(mode=0o700)
        handle = os.open(folder, os.O_PATH)
        try:
            server = Server(f"/proc/self/fd/{handle}/socket", Handler)
        finally:
            os.close(handle)
        with server:
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield Path(os.path.relpath(folder / "socket", work.cmake))
            finally:
                server.shutdown()
                if self._snapshot is not None:
                    with suppress(Exception):  # a worker that is gone has nothing to forget
                        self._cluster.client.run(worker.forget, self._name, callback_timeout=5)
                    self._snapshot = None

    def _answer(self, command: list[str]) -> Answer:
        outputs = worker.outputs_of(command)
        here = (str(self._tools.work.root), str(self._tools.prefix))
        tied_to_here = any(
            _LOCAL_ONLY.search(word) or any(path in word for path in here) for word in command
        )
        if not outputs or tied_to_here:
            return None
        try:
            compiled = self._on_cluster(command, self._seconds.get(outputs[0], 0))
        except (Exception, CancelledError) as error:
            with self._lock:
                if not self._has_warned:
                    self._has_warned = True
                    cause = (str(error) or type(error).__name__).splitlines()[0]
                    console.warn(f"compiling here what {self._cluster.address} cannot: {cause}")
            return None
        if not compiled or self._read_a_changed_file(command, compiled):
            return None
        for path in outputs:
            write_whole(self._tools.work.cmake / path, compiled.files[path])
        return compiled.seconds, compiled.output, compiled.errors

    def _read_a_changed_file(self, command: list[str], compiled: worker.Compiled) -> bool:
        """ccache would file the snapshot's object under the content that is here now."""
        listed = compiled.files.get(option_value(command, "-MF") or "", b"")
        for word in prerequisites(listed):
            name = re.sub(r"\\([ #])", r"\1", os.fsdecode(word))
            path = Path(os.path.normpath(self._tools.work.cmake / name))
            if path in self._inputs and _stamp(path) != self._inputs[path]:
                return True
        return False

    def _on_cluster(self, command: list[str], seconds: float) -> worker.Compiled | None:
        future = None
        while self._cluster.has_workers():
            if future is None:
                future = self._cluster.client.submit(
                    worker.compile_file,
                    self._sent_snapshot(),
                    command,
                    priority=round(seconds * 1000),
                    pure=False,
                )
            with suppress(TimeoutError):
                future.exception(timeout=_POLL_SECONDS)  # only waits
            if future.done():
                compiled: worker.Compiled | None = future.result()
                return compiled
        raise ConnectionError("it has no workers left, or no longer answers")

    def _sent_snapshot(self) -> Any:
        """Sent with the first miss, so that a build from the cache sends nothing."""
        with self._lock:
            if self._snapshot is None:
                tools, packed = self._tools, io.BytesIO()
                with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
                    for path in self._inputs:
                        archive.add(path, os.path.relpath(path, tools.work.root), recursive=False)
                snapshot = worker.Snapshot(
                    name=self._name,
                    version=VERSION,
                    environment=self._environment,
                    platform=tools.platform,
                    identity=tools.identity,
                    epoch=tools.epoch,
                    cached=self._cached,
                    archive=packed.getvalue(),
                )
                self._snapshot = self._cluster.client.submit(worker.hold, snapshot, key=self._name)
            return self._snapshot

    def _files(self) -> Iterator[Path]:
        for top in (self._tools.work.src, self._tools.work.cmake):
            for place, inner, names in os.walk(top):
                paths = (os.path.join(place, name) for name in inner + names)
                yield from (Path(path) for path in paths if not _NOT_AN_INPUT.search(path))


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_ctime_ns
    return None
