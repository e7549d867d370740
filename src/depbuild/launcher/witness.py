"""What a compile depended on by looking for it, which ccache cannot see.

ccache knows the content of the headers that were read. It misses a new file that would now be
found first, and one that only `__has_include` asked for. So a compile notes each name that it
looked for, each folder that it could have looked in, and which of those files existed. A cached
object counts only while that answer is the same.
"""

import os

# What compilers, linkers and Ninja write while a build runs. Nothing includes these.
_BY_PRODUCTS = (".o", ".d", ".a", ".so", ".dwo", ".gcno", ".rsp", ".steps")
SITE_PARTS = ("src", "build", "installed")


class Witness:
    def __init__(
        self, folders: list[str], names: list[str] | None, variables: list[str], answer: list[str]
    ) -> None:
        self.folders = folders
        self.names = names  # None: a name was computed, so any file may matter
        self.variables = variables  # of the environment, if they reached the object
        self.answer = answer

    def answer_now(self, site: str, cwd: str, env: dict[str, str]) -> list[str]:
        found = self.files_found(site, cwd)
        if self.names is None:
            from hashlib import sha256

            paths = [os.path.join(cwd, path) for path in found]
            links = [os.readlink(path) for path in paths if os.path.islink(path)]
            found = [sha256(ascii([found, links]).encode()).hexdigest()]
        return [*found, *(env.get(name, "") for name in self.variables)]

    def files_found(self, site: str, cwd: str) -> list[str]:
        if self.names is None:
            up = os.path.relpath(site, cwd)
            return sorted(f"{up}/{name}" for name in files_of(site))
        by_first_part: dict[str, list[str]] = {}
        for name in self.names:
            by_first_part.setdefault(name.partition("/")[0], []).append(name)
        found = []
        for folder in self.folders:
            start = os.path.join(folder, "")
            found += [
                name if name.startswith("/") else start + name
                for name in _present(os.path.join(cwd, folder), by_first_part)
            ]
        return sorted(found)


def _present(folder: str, by_first_part: dict[str, list[str]]) -> list[str]:
    """Those of the names that are files in a folder. It runs for dozens of folders on each hit."""
    try:
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return []
    entries = os.listdir(handle)
    found = []
    if ".gch/" in "/".join([*entries, ""]):  # GCC would read it in a header's place
        found = [entry for entry in entries if entry.endswith(".gch")]
    for first in by_first_part.keys() & [*entries, "..", ".", ""]:
        for name in by_first_part[first]:
            exists = os.access(name, os.F_OK, dir_fd=handle)
            if exists and not os.access(f"{name}/", os.F_OK, dir_fd=handle):  # not a folder
                found.append(name)
    os.close(handle)
    return found


def files_of(site: str) -> list[str]:
    """The files and links of a site that a compile could read, the toolchain aside."""
    found = []
    waiting = [part for part in SITE_PARTS if os.path.isdir(f"{site}/{part}")]
    while waiting:
        folder = waiting.pop()
        try:
            entries = list(os.scandir(f"{site}/{folder}"))
        except OSError:  # the build is at work
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                waiting += [] if entry.name.endswith(".steps") else [f"{folder}/{entry.name}"]
            elif not entry.name.endswith(_BY_PRODUCTS) and not entry.name.startswith(".ninja_"):
                found.append(f"{folder}/{entry.name}")
    return found
