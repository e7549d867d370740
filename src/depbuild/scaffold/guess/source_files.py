"""A source's files, read within limits: they are a stranger's, and may be of any size or kind."""

import os
import posixpath
import re
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

MAX_ENTRIES = 100_000
MAX_FILE_CHARACTERS = 2**20
MAX_TEXT = 2000  # of a line or a value, which bounds what a pattern can cost
MAX_WORK = 50_000_000  # characters of build files, counted each time that they are followed

BORROWED = re.compile(r"(?i)(^|/)((third|3rd)[-_]?party|extern\w*|deps|subprojects)/")
_ASIDE = re.compile(
    r"(^|/)(\w+[-_])?(unit|perf|g|google)?"
    r"(tests?|testing|examples?|samples?|bench(marks?)?|docs?|tutorials?)/",
    re.IGNORECASE,
)


class SourceFiles:
    def __init__(self, root: Path, skip: Collection[Path] = ()) -> None:
        self.root, self.skip = root, skip
        self.named: dict[str, list[str]] = {}  # the paths by their last part
        self.paths: dict[str, None] = {}  # shallow ones first, so a limit costs the deep ones
        self._work = 0
        folders, seen = deque([root]), 0
        while folders and seen < MAX_ENTRIES:
            with suppress(OSError):
                for entry in sorted(os.scandir(folders.popleft()), key=lambda entry: entry.name):
                    seen += 1
                    path = Path(entry.path)
                    if entry.name.startswith(".") or not entry.name.isprintable() or path in skip:
                        continue
                    if os.path.isfile(path):
                        self.paths[name := path.relative_to(root).as_posix()] = None
                        self.named.setdefault(entry.name, []).append(name)
                    elif entry.is_dir(follow_symlinks=False) and not _is_output(path):
                        folders.append(path)

    def text(self, path: str) -> str:
        """The start of a file; empty if there is no such file."""
        with suppress(OSError):
            if path in self.paths:
                with (self.root / path).open(encoding="utf-8-sig", errors="replace") as file:
                    return file.read(MAX_FILE_CHARACTERS)
        return ""

    def below(self, folder: str) -> list[str]:
        return [path for path in self.paths if folder == "." or path.startswith(f"{folder}/")]

    def can_afford(self, characters: int) -> bool:
        """Build files can include and call each other without end."""
        self._work += characters + 50
        return self._work < MAX_WORK


def joined(*parts: str) -> str:
    return posixpath.normpath(posixpath.join(*parts))


def is_aside(path: str) -> bool:
    """Whether a file is among tests, examples or docs."""
    return bool(_ASIDE.search(path))


def _is_output(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in ("CMakeCache.txt", "meson-private"))
