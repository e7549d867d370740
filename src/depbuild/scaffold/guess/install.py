"""`[install]`, for a library that has no install rules."""

import posixpath
import re

from depbuild.scaffold.guess.model import Findings, Product, Reading
from depbuild.scaffold.guess.source_files import SourceFiles, is_aside, joined

_PLAIN = re.compile(r"[\w+][\w.+/-]*", re.ASCII)  # nothing that a glob would take for syntax
_NO_RULES = "it has no install rules"
_HEADERS = (".h", ".hh", ".hpp", ".cuh")


def guess_install(files: SourceFiles, reading: Reading, found: Findings) -> list[Product]:
    """Gives the libraries and programs that the package will have."""
    answer = reading.configured
    installed = [one for one in reading.outputs if one.is_installed]
    if installed or (reading.installs and not (answer and reading.system != "make")):
        return installed or reading.outputs
    own = [one for one in reading.outputs if not one.is_aside]
    headers = _header_folder(files, reading.folder) or _namesakes(files, reading)
    programs = [one for one in own if one.is_program]
    if not (own or headers or (answer and answer.installs_files)):  # such as a suite of benchmarks
        programs = [one for one in reading.outputs if one.is_program]
    # A static library is most often a part of a shared one, or of programs if it has no headers.
    libraries = [one for one in own if one.name.endswith(".so")]
    if not libraries and (_header_folder(files, reading.folder) or not programs):
        libraries = [one for one in own if not one.is_program]
    why = "it has no install rules for these" if answer and answer.installs_files else _NO_RULES
    if names := [one.name for one in libraries]:
        if len(names) > 6 or not all(map(_PLAIN.fullmatch, names)):
            names = [f"lib*{posixpath.splitext(names[0])[1]}"]
        globs = [f"**/{name}{'*' * name.endswith('.so')}" for name in dict.fromkeys(names)]
        globs = [re.sub(r"(?<=cuda)\d+(?=\.)", "*", glob) for glob in globs]  # for any toolkit
        found.guess("install", "lib", globs, why)
    if programs:
        paths = [re.sub(r"[^\w.+/-]", "?", one.path, flags=re.ASCII) for one in programs]
        found.guess("install", "bin", paths, "the programs that it builds, and does not install")
    if answer and answer.installs_files:
        return libraries + programs
    if headers and (libraries or (answer and not programs)):
        found.guess("install", "include", headers, "these look like its public headers")
    elif libraries:
        found.to_do.append("found no public headers: if it has some, list them in [install]")
    elif not programs and not (reading.answer and reading.answer.failure):
        found.first.append("found no install rules and no library: list its files in [install]")
    return libraries + programs


def _header_folder(files: SourceFiles, folder: str) -> list[str]:
    for start in (folder, "."):
        for name in ("include", "inc"):
            suffixes = {posixpath.splitext(path)[1] for path in files.below(joined(start, name))}
            if globs := [f"{name}/**/*{suffix}" for suffix in _HEADERS if suffix in suffixes]:
                return globs
    return []


def _namesakes(files: SourceFiles, reading: Reading) -> list[str]:
    libraries = (one for one in reading.outputs if not one.is_program)
    stems = {one.name.lower().removeprefix("lib").partition(".")[0] for one in libraries}
    wanted = {stem + suffix for stem in stems for suffix in _HEADERS}
    return [
        relative
        for path in files.below(reading.folder)
        if posixpath.basename(path).lower() in wanted and not is_aside(path)
        if _PLAIN.fullmatch(relative := posixpath.relpath(path, reading.folder))
        if relative.count("/") <= 2  # deeper ones are most often those of bundled code
    ][:6]
