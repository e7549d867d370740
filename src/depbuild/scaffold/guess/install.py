"""`[install]`, for a library that has no install rules."""

import posixpath
import re

from depbuild.scaffold.guess.model import Findings, Reading
from depbuild.scaffold.guess.source_files import SourceFiles, is_aside, joined

_PLAIN = re.compile(r"[\w+][\w.+/-]*", re.ASCII)  # nothing that a glob would take for syntax
_HEADERS = (".h", ".hh", ".hpp", ".cuh")


def guess_install(files: SourceFiles, reading: Reading, found: Findings) -> None:
    # Beside a shared library, a static one is most often a part of it.
    names = [name for name in reading.libraries if name.endswith(".so")] or reading.libraries
    if not names:
        found.first.append("found no install rules and no library: list its files in [install]")
        return
    if len(names) > 6 or not all(map(_PLAIN.fullmatch, names)):
        names = [f"lib*{posixpath.splitext(names[0])[1]}"]
    globs = [f"**/{name}{'*' * name.endswith('.so')}" for name in dict.fromkeys(names)]
    found.guess("install", "lib", globs, "it has no install rules")
    if headers := _header_folder(files, reading.folder) or _namesakes(files, reading):
        found.guess("install", "include", headers, "these look like its public headers")
    else:
        found.to_do.append("found no public headers: if it has some, list them in [install]")


def _header_folder(files: SourceFiles, folder: str) -> list[str]:
    for start in (folder, "."):
        for name in ("include", "inc"):
            suffixes = {posixpath.splitext(path)[1] for path in files.below(joined(start, name))}
            if globs := [f"{name}/**/*{suffix}" for suffix in _HEADERS if suffix in suffixes]:
                return globs
    return []


def _namesakes(files: SourceFiles, reading: Reading) -> list[str]:
    stems = {name.lower().removeprefix("lib").partition(".")[0] for name in reading.libraries}
    wanted = {stem + suffix for stem in stems for suffix in _HEADERS}
    return [
        relative
        for path in files.below(reading.folder)
        if posixpath.basename(path).lower() in wanted and not is_aside(path)
        if _PLAIN.fullmatch(relative := posixpath.relpath(path, reading.folder))
        if relative.count("/") <= 2  # deeper ones are most often those of bundled code
    ][:6]
