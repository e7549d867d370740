"""A server's entries, with this machine's folder in front of them.

No compile waits for an upload. Each build leaves an *index* on the server, of the objects that it
used and knows to be there. The next build downloads those ahead of need, and uploads any other
that it finds in its own folder. A server lets old entries expire, so those are sent again too.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from queue import Queue
from typing import Any, Protocol

from depbuild.base import console
from depbuild.base.process import end_if_stopping
from depbuild.compiler.cache.manifest import Manifest
from depbuild.compiler.cache.settings import BUILDS, OBJECTS, CompilerCache
from depbuild.compiler.cache.store import (
    MOST_MANIFESTS,
    Found,
    Store,
    decoded,
    encoded,
    first_with_result,
)

DOWNLOADS, UPLOADS = 16, 8  # at once
RESEND_SECONDS = 7 * 86_400
_WORTH_TELLING = 100  # uploads that are left when the build is done


class StorageBackend(Protocol):
    """Any failure is an OSError, whose text may be shown."""

    def read(self, part: str, key: str) -> bytes | None: ...
    def write(self, part: str, key: str, content: bytes) -> None: ...


class SharedStore:
    """A server that fails costs time, never the compile. It is left, with one warning."""

    def __init__(self, cache: CompilerCache, backend: StorageBackend, index: str | None) -> None:
        """`index` is the key of this build's index, if it has one."""
        self.is_read_only = False  # the folder never is
        self._cache = cache
        self._front = Store(cache.front)
        self._backend = backend
        self._index = index
        self._reads, self._writes = True, not cache.read_only
        self._warned = threading.Lock()
        self._locks: dict[tuple[str, str], threading.Lock] = {}
        self._asked: set[str] = set()
        # These three are by a result's key.
        self._used: dict[str, str] = {}  # its command's key
        self._on_server: dict[str, float] = {}  # since when, at the least
        self._indexed: dict[str, tuple[str, float]] = {}  # both, as the last build left them
        self._has_index = threading.Event()
        self._is_wanted = True  # what is fetched ahead of need
        self._downloads, self._uploads = _Threads(DOWNLOADS), _Threads(UPLOADS)
        self._downloads.add(self._look_ahead)

    def find(self, part: str, key: str, key_of: Callable[[Manifest], str]) -> Found | None:
        if not (found := self._front.find(part, key, key_of)):
            self._has_index.wait()  # so a server that never answers is asked only once
            manifests = self._fetch_manifests(part, key)
            found = first_with_result(manifests, key_of, partial(self._fetch, part))
        if found and part == OBJECTS:
            self._used[found[1]] = key
            self._uploads.add(partial(self._upload_if_lacking, key, found[1]))
        return found

    def add(self, part: str, key: str, manifest: Manifest, result: str, value: Any) -> None:
        with self._lock("folder", key):
            self._front.add(part, key, manifest, result, value)
        self._used |= {result: key} if part == OBJECTS else {}
        self._uploads.add(partial(self._upload, part, key, result))

    def get(self, part: str, key: str) -> Any:
        """For an entry that changes, so the server's comes first."""
        return decoded(key, self._read(part, key)) or self._front.get(part, key)

    def put(self, part: str, key: str, value: Any) -> None:
        self._front.write(part, key, content := encoded(key, value))
        self._uploads.add(partial(self._write, part, key, content))

    def finish(self, *, is_whole: bool) -> None:
        """Wait for the uploads. A build that ended early would have used more of the last index."""
        self._is_wanted = False
        if self._writes and (left := self._uploads.left) > _WORTH_TELLING:
            console.say(f"waiting for {left} uploads to {self._cache}")
        self._downloads.wait()  # the last index is among them
        self._uploads.wait()
        index, sent = {} if is_whole else dict(self._indexed), dict(self._on_server)
        index |= {one: (key, sent[one]) for one, key in self._used.items() if one in sent}
        if self._index and index and index != self._indexed:
            self.put(BUILDS, self._index, index)
            self._uploads.wait()

    def close(self) -> None:
        self._reads = self._writes = False
        self._warned.acquire(blocking=False)  # a request that is cut off is no failure
        self._downloads.close()
        self._uploads.close()

    def _look_ahead(self) -> None:
        try:
            if self._index:
                self._indexed = decoded(self._index, self._read(BUILDS, self._index)) or {}
                self._on_server |= {result: sent for result, (_, sent) in self._indexed.items()}
        finally:
            self._has_index.set()
        for result, (key, _) in self._indexed.items():
            if not self._front.has(OBJECTS, result):
                self._downloads.add(partial(self._fetch_ahead, key, result))

    def _fetch_ahead(self, key: str, result: str) -> None:
        if self._is_wanted and not self._front.has_failed:
            self._fetch_manifests(OBJECTS, key)
            with self._first_to_ask(result) as is_first:
                if is_first:
                    self._download(OBJECTS, result)

    def _fetch_manifests(self, part: str, key: str) -> list[Manifest]:
        """The server's, and this machine's."""
        with self._first_to_ask(key) as is_first:
            content = self._read(part, key) if is_first else None
            with self._lock("folder", key):
                own = self._front.get(part, key) or []
                if not content:
                    return own
                merged = _merged(decoded(key, content) or [], own)
                self._front.write(part, key, encoded(key, merged) if own else content)
                return merged

    def _fetch(self, part: str, result: str) -> Any:
        with self._first_to_ask(result) as is_first:
            content = self._download(part, result) if is_first else self._front.read(part, result)
        return decoded(result, content)

    def _download(self, part: str, result: str) -> bytes | None:
        if content := self._read(part, result):
            self._front.write(part, result, content)
            self._on_server.setdefault(result, time.time())
        else:
            self._on_server.pop(result, None)
        return content

    def _lock(self, purpose: str, key: str) -> threading.Lock:
        """A list of manifests is read, merged and written back, in the folder and on the server."""
        return self._locks.setdefault((purpose, key), threading.Lock())

    @contextmanager
    def _first_to_ask(self, key: str) -> Iterator[bool]:
        """Any other thread waits, and then finds the answer in the folder, unless that failed."""
        with self._lock("asking", key):
            is_first = key not in self._asked or self._front.has_failed
            self._asked.add(key)
            yield is_first

    def _upload_if_lacking(self, key: str, result: str) -> None:
        self._has_index.wait()
        if self._on_server.get(result, 0) < time.time() - RESEND_SECONDS:
            self._upload(OBJECTS, key, result)

    def _upload(self, part: str, key: str, result: str) -> None:
        """From the folder, so that a slow server fills no memory."""
        content = self._front.read(part, result) if self._writes else None
        if content and self._write(part, result, content):
            with self._lock("server", key):
                theirs = decoded(key, self._read(part, key)) or []
                merged = _merged(self._front.get(part, key) or [], theirs)
                if self._write(part, key, encoded(key, merged)):
                    self._on_server[result] = time.time()

    def _read(self, part: str, key: str) -> bytes | None:
        try:
            return self._backend.read(part, key) if self._reads else None
        except OSError as error:
            self._reads = self._writes = False
            self._warn(f"cannot be read ({error}); going on with what this machine's own has")
            return None

    def _write(self, part: str, key: str, content: bytes) -> bool:
        try:
            if self._writes:
                self._backend.write(part, key, content)
                return True
        except OSError as error:
            self._writes = False
            self._warn(f"cannot be written ({error}); new entries stay on this machine")
        return False

    def _warn(self, what: str) -> None:
        if self._warned.acquire(blocking=False):
            console.warn(f"the compiler cache {self._cache} {what}")


AnyStore = Store | SharedStore


@contextmanager
def opened(cache: CompilerCache, index: str | None = None) -> Iterator[AnyStore]:
    if not cache.server:
        yield Store(cache)
        return
    store = SharedStore(cache, _backend_of(cache.server, cache.read_only), index)
    try:
        yield store
    except Exception:  # but not a signal, which must not wait
        store.finish(is_whole=False)
        raise
    else:
        store.finish(is_whole=True)
    finally:
        store.close()


def _backend_of(url: str, read_only: bool) -> StorageBackend:
    if url.startswith("s3://"):
        from depbuild.compiler.cache.s3_backend import S3Backend

        return S3Backend(url, DOWNLOADS + UPLOADS)
    from depbuild.compiler.cache.redis_backend import RedisBackend

    return RedisBackend(url, read_only)


def _merged(first: list[Manifest], second: list[Manifest]) -> list[Manifest]:
    return [*first, *(one for one in second if one not in first)][: 2 * MOST_MANIFESTS]


class _Threads:
    """Unlike those of concurrent.futures, these do not hold up a process that was told to stop."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._queue: Queue[Callable[[], object] | None] = Queue()
        for _ in range(count):
            threading.Thread(target=self._work, daemon=True).start()

    @property
    def left(self) -> int:
        return self._queue.unfinished_tasks

    def add(self, task: Callable[[], object]) -> None:
        self._queue.put(task)

    def wait(self) -> None:
        with self._queue.all_tasks_done:
            while self.left:
                end_if_stopping()
                self._queue.all_tasks_done.wait(0.1)

    def close(self) -> None:
        for _ in range(self._count):
            self._queue.put(None)

    def _work(self) -> None:
        while task := self._queue.get():
            try:
                task()
            except Exception as error:  # or the build would wait for a thread that is gone
                console.warn(f"a transfer for the compiler cache failed: {type(error).__name__}")
            finally:
                self._queue.task_done()
