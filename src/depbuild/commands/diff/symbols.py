"""Which symbols the users of each old binary no longer get, and which are new."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from depbuild.commands.diff.snapshot import BinaryFacts, Snapshot

# An ending, and before it a version or the hash that auditwheel adds.
_AFTER_NAME = re.compile(r"(?:-[0-9a-f]{8}|-\d+(?=\.\d))?\..*")
_MOST_LINKS = 8


class Export(NamedTuple):
    binary: str
    name: str


def compare_symbols(
    heirs: Mapping[BinaryFacts, BinaryFacts | None],
    binaries: Sequence[BinaryFacts],
    old: Snapshot,
    new: Snapshot,
) -> tuple[list[Export], list[Export]]:
    """Those lost, and those added. One that moves to a library that is loaded too is neither."""
    lost, gained = list[Export](), {one: set(one.linkage.exports) for one in binaries}
    by_path = _by_path(new)
    by_name: dict[str, list[BinaryFacts]] = {}
    for path, one in by_path.items():
        for name in {posixpath.basename(path), one.linkage.soname}:
            by_name.setdefault(name, []).append(one)
    for before, heir in heirs.items():
        if before.path in by_path:
            heir = by_path[before.path]
        elif heir and not _stands_in(heir, before, old, new):
            heir = None
        missing = set(before.linkage.exports)
        for one in _loaded_with(heir, by_name) if heir else ():
            gained.get(one, set()).difference_update(missing)
            is_known = one.linkage.is_whole and not one.damage
            missing = missing - one.linkage.exports if is_known else set()
        lost += (Export(before.path, name) for name in missing)
    return sorted(lost), sorted(Export(one.path, name) for one in gained for name in gained[one])


def _stands_in(heir: BinaryFacts, before: BinaryFacts, old: Snapshot, new: Snapshot) -> bool:
    """Whether whoever asked for the old binary, which is gone, now gets this one."""
    if heir.linkage.is_whole and heir.linkage.is_loaded != before.linkage.is_loaded:
        return False
    if old.is_binary and new.is_binary:  # the user has named the two
        return True
    (folder, name), (old_folder, old_name) = map(posixpath.split, (heir.path, before.path))
    if folder != old_folder and heir.path in old.files:  # a namesake, with users of its own
        return False
    is_namesake = _AFTER_NAME.sub("", name) == _AFTER_NAME.sub("", old_name)
    return is_namesake or "" != heir.linkage.soname == before.linkage.soname


def _by_path(side: Snapshot) -> dict[str, BinaryFacts]:
    """Each binary by its own path, and by the links that lead to it."""
    found = {one.path: one for one in side.binaries}
    links = {
        path: posixpath.normpath(posixpath.join(posixpath.dirname(path), file.identity))
        for path, file in side.files.items()
        if not file.size
    }
    for _ in range(_MOST_LINKS):
        found |= {path: found[target] for path, target in links.items() if target in found}
    return found


def _loaded_with(first: BinaryFacts, by_name: Mapping[str, list[BinaryFacts]]) -> list[BinaryFacts]:
    """The binary, and the package's libraries that it needs, directly or not."""
    loaded = [first]
    for one in loaded:
        for name in sorted(one.linkage.needed):
            others = dict.fromkeys(by_name.get(posixpath.basename(name), ()))
            loaded += [other for other in others if other not in loaded]
    return loaded
