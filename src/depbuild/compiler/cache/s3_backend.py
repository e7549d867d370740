"""The cache's entries in an S3 bucket."""

import threading
from collections.abc import Awaitable, Callable
from typing import Any

from botocore.exceptions import ClientError
from fsspec.asyn import get_loop, sync
from s3fs import S3FileSystem

CONNECT_SECONDS, SILENT_SECONDS, WHOLE_SECONDS = 3, 10, 120  # of one request
_TRIES = 2


class S3Backend:
    def __init__(self, url: str, connections: int) -> None:
        self._bucket, _, folder = url.removeprefix("s3://").partition("/")
        self._folder = folder.strip("/")
        self._connections = connections
        self._files: Any = None
        self._connecting = threading.Lock()

    def read(self, part: str, key: str) -> bytes | None:
        async def get(client: Any) -> bytes | None:
            try:
                answer = await client.get_object(**self._named(part, key))
            except ClientError as error:
                # Without s3:ListBucket, S3 denies that a key is missing.
                if _code_of(error) in ("NoSuchKey", "AccessDenied"):
                    return None
                raise
            async with answer["Body"] as body:
                return bytes(await body.read())

        return self._request(get)

    def write(self, part: str, key: str, content: bytes) -> None:
        async def put(client: Any) -> None:
            await client.put_object(**self._named(part, key), Body=content)

        self._request(put)

    def _named(self, part: str, key: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": f"{self._folder}/{part}/{key}".lstrip("/")}

    def _request(self, send: Callable[[Any], Awaitable[bytes | None]]) -> bytes | None:
        """With s3fs's client: its own methods ask for a file's size first, and retry for long."""
        try:
            answer: bytes | None = sync(get_loop(), send, self._client(), timeout=WHOLE_SECONDS)
        except Exception as error:  # S3's libraries have many kinds, whose text may hold a key
            is_answer = isinstance(error, ClientError)
            raise OSError(_code_of(error) if is_answer else type(error).__name__) from None
        return answer

    def _client(self) -> Any:
        with self._connecting:
            self._files = self._files or S3FileSystem(
                skip_instance_cache=True,
                config_kwargs={
                    "connect_timeout": CONNECT_SECONDS,
                    "read_timeout": SILENT_SECONDS,
                    "retries": {"mode": "standard", "total_max_attempts": _TRIES},
                    "max_pool_connections": self._connections,
                },
            )
            return self._files.s3


def _code_of(error: Any) -> str:
    code = str(error.response.get("Error", {}).get("Code"))
    return code if code.isalnum() and code.isascii() else "an unknown error"
