"""A bare copy of a repository in the cache. Writers take a lock; readers need none."""

import hashlib
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from depbuild.base import console, files, settings
from depbuild.base.errors import BuildError, InputError, explained
from depbuild.base.urls import file_name, without_credentials
from depbuild.sources import git_command

_BRANCHES_AND_TAGS = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]


@dataclass(frozen=True)
class Mirror:
    url: str = field(repr=False)

    def __post_init__(self) -> None:
        if not self.url or self.url.startswith("-") or re.search(r"[\0-\x1f]|^\w+::", self.url):
            raise InputError(
                f"source.git: {str(self)!r} is not a repository's address",
                "Give an https, ssh, git or file URL, or a folder.",
            )

    def __str__(self) -> str:
        return without_credentials(self.url)

    @property
    def is_local(self) -> bool:
        return self.url.startswith("file://") or ":" not in self.url.partition("/")[0]

    @property
    def folder(self) -> Path:
        """The same whatever the credentials, so that a new token does not cost a new copy."""
        name = f"{file_name(self.url)[:40]}-{files.digest_of(str(self).rstrip('/'))[:16]}"
        return settings.cache_folder() / "git" / name

    def ask(self, *words: str) -> str | None:
        """What a local command prints, or None if it fails."""
        if not self.folder.exists():
            return None
        with git_command.start(self.folder, *words) as git:
            output, _ = git.communicate()
        return None if git.returncode else os.fsdecode(output)

    def commit_of(self, name: str) -> str | None:
        commit = self.ask("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
        return commit and commit.strip()

    def update(self, *refspecs: str, anew: bool = False) -> None:
        """Fetch every branch and tag, and `refspecs`. `anew` replaces a damaged copy."""
        folder, wanted = self.folder, [*_BRANCHES_AND_TAGS, *refspecs]
        try:
            with files.locked(folder.with_name(f"{folder.name}.lock"), f"the copy of {self}"):
                if folder.exists() and not anew and self._fetched_in_place(wanted):
                    return
                if folder.exists():
                    console.warn(f"{folder} is damaged; fetching {self} again")
                self._replace(wanted)
        except OSError as error:
            raise explained(error) from None

    def _fetched_in_place(self, refspecs: list[str]) -> bool:
        for pattern in ("*.lock", "refs/**/*.lock", "objects/pack/tmp_*"):  # left by a killed git
            for leftover in list(self.folder.glob(pattern)):
                files.remove(leftover)
        try:
            git_command.fetch(self.folder, self.url, refspecs)
        except git_command.FetchError as error:
            if not error.may_be_damage:
                raise
            return False
        return True

    def _replace(self, refspecs: list[str]) -> None:
        """The old copy stays until the new one is whole."""
        scratch = self.folder.with_name(f".{self.folder.name}.partial")
        # A killed run's git may still be writing there. What stays is tried again the next time.
        with suppress(OSError):
            files.remove(scratch)
        fresh = scratch / str(os.getpid())
        fresh.mkdir(parents=True)
        try:
            git_command.create(fresh)
            git_command.fetch(fresh, self.url, refspecs)
            if self.folder.exists():
                self.folder.rename(fresh.with_suffix(".old"))
            fresh.rename(self.folder)
        finally:
            with suppress(OSError):
                files.remove(scratch)


class DamagedMirrorError(BuildError):
    def __init__(self, mirror: Mirror) -> None:
        super().__init__(
            f"{mirror.folder}: the copy of {mirror} is damaged",
            "Run without --offline to fetch it again. If that fails, check the repository itself.",
        )
        self.mirror = mirror


def blob(mirror: Mirror, reader: subprocess.Popen[bytes], name: str) -> Iterator[bytes]:
    """A file's bytes from a running `git cat-file --batch`, which does not check their hash."""
    assert reader.stdin and reader.stdout
    try:
        os.write(reader.stdin.fileno(), f"{name}\n".encode())
    except BrokenPipeError:
        raise DamagedMirrorError(mirror) from None
    header = reader.stdout.readline().split()
    if len(header) != 3:
        raise DamagedMirrorError(mirror)
    left = int(header[2])
    digest = hashlib.sha1(b"blob %d\0" % left, usedforsecurity=False)
    while left and (chunk := reader.stdout.read(min(left, 2**20))):
        left -= len(chunk)
        digest.update(chunk)
        yield chunk
    if reader.stdout.read(1) != b"\n" or digest.hexdigest() != name:
        raise DamagedMirrorError(mirror)
