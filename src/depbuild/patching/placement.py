"""A patch that applies may still land on lines that only look like those it was made for."""

from collections.abc import Mapping

from depbuild.patching.apply import applied
from depbuild.patching.hunk import Hunk
from depbuild.patching.merge import Merge, file_diffs, merged, places_of
from depbuild.patching.model import FileContent, Patch
from depbuild.patching.overlay import Overlay
from depbuild.patching.parse import parse
from depbuild.patching.search import SourceFile


def has_moved(source: Overlay, patch: Patch) -> bool:
    """Whether a hunk is not at the line that it names, or has no lines to find its place by."""
    return any(
        start != hunk.start or (hunk.start and not hunk.old)
        for diff in file_diffs(source, parse(patch.content, patch.origin))
        if (file := source.read(diff.old))
        for hunk, start, _ in places_of(SourceFile(file.data), diff.change.hunks)
    )


def merged_otherwise(
    source: Overlay, patch: Patch, base: Mapping[str, FileContent | None]
) -> Merge | None:
    """For a patch that applies: its three-way merge, if that gives other files or a conflict."""
    doubtful = {}
    for diff in file_diffs(source, parse(patch.content, patch.origin)):
        old, new = base.get(diff.old), source.read(diff.old)
        if old and new and old.data != new.data:
            files = SourceFile(old.data), SourceFile(new.data)
            if not all(_is_certain(hunk, *files) for hunk in diff.change.hunks):
                doubtful[diff.old] = old
    if not doubtful:
        return None
    merge = merged(source, patch, doubtful)
    return merge if merge.conflicts or merge.tree.changes_to(applied(source, patch)) else None


def _is_certain(hunk: Hunk, old: SourceFile, new: SourceFile) -> bool:
    """A merge would see a conflict in code that upstream has only moved, or at a file's top."""
    if hunk.new and len(new.starts_of(hunk.new)) > len(old.starts_of(hunk.new)):
        return False
    if not hunk.old:
        return not hunk.start
    return len(old.starts_of(hunk.old)) == len(new.starts_of(hunk.old)) == 1
