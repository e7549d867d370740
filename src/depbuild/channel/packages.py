"""Where the packages of a published channel lie, which its index may say with `base_url`."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote, urlsplit

from depbuild.base.errors import BuildError
from depbuild.base.files import sha256_of
from depbuild.base.urls import local_path, scrubbed
from depbuild.channel.channel import Channel
from depbuild.channel.dist import Dist
from depbuild.channel.index import INDEX, Record


class PackageFiles:
    def __init__(self, channel: Channel, base_url: str, dist: Dist) -> None:
        self._channel, self._dist, self._own = channel, dist, dist.index()
        self._said = f"the channel's {channel.path(INDEX)} has the base_url {scrubbed(base_url)}"
        self._elsewhere = base_url.rstrip("/") if urlsplit(base_url).scheme else ""
        relative = "" if self._elsewhere else unquote(base_url)
        self._folder = posixpath.normpath(posixpath.join(channel.platform, relative))
        if self._folder.split("/")[0] in ("", ".."):
            raise BuildError(
                f"{self._said}, which leads out of the channel",
                "Make it a whole URL, or a path within the channel.",
            )

    def path(self, name: str) -> str:
        """In the channel's storage."""
        return posixpath.normpath(f"{self._folder}/{name}")

    @contextmanager
    def file(self, name: str, row: Record) -> Iterator[Path]:
        """A listed package, from the nearest place that has it."""
        own = self._own.records.get(name)
        if own and own["sha256"] == row.get("sha256") and self._dist.holds(name, self._own):
            yield self._dist.folder / name
            return
        with TemporaryDirectory() as folder:
            scratch = Path(folder, Path(name).name)
            found = self._channel.storage.as_file(self.path(name), scratch)
            yield found or (self._served(name, scratch) if self._elsewhere else scratch)

    def check_served(self, name: str, row: Record) -> None:
        """A whole URL may serve this very folder or another. Only asking it tells."""
        if self._elsewhere:
            with TemporaryDirectory() as folder:
                file = self._served(name, Path(folder, name))
                if not (file.is_file() and sha256_of(file) == row["sha256"]):
                    raise self._not_served(name)

    def _served(self, name: str, scratch: Path) -> Path:
        from depbuild.conda.installer import download_with_login

        if urlsplit(self._elsewhere).scheme == "file":
            return local_path(self._elsewhere) / name
        try:
            download_with_login(f"{self._elsewhere}/{name}", scratch, name)
        except BuildError as error:
            raise self._not_served(name, error.fix) from None
        return scratch

    def _not_served(self, name: str, why: str = "") -> BuildError:
        fix = "Clients fetch packages from there. Copy the file there, then publish again."
        return BuildError(f"{self._said}, which does not serve {name}", f"{why}\n{fix}".strip())
