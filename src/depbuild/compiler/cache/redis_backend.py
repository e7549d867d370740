"""The cache's entries on a Redis server."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import cast

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

CONNECT_SECONDS, ANSWER_SECONDS = 1, 3
KEPT_SECONDS = 30 * 86_400  # since an entry was last written or read


class RedisBackend:
    def __init__(self, url: str, read_only: bool) -> None:
        self._url = re.sub(r"://(?=[^:@/]+@)", "://:", url, count=1)  # one word is a password
        self._read_only = read_only

    def read(self, part: str, key: str) -> bytes | None:
        name = f"depbuild:{part}:{key}"
        with _as_os_errors():
            if self._read_only:
                return cast(bytes | None, self._server.get(name))
            return cast(bytes | None, self._server.getex(name, ex=KEPT_SECONDS))

    def write(self, part: str, key: str, content: bytes) -> None:
        with _as_os_errors():
            self._server.set(f"depbuild:{part}:{key}", content, ex=KEPT_SECONDS)

    @cached_property
    def _server(self) -> redis.Redis:
        return redis.Redis.from_url(
            self._url,
            socket_connect_timeout=CONNECT_SECONDS,
            socket_timeout=ANSWER_SECONDS,
            retry=Retry(NoBackoff(), 0),
            protocol=2,
            max_connections=2**16,
            **({"ssl_check_hostname": True} if self._url.startswith("rediss:") else {}),
        )


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Only the kind of an error: with a mistyped URL, its text may hold a part of the password."""
    try:
        yield
    except (redis.RedisError, OSError, TypeError, ValueError) as error:
        raise OSError(type(error.__context__ or error).__name__) from None
