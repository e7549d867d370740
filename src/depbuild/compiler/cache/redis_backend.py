"""The cache's entries on a Redis server."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import cast

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

CONNECT_SECONDS, SILENT_SECONDS, WHOLE_SECONDS = 1, 3, 120
KEPT_SECONDS = 30 * 86_400  # since an entry was last written or read


class RedisBackend:
    def __init__(self, url: str, read_only: bool) -> None:
        self._url = re.sub(r"://(?=[^:@/]+@)", "://:", url, count=1)  # one word is a password
        self._read_only = read_only
        self._server = cache(self._client)  # made on first use, since a wrong URL is a failure too

    def read(self, part: str, key: str) -> bytes | None:
        name = f"depbuild:{part}:{key}"
        with _as_os_errors(), _cut_off_in_time(server := self._server(SILENT_SECONDS)):
            found = server.get(name) if self._read_only else server.getex(name, ex=KEPT_SECONDS)
        return cast(bytes | None, found)

    def write(self, part: str, key: str, content: bytes) -> None:
        with _as_os_errors():
            self._server(WHOLE_SECONDS).set(f"depbuild:{part}:{key}", content, ex=KEPT_SECONDS)

    def _client(self, seconds: int) -> redis.Redis:
        """A socket's time-out is for each piece that it reads, but for the whole of a write."""
        return redis.Redis.from_url(
            self._url,
            socket_connect_timeout=CONNECT_SECONDS,
            socket_timeout=seconds,
            retry=Retry(NoBackoff(), 0),
            protocol=2,
            max_connections=2**16,
            **({"ssl_check_hostname": True} if self._url.startswith("rediss:") else {}),
        )


@contextmanager
def _cut_off_in_time(server: redis.Redis) -> Iterator[None]:
    timer = threading.Timer(WHOLE_SECONDS, server.connection_pool.disconnect)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Only the kind of an error: with a mistyped URL, its text may hold a part of the password."""
    try:
        yield
    except Exception as error:  # a URL's options can cause any kind
        raise OSError(type(error.__context__ or error).__name__) from None
