"""The compiler cache: where it is, and keeping a folder of it within its size."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from depbuild.base import settings
from depbuild.base.errors import InputError
from depbuild.base.urls import without_credentials

DEFAULT_SIZE = "20G"
OBJECTS, TARGETS = PARTS = ("objects", "targets")  # whole files, and single steps of nvcc's
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


@dataclass(frozen=True)
class CompilerCache:
    folder: Path | None  # None when the cache is off
    server: str | None = None  # holds the entries in place of the folder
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
        if re.fullmatch(r"redis://[^\s|*]+", chosen):
            return replace(cache, server=chosen)
        if "://" in chosen:
            raise InputError(
                f"DEPBUILD_COMPILER_CACHE: cannot use {without_credentials(chosen)}",
                "Give a folder, redis://HOST:PORT (with a password percent-encoded) or off.",
            )
        if not chosen:
            return cache
        folder = settings.user_path(chosen, "DEPBUILD_COMPILER_CACHE")
        return replace(cache, folder=Path(os.path.realpath(folder)))

    def __str__(self) -> str:
        return without_credentials(self.server) if self.server else str(self.folder or "off")

    def fallback(self) -> "CompilerCache":
        """What to go on with when this cache fails."""
        if self.folder == _default_folder() and not self.server:
            return replace(self, read_only=True)
        return replace(self, folder=_default_folder(), server=None, read_only=False)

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
        entries = [] if self.read_only and not self.server else self.entries()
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


def _default_folder() -> Path:
    return settings.cache_folder() / "compiler"
