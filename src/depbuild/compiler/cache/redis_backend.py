"""The cache's entries on a Redis server."""

import re
from typing import cast

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

CONNECT_SECONDS, ANSWER_SECONDS = 1, 3
KEPT_SECONDS = 30 * 86_400  # since an entry's last use


class RedisBackend:
    def __init__(self, url: str, read_only: bool) -> None:
        self._read_only = read_only
        self._server = redis.Redis.from_url(
            re.sub(r"^redis://(?=[^:@/]+@)", "redis://:", url),  # one word before @ is a password
            socket_connect_timeout=CONNECT_SECONDS,
            socket_timeout=ANSWER_SECONDS,
            retry=Retry(NoBackoff(), 0),
            protocol=2,
            max_connections=2**16,
        )

    def read(self, part: str, key: str) -> bytes | None:
        name = f"depbuild:{part}:{key}"
        try:
            if self._read_only:
                return cast(bytes | None, self._server.get(name))
            return cast(bytes | None, self._server.getex(name, ex=KEPT_SECONDS))
        except redis.RedisError as error:
            raise OSError from error

    def write(self, part: str, key: str, content: bytes) -> None:
        try:
            self._server.set(f"depbuild:{part}:{key}", content, ex=KEPT_SECONDS)
        except redis.RedisError as error:
            raise OSError from error
