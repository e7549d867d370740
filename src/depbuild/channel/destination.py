"""Where a channel lies: a folder or an S3 bucket. Each write appears whole or not at all."""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from random import uniform
from typing import IO, Any
from urllib.parse import unquote, urlsplit

import fsspec

from depbuild.base import settings
from depbuild.base.errors import BuildError, DepbuildError, InputError
from depbuild.base.files import locked, replacing
from depbuild.base.urls import scrubbed

Change = Callable[[bytes | None], bytes | None]  # from a file's content to its new one, if any
_FORMS = "Write file:///PATH or s3://BUCKET/FOLDER."
_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_LOST_A_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_MOST_TRIES = 30


class Destination:
    """Names are relative to the channel's top."""

    def __init__(self, files: Any, root: str) -> None:
        self._files = files
        self._root = root.rstrip("/")

    def read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return bytes(self._files.cat_file(self._path(name)))
        return None

    def open(self, name: str) -> IO[bytes]:
        file: IO[bytes] = self._files.open(self._path(name), "rb")
        return file

    def size_of(self, name: str) -> int | None:
        with suppress(FileNotFoundError):
            return int(self._files.size(self._path(name)))
        return None

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._files.rm_file(self._path(name))

    def put(self, name: str, file: Path, *, replace: bool) -> bool:
        """False, if it must not `replace` and the name is taken."""
        raise NotImplementedError

    def update(self, name: str, change: Change) -> None:
        """Nobody else writes the file between our reading and our writing it."""
        raise NotImplementedError

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"


class _Folder(Destination):
    def put(self, name: str, file: Path, *, replace: bool) -> bool:
        with self._alone(name) as path:
            if path.exists() and not replace:
                return False
            with file.open("rb") as source:
                self._write(path, lambda target: shutil.copyfileobj(source, target))
        return True

    def update(self, name: str, change: Change) -> None:
        with self._alone(name) as path:
            if (content := change(self.read(name))) is not None:
                self._write(path, lambda target: target.write(content))

    @contextmanager
    def _alone(self, name: str) -> Iterator[Path]:
        path = Path(self._path(name))
        with locked(Path(self._path(".lock")), f"the channel {self._root}"):
            for leftover in path.parent.glob(".*.partial"):
                leftover.unlink()
            yield path

    def _write(self, path: Path, fill: Callable[[IO[bytes]], object]) -> None:
        with replacing(path) as scratch, scratch.open("wb") as target:
            fill(target)
            target.flush()
            os.fsync(target.fileno())


class _Bucket(Destination):
    """It writes only if the object is still as we read it, so nobody waits for a killed writer."""

    _obeys_conditions = False

    def put(self, name: str, file: Path, *, replace: bool) -> bool:
        self._check_conditions()
        mode, more = ("overwrite", {"CacheControl": "no-cache"}) if replace else ("create", {})
        return _won(lambda: self._files.put_file(str(file), self._path(name), mode=mode, **more))

    def update(self, name: str, change: Change) -> None:
        for attempt in range(_MOST_TRIES):
            condition = {"IfNoneMatch": "*"}
            with suppress(FileNotFoundError):  # the tag first: newer content only fails the write
                condition = {"IfMatch": self._files.info(self._path(name))["ETag"]}
            if (content := change(self.read(name))) is None:
                return
            self._check_conditions()
            if self._write(name, content, condition):
                return
            time.sleep(uniform(0, 0.1 * (attempt + 1)))
        raise BuildError(f"others keep changing {name}", "Publish again.")

    def _write(self, name: str, content: bytes, condition: dict[str, str]) -> bool:
        bucket, key, _ = self._files.split_path(self._path(name))
        headers = {"ContentType": "application/json", "CacheControl": "no-cache", **condition}
        return _won(
            lambda: self._files.call_s3(
                "put_object", Bucket=bucket, Key=key, Body=content, **headers
            )
        )

    def _check_conditions(self) -> None:
        """A server that passed over them would lose packages in silence."""
        if not self._obeys_conditions:
            probe = ".depbuild-probe"
            self._write(probe, b"{}", {})
            wrong = ({"IfNoneMatch": "*"}, {"IfMatch": f'"{"0" * 32}"'})
            if any(self._write(probe, b"{}", condition) for condition in wrong):
                raise BuildError(
                    "this S3 server does not obey conditional writes",
                    "Use one that does, or publish to a folder and copy that.",
                )
            self._obeys_conditions = True


@contextmanager
def destination_at(url: str) -> Iterator[Destination]:
    """Whatever fails in the block is told without any credential."""
    try:
        yield _parsed(url)
    except DepbuildError:
        raise
    except Exception as error:  # S3's libraries have many kinds
        told = scrubbed(str(error) or type(error).__name__)
        for name in filter(os.environ.get, _SECRETS):
            told = told.replace(os.environ[name], f"${name}")
        fix = "Check the bucket, AWS_ENDPOINT_URL and the credentials, then publish again."
        fix = fix if url.lower().startswith("s3:") else "Check the folder, then publish again."
        raise BuildError(f"cannot publish to {url}: {told}", fix) from None


def folder_of(url: str) -> Path | None:
    if not url.lower().startswith("file:"):
        return None
    if not (found := re.fullmatch(r"(?is)file://(?:localhost)?(/.*)", url)):
        raise InputError("publish: a file: URL needs three slashes and a whole path", _FORMS)
    return settings.user_path(unquote(found[1]), "publish")


def _parsed(url: str) -> Destination:
    if folder := folder_of(url):
        return _Folder(fsspec.filesystem("file"), str(folder))
    if not url.lower().startswith("s3://"):
        raise InputError("publish: the channel is not a file: or s3: URL", _FORMS)
    if {*"@?"} & {*url}:  # so the URL is not shown
        raise InputError(
            "publish: the URL must not hold credentials or options",
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use AWS's own files.",
        )
    if not urlsplit(url).netloc:
        raise InputError("publish: the URL names no bucket", _FORMS)
    try:
        files = fsspec.filesystem("s3", use_listings_cache=False)
    except ImportError:
        fix = 'Install depbuild with its extra: ".[s3]".'
        raise InputError("publish: s3fs is not installed", fix) from None
    return _Bucket(files, url[len("s3://") :])


def _won(write: Callable[[], object]) -> bool:
    try:
        write()
    except OSError as error:
        answer = getattr(error.__cause__, "response", None) or {}
        if (
            isinstance(error, FileExistsError)
            or answer.get("Error", {}).get("Code") in _LOST_A_RACE
        ):
            return False
        raise
    return True
