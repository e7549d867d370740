"""What programs asked of the system, as observer.c noted it. The launcher imports this too."""

import os
import stat
from collections import Counter
from collections.abc import Iterable, Mapping

LIBRARY = "depbuild-observer.so"  # in the sandbox's bin/
EMULATING = "depbuild-emulating.so"  # beside it, in a cross-build
LOG = "DEPBUILD_OBSERVED"
MUTED = "DEPBUILD_UNOBSERVED"  # set for depbuild's own programs
PROXY = "DEPBUILD_PROXY"  # HOST:PORT, the one address that a program may then connect to
LINK_WITH = "DEPBUILD_LINK_WITH"  # a program to which a linker hands its command as it starts

# A note's kind, stamp, program and name. The name is a path, unless the kind says otherwise.
Note = tuple[str, str, str, str]
READ = "R"  # its stamp is that of the file as it was opened
WROTE, FOUND, MISSING, LISTED = "W", "S", "M", "L"
RAN, LINKED, LOADED = "P", "D", "O"  # a program, a library that it starts with, and a plug-in
RESOLVED = "K"  # the program was told where it leads, and may go on by that other path
MADE_LINK = "T"  # its path, the character 1, and its text
READ_DENIED, WRITE_DENIED, RUN_DENIED = "r", "w", "x"
WRITE_LOST = "F"  # its stamp is the errno
VARIABLE = "V"  # its name, or ALL_VARIABLES
ADDRESS = "N"  # one that was refused
UNSEEN = "U"  # the name of a program that ran without the observer
_ANNOUNCED, _NOT_RUN, _BEGUN = "A", "a", "B"
ALL_VARIABLES = "*"
RELATIVE = "/./"  # between a program's folder and a relative path


def observing(sandbox: str, log: str, env: Mapping[str, str]) -> dict[str, str]:
    """The environment in which a program adds its notes to `log`."""
    library, added = f"{sandbox}/bin/{LIBRARY}", {LOG: log}
    if " " in library:  # LD_PRELOAD cannot quote one
        library, folders = LIBRARY, [env.get("LD_LIBRARY_PATH"), f"{sandbox}/bin"]
        added["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    added["LD_PRELOAD"] = " ".join(dict.fromkeys([library, *env.get("LD_PRELOAD", "").split()]))
    # Or a program with the address sanitizer would refuse to start behind another library.
    return {"ASAN_OPTIONS": "verify_asan_link_order=0", **env, **added}


def announcement(program: str) -> bytes:
    """For the log, before a program is started by one that is not observed."""
    return os.fsencode(f"{_ANNOUNCED}//{os.path.basename(program)}\0")


def notes_in(log: bytes, mode: int) -> list[Note]:
    """Each once, in the order in which they first came. The log's `mode` tells of a gap."""
    notes, unseen = [], Counter({"one that ran out of descriptors": mode & stat.S_ISVTX})
    for text, count in Counter(os.fsdecode(log).split("\0")[:-1]).items():
        kind, (stamp, program, name) = text[0], text[1:].split("/", 2)
        if kind in (_ANNOUNCED, _NOT_RUN, _BEGUN):
            unseen[name] += count if kind == _ANNOUNCED else -count
        elif not name.endswith(LIBRARY):
            notes.append((kind, stamp, program, name))
    return notes + [(UNSEEN, "", "", name) for name in +unseen]


def names_of(notes: Iterable[Note], *kinds: str) -> list[str]:
    return list(dict.fromkeys(name for kind, _, _, name in notes if kind in kinds))


def not_below(folder: str, notes: Iterable[Note]) -> list[Note]:
    """Without those about a folder of temporary files."""
    start = f"{folder}/"
    return [
        note
        for note in notes
        if not f"{note[3]}/".startswith(start) or "/../" in note[3][len(folder) :]
    ]


def is_virtual(path: str) -> bool:
    """Whether the kernel makes it up."""
    return f"{path}/".startswith(("/dev/", "/proc/", "/sys/")) and not path.startswith("/dev/shm/")


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_ino}.{status.st_size}.{status.st_ctime_ns}"


def links_on(paths: Iterable[str]) -> set[str]:
    """The links that these paths lead through, each by the real path of its folder."""
    real, links = RealPaths(), set()
    waiting, seen = set(paths), {""}
    while waiting:
        seen.add(path := waiting.pop())
        folder, _, name = path.rpartition("/")
        more = {folder}
        if os.path.islink(path):
            links.add(link := os.path.join(real[folder or "/"], name))
            more.add(os.path.join(os.path.dirname(link), os.readlink(link)))
        waiting |= more - seen
    return links


class RealPaths(dict[str, str]):
    """As `os.path.realpath`, for thousands of paths in a few folders. What is missing stays so,
    whatever `..` follows it.
    """

    def __init__(self, *, is_settled: bool = False) -> None:
        """It `is_settled` if nothing changes for as long as it is used."""
        self._is_settled = is_settled

    def __missing__(self, path: str) -> str:
        folder, _, name = path.rpartition("/")
        real = f"{self[folder].rstrip('/') if folder else ''}/{name}"
        if os.path.islink(real) or (name in ("", ".", "..") and os.path.exists(real)):
            real = os.path.realpath(real)
        if self._is_settled or os.path.exists(real):  # what is missing may yet become a link
            self[path] = real
        return real
