"""The files of other packages that are in ours: linked in statically, or copied."""

from __future__ import annotations

import csv
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from depbuild.base.files import read_state, sha256_of

if TYPE_CHECKING:
    from depbuild.sandbox.folder import Sandbox
    from depbuild.sandbox.links import Links

STATIC, COPIED, UNTRACED = "static", "copied", "untraced"


@dataclass(frozen=True, order=True)
class Included:
    file: str  # ours
    how: str  # STATIC or COPIED; or UNTRACED, with nothing below
    name: str = ""  # of the other file, without its folder
    owner: str = ""  # the hash of a locked package or wheel, or the name of one of the project's
    sha256: str = ""  # of a file that has no owner


def included_in(stage: Path, sandbox: Sandbox, links: Links) -> tuple[Included, ...]:
    """While the sandbox is still there."""
    origins = links.origins_in(stage)
    found = [
        (file, how, path)
        for how, table in ((STATIC, origins.static), (COPIED, origins.copied))
        for file, paths in table.items()
        for path in paths
    ]
    paths = {path for _, _, path in found}
    owners = _owners(sandbox, map(os.path.basename, paths))
    known = {
        path: (owners[path], "") if path in owners else ("", sha256_of(path)) for path in paths
    }
    rows = {Included(file, how, os.path.basename(path), *known[path]) for file, how, path in found}
    return tuple(sorted(rows | {Included(file, UNTRACED) for file in origins.untraced}))


def copied_by_auditwheel(root: Path, files: Iterable[str], sandbox: Sandbox) -> list[Included]:
    """It names each copy after the original and the start of its hash: libgomp-0a1b2c3d.so.1."""
    named = {}
    for file in files:
        start, dot, ending = os.path.basename(file).partition(".")
        start, _, digest = start.rpartition("-")
        named[file] = start + dot + ending, digest
    # It keeps a name that has that hash already.
    owners = _owners(
        sandbox, [*(name for name, _ in named.values()), *map(os.path.basename, named)]
    )
    hashes = {path: sha256_of(path) for path in sorted(owners)}
    rows = []
    for file, (name, digest) in named.items():
        if path := next((path for path in hashes if hashes[path].startswith(digest)), None):
            rows.append(Included(file, COPIED, os.path.basename(path), owners[path]))
        else:
            rows.append(Included(file, COPIED, name, sha256=sha256_of(root / file)))
    return rows


def _owners(sandbox: Sandbox, names: Iterable[str]) -> dict[str, str]:
    """By real path, whose each file of the toolchain with one of these names is."""
    if not (wanted := {*names}):
        return {}
    paths = (
        (top / file, owner)
        for owner, top, files in _listings(sandbox)
        for file in files
        if file.rpartition("/")[2] in wanted
    )
    return {os.path.realpath(p): owner for p, owner in paths if p.is_file() and not p.is_symlink()}


def _listings(sandbox: Sandbox) -> Iterator[tuple[str, Path, list[str]]]:
    """Each owner, where it is installed, and its files there."""
    locked = sandbox.toolchain.environment
    for one, top, record in locked.records():
        yield one.sha256, top, record["files"]
    for own in sandbox.toolchain.own:
        for record in map(read_state, sandbox.prefix.glob(f"conda-meta/{own.name}-*.json")):
            if record["name"] == own.name:
                yield own.name, sandbox.prefix, record["files"]
    if locked.wheels:
        from depbuild.toolchain.site_packages import FOLDER, installed_in

        installed = installed_in(locked.prefix)
        for wheel in locked.wheels:
            rows = csv.reader((installed[wheel.name].read_text("RECORD") or "").splitlines())
            yield wheel.sha256, locked.prefix / FOLDER, [row[0] for row in rows if row]
