"""The compiler cache: where it is, and keeping a folder of it within its size."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from depbuild.base import settings
from depbuild.base.errors import InputError
from depbuild.base.urls import without_credentials

DEFAULT_SIZE = "20G"
# Whole files, single steps of nvcc's, and what each recipe's last build used.
OBJECTS, TARGETS, BUILDS = PARTS = ("objects", "targets", "builds")
_VARIABLE = "DEPBUILD_COMPILER_CACHE"
_SERVER = re.compile(r"rediss?://(?!.*[/?#].*@)[^\s|*]+|s3://[\w.-]+(/[^@?#]*)?")
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


@dataclass(frozen=True)
class CompilerCache:
    folder: Path | None  # None when the cache is off
    server: str | None = None  # the URL of Redis or S3, for which the folder stands in front
    read_only: bool = False
    max_bytes: int = 0

    @classmethod
    def from_environment(cls) -> "CompilerCache":
        chosen = os.environ.get("DEPBUILD_COMPILER_CACHE", "").strip()
        if chosen.lower() == "off":
            return cls(None)
        read_only = os.environ.get("DEPBUILD_COMPILER_CACHE_READONLY", "").strip().lower()
        size = os.environ.get("DEPBUILD_COMPILER_CACHE_SIZE") or DEFAULT_SIZE
        cache = cls(
            _default_folder(),
            read_only=read_only not in ("", "0", "false", "no", "off"),
            max_bytes=parse_size(size, "DEPBUILD_COMPILER_CACHE_SIZE"),
        )
        if _SERVER.fullmatch(chosen):
            if chosen.startswith("s3:") and not find_spec("s3fs"):
                fix = 'Install depbuild with its extra: ".[s3]".'
                raise InputError(f"{_VARIABLE}: s3fs is not installed", fix)
            return replace(cache, folder=_folder_in(f"{_VARIABLE}_LOCAL"), server=chosen)
        if "://" in chosen:
            raise InputError(
                f"{_VARIABLE}: cannot use this URL",  # a part of any URL may be a password
                "Give a folder, s3://BUCKET/FOLDER, redis://HOST:PORT, rediss://HOST:PORT or off.\n"
                "Percent-encode a password for Redis. S3 takes its keys from AWS's own variables.",
            )
        return replace(cache, folder=_folder_in(_VARIABLE))

    def __str__(self) -> str:
        return without_credentials(self.server) if self.server else str(self.folder or "off")

    @property
    def front(self) -> "CompilerCache":
        """The folder alone. In front of a server, it is this machine's own to write to."""
        return replace(self, server=None, read_only=False) if self.server else self

    def fallback(self) -> "CompilerCache":
        """What to go on with when the folder fails."""
        return replace(self, folder=_default_folder(), read_only=self.folder == _default_folder())

    def entries(self) -> list[tuple[float, int, str]]:
        """Last use, size and path of each entry in the folder, oldest first."""
        found = []
        for part in PARTS if self.folder else ():
            for place, _, names in os.walk(f"{self.folder}/{part}"):
                # Only what bears our names: the folder is the user's choice.
                if re.fullmatch("[0-9a-f]{2}", os.path.basename(place)):
                    for name in filter(re.compile("[0-9a-f]{62}").match, names):
                        with suppress(OSError):  # another build may be pruning too
                            status = os.stat(path := os.path.join(place, name))
                            found.append((status.st_mtime, status.st_size, path))
        return sorted(found)

    def trim(self, max_bytes: int) -> int:
        """Remove the entries used longest ago until the rest fit, and return the bytes freed."""
        entries = [] if self.front.read_only else self.entries()
        excess, freed = sum(size for _, size, _ in entries) - max_bytes, 0
        for _, size, path in entries:
            if freed >= excess:
                break
            with suppress(OSError):
                os.unlink(path)
                freed += size
        return freed


def parse_size(text: str, origin: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?([KMGT]?)(I?B)?", text.strip().upper())):
        raise InputError(f"{origin}: {text!r} is not a size", "Write it like 500M or 20G.")
    return int(float(match[1]) * _UNITS[match[2]])


def _folder_in(variable: str) -> Path:
    if not (chosen := os.environ.get(variable, "").strip()):
        return _default_folder()
    return Path(os.path.realpath(settings.user_path(chosen, variable)))


def _default_folder() -> Path:
    return settings.cache_folder() / "compiler"
