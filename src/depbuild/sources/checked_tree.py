"""Writing a tree that somebody else described: an archive's, or a commit's.

The whole list is checked before the first byte is written, and nothing is written below a link.
tarfile's data filter cannot promise that. It judges each member by what is on disk so far, makes
an absolute path relative, sets no limits, and knows neither zip files nor git.
"""

import errno
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from depbuild.base import files
from depbuild.base.errors import InputError, explained

MAX_BYTES = 16 * 2**30
MAX_MEMBERS = 200_000
MAX_DEPTH = 100
MAX_PATH = 2048
MAX_NAME = 255
MAX_LINK_HOPS = 40  # as in Linux

Kind = Literal["file", "folder", "link", "hard link"]


@dataclass(frozen=True, slots=True)
class TreeMember:
    path: str
    kind: Kind
    size: int = 0
    executable: bool = False
    target: str = ""  # of a link, from its folder; of a hard link, from the top
    extract: Callable[[Path, str], None] | None = None  # writes a file, given the top and its path


def refusal(origin: str, cause: str) -> InputError:
    return InputError(
        f"{origin}: {cause}",
        "Check that this is the right source. If so, unpack and mend it yourself,"
        " and give the folder as source.path.",
    )


def too_many_members(origin: str) -> InputError:
    return refusal(origin, f"holds more than the limit of {MAX_MEMBERS:,} files and folders")


def listed(
    members: Iterable[TreeMember],
    origin: str,
    max_bytes: int = MAX_BYTES,
    skip: Callable[[str], bool] = lambda path: False,
) -> list[TreeMember]:
    """The members with plain relative paths. Reading stops at the first that passes a limit."""
    kept: list[TreeMember] = []
    sizes: dict[str, int] = {}
    total = 0
    for count, member in enumerate(members, 1):
        member = replace(member, path=_plain(member.path, origin))
        if len(member.target) > MAX_PATH or "\0" in member.target:
            raise refusal(origin, f"the link {member.path!r} has no usable target")
        skipped = skip(member.path)
        if member.kind == "hard link" and not skipped:
            target = _plain(member.target, origin)
            if target not in sizes:
                raise refusal(origin, f"{member.path!r} is a hard link to no file before it")
            member = replace(member, target=target, size=sizes[target])
        if member.kind in ("file", "hard link") and not skipped:
            sizes[member.path] = member.size
        total += member.size
        if total > max_bytes:
            raise refusal(origin, f"unpacks to more than its limit of {max_bytes >> 20:,} MiB")
        if count > MAX_MEMBERS:
            raise too_many_members(origin)
        # The top folder may be listed as ".", and tar links a file given twice to itself.
        if skipped or (member.kind == "hard link" and member.path == member.target):
            continue
        if member.path or member.kind != "folder":
            kept.append(member)
    return kept


def write(members: Sequence[TreeMember], into: Path, origin: str) -> None:
    """Make the folder `into`, whole or not at all. Only one caller at a time may name it."""
    folders = _folders(members, origin)
    links = {member.path: member.target for member in members if member.kind == "link"}
    for path in links:
        _check_link(path, links, origin)
    scratch = into.with_name(f".{into.name}.partial")
    try:
        into.parent.mkdir(parents=True, exist_ok=True)
        files.remove(scratch)  # left by a run that was killed
        for folder in sorted(folders):
            (scratch / folder).mkdir()
            (scratch / folder).chmod(0o755)
        for member in members:
            _write_file(member, scratch)
        for path, target in links.items():
            os.symlink(target, scratch / path)
        scratch.rename(into)
    except OSError as error:
        if error.errno in (None, errno.EINVAL):  # bad data or a bad offset in what is being read
            raise
        error.filename = error.filename or into
        raise explained(error) from None
    finally:
        if os.path.lexists(scratch):
            files.remove(scratch)


def _write_file(member: TreeMember, top: Path) -> None:
    path = top / member.path
    if member.kind == "hard link":  # a copy, so that patching one does not change the other
        shutil.copy(top / member.target, path)
    elif member.extract:
        member.extract(top, member.path)
        path.chmod(0o755 if member.executable else 0o644)


def _plain(path: str, origin: str) -> str:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if path.startswith("/") or ".." in parts:
        raise refusal(origin, f"{path[:200]!r} would land outside the source folder")
    encoded = os.fsencode(path)
    longest = max(map(len, encoded.split(b"/")))
    if len(parts) > MAX_DEPTH or len(encoded) > MAX_PATH or longest > MAX_NAME or "\0" in path:
        limits = f"{MAX_PATH:,} bytes, {MAX_DEPTH} levels and {MAX_NAME} bytes a name"
        raise refusal(origin, f"{path[:60]!r} is no usable path; the limits are {limits}")
    return "/".join(parts)


def _folders(members: Sequence[TreeMember], origin: str) -> set[str]:
    """Every folder, listed or implied. No path may be of two kinds."""
    kinds = {"": "folder"}
    for member in members:
        path, kind = member.path, "file" if member.kind == "hard link" else member.kind
        while path not in kinds:
            kinds[path] = kind
            path, kind = path.rpartition("/")[0], "folder"
        if kinds[path] != kind:
            raise refusal(origin, f"{path!r} is both a {kinds[path]} and a {kind}")
        if len(kinds) > MAX_MEMBERS + 1:
            raise too_many_members(origin)
    return {path for path, kind in kinds.items() if kind == "folder"}


def _check_link(path: str, links: dict[str, str], origin: str) -> None:
    """Follow a link as the kernel would: `a/..` depends on `a`, which may come later."""
    outside = refusal(origin, f"the link {path!r} points outside the source, to {links[path]!r}")
    place: list[str] = []
    ahead = path.split("/")[::-1]
    hops = 0
    while ahead:
        part = ahead.pop()
        if part == "..":
            if not place:
                raise outside
            place.pop()
        elif part not in ("", "."):
            target = links.get("/".join([*place, part]))
            if target is None:
                place.append(part)
            elif target.startswith("/"):
                raise outside
            elif not target or (hops := hops + 1) > MAX_LINK_HOPS:
                raise refusal(origin, f"the link {path!r} is empty or leads round in a circle")
            else:
                ahead += target.split("/")[::-1]
