"""Which file a change means, when its names may or may not have a prefix such as a/."""

from collections.abc import Iterable

from depbuild.base.errors import InputError
from depbuild.patching.names import printable
from depbuild.patching.overlay import Overlay
from depbuild.patching.parse import FileChange


def lack_prefixes(source: Overlay, changes: Iterable[FileChange]) -> bool:
    """Whether the files to edit exist only by their whole names. A new file cannot show this."""
    edits = [change for change in changes if change.action != "create" and not change.exact_names]
    names = [name for change in edits for name in change.names]
    return any(map(source.has, names)) and not any(
        source.has(name.partition("/")[2]) for name in names if "/" in name
    )


def file_meant(source: Overlay, change: FileChange, *, unprefixed: bool) -> str:
    whole = _best(source, change.names)
    stripped = _best(source, [name.partition("/")[2] or name for name in change.names])
    prefixes = {name.partition("/")[0] for name in change.names}
    if change.exact_names:
        return whole
    if prefixes <= {"a", "b", "."} or stripped == whole:
        return stripped
    creates = change.action == "create"
    if source.has(whole) and not source.has(stripped) and not creates:
        return whole
    if len(prefixes) > 1:  # they are the names of the compared folders
        return stripped
    if unprefixed and (creates or not source.has(stripped)):
        return whole
    if source.has(whole) or (creates and source.has_folder(whole.partition("/")[0])):
        raise InputError(
            f"this could mean {printable(whole)} or {printable(stripped)}",
            "Put a/ and b/ before the file's path from the top of the source.",
        )
    return stripped


def _best(source: Overlay, names: Iterable[str]) -> str:
    """Of foo.c.orig and foo.c, GNU patch takes the one that exists, and then the shorter."""
    return min(names, key=lambda name: (not source.has(name), name.count("/"), len(name)))
