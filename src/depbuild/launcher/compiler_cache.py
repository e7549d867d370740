"""The compiler cache: where it is, how ccache is told, and keeping it within its size.

Whole objects are in `objects/`, written by ccache as remote storage, so a folder and a server
work alike. Single GPU targets are in `targets/`, written by our launcher.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from depbuild import launcher
from depbuild.base import console, settings
from depbuild.base.errors import InputError
from depbuild.base.files import write_whole
from depbuild.base.urls import without_credentials

DEFAULT_SIZE = "20G"
PARTS = ("objects", "targets")
CONNECT_TIMEOUT_MS = 1000
OPERATION_TIMEOUT_MS = 3000
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


@dataclass(frozen=True)
class CompilerCache:
    folder: Path | None  # None when the cache is off
    server: str | None = None  # holds the objects in place of the folder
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

    def launcher_variables(self) -> dict[str, str]:
        if not self.folder:
            return {}
        variables = {launcher.TARGET_CACHE: str(self.folder / "targets")}
        if self.read_only and not self.server:
            variables[launcher.TARGET_CACHE_READONLY] = "1"
        return variables

    def storage(self) -> str:
        """ccache's `remote_storage` setting."""
        if self.server:
            where = (
                f"{self.server} helper=_builtin_ @connect-timeout={CONNECT_TIMEOUT_MS}"
                f" @operation-timeout={OPERATION_TIMEOUT_MS}"
            )
        elif self.folder:
            where = f"file://{quote(os.fsencode(self.folder / 'objects'))}"
            where += "" if self.read_only else " @update-mtime=true"
        else:
            return ""
        return where + (" read-only" if self.read_only else "")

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
                # Only what we or ccache named: the folder is the user's choice.
                if re.fullmatch("[0-9a-f]{2}", os.path.basename(place)):
                    for name in filter(re.compile("[0-9a-z]{30}").match, names):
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


class Ccache:
    """ccache as one build uses it. It leaves a cache that fails, and says so once."""

    def __init__(self, cache: CompilerCache, folder: Path) -> None:
        self._cache = cache
        self._folder = folder
        self._statistics = folder / "statistics"
        self._read = 0
        self._failed = False
        self._use("${DEPBUILD_STORAGE}")  # a password must not be written to a file
        self._statistics.touch()

    def variables(self) -> dict[str, str]:
        if not self._cache.folder:
            return {}
        return self._cache.launcher_variables() | {
            "DEPBUILD_STORAGE": self._cache.storage(),
            "DEPBUILD_FALLBACK_STORAGE": self._cache.fallback().storage(),
            launcher.CCACHE_CONFIG: str(self._folder / "ccache.conf"),
        }

    def watch(self) -> None:
        """Every compile would wait for a cache that is down, so stop asking it."""
        if self._failed:
            return
        with self._statistics.open("rb") as file:
            file.seek(self._read)
            news = file.read()
        self._read += news.rfind(b"\n") + 1
        if re.search(rb"(?m)^remote_storage_(error|timeout)$", news):
            self._failed = True
            self._use("${DEPBUILD_FALLBACK_STORAGE}")
            console.warn(
                f"the compiler cache {self._cache} is down, slow, full or not writable; "
                "building on without it"
            )

    def _use(self, storage: str) -> None:
        options = {
            "remote_storage": storage,
            "remote_only": "true",
            "cache_dir": self._folder,
            "temporary_dir": self._folder / "tmp",
            "stats_log": self._statistics,
            "depend_mode": "true",
            "prefix_command": launcher.ON_MISS,
            # Its other mode hashes `nvcc -E`, which is the text of one target and not the host's.
            "prefix_command_cpp": "false",
            # The launcher's own key and witness answer for the folder and the times.
            "hash_dir": "false",
            "sloppiness": "time_macros, include_file_ctime",
        }
        lines = "".join(f"{name} = {value}\n" for name, value in options.items())
        write_whole(self._folder / "ccache.conf", os.fsencode(lines))


def parse_size(text: str, origin: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?([KMGT]?)(I?B)?", text.strip().upper())):
        raise InputError(f"{origin}: {text!r} is not a size", "Write it like 500M or 20G.")
    return int(float(match[1]) * _UNITS[match[2]])


def _default_folder() -> Path:
    return settings.cache_folder() / "compiler"
